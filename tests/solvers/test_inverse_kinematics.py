import math

import numpy as np
import pytest

import kinegen as kg
from support.peers import PANDA, XARM7, assert_close
from support.project import ARM

LOCAL = kg.IkOptions(restarts=0)


def assert_within_limits(robot, q):
    assert (robot.lower_limits <= q).all() and (q <= robot.upper_limits).all()


@pytest.mark.parametrize(("path", "tip"), [(XARM7, "link_eef"), (PANDA, "panda_hand")])
def test_reachable_poses_are_found_from_anywhere(path, tip, rng):
    robot = kg.build(path)
    goals = robot.forward_kinematics([robot.random_configuration(rng) for _ in range(100)], tip)
    q = robot.inverse_kinematics(robot.neutral(), tip, goals)
    assert_within_limits(robot, q)
    assert_close(robot.forward_kinematics(q, tip), goals, 2e-9)
    assert np.array_equal(robot.inverse_kinematics(robot.neutral(), tip, goals[7].matrix), q[7])


def test_a_position_alone_and_the_nearest_answer(arm):
    for answer in [0.4, -0.9, 1.3], [0.4, 0.3, -1.1]:
        goal = arm.forward_kinematics(answer, "tool").translation
        assert_close(arm.inverse_kinematics(np.add(answer, 0.2), "tool", goal, LOCAL), answer, 1e-7)


def test_joints_that_do_not_move_the_target_stay(arm):
    q = arm.inverse_kinematics([0, 0, 0.7], "forearm", (-0.4, 0, 0.3))
    assert_close(arm.forward_kinematics(q, "forearm").translation, (-0.4, 0, 0.3))
    assert q[2] == 0.7


def test_limits_bind_the_answer_and_the_start(arm):
    beyond = [0, 1.5, -1.2]  # The shoulder ends at 1.2, but the other elbow reaches the point.
    pose = arm.forward_kinematics(beyond, "tool")
    q = arm.inverse_kinematics(beyond, "tool", pose.translation)
    assert_within_limits(arm, q)
    assert_close(arm.forward_kinematics(q, "tool").translation, pose.translation)
    with pytest.raises(kg.SolverError, match="limits"):
        arm.inverse_kinematics(beyond, "tool", pose)


def test_an_unreachable_goal_reports_how_far_it_is(arm):
    out = np.zeros((2, 3))
    with pytest.raises(kg.SolverError, match=r"^row 1: .* residual is 0\.3 m") as failure:
        arm.inverse_kinematics([0.1, 0.2, 0.3], "tool", [(0.5, 0, 0.3), (1, 0, 0.3)], out=out)
    assert failure.value.residual == pytest.approx(0.3, abs=1e-4)
    assert not out.any()
    for link, goal in ("base", (0, 0, 1)), ("tool", (1e300, 0, 0)):
        with pytest.raises(kg.SolverError):
            arm.inverse_kinematics([0, 0, 0], link, goal)


def test_options(arm):
    goal, q0 = (0.3, 0.3, 0.5), [0.0, -0.5, 1.0]
    with pytest.raises(kg.SolverError):
        arm.inverse_kinematics(q0, "tool", goal, kg.IkOptions(max_iterations=1, restarts=0))
    q = arm.inverse_kinematics(q0, "tool", goal, kg.IkOptions(translation_tolerance=0.05))
    assert 1e-6 < math.dist(arm.forward_kinematics(q, "tool").translation, goal) <= 0.05
    for bad in {"max_iterations": 0}, {"damping": math.nan}, {"restarts": -1}:
        with pytest.raises(ValueError, match=next(iter(bad))):
            kg.IkOptions(**bad)


def test_a_floating_base_goes_to_the_goal(hopper):
    for turn in (0.3, -0.5, 0.1, 0.4), (1, 0, 0, 0):
        goal = kg.Pose((3, -2, 1), turn)
        q = hopper.inverse_kinematics(hopper.neutral(), "foot", goal)
        assert_within_limits(hopper, q)
        assert_close(hopper.forward_kinematics(q, "foot"), goal)
        assert np.linalg.norm(q[3:7]) == pytest.approx(1, abs=1e-14)


