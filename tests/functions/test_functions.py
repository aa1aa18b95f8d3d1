import pickle
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kinegen as kg
from kinegen.derive.kernels import programs
from kinegen.derive.tree.tree import Tree
from kinegen.program.count import operation_count
from kinegen_runtime.package.catalog import FAMILIES, KernelSpec
from support import user_functions as functions
from support.extras import optional
from support.project import ARM
from support.user_functions import reach, tracking

Q, GOAL = np.array([0.3, -0.5, 0.8]), np.array([0.4, 0.1, 0.3])
SCALE = kg.Parameter("scale", 2.0)


def formulas(robot, x, K, time):
    a, b = x
    pieces = sp.Piecewise((sp.sqrt(a), (a > 0) & (b < 9)), (a**2, True))
    kinks = sp.Max(a, b, 0.1) * sp.Min(a, 0) + abs(b) ** 1.5 + sp.Mod(a, 0.3)
    others = sp.asinh(a) + sp.atan2(a, b) + sp.sinc(b) + sp.exp(-time) * sp.tanh(SCALE * a)
    return pieces + kinks + others, K.solve(x), K[:, ::-1] * K.det()


def formulas_in_numpy(x, K, time, scale=2.0):
    a, b = x
    pieces = np.sqrt(a) if a > 0 else a**2
    kinks = max(a, b, 0.1) * min(a, 0) + abs(b) ** 1.5 + a % 0.3
    others = np.arcsinh(a) + np.arctan2(a, b) + np.sin(b) / b + np.exp(-time) * np.tanh(scale * a)
    return pieces + kinks + others, np.linalg.solve(K, x), K[:, ::-1] * np.linalg.det(K)


@pytest.fixture(scope="module")
def model():
    model = kg.Model.from_urdf(ARM)
    model.add(kg.Function(reach, goal=3))
    model.add(kg.Function(tracking, goal=3, gain=()))
    model.add(kg.Function(formulas, x=2, K=(2, 2)))
    return model


@pytest.fixture(scope="module")
def robot(model):
    return kg.build(model)


@pytest.mark.parametrize("function", [reach, tracking])
def test_it_gives_what_python_does_on_the_robot(robot, function, rng):
    arguments = functions.random_arguments(robot, function.__name__, rng)
    functions.assert_matches_python(robot, function, arguments)


@pytest.mark.parametrize("x", [(0.7, -0.4), (-0.7, 0.4)])
def test_formulas(robot, x):
    """The piece that is not selected has no value at a < 0, and must spoil no derivative."""
    arguments = {"x": np.array(x), "K": np.array([[0, 2], [3, 4.0]]), "time": 0.3}
    f = robot.function("formulas")
    assert type(f(**arguments)[0]) is float
    for scale in 2, 0.5:
        found = f(*arguments.values(), parameters={"scale": scale})
        for part, expected in zip(found, formulas_in_numpy(**arguments, scale=scale), strict=True):
            assert_allclose(part, expected, 1e-13, 1e-14, strict=True)
    functions.assert_exact_derivatives(robot, f, arguments)


def test_batches_binding_and_out(robot, rng):
    f, q, goals = robot.function("reach"), rng.normal(size=(2, 19, 3)), rng.normal(size=(19, 3))
    expected, aimed = reach(robot, q, goals), f.bind(goal=goals)
    goals += 1
    assert_allclose(aimed(q), expected, atol=1e-14)
    out = np.empty_like(q)
    assert aimed(q=q, out=out) is out
    assert_allclose(out, expected, atol=1e-14)
    (by_q,) = aimed.derivatives(q)
    assert_allclose(by_q, robot.jacobian(q, "tool")[..., 3:, :], atol=1e-14)
    assert_array_equal(pickle.loads(pickle.dumps(aimed))(q), aimed(q))


