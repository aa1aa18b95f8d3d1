"""`solve_ik`, and the faults that inverse kinematics has had."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar

import kinegen as kg
from kinegen.verify.subject import RobotSubject
from kinegen.verify.trial import verify_subject
from kinegen_runtime import threads
from support import driven_rigs, flexible_rigs, linkages, rigs
from support.faults import failures
from support.peers import PANDA, assert_close
from support.project import ARM
from support.rigs import Z

LOCAL = kg.IkOptions(restarts=0)
LEFT, RIGHT = slice(1, 7), slice(7, 13)


def six_axes(model, side, y, kind, **options):
    """An arm with a spherical wrist, which stands straight at zero: 0.4, 0.35 and 0.1 m."""
    parent, quarter = "torso", (math.pi / 2, 0, 0)
    places = [(0, y, 0.3), (0, 0, 0), (0, 0.4, 0), (0, 0.35, 0), (0, 0, 0), (0, 0.1, 0)]
    for i, (xyz, turns) in enumerate(zip(places, [0, 1, 0, -1, 1, -1], strict=True), start=1):
        child, rpy = rigs.body(model, f"{side}{i}"), np.multiply(turns, quarter)
        model.add_joint(f"{side}_{i}", kind, parent, child, xyz=xyz, rpy=rpy, axis=Z, **options)
        parent = child


@pytest.fixture
def robot():
    """Two arms on a torso, a chain of two balls, and a finger that follows at half the angle."""
    model = kg.Model("torso")
    model.add_joint("waist", "revolute", kg.GROUND, rigs.body(model, "torso"), limits=(-7, 7))
    six_axes(model, "left", 0.2, "revolute", limits=(0.4, 6.2))
    six_axes(model, "right", -0.2, "continuous")
    model.add_joint("ball", "spherical", kg.GROUND, rigs.body(model, "thigh"))
    model.add_joint("knee", "spherical", "thigh", rigs.body(model, "shin"), xyz=Z)
    model.add(kg.MarkerBodyPosition("shin", Z, name="toe"))
    model.add_joint("drive", "continuous", kg.GROUND, rigs.body(model, "rotor"), axis=Z)
    half = kg.Mimic("drive", 0.5)
    model.add_joint("half", "continuous", kg.GROUND, rigs.body(model, "finger"), axis=Z, mimic=half)
    return kg.build(model)


@pytest.fixture
def panda():
    return kg.build(PANDA)


@pytest.fixture
def four_bar():
    return kg.build(rigs.four_bar())


def random_rows(robot, rng, count):
    return np.array([robot.random_configuration(rng) for _ in range(count)])


def middle(robot):
    return (robot.lower_limits + robot.upper_limits) / 2


def assert_reached(robot, found, goals):
    assert np.all(found.solved)
    assert (robot.lower_limits <= found.q).all() and (found.q <= robot.upper_limits).all()
    for target, goal in goals.items():
        assert_close(robot.forward_kinematics(found.q, target), goal, 2e-9)


def test_two_hands_on_a_shared_torso(robot, rng):
    q = random_rows(robot, rng, 100)
    goals = {hand: robot.forward_kinematics(q, hand) for hand in ("left6", "right6")}
    found = robot.solve_ik(robot.neutral(), goals)
    assert found.solved.mean() >= 0.98
    rows = found._make(part[found.solved] for part in found)
    assert_reached(robot, rows, {hand: goal[found.solved] for hand, goal in goals.items()})
    assert (found.q[:, 13:] == robot.neutral()[13:]).all()


def test_a_row_that_fails_has_its_best_q(arm):
    found = arm.solve_ik([0.1, 0.2, 0.3], {"tool": [(0.5, 0, 0.3), (1, 0, 0.3), (1e200, 0, 0)]})
    assert found.solved.tolist() == [True, False, False] and np.isfinite(found.q).all()
    assert_close(arm.forward_kinematics(found.q[1], "tool").translation, (0.7, 0, 0.3), 1e-4)
    assert found.residual[0] < 1e-9 and found.residual[1] == pytest.approx(0.3, abs=1e-7)


def test_the_residual_is_the_true_angle(arm, rng):
    q = arm.random_configuration(rng)
    here = arm.forward_kinematics(q, "tool")
    goals = kg.Pose(rng.normal(size=(40, 3)), [*rng.normal(size=(37, 4)), *np.eye(4)[:3]])
    found = arm.solve_ik(q, {"tool": here @ goals}, hold=arm.joint_names)
    assert (found.q == q).all()
    assert_close(found.residual, np.linalg.norm(here.error(here @ goals), axis=-1), 1e-9)


def test_goals_with_two_joints_on_their_limits(robot, rng):
    q, start = random_rows(robot, rng, 5000), robot.neutral()
    for row in q:
        row[0], row[LEFT][rng.choice(6, 2, replace=False)] = 0, rng.choice([0.4, 6.2], 2)
    goals = {"left6": robot.forward_kinematics(q, "left6")}
    found = robot.solve_ik(start, goals, hold="waist")
    assert found.solved.mean() >= 0.999
    assert ((found.q[:, LEFT] >= 0.4) & (found.q[:, LEFT] <= 6.2)).all()


@pytest.mark.parametrize("options", [LOCAL, None])
@pytest.mark.parametrize("drop", [1e-5, 1e-3, 0.1])
def test_a_straight_arm_bends(robot, options, drop):
    goal = kg.Pose((0, -0.2, 1.15 - drop))
    q, solved, _ = robot.solve_ik(robot.neutral(), {"right6": goal}, options, hold=["waist"])
    elbow = math.acos(((0.75 - drop) ** 2 - 0.4**2 - 0.35**2) / (2 * 0.4 * 0.35))
    assert solved and abs(q[RIGHT][2]) == pytest.approx(elbow, abs=1e-5)
    assert np.abs(q[RIGHT]).max() < 1.01 * elbow + 0.02


def test_ball_joints_leave_a_straight_start_and_are_drawn_anew(robot):
    assert robot.solve_ik(robot.neutral(), {"toe": (0, 0, 1.9)}, LOCAL).solved
    # Three steps lead nowhere near from this start, so only a restart arrives.
    options = {"max_iterations": 3, "translation_tolerance": 0.1}
    for restarts in 0, 100:
        options["restarts"] = restarts
        found = robot.solve_ik(robot.neutral(), {"toe": (0, 0, -1.9)}, kg.IkOptions(**options))
        assert found.solved == bool(restarts)


def test_angles_are_the_nearest_to_the_start(robot, rng):
    start, q = random_rows(robot, rng, 300), random_rows(robot, rng, 300)
    start[:, RIGHT] += 40
    goals = {"right6": robot.forward_kinematics(q, "right6")}
    found = robot.solve_ik(start, goals)
    assert_reached(robot, found, goals)
    assert np.abs(found.q - start)[:, RIGHT].max() <= math.pi
    waists = found.q[:, :1] + math.tau * np.arange(-2, 3)
    distances = np.where(np.abs(waists) <= 7, np.abs(waists - start[:, :1]), np.inf)
    assert (distances.argmin(axis=1) == 2).all()


def test_a_turn_that_moves_a_follower_is_kept(robot):
    goal = kg.Pose(rotation_xyzw=(0, 0, math.sin(1.25), math.cos(1.25)))
    assert robot.inverse_kinematics(robot.neutral(), "finger", goal)[-1] == pytest.approx(5)


@pytest.mark.parametrize("axes", ["world", "goal"])
def test_an_axis_of_no_weight_is_free(arm, rng, axes):
    """Three joints reach these only if the turn about z, and the shift along it, are left out."""
    q = random_rows(arm, rng, 20)
    pose, angles = arm.forward_kinematics(q, "tool"), rng.uniform(-1.5, 1.5, 20)
    turn = kg.Pose(
        rotation_xyzw=np.outer(np.sin(angles), [*Z, 0]) + np.outer(np.cos(angles), [0, 0, 0, 1])
    )
    goal = np.array(pose @ turn if axes == "goal" else turn @ pose)
    goal[:, :3, 3] = pose.translation + (pose.rotation @ Z if axes == "goal" else Z)
    assert not arm.solve_ik(q, {"tool": goal}).solved.any()
    weights = {arm.link_id("tool"): (1, 1, 0, 1, 1, 0)}
    found = arm.solve_ik(q + 0.1, {"tool": goal}, weights=weights, axes=axes)
    assert found.solved.all() and found.residual.max() < 2e-9
    assert_close(arm.forward_kinematics(found.q, "tool").rotation, pose.rotation, 1e-6)


def test_weights_share_out_a_conflict(arm):
    goals = {"tool": np.array([0.4, 0.3, 0.3]), "forearm": np.array([0.3, -0.1, 0.4])}

    def cost(q):
        tool, elbow = (math.dist(arm.forward_kinematics(q, x).translation, goals[x]) for x in goals)
        return tool**2 + (3 * elbow) ** 2

    for unit in 1, 1e9:
        found = arm.solve_ik([0, 0, 1], goals, weights={"tool": unit, "forearm": 3 * unit})
        assert not found.solved
        assert cost(found.q) == pytest.approx(minimize(cost, found.q + 0.1).fun, abs=1e-8)


def test_a_posture_keeps_a_cyclic_motion_from_drifting(panda):
    home = np.array([0, -0.5, 0, -2, 0, 1.6, 0.8, 0.02])
    angles, pose = np.linspace(0, 5 * math.tau, 201), panda.forward_kinematics(home, "panda_hand")
    shifts = 0.1 * np.column_stack([np.sin(angles), 1 - np.cos(angles), np.sin(angles)])
    drifts = []
    for posture in None, home:
        q = home
        for shift in shifts:
            q, solved, _ = panda.solve_ik(q, {"panda_hand": kg.Pose(shift) @ pose}, LOCAL, posture)
            assert solved
        drifts.append(np.abs(q - home).max())
    assert drifts[0] > 0.05 and drifts[1] < 1e-6


def test_no_motion_that_keeps_the_goal_and_the_limits_leads_nearer_to_the_posture(panda, rng):
    q, postures = random_rows(panda, rng, 100), random_rows(panda, rng, 100)
    goals = {"panda_hand": panda.forward_kinematics(q, "panda_hand")}
    found = panda.solve_ik(middle(panda), goals, posture=postures)
    assert_reached(panda, found, goals)
    assert_close(found.q[:, 7], postures[:, 7], 1e-5)
    null = np.linalg.svd(panda.jacobian(found.q, "panda_hand")[..., :7])[2][:, -1]
    way = null * np.sum(null * (postures - found.q)[:, :7], axis=1, keepdims=True)
    ahead = found.q[:, :7] + 1e-3 * way
    is_stopped = ((ahead < panda.lower_limits[:7]) | (ahead > panda.upper_limits[:7])).any(axis=1)
    assert 5 < is_stopped.sum() < 50 and np.abs(way[~is_stopped]).max() < 1e-4


@pytest.mark.parametrize("options", [LOCAL, None])
def test_a_posture_counts_up_to_the_whole_turns_that_the_limits_allow(robot, rng, options):
    """The waist has more than two turns of travel, and the right arm has no limits."""
    start, posture = random_rows(robot, rng, 300), random_rows(robot, rng, 300)
    start[:20, 0], posture[:, RIGHT] = np.repeat([-7, 7], 10), 4 * posture[:, RIGHT]
    found = robot.solve_ik(start, {}, options, posture)
    assert np.abs(np.exp(1j * (found.q - posture)[:, :13]) - 1).max() < 1e-6
    assert_close(found.q[:, LEFT], posture[:, LEFT], 1e-6)
    assert np.abs(found.q[:, 0]).max() <= 7 and np.abs(found.q - start)[:, RIGHT].max() <= math.pi
    # The hand's goal leaves one motion free, and that reaches the posture only the short way round.
    start[:, 1:] = posture[:, 1:]
    start[:, 0] = np.clip(posture[:, 0] - np.sign(posture[:, 0]) * math.tau + 0.05, -7, 7)
    goals = {"right6": robot.forward_kinematics(posture, "right6")}
    found = robot.solve_ik(start, goals, options, posture)
    is_at_posture = np.abs(np.exp(1j * (found.q - posture)[:, :13]) - 1).max(axis=1) < 1e-4
    assert found.solved.all() and is_at_posture.mean() > 0.95  # The others are near a singularity.


def test_held_joints_keep_their_values_even_beyond_a_limit(robot, rng):
    start = robot.random_configuration(rng)
    start[0], start[LEFT][1] = 9.0, 0.1
    q = start.copy()
    q[LEFT][2:] = rng.uniform(0.4, 6.2, 4)
    goals = {"left6": robot.forward_kinematics(q, "left6")}
    found = robot.solve_ik(start, goals, posture=robot.neutral(), hold=["waist", "left_2"])
    assert found.solved and found.q[0] == 9.0 and found.q[LEFT][1] == 0.1


def test_no_answer_depends_on_the_lanes_the_threads_or_other_rows(panda, rng, monkeypatch):
    goals = panda.forward_kinematics(random_rows(panda, rng, 700), "panda_hand").matrix
    goals[::50, 0, 3] += 1
    results = []
    for count in 1, 3:
        monkeypatch.setattr(threads, "_chosen", count)
        results.append(panda.solve_ik(middle(panda), {"panda_hand": goals}))
    singles = [panda.solve_ik(middle(panda), {"panda_hand": goal}) for goal in goals[:101]]
    assert 680 < results[0].solved.sum() < 700
    for one, other, alone in zip(*results, zip(*singles, strict=True), strict=True):
        assert np.array_equal(one, other) and np.array_equal(one[:101], alone)


def test_tools_batches_and_out(arm):
    tool, q = kg.Pose((0.1, 0.05, -0.2), (1, 2, 3, 4)), np.array([[1, -1, 1], [0.5, 0.2, 1]])
    goals = {"tool": arm.forward_kinematics(q, "tool", tool=tool)}
    found = arm.solve_ik(np.zeros((3, 1, 3)), goals, tool={"tool": tool})
    assert_close(found.q, [q] * 3, 1e-7)
    again = arm.solve_ik(found.q, {"tool": (9, 9, 9)}, out=found)
    assert all(a is b for a, b in zip(again, found, strict=True)) and not found.solved.any()
    assert arm.solve_ik(q[0], {}, out=(out := np.zeros(3))).q is out and (out == q[0]).all()
    assert arm.solve_ik(np.zeros((0, 3)), {"tool": (0, 0, 0)}).solved.shape == (0,)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"goals": [("tool", (0, 0, 0))]}, TypeError, "dict by target"),
        ({"goals": {"toll": (0, 0, 0)}}, ValueError, 'Did you mean "tool"'),
        ({"goals": {"tool": (0, math.nan, 0)}}, ValueError, "a goal must be finite"),
        ({"goals": {"tool": np.zeros((2, 3)), "base": np.zeros((5, 3))}}, ValueError, "broadcast"),
        ({"posture": [0, 0]}, ValueError, "posture must have 3"),
        ({"weights": {"base": 1}}, ValueError, '"base", which has no goal'),
        ({"weights": {"tool": -1}}, ValueError, "negative"),
        ({"weights": {"tool": (1, 1, 1)}}, ValueError, "weights must have 6"),
        ({"weights": [1] * 6}, TypeError, "dict by target"),
        ({"axes": "local"}, ValueError, "axes must be"),
        ({"hold": ["wrist"]}, ValueError, "no joint"),
        ({"out": (np.zeros(3),)}, TypeError, "out must be"),
    ],
)
def test_bad_arguments(arm, change, error, message):
    with pytest.raises(error, match=message):
        arm.solve_ik(**{"q0": [0, 0, 0], "goals": {"tool": (0.5, 0, 0.3)}} | change)


def test_a_zero_quaternion_is_refused(hopper):
    with pytest.raises(ValueError, match="row 1: q0 holds a zero quaternion"):
        hopper.solve_ik([hopper.neutral(), 0 * hopper.neutral()], {})


# Closed chains


def test_a_loop_follows_its_coupler(four_bar):
    """The angles are those of two circles' meeting."""
    q = [0.7, -0.7544057245143, 0.2569539000573]
    goal = four_bar.forward_kinematics(q, "coupler", tool=(end := kg.Pose((0.6, 0, 0.25))))
    found = four_bar.inverse_kinematics([0, 0, 0], "coupler", goal.translation, tool=end)
    assert_close(found, q, 1e-7)


