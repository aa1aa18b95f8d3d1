"""Each kind of query on each kind of model, against the same function run on numbers."""

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support import driven_rigs, flexible_rigs, legged, rigs, traced
from support import user_functions as functions
from support.peers import assert_close
from support.project import ARM


def markers(robot, q, qd, aux):
    tip, gap, pressure = (robot.marker(x, q, qd, aux=aux) for x in ("tip", "gap", "pressure"))
    link = robot.marker("lower", q, qd)
    return (
        tip.position,
        tip.angular_velocity,
        link.velocity,
        gap.coordinates,
        gap.coordinate_rates,
        pressure.coordinates,
    )


def connectors(robot, q, qd, aux, stiffness):
    own = {"stiffness": stiffness[0]}
    return (
        robot.passive_forces(q, qd, aux=aux, parameters=own),
        robot.aux_rates(q, qd, aux=aux),
        robot.potential_energy(q) * robot.parameters["stiffness"],
        robot.gravity(q, [kg.Load("tip", force=(0, 0, 3))]),
    )


def terms(robot, q, qd):
    pose, J, M, bias = robot.control_terms(q, qd, "foot")
    whole = robot.whole_body_terms(q, qd, ["foot", "hand"])
    return (
        pose.translation,
        J @ M @ qd,
        bias,
        whole.jacobians[1] @ qd,
        whole.poses[0].rotation,
        robot.coriolis_matrix(q, qd) @ qd,
        robot.forward_kinematics_all(q)[2].translation,
    )


def timed(robot, q, qd, forces, time):
    qdd = robot.forward_dynamics(q, qd, forces, time=time)
    return qdd, robot.constraints(q, qd, time=time).residual


def stepped(robot, q, qd, forces):
    return robot.step(q, qd, forces, 0.01, method="rk4")


def bending(robot, q, qd, forces):
    return robot.inverse_dynamics(q, qd, forces) / 1e4


def rolling(robot, q, qd, controls):
    return *robot.step(q, qd, None, 0.002, controls=controls), robot.accelerations(q, qd)


CASES = [
    (rigs.everything, markers, {}),
    (rigs.everything, connectors, {"stiffness": 1}),
    (legged.one_leg, terms, {}),
    (legged.one_leg, stepped, {}),
    (legged.one_leg, functions.kinematics, {"where": 3, "turn": 4}),
    (legged.one_leg, functions.dynamics, {"push": 3}),
    (driven_rigs.tethered, timed, {}),
    (flexible_rigs.flexible_arm, bending, {}),
]


@pytest.mark.parametrize(("rig", "function", "sizes"), CASES)
def test_values_and_derivatives(rig, function, sizes, rng):
    model = rig()
    name = model.add(kg.Function(function, **sizes))
    robot = kg.build(model)
    functions.assert_matches_python(robot, function, functions.random_arguments(robot, name, rng))
    functions.assert_verifies(robot, model, name)


def test_rigid_contacts(rng):
    model = legged.one_leg()
    model.add(kg.Function(functions.stance))
    robot = kg.build(model)
    arguments = functions.random_arguments(robot, "stance", rng)
    arguments["active"] = np.array([0, 0, 0, 0, 1, 1.0])
    functions.assert_matches_python(robot, functions.stance, arguments)
    functions.assert_verifies(robot, model, "stance")


def test_soft_contact():
    model = kg.Model.from_mjcf(traced.PUCK)
    model.add(kg.Function(rolling))
    arguments = dict(zip(("q", "qd", "controls"), traced.puck()[1], strict=True))
    functions.assert_matches_python(robot := kg.build(model), rolling, arguments)
    functions.assert_verifies(robot, model, "rolling")


def endless(robot, q):
    x = q[0]
    for _ in range(10**9):
        x = sp.sin(x) + q[1]
    return x


def inverted(robot, q):
    return sp.Matrix(8, 8, lambda i, j: q[i % 3] ** (j + 1) + sp.sin(q[2] * (i * j + 1))).inv()


def expanded(robot, q):
    return sp.expand(sp.prod(x + q[0] + 1 for x in robot.jacobian(q, "tool")))


@pytest.mark.parametrize("function", [endless, inverted, expanded])
def test_an_expression_that_swells_is_refused(function):
    with pytest.raises(kg.ModelError, match=r"too large|too deeply|more than"):
        kg.Model.from_urdf(ARM).add(kg.Function(function))


def test_float32(rng):
    model = kg.Model.from_urdf(ARM)
    model.add(kg.Function(functions.tracking, goal=3, gain=()))
    robot, (q, qd, goal) = kg.build(model, float32=True), rng.normal(size=(3, 40, 3))
    f = robot.function("tracking").bind(gain=5)
    assert f(q, qd, goal).dtype == f.derivatives(q[0], qd[0], goal[0])[0].dtype == np.float32
    assert_close(f(q, qd, goal), functions.tracking(kg.build(model), q, qd, goal, 5), 1e-5)
    functions.assert_verifies(robot, model, "tracking")
