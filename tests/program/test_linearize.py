"""Derivatives of programs: of the second order, by a rule, and through iterations."""

from typing import Annotated

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.program import statements as st
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.count import operation_count
from kinegen.program.iteration import iterate, until
from kinegen.program.linearize import linearized
from kinegen.program.optimize import optimized
from kinegen.program.recorder import Recorder, let, loop
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status
from support.programs import Compiled, Subject

Given, Result = Annotated[Array, In(1)], Annotated[Array, Out(1)]

WEIGHTS = Table("weights", "A weight for each term.", [[0.5], [-2.0], [3.0]])
ORDER = Table("order", "The entry that each term takes.", [1, 0, 1], noun="entry")


@Routine
def grow(subject, weight: Given, x: Given, total: Result):
    total[0] = total[0] * sp.sin(x[0]) + weight[0] * sp.exp(x[0] * subject.settings.gravity[2])


@Routine
def series(subject, x: Annotated[Array, In(2)], y: Result):
    """Has a loop, tables, a call, scratch memory and a setting."""
    total = scratch("total", 1)
    total[0] = x[0] / x[1]
    with loop(0, 3) as i:
        entry = scratch("entry", 1)
        entry[0] = x[ORDER[i]]
        grow(subject, WEIGHTS[i], entry, total)
    y[0] = sp.sqrt(total[0] ** 2 + 1)


def series_in_sympy(x0, x1, g):
    total = x0 / x1
    for weight, x in (0.5, x1), (-2, x0), (3, x1):
        total = total * sp.sin(x) + weight * sp.exp(x * g)
    return sp.sqrt(total**2 + 1)


@Routine
def cubic(subject, x: Given, a: Given, residual: Result):
    residual[0] = x[0] ** 3 + x[0] - a[0]


def newton(a, x, **options):
    """Solves x³ + x = a, from the guess in x."""
    with iterate(50, Status.NOT_ASSEMBLED, **options):
        residual = let(x[0] ** 3 + x[0] - a[0])
        x.add_at(0, -residual / (3 * x[0] ** 2 + 1))
        until(residual**2 < 1e-24)


@Routine
def root(subject, a: Given, x: Result):
    newton(a, x)


@root.derivative
def by_the_implicit_function_theorem(subject, d, a, x):
    root(subject, a, x)
    residual = scratch("residual", 1)
    d.through(cubic.call(subject, x, a, residual), holding=[x])
    d(x)[0] = -d(residual)[0] / (3 * x[0] ** 2 + 1)


@Routine
def squared_root(subject, a: Given, x: Result):
    root(subject, a, x)
    x[0] = x[0] ** 2


@Routine
def root_without_a_rule(subject, a: Given, x: Result):
    newton(a, x)


@Routine
def root_by_its_passes(subject, a: Given, x: Result):
    newton(a, x, exact_derivatives=1)


def derivative(subject, routine, order):
    program = routine.program(subject)
    for _ in range(order):
        program = linearized(subject, program)
    return program


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    subject = Subject()
    orders = {series: 2, squared_root: 2, root_by_its_passes: 1}
    programs = {routine: derivative(subject, routine, n) for routine, n in orders.items()}
    return programs, Compiled(programs.values(), tmp_path_factory.mktemp("linearize"))


@pytest.fixture(params=["singly", "on_lanes"])
def run(request, compiled):
    def run(routine, **inputs):
        statuses, outputs = getattr(compiled[1], request.param)(compiled[0][routine], **inputs)
        assert not any(statuses)
        return outputs

    return run


def test_linearizing_twice_gives_the_second_derivative(run, rng):
    at, u, v = rng.uniform(0.5, 1.5, (3, 5, 3))
    inputs = {}
    for prefix, values in ("", at), ("d_", u), ("d2_", v):
        inputs[f"{prefix}x"] = values[:, :2]
        inputs[f"{prefix}settings"] = np.outer(values[:, 2], np.eye(15)[2])
    out = run(series, **inputs)

    symbols = sp.symbols("x0 x1 g")
    y = sp.Matrix([series_in_sympy(*symbols)])
    exact = sp.lambdify(symbols, [y, y.jacobian(symbols), sp.hessian(y[0], symbols)], cse=True)
    for row in range(5):
        value, gradient, hessian = exact(*at[row])
        expected = [value[0], gradient @ u[row], gradient @ v[row], [u[row] @ hessian @ v[row]]]
        assert [found[row] for found in out.values()] == pytest.approx(np.ravel(expected), 1e-12)


def test_each_temporary_is_bound_once_at_any_order():
    program = derivative(Subject(), series, 3)
    bound = [s.symbol for s in st.walk(program.body) if isinstance(s, st.Let | st.Read)]
    assert len(bound) == len(set(bound))
    assert len({parameter.name for parameter in program.parameters}) == 3 * 2**3


@pytest.mark.parametrize("start", ["far", "at the solution"])
def test_a_rule_gives_two_derivatives_of_a_solution(run, start):
    x, ones = np.array([-2.0, 0.5, 1.0, 3.0]), np.ones(4)
    guess = 7 * ones if start == "far" else x
    out = run(squared_root, a=x**3 + x, d_a=ones, d2_a=ones, x=guess, d_x=5 * ones)
    first, second = 1 / (3 * x**2 + 1), -6 * x / (3 * x**2 + 1) ** 3
    assert out["x"] == pytest.approx(x**2, 1e-13)
    assert out["d_x"] == pytest.approx(2 * x * first, 1e-13)
    assert out["d2_d_x"] == pytest.approx(2 * first**2 + 2 * x * second, 1e-12, 1e-15)


def test_a_rule_does_not_repeat_the_iteration():
    subject = Subject()
    plain, with_tangents = (operation_count(derivative(subject, root, order)) for order in (0, 1))
    assert plain < with_tangents < 1.1 * plain


def test_passes_that_are_declared_exact_are_differentiated_lane_by_lane(run):
    x = np.array([-2.0, 0.5, 1.0, 30.0])
    out = run(root_by_its_passes, a=x**3 + x, d_a=np.ones(4), x=np.ones(4))
    assert out["d_x"] == pytest.approx(1 / (3 * x**2 + 1), 1e-11)


@pytest.mark.parametrize("routine, order", [(root_without_a_rule, 1), (root_by_its_passes, 2)])
def test_an_iteration_without_a_rule_is_refused(routine, order):
    with pytest.raises(kg.BuildError, match=f"{routine.name} cannot be differentiated"):
        derivative(Subject(), routine, order)


def test_a_rule_cannot_use_a_tangent_that_it_never_wrote():
    @Routine
    def careless(subject, a: Given, y: Result):
        y[0] = a[0]

    @careless.derivative
    def rule(subject, d, a, y):
        x = scratch("guess", 1)
        x[0] = a[0]
        d.through(cubic.call(subject, x, a, y))

    with pytest.raises(TypeError, match="guess has no tangent"):
        derivative(Subject(), careless, 1)


def test_transforms_leave_their_input_as_it_was():
    subject, program = Subject(), st.Program("wasteful")
    with Recorder(program).active(), loop(0, 3) as i:
        x = scratch("x", 3)
        let(x[0] * x[1])
        x[i] = 1
    before = list(st.walk(program.body))
    assert len(list(st.walk(optimized(program).body))) == 2 < len(before)
    linearized(subject, program)
    assert list(st.walk(program.body)) == before and len(program.scratch) == 1
