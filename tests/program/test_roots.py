"""Derivatives where a zero multiplies a root's infinite slope, against closed forms."""

from typing import Annotated

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.program.arrays import Array
from kinegen.program.count import operation_count
from kinegen.program.linearize import linearized
from kinegen.program.recorder import let, let_formula
from kinegen.program.routine import In, Out, Routine
from kinegen.program.vjp import vector_jacobian
from support.extras import optional
from support.programs import Compiled, Subject

x, v, p = SYMBOLS = sp.symbols("x v p")
DEPTH = sp.Max(x, 0)
#: A formula, a point (x, v, p), and the gradient there.
CASES = {
    "guarded root": (sp.sqrt(DEPTH) * v + 3 * x, (-1, 2, 0), (3, 0, 0)),
    "guarded root in contact": (sp.sqrt(DEPTH) * v, (4, 2, 0), (0.5, 2, 0)),
    "first touch": (sp.sqrt(x) * v + p, (0, 0, 1), (0, 0, 1)),
    "guarded by a factor": (sp.sqrt(x * sp.Heaviside(x)) * v + v, (-1, 2, 0), (0, 1, 0)),
    "piecewise": (sp.Piecewise((sp.sqrt(x) * v, x > 0), (x, True)), (-1, 2, 0), (1, 0, 0)),
    "drag": (v * sp.sqrt(v**2) + 2 * v, (1, 0, 0), (0, 2, 0)),
    "drag of a vector": (p * v * sp.sqrt(v**2 + x**2) - x, (0, 0, 3), (-1, 0, 0)),
    "drag in a stream": ((v - p) * sp.sqrt((v - p) ** 2) + x, (0, 2, 2), (1, 0, 0)),
    "root of Abs": (v * sp.Abs(v) ** 0.25 + v, (0, 0, 0), (0, 1, 0)),
    "power of a square": ((v**2) ** 0.75 + v, (0, 0, 0), (0, 1, 0)),
    "nested roots": (v * sp.sqrt(sp.sqrt(DEPTH) + v**2) + x, (-1, 0, 0), (1, 0, 0)),
    "exponent as a symbol": (DEPTH**p * v + p, (-1, 2, 0.5), (0, 0, 1)),
    "exponent of one": (x**p * v, (0, 2, 1), (2, 0, 0)),
    "exponent in contact": (x**p, (2, 0, 3), (12, 0, 8 * np.log(2))),
    "clamped acos": (sp.acos(sp.Min(x, 1)) * v + x, (2, 3, 0), (1, 0, 0)),
    "clamped asin": (sp.asin(sp.Max(x, -1)) * v, (-2, 3, 0), (0, -np.pi / 2, 0)),
    "angle of no vector": (sp.atan2(v, x) * x * v + v, (0, 0, 0), (0, 1, 0)),
}
OTHERS = {"bare root": sp.sqrt(x) + 2 * v, "Hertz": DEPTH**1.5 * (1 + v) + x * v}
FORMULAS = {name: case[0] for name, case in CASES.items()} | OTHERS


@Routine
def law(subject, number: int, u: Annotated[Array, In(3)], y: Annotated[Array, Out(1)]):
    formula = list(FORMULAS.values())[number]
    y[0] = let_formula(formula.xreplace(dict(zip(SYMBOLS, u, strict=True))))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    subject, programs = Subject(), {}
    for number, name in enumerate(FORMULAS):
        program = law.program(subject, number)
        programs[name] = linearized(subject, program), vector_jacobian(subject, program, ["u"])
    programs["twice"] = [linearized(subject, programs["Hertz"][0])]
    every = [program for some in programs.values() for program in some]
    return Compiled(every, tmp_path_factory.mktemp("roots"), flags=["-O0"]), programs


def gradients(built, name, point, way="singly"):
    """By forward mode and by reverse mode."""
    run, (forward, backward) = getattr(built[0], way), built[1][name]
    by_reverse = run(backward, u=[point], y_bar=[1])[1]["by_u"]
    return run(forward, u=[point] * 3, d_u=np.eye(3))[1]["d_y"], by_reverse


@pytest.mark.parametrize("way", ["singly", "on_lanes"])
@pytest.mark.parametrize("name", CASES)
def test_both_modes(built, name, way):
    _, point, expected = CASES[name]
    for gradient in gradients(built, name, point, way):
        assert gradient == pytest.approx(expected, abs=1e-14)