def test_it_follows_the_settings_of_its_robot(robot):
    robot = robot.fork()
    f, arguments = robot.function("tracking"), (Q, Q, GOAL, 5)
    before = f(*arguments)
    robot.set_gravity((0, 0, -1))
    assert_allclose(f(*arguments), tracking(robot, *arguments))
    assert not np.allclose(f(*arguments), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda robot: robot.function("raech"), 'Did you mean "reach"'),
        (lambda robot: robot.function("reach")(Q), 'takes "q", "goal"'),
        (lambda robot: robot.function("reach")(Q, GOAL, goal=GOAL), "each once"),
        (lambda robot: robot.function("reach").bind(gaol=GOAL), 'Did you mean "goal"'),
        (lambda robot: robot.function("reach")(Q, [1, 2]), "^goal must have 3"),
        (lambda robot: robot.function("reach")(Q, [1, 2, np.nan]), r"\bgoal\b"),
        (lambda robot: robot.function("formulas")([1, 2], np.ones(4), 0), r"shape \(2, 2\)"),
    ],
)
def test_a_wrong_call_is_named(robot, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(robot)


def test_a_result_that_is_not_finite_is_an_error(robot):
    with pytest.raises(kg.SolverError, match='"formulas"'):
        robot.function("formulas")([1, 2], np.zeros((2, 2)), 0)


def test_verify_finds_another_function(robot, model):
    assert all(x.compared and x.passed for x in functions.checks(robot, model).values())
    other = pickle.loads(pickle.dumps(model))
    first, *rest = other._functions
    operations = [x._replace(name="Mul") if x.name == "Add" else x for x in first.operations]
    other._functions = replace(first, operations=tuple(operations)), *rest
    found = functions.checks(robot, other)
    assert {name.split()[1] for name, check in found.items() if not check.passed} == {"'reach'"}
    assert sum(not check.passed for check in found.values()) == 3


def test_adding_one_derives_no_other_kernel(robot, model, monkeypatch):
    expected = robot.function("reach")(Q, GOAL), robot.gravity(Q)
    more = pickle.loads(pickle.dumps(model))
    more.add(kg.Function(lambda robot, q: 2 * q, name="double"))
    monkeypatch.setattr(programs, "program", None)
    again = kg.build(more)
    assert_array_equal((again.function("reach")(Q, GOAL), again.gravity(Q)), expected)


def test_queries_share_their_work():
    def twice(robot, q):
        return robot.forward_kinematics(q, "tool").translation, robot.jacobian(q, "tool")

    model = kg.Model.from_urdf(ARM)
    model.add(kg.Function(twice))
    model.add(kg.Function(lambda robot, q: twice(robot, q)[1], name="once"))
    tree = Tree(model)
    both, one = (
        operation_count(programs.program(tree, KernelSpec(FAMILIES["function"], (index,))))
        for index in range(2)
    )
    assert one <= both <= one + 6


def test_jax(robot):
    jax = optional("jax")
    with jax.enable_x64(True):
        f = kg.for_jax(robot).function("tracking").bind(gain=5)
        found = jax.jit(jax.jacrev(f, (0, 1, 2)))(Q, -Q, GOAL)
    assert_allclose(found, robot.function("tracking").derivatives(Q, -Q, GOAL, 5)[:3], atol=1e-12)


def test_torch(robot):
    torch = optional("torch")
    arguments = np.array([0.7, -0.4]), np.array([[0, 2], [3, 4.0]]), np.array(0.3)
    f, tensors = kg.for_torch(robot).function("formulas"), tuple(map(torch.tensor, arguments))
    found = torch.autograd.functional.jacobian(lambda *x: f(*x)[1], tensors)
    for by, expected in zip(found, robot.function("formulas").derivatives(*arguments), strict=True):
        assert_allclose(by, expected[1:3], atol=1e-12, strict=True)


def test_casadi(robot, model):
    ca = optional("casadi")
    x, K = ca.SX.sym("x", 2), ca.SX.sym("K", 2, 2)
    results = kg.for_casadi(model).function("formulas")(x, K, 0.3)
    arguments = np.array([-0.7, 0.4]), np.array([[0, 2], [3, 4.0]])
    *found, by_x = ca.Function("f", [x, K], [*results, ca.jacobian(results[0], x)])(*arguments)
    assert_allclose(
        functions.flat(tuple(x.full() for x in found)),
        functions.flat(formulas_in_numpy(*arguments, 0.3)),
    )
    assert_allclose(by_x.full(), robot.function("formulas").derivatives(*arguments, 0.3)[0][:1])


def test_the_derivative_by_a_bound_argument_need_not_be_finite():
    model = kg.Model.from_urdf(ARM)
    model.add(kg.Function(lambda robot, x, w: (x * sp.sqrt(w),), name="weighted", x=2, w=()))
    f = kg.build(model).function("weighted")
    with pytest.raises(kg.SolverError, match='derivatives of "weighted"'):
        f.derivatives([1, 2], 0.0)
    for x in np.ones(2), np.ones((9, 2)):
        (by_x,) = f.bind(w=0).derivatives(x)
        assert_array_equal(by_x, np.zeros((*x.shape, 2)), strict=True)
