"""The range of a spatial tendon in the mechanism's methods, against closed forms."""

import numpy as np
import pytest

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify.inverse_kinematics import IkTrial
from kinegen.verify.states import random_state
from kinegen.verify.subject import RobotSubject
from support import rigs

STRING = 0.6
#: By the law of cosines, the elbow's least bend with two links of 0.5.
BEND = 2 * np.arccos(STRING)


def tethered_arm(length=STRING):
    model = kg.Model("tethered_arm")
    upper, fore = rigs.body(model, "upper"), rigs.body(model, "fore")
    model.add_joint("shoulder", "continuous", kg.GROUND, upper, axis=rigs.Z)
    model.add_joint("elbow", "revolute", upper, fore, xyz=(0.5, 0, 0), axis=rigs.Z, limits=(0, 3))
    tip = model.add(kg.MarkerBodyRigid(fore, (0.5, 0, 0), name="tip"))
    string = kg.Tendon([kg.MarkerBodyPosition(kg.GROUND), tip], name="string")
    model.add(kg.JointLimit(string, (0, length)))
    return model


@pytest.fixture(scope="module")
def arm():
    return kg.build(tethered_arm())


def test_a_goal_past_the_range_gives_the_nearest_point_within_it(arm):
    goals = np.array([(0.3, 0.4, 0), (0, STRING, 0), (0.54, 0.72, 0)])
    found = arm.solve_ik([0, 0], {"tip": goals})
    assert found.solved.tolist() == [True, True, False]
    assert np.allclose(found.q[:, 1], [2 * np.arccos(0.5), BEND, BEND], rtol=0, atol=1e-8)
    assert np.isclose(found.residual[2], 0.9 - STRING)
    with pytest.raises(kg.SolverError, match='range of "string"'):
        arm.inverse_kinematics([0, 2], "tip", goals[2])


def test_a_posture_stops_at_the_range(arm):
    assert np.allclose(arm.solve_ik([0, 2.5], {}, posture=[1, 1]).q, [1, BEND], atol=1e-5)


def test_random_configurations_fill_the_range(arm):
    rng = np.random.default_rng(0)
    bends = np.array([arm.random_configuration(rng)[1] for _ in range(200)])
    assert BEND < bends.min() < BEND + 0.05
    assert np.isclose(bends.mean(), (BEND + 3) / 2, atol=0.07)


def test_assembly_keeps_the_range_or_names_the_tendon():
    model = tethered_arm()
    pin = kg.MarkerBodyPosition(kg.GROUND, (1, 0, 0))
    model.add(kg.ConnectorDistance(pin, "tip", distance=1.0))
    robot = kg.build(model)
    q, _ = robot.assemble([0.3, 1.4])
    assert q[1] >= BEND - 1e-9
    assert np.abs(robot.constraints(q).residual).max() < 1e-9
    # With the shoulder there, the elbow closes the loop only if it is almost straight.
    with pytest.raises(kg.SolverError, match='range of "string"'):
        robot.assemble([1.0, 0.3], hold=["shoulder"])


@pytest.mark.parametrize(("length", "is_kept"), [(STRING, True), (0.5, False)])
def test_verify_notices_a_range_that_is_not_kept(arm, length, is_kept):
    rng, reference = np.random.default_rng(0), FlexibleReference(tethered_arm(length))
    trial = IkTrial(RobotSubject(arm), random_state(reference, rng), rng, 1e-8)
    assert all(error <= 1e-8 for error, _ in trial.further_limits()) == is_kept