def test_a_slope_that_is_infinite_stays_so_and_spares_the_others(built):
    for gradient in gradients(built, "bare root", (0, 1, 1)):
        assert list(gradient) == [np.inf, 2, 0]


def test_second_derivatives_out_of_contact(built):
    compiled, programs = built
    along = {"d_u": [(1, 0, 0)] * 3, "d2_u": np.eye(3)}
    _, found = compiled.singly(programs["twice"][0], u=[(-1, 2, 0)] * 3, **along)
    assert list(found["d2_d_y"]) == [0, 1, 0]


def test_only_steep_formulas_pay():
    def cost(bind, formula):
        @Routine
        def one(subject, u: Annotated[Array, In(3)], y: Annotated[Array, Out(1)]):
            y[0] = u[2] * bind(formula.xreplace(dict(zip(SYMBOLS, u, strict=True))))

        return operation_count(linearized(subject := Subject(), one.program(subject)))

    assert cost(let_formula, OTHERS["Hertz"] + sp.exp(v)) == cost(let, OTHERS["Hertz"] + sp.exp(v))


@pytest.mark.parametrize("name", CASES)
def test_casadi(name):
    ca = optional("casadi")
    from kinegen.casadi_backend.replay import Replay
    from kinegen.program.inline import Memory

    _, point, expected = CASES[name]
    u, y = ca.SX.sym("u", 3), [0.0]
    program = law.program(Subject(), list(FORMULAS).index(name))
    Replay().call(program, [Memory([]), Memory(u.elements()), Memory(y)])
    modes = ca.jtimes(y[0], u, ca.DM.eye(3)), ca.jtimes(y[0], u, ca.DM(1), True)
    for gradient in ca.Function("f", [u], modes)(point):
        assert gradient.full().ravel() == pytest.approx(expected, abs=1e-14)


@pytest.fixture(scope="module")
def ram():
    """2 kg on 30 N/m, with quadratic drag, a Hertz stop at 0.1 m, and a damper of √(4 k)."""
    length, rate = sp.symbols("length rate")
    depth, model = sp.Max(length - 0.1, 0), kg.Model("ram", gravity=(0, 0, 0))
    model.add_link("ram", mass=2)
    model.add_joint("slide", "prismatic", kg.GROUND, "ram")
    ends = [model.add(kg.MarkerNodeCoordinate(node)) for node in (kg.GROUND, "slide")]
    damping = sp.sqrt(4 * kg.Parameter("k", 0.0))
    model.add(kg.CoordinateSpringDamper(*ends, stiffness=30, damping=damping))
    stop = 4e4 * depth**1.5 + 20 * sp.sqrt(depth) * rate
    model.add(kg.ForceLaw(*ends, stop + 5 * rate * sp.sqrt(rate**2)))
    return model


def test_a_robot_at_rest_and_out_of_contact(ram):
    robot, state = kg.build(ram), ([0.02], [0.0], [0.0])
    assert np.ravel(robot.forward_dynamics_derivatives(*state)) == pytest.approx([-15, 0, 0.5])
    step = robot.step_derivatives(*state, 0.1, method="semi_implicit_euler")
    assert step[0][1] == pytest.approx([-1.5, 1])


def test_its_gradient_in_jax(ram):
    jax, robot = optional("jax"), kg.for_jax(kg.build(ram))
    with jax.enable_x64(True):
        gradient = jax.grad(lambda s: robot.forward_dynamics(s[:1], s[1:2], s[2:])[0])
        assert gradient(np.array([0.02, 0, 0])) == pytest.approx([-15, 0, 0.5])
        # In motion, the gradient by k is infinite, but nobody asks for it.
        assert gradient(np.array([0.02, 1, 0])) == pytest.approx([-15, -5, 0.5])


def test_its_jacobian_in_casadi(ram):
    ca = optional("casadi")
    s = ca.SX.sym("s", 3)
    slopes = ca.jacobian(kg.for_casadi(ram).forward_dynamics(s[0], s[1], s[2]), s)
    assert ca.Function("f", [s], [slopes])([0.02, 0, 0]).elements() == pytest.approx([-15, 0, 0.5])
