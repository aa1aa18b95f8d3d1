"""On a linear model with quadratic costs, where the answers are known."""

import pickle

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

import kinegen as kg
from support.plans import replayed

STEPS, DT = 21, 0.05
#: Three carts, each riding on the one before.
M = np.array([[6.0, 5, 3], [5, 5, 3], [3, 3, 3]])
B = np.vstack([DT**2 * np.linalg.inv(M), DT * np.linalg.inv(M)])
A = np.block([[np.eye(3), DT * np.eye(3)], [np.zeros((3, 3)), np.eye(3)]])
#: The residuals are these times (q - goal, qd, forces), and times (q - goal, qd).
RUNNING = np.random.default_rng(0).normal(size=(9, 9)) * np.repeat([3, 1, 0.1], 3)
FINAL = 5 * np.random.default_rng(1).normal(size=(4, 6))
START, GOAL = np.array([0.3, -0.2, 0.5, 1, 0, -1]), np.array([1.0, 0, -1])


def stage(robot, q, qd, forces, goal):
    return sp.Matrix(RUNNING) * sp.Matrix.vstack(q - goal, qd, forces)


def end(robot, q, qd, goal, scale):
    return sp.sqrt(scale) * sp.Matrix(FINAL) * sp.Matrix.vstack(q - goal, qd)


def carts():
    model, parent = kg.Model("carts"), kg.GROUND
    for n in range(3):
        model.add_link(link := f"cart{n}", mass=n + 1)
        model.add_joint(f"rail{n}", "prismatic", parent, link, axis=(1, 0, 0))
        parent = link
    model.add(kg.Function(stage, goal=3))
    model.add(kg.Function(end, goal=3, scale=()))
    return model


@pytest.fixture(scope="module")
def robot():
    return kg.build(carts())


def solve(robot, start=START, guess=None, goals=GOAL, goal=GOAL, scale=1, dt=DT, **options):
    costs = {"running": robot.function("stage").bind(goal=goals)}
    costs["final"] = robot.function("end").bind(goal=goal, scale=scale)
    guess = np.zeros((STEPS, 3)) if guess is None else guess
    return robot.optimize(start[..., :3], start[..., 3:], guess, dt, **costs | options)


def least_squares(goals=GOAL, bounds=(-np.inf, np.inf)):
    """The efforts and the cost, with the states eliminated."""
    x, rows = np.column_stack([np.zeros((6, 3 * STEPS)), START]), []
    constant = np.eye(3 * STEPS + 1)[-1]
    for k, goal in enumerate(np.broadcast_to(goals, (STEPS, 3))):
        u, offset = np.eye(3, 3 * STEPS + 1, 3 * k), np.outer([*goal, 0, 0, 0], constant)
        rows.append(np.sqrt(DT) * RUNNING @ np.vstack([x - offset, u]))
        x = A @ x + B @ u
    J = np.vstack([*rows, FINAL @ (x - np.outer([*GOAL, 0, 0, 0], constant))])
    lower, upper = (np.broadcast_to(bound, (STEPS, 3)).ravel() for bound in bounds)
    free = lower < upper
    forces = np.where(free, 0, lower)
    rest = J @ np.append(forces, 1)
    found = lsq_linear(J[:, :-1][:, free], -rest, (lower[free], upper[free]), "bvls", tol=1e-14)
    forces[free] = found.x
    return forces.reshape(STEPS, 3), found.cost


@pytest.mark.parametrize("push", [0, 100])
@pytest.mark.parametrize("max_iterations", [1, 100])
def test_one_iteration_gives_the_lqr_solution(robot, max_iterations, push):
    """A hard push is a poor guess, so that the first plan has gaps."""
    goals = np.linspace(0, GOAL, STEPS)
    plan = solve(robot, guess=np.full((STEPS, 3), push), goals=goals, max_iterations=max_iterations)
    forces, cost = least_squares(goals)
    assert plan.iterations == 1 and plan.converged is True
    assert_allclose(plan.forces, forces, atol=1e-9)
    assert_allclose(plan.cost, cost, rtol=1e-12)
    assert_allclose([plan.q, plan.qd], replayed(robot, plan, plan.forces, DT)[:2], atol=1e-12)
    V, F = FINAL.T @ FINAL, np.hstack([A, B])
    for gain in plan.gains[::-1]:
        H = DT * RUNNING.T @ RUNNING + F.T @ V @ F
        assert_allclose(gain, K := -np.linalg.solve(H[6:, 6:], H[6:, :6]), atol=1e-9)
        V = H[:6, :6] + H[:6, 6:] @ K


@pytest.mark.parametrize("seed", range(8))
def test_bounds_are_met_exactly_at_the_least_cost(robot, seed):
    rng = np.random.default_rng(seed)
    lower, upper = np.sort(rng.normal(size=(2, STEPS, 3) if seed % 2 else (2, 3)), axis=0) * 20
    lower[..., seed % 3] = upper[..., seed % 3] if seed < 4 else -np.inf
    plan = solve(robot, bounds=(lower, upper), tolerance=1e-12)
    assert plan.converged and (lower <= plan.forces).all() and (plan.forces <= upper).all()
    assert_allclose(plan.cost, least_squares(bounds=(lower, upper))[1], rtol=1e-8)
    assert not plan.gains[np.broadcast_to(lower == upper, plan.forces.shape)].any()
    assert (plan.forces == upper).any()