def test_a_loop_stays_closed_beside_a_goal_that_it_cannot_reach(four_bar):
    tool = kg.Pose((0, 0, 0.45))
    goal = four_bar.forward_kinematics([0, 0, 1.2], "rocker", tool=tool).translation

    def distance(crank):
        q = four_bar.assemble([crank, -crank, 0], hold="a")[0]
        return math.dist(four_bar.forward_kinematics(q, "rocker", tool=tool).translation, goal)

    found = four_bar.solve_ik([0, 0, 0], {"rocker": goal}, LOCAL, tool={"rocker": tool})
    assert not found.solved and np.abs(four_bar.constraints(found.q).residual).max() < 1e-10
    assert found.residual == pytest.approx(minimize_scalar(distance, bounds=(0, 2)).fun, abs=1e-4)
    with pytest.raises(kg.SolverError, match="limits and the constraints"):
        four_bar.inverse_kinematics([0, 0, 0], "rocker", goal, tool=tool)


def test_a_loop_that_is_redundant_only_where_it_is_closed():
    robot = kg.build(linkages.bricard())
    q = robot.assemble([0.4, 0, 0, 0, 0], hold="hinge0")[0]
    found = robot.solve_ik(robot.neutral(), {"rod2": robot.forward_kinematics(q, "rod2")})
    assert found.solved
    assert_close(found.q, q, 1e-7)


