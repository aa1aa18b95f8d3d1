"""Steps with rigid contacts, against Pinocchio, differences and the reference."""

import numpy as np
import pinocchio as pin
import pytest
import torch

import kinegen as kg
from kinegen.reference import differences
from support import exports as ex
from support import legged
from support.exports import C_FLAGS, CPP_FLAGS, run
from support.families import verify_families
from support.legged import GO2_FEET
from support.peers import GO2, assert_close

DT = 0.005
FAMILIES = {"contact_step", "contact_step_accelerations", "contact_step_derivatives"}


@pytest.fixture(scope="module")
def go2():
    return kg.build(legged.go2_on_points())


def hopper(*, servo=False, filtered=False):
    """With a gain on position, and damping so stiff that the step adds inertia."""
    model = kg.Model("hopper")
    model.add_link("ground")
    for link in "cart", "trunk", "thigh", "shin":
        model.add_link(link, mass=1.5, com=(0.02, 0, -0.1), inertia=(0.02, 0.02, 0.01))
    model.add_joint("x", "prismatic", "ground", "cart", axis=(1, 0, 0))
    model.add_joint("z", "prismatic", "cart", "trunk", axis=(0, 0, 1))
    model.add_joint("hip", "revolute", "trunk", "thigh", axis=(1, 0, 0), damping=300)
    model.add_joint("knee", "revolute", "thigh", "shin", xyz=(0, 0, -0.3), axis=(0, 1, 0))
    toe = kg.MarkerBodyPosition("shin", (0.05, 0, -0.3), name="toe")
    gain, height = kg.Parameter("gain", 30.0), kg.Parameter("floor", -0.4)
    model.add(kg.RigidContact(toe, damping=3, position_gain=gain, height=height))
    if servo:
        model.add(kg.Servo("knee", kp=40, kv=2))
    if filtered:
        model.add(kg.Actuator("hip", dynamics="filter", time_constant=0.05))
    return model


@pytest.mark.parametrize("active", [[1, 1, 1, 1], [1, 0, 0, 1], [0, 1, 0, 0]])
def test_a_step_is_pinocchios_impact_plus_its_constrained_dynamics(go2, active, rng):
    q, (qd, forces) = go2.random_configuration(rng), rng.normal(size=(2, 18))
    feet = [foot for foot, is_on in zip(GO2_FEET, active, strict=True) if is_on]
    theirs = legged.HeldByPinocchio(GO2, go2, q, qd, feet, "point")
    qdd, wrenches = theirs.contact_dynamics(forces)
    exact = pin.ProximalSettings(1e-12, 0, 1)
    after = theirs.T.T @ pin.impulseDynamics(*theirs.state, theirs.v, *theirs.held, 0, exact)
    pushes = wrenches[:, 3:] + theirs.data.impulse_c.reshape(-1, 3) / DT

    sensors = [kg.SensorObject(foot, "Force") for foot in feet]
    motion = go2.simulate(q, qd, DT, DT, forces=forces, active=active, sensors=sensors)
    assert_close(motion.qd[1], after + DT * qdd)
    assert_close(motion.q[1], go2.integrate(q, DT * motion.qd[1]))
    assert_close([motion.sensors[f"{foot}.Force"][0] for foot in feet], pushes)
    assert_close(go2.step(q, qd, forces, DT, active=active)[1], motion.qd[1])


def test_go2s_derivatives_agree_with_differences(go2, rng):
    q, (qd, forces), active = go2.random_configuration(rng), rng.normal(size=(2, 18)), [1, 0, 1, 1]
    end = go2.step(q, qd, forces, DT, active=active)[0]

    def moved(change):
        dq, dqd, du = np.split(change, 3)
        after = go2.step(go2.integrate(q, dq), qd + dqd, forces + du, DT, active=active)
        return np.append(go2.difference(end, after[0]), after[1])

    A, B = go2.step_derivatives(q, qd, forces, DT, active=active)
    assert_close(np.hstack([A, B]), differences.jacobian(moved, 54), 1e-7)


def test_the_gain_keeps_a_swaying_foot_on_the_floor():
    robot = kg.build(hopper())
    robot.set_parameters({"gain": [0, 200], "floor": -0.6})
    foot = kg.SensorMarker("toe", "Position")
    motion = robot.simulate(robot.neutral(), [1, 0, 0, 0], 0.3, DT, active=[True], sensors=[foot])
    free, held = np.abs(motion.sensors["toe.Position"][:, -1, 2] + 0.6)
    assert held < free / 10


@pytest.mark.parametrize(
    "model",
    [hopper(), hopper(servo=True), hopper(filtered=True), legged.one_leg(), legged.linkage_leg()],
    ids=["damped", "servo", "activation", "redundant", "loop"],
)
def test_the_kernels_verify(model):
    others = {"contact_dynamics", "contact_dynamics_derivatives", "impact_derivatives"}
    report = verify_families(model, FAMILIES | others | {"contact_step_vjp"})
    assert report.passed, report


def test_a_step_in_pytorch_casadi_and_a_users_function(rng):
    def landed(robot, q, qd, active):
        return robot.step(q, qd, None, DT, active=active)[1]

    model = hopper(servo=True)
    model.add(kg.Function(landed))
    robot, (q, qd) = kg.build(model), rng.normal(0, 0.3, (2, 4))
    expected = landed(robot, q, qd, [1])
    A, _ = robot.step_derivatives(q, qd, None, DT, active=[1])
    assert_close(robot.function("landed")(q, qd, [1]), expected)
    assert_close(robot.function("landed").derivatives(q, qd, [1])[0], A[4:, :4])
    assert_close(landed(kg.for_casadi(model), q, qd, [1]).elements(), expected)
    bound, active = kg.for_torch(robot), torch.tensor([True])
    by_q = torch.autograd.functional.jacobian(
        lambda q: landed(bound, q, torch.tensor(qd), active), torch.tensor(q)
    )
    assert_close(by_q.numpy(), A[4:, :4])


@pytest.mark.parametrize("lang", ["cpp", "rust"])
def test_the_kernels_are_exported(lang, tmp_path):
    kg.export(hopper(), tmp_path, lang=lang, name="leg", functions=sorted(FAMILIES), verify=True)
    if lang == "rust":
        assert "6 passed" in ex.cargo(tmp_path, "test", "--test", "self_test")
        return
    run("gcc", *C_FLAGS, "-Iinclude", *tmp_path.glob("[st]*/*.c"), "-lm", cwd=tmp_path)
    assert "all 6 cases passed" in run(tmp_path / "a.out")
    run("g++", *CPP_FLAGS, "-fsyntax-only", tmp_path / "include/leg.hpp")
