"""Steps with a schedule of rigid contacts. `corpus_contact_schedules.py` has the larger models."""

import numpy as np
import pytest

import kinegen as kg
from support.peers import assert_close

MASS, G, DT = 2.0, 9.80665, 0.01


def piston():
    """A mass on a vertical slide, with a contact whose gain is a parameter."""
    model = kg.Model("piston")
    model.add_link("ground")
    model.add_link("foot", mass=MASS)
    model.add_joint("slide", "prismatic", "ground", "foot", axis=(0, 0, 1))
    model.add(kg.RigidContact("foot", damping=4, position_gain=kg.Parameter("k", 0.0), height=0.1))
    return model


@pytest.fixture(scope="module")
def robot():
    return kg.build(piston())


def test_a_schedule_gives_flight_an_impact_and_stance(robot):
    landings = np.array([10, 20, 15])
    schedule = np.arange(30)[:, None] >= landings[:, None, None]
    force = kg.SensorObject("foot", "Force")
    run = robot.simulate([1], None, 30 * DT, DT, active=schedule, sensors=[force])
    for qd, pushes, landing in zip(run.qd, run.sensors["foot.Force"], landings, strict=True):
        steps = np.arange(31)
        assert_close(qd[:, 0], np.where(steps <= landing, -G * DT * steps, 0))
        expected = np.where(steps < landing, 0, MASS * G)
        expected[landing] *= 1 + landing  # Its impulse takes all the momentum of the fall.
        assert_close(pushes[:, 2], expected)


def test_the_gain_removes_its_share_of_the_height_but_never_overshoots(robot):
    q, _ = robot.step([0.3], [-1], None, DT, active=[True], parameters={"k": [0, 20, 1e4]})
    assert_close(q[:, 0] - 0.1, [0.2, 0.2 * (1 - 20 * DT), 0])
    qdd, _ = robot.contact_dynamics([0.3], [-1], [0], [True], parameters={"k": 20})
    assert_close(qdd, [-4 * (-1 + 20 * 0.2)])


def test_a_function_may_switch_the_contacts(robot):
    run = robot.simulate([0.2], None, 0.5, 1e-3, active=lambda t, q, qd: q < 0.1)
    assert 0.098 < run.q[-1, 0] < 0.1 and abs(run.qd[-1, 0]) < 1e-12


def test_what_cannot_act_with_contacts_is_refused(robot, arm):
    state = [0.0], [0.0], None
    with pytest.raises(ValueError, match='the method is "semi_implicit_euler", not "rk4"'):
        robot.step(*state, DT, active=[1], method="rk4")
    with pytest.raises(ValueError, match="dt must be positive"):
        robot.step(*state, 0, active=[1])
    with pytest.raises(ValueError, match="a boolean for each contact"):
        robot.simulate([0], None, DT, DT, active=[2])
    with pytest.raises(ValueError, match="only in a run that is given active="):
        robot.simulate([0], None, DT, sensors=[kg.SensorObject("foot", "Force")])
    with pytest.raises(ValueError, match="they need a RigidContact"):
        arm.simulate(arm.neutral(), None, DT, active=[])
    limited = piston()
    limited.add(kg.JointLimit("slide", (-1, 1)))
    with pytest.raises(ValueError, match="no shapes, joint limits"):
        kg.build(limited).step(*state, DT, active=[1])
