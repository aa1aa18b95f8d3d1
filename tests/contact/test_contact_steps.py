"""Compiled steps with soft constraints, and their derivatives, against MuJoCo's."""

from functools import cache

import mujoco
import numpy as np
import pytest

import kinegen as kg
from support.mujoco_models import converged, from_mujoco, mujoco_model, to_mujoco
from support.mujoco_steps import CONES, INTEGRATORS, trajectories

#: Each with its cone. `machine` has every row on joints, and `pile` every pair of shapes.
MODELS = {"go1": "pyramidal", "hopper": "elliptic", "machine": "pyramidal", "pile": "elliptic"}
WITH_DERIVATIVES = ("go1", "hopper", "machine")


@cache
def built(name):
    m = converged(mujoco_model(name))
    m.opt.cone = CONES[MODELS[name]]
    return m, kg.build(kg.Model.from_mjcf(m))


@pytest.mark.parametrize("method", INTEGRATORS)
@pytest.mark.parametrize("name", MODELS)
def test_steps_along_mujocos_trajectories(name, method):
    m, robot = built(name)
    m.opt.integrator = INTEGRATORS[method]
    steps = trajectories(m, name, steps=150)
    assert name == "machine" or steps.contact_counts.any()
    in_position, in_velocity = steps.errors(robot, method=method)
    assert in_position.max() < 1e-8 and in_velocity.max() < 1e-6


def mujoco_step(m, q, qd, forces, controls):
    d = mujoco.MjData(m)
    (d.qpos, d.qvel), d.ctrl = to_mujoco(m, q, qd), controls
    forces = forces.copy()
    for j in np.flatnonzero(m.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
        torque = forces[m.jnt_dofadr[j] :][:3]  # It keeps its direction in the world over a step.
        d.xfrc_applied[m.jnt_bodyid[j], 3:], torque[:] = torque, 0
    d.qfrc_applied = to_mujoco(m, q, forces)[1]
    mujoco.mj_step(m, d)
    return from_mujoco(m, d.qpos, d.qvel)


@pytest.mark.parametrize("method", INTEGRATORS)
@pytest.mark.parametrize("name", WITH_DERIVATIVES)
def test_derivatives_are_differences_of_mujocos_step(name, method):
    m, robot = built(name)
    m.opt.integrator, nv, h = INTEGRATORS[method], m.nv, 1e-7
    steps = trajectories(m, name, count=1, steps=120)
    k = np.flatnonzero(steps.contact_counts == steps.contact_counts.max())[-1]
    q, qd = (part[k] for part in steps.state)
    controls = steps.controls[k]

    def moved(change):
        dq, dqd, forces, du = np.split(change, [nv, 2 * nv, 3 * nv])
        return mujoco_step(m, robot.integrate(q, dq), qd + dqd, forces, controls + du)

    columns = []
    for change in h * np.eye(3 * nv + m.nu):
        (q0, qd0), (q1, qd1) = moved(-change), moved(change)
        columns.append(np.append(robot.difference(q0, q1), qd1 - qd0) / (2 * h))
    arguments, options = (q, qd, None, m.opt.timestep), {"controls": controls, "method": method}
    A, B = robot.step_derivatives(*arguments, **options)
    same, by_controls = robot.step_derivatives(*arguments, by="controls", **options)
    assert (same == A).all()
    expected = np.split(np.transpose(columns), [2 * nv, 3 * nv], axis=1)
    for ours, theirs in zip((A, B, by_controls), expected, strict=True):
        assert abs(ours - theirs).max() < 1e-4 * abs(theirs).max()


def test_implicitfast_takes_stiff_actuators_on_free_and_ball_joints():
    m = mujoco_model("thrusters")
    robot = kg.build(kg.Model.from_mjcf(m))
    in_position, in_velocity = trajectories(m, steps=100, speed=3).errors(robot)
    assert in_position.max() < 1e-12 and in_velocity.max() < 1e-10


def test_a_row_does_not_depend_on_its_neighbours(rng):
    m, robot = built("pile")
    q, qd = trajectories(m, count=1, steps=64).state
    order = rng.permutation(len(q))
    straight, shuffled = (robot.step(q[x], qd[x], None, 0.004)[1] for x in (slice(None), order))
    assert (straight[order] == shuffled).all()


@pytest.mark.parametrize("name", MODELS)
def test_the_solver_converges_far_from_any_trajectory(name, rng):
    m, robot = built(name)
    m.opt.integrator = INTEGRATORS["semi_implicit_euler"]
    q = robot.integrate(robot.neutral(), 0.3 * rng.standard_normal((200, m.nv)))
    qd, controls = 5 * rng.standard_normal((200, m.nv)), rng.standard_normal((200, m.nu))
    _, ours = robot.step(
        q, qd, None, m.opt.timestep, controls=controls, method="semi_implicit_euler"
    )
    theirs = [
        mujoco_step(m, *x, np.zeros(m.nv), u)[1] for *x, u in zip(q, qd, controls, strict=True)
    ]
    assert abs(ours - theirs).max() < 1e-5


SLED = """<mujoco><worldbody><geom type="plane" size="1 1 1"/>
  <body name="sled" pos="0 0 0.15" euler="10 20 0"><freejoint/>
    <geom type="box" size=".1 .1 .05"/></body>
</worldbody></mujoco>"""


@pytest.mark.parametrize(
    ("float32", "frictions", "most"), [(False, (0, 1e-4, 1e-2), 1e-7), (True, (0.1,), 1e-5)]
)
def test_a_pyramid_with_little_friction_is_nearly_rigid_and_still_solved(float32, frictions, most):
    m = converged(mujoco.MjModel.from_xml_string(SLED))
    m.opt.iterations, model = 2000, kg.Model.from_mjcf(m, variable_friction=True)
    robot = kg.build(model, float32=float32)
    for friction in frictions:
        m.geom_friction[:, 0] = friction
        robot.set_parameters(dict.fromkeys(robot.parameters, friction))
        _, errors = trajectories(m, count=4, steps=400).errors(robot)
        # Floats place a corner that has just landed a little differently.
        assert np.quantile(errors, 0.99 if float32 else 1) < most
    if not float32:
        robot.set_parameters(dict.fromkeys(robot.parameters, 0))
        sensor = kg.SensorMarker("sled", "ContactForce")
        run = robot.simulate(robot.neutral(), None, duration=2, sensors=[sensor])
        weight = 9.81 * robot.total_mass
        assert run.sensors["sled.ContactForce"][-1, 2] == pytest.approx(weight, rel=1e-7)


def test_a_body_far_from_the_first_keeps_its_precision():
    m, robot = built("pile")
    m.opt.integrator = INTEGRATORS["semi_implicit_euler"]
    q, qd = (part[-1] for part in trajectories(m, count=1, steps=30).state)
    q[2] += 1e5
    _, expected = mujoco_step(m, q, qd, np.zeros(m.nv), [])
    _, ours = robot.step(q, qd, None, m.opt.timestep, method="semi_implicit_euler")
    assert abs(ours - expected).max() < 1e-6