def test_gears_keep_their_turns():
    robot = kg.build(linkages.geared_hoist())
    goal = kg.Pose(rotation_xyzw=(0, 0, math.sin(1), math.cos(1)))
    assert_close(robot.inverse_kinematics(robot.neutral(), "drum", goal), [0, 2e4, 200, 2], 1e-4)


def test_a_rounded_loop_stays_on_its_branch():
    robot = kg.build(linkages.parallelogram(1.5708))
    goal = robot.forward_kinematics(0.8 * linkages.SWING, "crank")
    q = robot.inverse_kinematics(robot.neutral(), "crank", goal, LOCAL)
    assert_close(q, 0.8 * linkages.SWING, 1e-6)


def test_a_driven_joint_is_where_its_time_puts_it():
    robot, times = kg.build(driven_rigs.shaken()), np.array([0.2, 0.7])
    found = robot.solve_ik([0, 0], {"mass": (0.5, 0, 0)}, time=times)
    assert found.solved.all()
    assert_close(found.q, np.column_stack([0.2 * np.sin(1.5 * times) ** 2, [0.5, 0.5]]))


def test_a_cable_moves_only_where_a_constraint_holds_it():
    robot = kg.build(flexible_rigs.hung(6, is_pinned=True, bending_stiffness=1))
    start = robot.integrate(robot.neutral(), np.full(robot.generalized_count, 0.01))
    for q in robot.solve_ik(start, {}).q, robot.assemble(start)[0]:
        assert np.abs(q[:2]).max() < 1e-10 and (q[2:] == start[2:]).all()


# Other kinds of package


def test_single_precision(rng):
    robot = kg.build(ARM, float32=True)
    goals = robot.forward_kinematics(random_rows(robot, rng, 50), "tool")
    found = robot.solve_ik(robot.neutral(), {"tool": goals})
    assert found.solved.all() and found.q.dtype == found.residual.dtype == np.float32
    assert_close(robot.forward_kinematics(found.q, "tool"), goals, 1e-5)


def test_verification_notices_a_wrong_answer(arm):
    class Wrong(RobotSubject):
        def solve_ik(self, *arguments):
            q, *rest = super().solve_ik(*arguments)
            return q + 1e-7, *rest

    assert failures(verify_subject(Wrong(arm), kg.Model.from_urdf(ARM), 2)) == {"solve_ik"}