def test_a_tool_on_a_moved_base(arm):
    tool = kg.Pose((0.1, 0.05, -0.2), (1, 2, 3, 4))
    arm.set_base_frame(kg.Pose((1, 2, 3), (4, 3, 2, 1)))
    goal = arm.forward_kinematics([1, -1, 1], "tool").matrix @ tool.matrix
    q = np.zeros(3)
    assert arm.inverse_kinematics(q, "tool", goal, tool=tool, out=q) is q
    assert_close(q, [1, -1, 1], 1e-7)


def test_limits_that_mean_unlimited(rng, unoptimised):
    text = ARM.read_text().replace('"-2.6" upper="2.6"', '"-1.79769e+308" upper="1.79769e+308"')
    robot = kg.build(kg.Model.from_urdf(text))
    assert abs(robot.random_configuration(rng)[2]) <= math.pi
    q = robot.inverse_kinematics([0, 0, 0], "tool", (0.3, 0, 0.3))  # Stuck at first: a restart.
    assert np.abs(q).max() < 10


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q0": [0, 0]}, ValueError, "q0 must have 3"),
        ({"q0": [0, math.nan, 0]}, ValueError, "q0 must be finite"),
        ({"desired": (1, 2)}, ValueError, "desired must be"),
        ({"desired": (1, 2, math.inf)}, ValueError, "desired must be finite"),
        ({"desired": np.diag([1, 1, -1, 1])}, ValueError, "not a rigid pose"),
        ({"desired": np.diag([2, 0.5, 1, 1])}, ValueError, "not a rigid pose"),
        ({"options": {"restarts": 0}}, TypeError, "IkOptions"),
        ({"tool": np.eye(3)}, ValueError, "tool must be a Pose"),
        ({"out": np.zeros(4)}, ValueError, "out must have shape"),
    ],
)
def test_bad_arguments(arm, change, error, message):
    good = {"q0": [0, 0, 0], "target": "tool", "desired": (0.5, 0, 0.3)}
    with pytest.raises(error, match=message):
        arm.inverse_kinematics(**good | change)


@pytest.mark.parametrize(("path", "tip"), [(XARM7, "link_eef"), (PANDA, "panda_hand")])
def test_limits_narrowed_for_each_row(path, tip, rng):
    robot = kg.build(path)
    answers = np.array([robot.random_configuration(rng) for _ in range(200)])
    lower, upper = answers + rng.uniform(0, 1.5, (2, *answers.shape)) * [[[-1]], [[1]]]
    goals = {tip: robot.forward_kinematics(answers, tip)}
    found = robot.solve_ik(robot.neutral(), goals, limits=(lower, upper))
    assert found.solved.all() and ((lower <= found.q) & (found.q <= upper)).all()
    assert_within_limits(robot, found.q)
    assert_close(robot.forward_kinematics(found.q, tip), goals[tip], 2e-9)
    free = robot.solve_ik(robot.neutral(), goals).q
    assert ((free < lower) | (upper < free)).any(axis=-1).mean() > 0.5


def test_limits_choose_the_turn_and_can_put_a_goal_out_of_reach(arm):
    goal = arm.forward_kinematics([0.4, -0.9, 1.3], "tool")
    third_turn = [12, -math.inf, -math.inf], [14, math.inf, math.inf]
    q = arm.inverse_kinematics([0, 0, 0], "tool", goal, limits=third_turn)
    assert_close(q, [0.4 + 2 * math.tau, -0.9, 1.3], 1e-7)
    found = arm.solve_ik([0, 0, 0], {"tool": goal}, limits=([-1, -1, -1], [1, 1, 1]))
    assert not found.solved and found.q[2] == 1


def test_limits_that_cannot_be_kept_are_refused(arm, hopper):
    goals, wide = {"tool": (0.5, 0, 0.3)}, np.full(3, math.inf)
    for lower, upper in ([0, 1, 0], [1, 0, 1]), ([0, 2, 0], wide), ([0, math.nan, 0], wide):
        with pytest.raises(ValueError, match='"shoulder" leave no position'):
            arm.solve_ik([0, 0, 0], goals, limits=(lower, upper))
    with pytest.raises(TypeError, match="a pair"):
        arm.solve_ik([0, 0, 0], goals, limits=wide)
    lower = np.r_[0, hopper.lower_limits[1:]]
    with pytest.raises(ValueError, match=r'"base\.0" must be infinite'):
        hopper.solve_ik(hopper.neutral(), {}, limits=(lower, hopper.upper_limits))