def test_no_iteration_leaves_the_guess_and_says_so(robot):
    plan = solve(robot, guess=(guess := np.ones((STEPS, 3))), max_iterations=0)
    assert (plan.iterations, plan.converged) == (0, False)
    assert_array_equal(plan.forces, guess)


def test_a_warm_start_follows_the_gains_and_the_shift(robot):
    plan = pickle.loads(pickle.dumps(solve(robot)))
    pushed = solve(robot, START + 1, plan)
    assert (pushed.iterations, pushed.converged) == (0, True)
    assert_allclose(pushed.forces, solve(robot, START + 1).forces, atol=1e-8)
    later = solve(robot, np.append(plan.q[2], plan.qd[2]), plan, shift=2, max_iterations=0)
    assert_allclose(later.forces[:-2], plan.forces[2:], atol=1e-9)
    assert_array_equal(plan.q[0], START[:3])


def test_a_plan_is_never_worse_than_its_guess(robot):
    best = solve(robot, bounds=(-1, 1), tolerance=1e-12)
    for start in np.random.default_rng(0).normal(size=(20, 6)) * np.repeat([1, 20], 3):
        guess = solve(robot, start, best.forces, bounds=(-1, 1), max_iterations=0)
        plan = solve(robot, start, best.forces, bounds=(-1, 1), max_iterations=1)
        assert plan.cost <= guess.cost
        assert_allclose(plan.q, replayed(robot, plan, plan.forces, DT)[0], atol=1e-12)


def test_a_batch_gives_what_its_rows_do(robot):
    rng = np.random.default_rng(0)
    starts, goals, dt = (
        rng.normal(size=(2, 1, 6)),
        rng.normal(size=(3, 3)),
        np.array([1, 2, 3]) / 40,
    )
    pushes = rng.normal(size=(3, 3))
    batch = solve(
        robot, starts, None, goals[:, None], goals, dt=dt, loads=[kg.Force("cart1", pushes)]
    )
    assert batch.gains.shape == (2, 3, STEPS, 3, 6) and batch.converged.all()
    for i, j in np.ndindex(2, 3):
        loads = [kg.Force("cart1", pushes[j])]
        single = solve(robot, starts[i, 0], None, goals[j], goals[j], dt=dt[j], loads=loads)
        for together, alone in zip(batch, single, strict=True):
            assert_array_equal(together[i, j], alone)
        assert_allclose(single.q, replayed(robot, single, single.forces, dt[j], loads=loads)[0])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": ([0, 2, 0], 1)}, ValueError, r"bounds cross .* \[1\]: the lower is 2.0"),
        ({"bounds": (np.nan, 1)}, ValueError, "bounds cross"),
        ({"bounds": (np.inf, np.inf)}, ValueError, "no finite value"),
        ({"bounds": ([0, 0], 1)}, ValueError, "have 3 entries"),
        ({"scale": -1}, kg.SolverError, "cost of the guess is not finite at the final state"),
        ({"scale": [1, -1]}, kg.SolverError, "row 1: the cost"),
        ({"guess": np.full((STEPS, 3), 1e200)}, kg.SolverError, "not finite at step 0"),
        ({"guess": np.zeros(3)}, ValueError, "a row for each step"),
        ({"guess": np.full((2, 3), np.nan)}, ValueError, "guess must be finite"),
        ({"goals": np.zeros((5, 3))}, ValueError, r"running's goal has 5 rows.*\(batch, 1, 3\)"),
        ({"goal": np.zeros((5, 3)), "dt": [1, 2]}, ValueError, "do not broadcast"),
        ({"dt": 0}, ValueError, "dt must be positive"),
        ({"method": "implicit"}, ValueError, 'no method "implicit"'),
        ({"active": np.ones((STEPS, 1))}, ValueError, "no steps with active contacts"),
        ({"by": "controls"}, ValueError, "no controls"),
        ({"running": stage}, TypeError, "robot.function"),
        ({"running": None, "final": None}, ValueError, "needs a cost"),
        ({"max_iterations": -1}, ValueError, "max_iterations"),
    ],
)
def test_refusals(robot, options, error, message):
    with pytest.raises(error, match=message):
        solve(robot, **options)


def test_a_cost_must_have_its_own_arguments_and_no_others_bound(robot):
    own = robot.function("stage")
    with pytest.raises(ValueError, match='needs a value of "goal"'):
        solve(robot, running=own)
    with pytest.raises(ValueError, match='"qd" bound'):
        solve(robot, running=own.bind(goal=GOAL, qd=GOAL))
    with pytest.raises(ValueError, match='takes "forces", but no step follows'):
        solve(robot, final=own.bind(goal=GOAL))
    with pytest.raises(ValueError, match="double precision"):
        solve(kg.build(carts(), float32=True))
