"""Both fluid models in the derivatives, in float32, and with mimic joints and hard constraints."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.verify.trial import verify_subject
from support.families import FORCES, verify_families
from support.mujoco_models import mujoco_model
from support.mujoco_steps import INTEGRATORS, trajectories
from support.subjects import SomeKernels


def test_implicitfast_steps_as_mujoco_does_with_free_bodies():
    m = mujoco_model("fluid")
    m.opt.integrator = INTEGRATORS["implicitfast"]
    _, errors = trajectories(m, steps=20, speed=2).errors(kg.build(kg.Model.from_mjcf(m)))
    assert errors.max() < 1e-12


def test_forces_and_their_derivatives():
    model = kg.Model.from_mjcf(mujoco_model("fluid"), variable_inertia=["trunk"])
    families = [*FORCES, "inverse_dynamics_derivatives", "forward_dynamics_vjp"]
    report = verify_families(model, families)
    assert report, report


def test_derivatives_of_steps():
    model = kg.Model.from_mjcf(mujoco_model("paddle"), variable_inertia=["arm"])
    report = verify_families(model, ["step_derivatives", "step_vjp"])
    assert report, report


def test_mimic_joints_and_hard_constraints():
    model = kg.Model.from_mjcf(mujoco_model("paddle"))
    model.add_link("tip", mass=0.3, com=(0.1, 0, 0), inertia=(1e-3, 2e-3, 2.5e-3))
    model.add_joint(
        "tip", "revolute", "blade", "tip", xyz=(0.2, 0, 0), mimic=kg.Mimic("shoulder", 2)
    )
    model.add(kg.JointLimit("wrist", (-1, 1)))
    model.add(kg.ConnectorCoordinate(*map(kg.MarkerNodeCoordinate, ("shoulder", "wrist"))))
    report = verify_families(model, ["step"])
    assert report, report


def test_float32():
    model = kg.Model.from_mjcf(mujoco_model("fluid"))
    report = verify_subject(SomeKernels(kg.build(model, float32=True), ["step"]), model, 2)
    assert report, report


@pytest.mark.parametrize("float32", [False, True])
def test_derivatives_are_finite_at_and_near_rest(float32):
    robot = kg.build(kg.Model.from_mjcf(mujoco_model("paddle")), float32=float32)
    qd = np.outer([0, *10.0 ** -np.arange(8, 324)], [1, -2]).astype("f4" if float32 else "f8")
    by_qd = robot.forward_dynamics_derivatives(0 * qd, qd, 0 * qd)[1]
    assert abs(by_qd - by_qd[0]).max() < 1e-5
    # Those of implicitfast have the second derivative of |v| v, which jumps at rest.
    assert np.isfinite(robot.step_derivatives(0 * qd, qd, None, robot.timestep)[0]).all()


def test_casadi_steps_alike():
    model = kg.Model.from_mjcf(mujoco_model("paddle"))
    inputs = [0.3, -0.2], [2.0, 1.0], [0.0, 0.0], 0.002
    ours, theirs = kg.build(model).step(*inputs), kg.for_casadi(model).step(*inputs)
    np.testing.assert_allclose(theirs[1].full().ravel(), ours[1], rtol=1e-12)


def test_a_vane_in_the_wind_rests_where_it_has_no_acceleration():
    m = mujoco_model("paddle")
    m.opt.wind, m.jnt_stiffness = (1, 0.5, 0), (20, 5)
    q = kg.build(kg.Model.from_mjcf(m)).static_equilibrium([0, 0])
    d = mujoco.MjData(m)
    d.qpos = q
    mujoco.mj_forward(m, d)
    assert abs(d.qfrc_fluid).min() > 1e-3 and abs(d.qacc).max() < 1e-6
