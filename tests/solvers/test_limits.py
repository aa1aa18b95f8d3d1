"""The limits of ball joints, mimic followers and tendons, in the mechanism's methods."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify.inverse_kinematics import IkTrial
from kinegen.verify.states import random_state
from kinegen.verify.subject import RobotSubject
from kinegen.viewer.joints import Posture
from support import rigs
from support.peers import assert_close
from support.rigs import Z

LOCAL = kg.IkOptions(restarts=0)
NECK = 0.3
BENT = -0.7, 0.9, 0.7, 0.2
PIN = 0.3 + 0.3 * np.cos(np.cumsum(BENT)).sum(), 0.3 * np.sin(np.cumsum(BENT)).sum(), 0
HAND = {"a": 1, "b": 1, "c": 1}, {"a": 1, "b": -2}, {"c": 1, "thumb": 0.5}
SPANS = (-1, 1.5), (-1, 0.8), (-math.inf, 0.6)


def chain(model, parent, *joints):
    for name, kind, options in joints:
        child = rigs.body(model, f"{name}_link")
        model.add_joint(name, kind, parent, child, xyz=(0.3, 0, 0), **{"axis": Z} | options)
        parent = child
    model.add(kg.MarkerBodyRigid(parent, (0.3, 0, 0), name=f"{name}_tip"))
    return model


def hinge(name, limits=(-1.2, 1.2), **options):
    return name, "revolute", {"limits": limits, **options}


def creature(**options):
    """q has a, b, c, thumb, yaw, pitch and neck. Tendons tie the first four, on two branches."""
    model = chain(kg.Model("creature", **options), kg.GROUND, *map(hinge, "abc"))
    chain(model, kg.GROUND, hinge("thumb"), hinge("nail", (-0.5, 1), mimic=kg.Mimic("thumb", -1)))
    chain(model, kg.GROUND, hinge("yaw"), hinge("pitch", axis=(0, 1, 0)), ("neck", "ball", {}))
    model.add(kg.JointLimit("neck", (0, NECK)))
    for tendon, span in zip(HAND, SPANS, strict=True):
        model.add(kg.JointLimit(tendon, span))
    return model


def margins(q):
    """How far q is inside each of the creature's limits."""
    q = np.moveaxis(np.asarray(q, dtype=float), -1, 0)
    a, b, c, thumb = q[:4]
    found = [*(1.2 - q[:6]), *(q[:6] + 1.2), 0.5 - thumb, thumb + 1, 0.6 - c - thumb / 2]
    found += [1.5 - a - b - c, a + b + c + 1, 0.8 - a + 2 * b, a - 2 * b + 1]
    return np.array([*found, NECK - 2 * np.arctan2(np.linalg.norm(q[7:], axis=0), np.abs(q[6]))])


def random_rows(robot, rng, count):
    return np.array([robot.random_configuration(rng) for _ in range(count)])


@pytest.fixture(scope="module")
def robot():
    return kg.build(creature())


@pytest.fixture(scope="module")
def inside(robot):
    return random_rows(robot, np.random.default_rng(0), 1000)


def test_random_configurations_are_uniform_within_all_limits(inside, rng):
    assert margins(inside).min() >= 0
    box = np.tile([0.0] * 6 + [1, 0, 0, 0], (20_000, 1))
    box[:, :6] = rng.uniform(-1.2, 1.2, (len(box), 6))
    kept = box[margins(box).min(axis=0) >= 0]
    assert min(stats.ks_2samp(inside[:, i], kept[:, i]).pvalue for i in range(6)) > 1e-3
    angles = NECK - margins(inside)[-1]
    assert stats.kstest(angles, lambda x: (x - np.sin(x)) / (NECK - math.sin(NECK))).pvalue > 1e-3


@pytest.mark.parametrize("span", [(0, 0.2), (0.5, 0.5), (11.9, 12)])
def test_random_configurations_in_a_sliver(span, rng):
    names = [f"j{i}" for i in range(12)]
    model = chain(kg.Model(), kg.GROUND, *(hinge(name, (0, 1)) for name in names))
    model.add(kg.JointLimit(dict.fromkeys(names, 1), span))
    q = random_rows(kg.build(model), rng, 5)
    assert q.min() >= 0 and q.max() <= 1 and np.ptp(q, axis=0).min() > 1e-3
    assert_close(np.clip(q.sum(axis=1), *span), q.sum(axis=1), 1e-12)


def test_random_configurations_past_a_turn(rng):
    model = chain(kg.Model(), kg.GROUND, ("a", "continuous", {}), ("b", "continuous", {}))
    model.add(kg.JointLimit({"a": 1, "b": 1}, (20, 21)))
    assert all(20 <= sum(q) <= 21 for q in random_rows(kg.build(model), rng, 5))


@pytest.mark.parametrize("float32", [False, True])
def test_goals_within_the_limits_are_reached(inside, float32):
    robot = kg.build(creature(), float32=float32)
    goals = {tip: robot.forward_kinematics(inside, tip) for tip in ("c_tip", "neck_tip")}
    found = robot.solve_ik(inside[::-1], goals)
    assert found.solved.all() and margins(found.q).min() > (-2e-6 if float32 else -1e-14)
    for tip, goal in goals.items():
        assert_close(robot.forward_kinematics(found.q, tip), goal, 2e-5 if float32 else 2e-9)
    assert (robot.solve_ik(inside[-1], {k: x[0] for k, x in goals.items()}).q == found.q[0]).all()


def test_goals_on_the_limits_are_reached(robot, inside, rng):
    on = robot.solve_ik(robot.integrate(inside, 2 * rng.normal(size=(1000, 9))), {}).q
    assert np.abs(margins(on).min(axis=0)).max() < 1e-14
    goals = {tip: robot.forward_kinematics(on, tip) for tip in ("c_tip", "neck_tip")}
    for given in goals, {tip: goal.translation for tip, goal in goals.items()}:
        found = robot.solve_ik(robot.neutral(), given)
        assert found.solved.all() and margins(found.q).min() > -1e-14


def test_a_joint_that_moves_no_goal_makes_room_on_its_tendon(robot):
    start, end = robot.neutral(), robot.neutral()
    start[3], end[:3] = 0.4, (0.2, 0.3, 0.9)
    found = robot.solve_ik(start, {"c_tip": robot.forward_kinematics(end, "c_tip")}, LOCAL)
    assert found.solved
    assert_close(found.q[:4], (0.2, 0.3, 0.9, -0.6), 1e-8)
    held = robot.solve_ik(start, {"c_tip": robot.forward_kinematics(end, "c_tip")}, hold="thumb")
    assert not held.solved and held.q[3] == 0.4 and margins(held.q).min() > -1e-14


def test_held_joints_stay_beyond_their_limits(robot):
    q0 = [0, 0, 1, 0.4, 0, 0, 0.6, 0.8, 0, 0]
    found = robot.solve_ik(q0, {}, hold=["c", "thumb", "neck"])
    assert found.solved
    assert_close(found.q, q0, 1e-15)


def least_nearby(robot, q, cost, *constraints):
    within = {"type": "ineq", "fun": lambda step: margins(robot.integrate(q, step))}
    found = minimize(
        lambda step: cost(robot.integrate(q, step)),
        np.zeros(robot.generalized_count),
        method="SLSQP",
        bounds=[(-0.05, 0.05)] * robot.generalized_count,
        constraints=[within, *constraints],
        tol=1e-13,
    )
    return found.fun


@pytest.mark.parametrize("tip", ["c_tip", "neck_tip"])
def test_a_goal_beyond_the_limits_gets_the_nearest_q_within_them(robot, inside, rng, tip):
    for q in robot.integrate(inside[:10], rng.normal(size=(10, 9))):
        goal = robot.forward_kinematics(q, tip)
        found = robot.solve_ik(q, {tip: goal})

        def cost(q, goal=goal):
            return np.sum(robot.forward_kinematics(q, tip).error(goal) ** 2)

        assert margins(found.q).min() > -1e-14 and found.solved == (cost(found.q) < 1e-17)
        assert cost(found.q) < least_nearby(robot, found.q, cost) * (1 + 1e-4) + 1e-12


@pytest.mark.parametrize("tip", ["c_tip", "neck_tip"])
def test_a_posture_beyond_the_limits(robot, inside, rng, tip):
    for q, posture in zip(
        inside, robot.integrate(inside[:10], rng.normal(size=(10, 9))), strict=False
    ):
        goal = robot.forward_kinematics(q, tip).translation
        found = robot.solve_ik(q, {tip: goal}, posture=posture)

        def distance(q, posture=posture):
            return np.sum(robot.difference(q, posture) ** 2)

        def miss(step, q=found.q, goal=goal):
            place = robot.forward_kinematics(robot.integrate(q, step), tip).translation
            return (place - goal)[: 2 if tip == "c_tip" else 3]

        least = least_nearby(robot, found.q, distance, {"type": "eq", "fun": miss})
        assert found.solved and margins(found.q).min() > -1e-14
        assert distance(found.q) < least + 1e-6


def test_the_reported_limits_include_followers_and_joint_limits():
    model = chain(
        kg.Model(),
        kg.GROUND,
        ("a", "continuous", {}),
        hinge("b", (-1, 2), mimic=kg.Mimic("a", -2, 0.5)),  # a is in (-0.75, 0.75).
        hinge("c", (-1, 0.5), mimic=kg.Mimic("b", 0.5, 0.25)),  # c = 0.5 - a
        hinge("d"),
        hinge("e", (0.5, 1), mimic=kg.Mimic("d", 0)),
        hinge("f"),
        hinge("g", mimic=kg.Mimic("f", -0.5)),
    )
    model.add(kg.JointLimit("d", (-3, 0.25)))
    model.add(kg.JointLimit("g", (-0.25, math.inf)))
    robot = kg.build(model)
    assert robot.lower_limits.tolist() == [0, -1.2, -1.2]
    assert robot.upper_limits.tolist() == [0.75, 0.25, 0.5]


@pytest.mark.parametrize("limits", [(0, 0.5), (0, 0), (1, 2)])
def test_a_follower_that_would_lock_its_leader_is_ignored(limits):
    joints = hinge("a", (0, 0.5)), hinge("b", limits, mimic=kg.Mimic("a", -1))
    with pytest.warns(kg.ModelWarning, match='limits of the mimic joints "b"'):
        robot = kg.build(chain(kg.Model(), kg.GROUND, *joints))
    assert (*robot.lower_limits, *robot.upper_limits) == (0, 0.5)


def test_limits_in_contradiction_are_named():
    model = chain(kg.Model(), kg.GROUND, hinge("a"))
    model.add(kg.JointLimit("a", (2, 3), name="stop"))
    robot = kg.build(model)
    assert not robot.solve_ik([0], {"a_tip": (0.6, 0, 0)}).solved
    with pytest.raises(kg.SolverError, match='"stop" cannot be kept'):
        robot.inverse_kinematics([0], "a_tip", (0.6, 0, 0))
    with pytest.raises(kg.SolverError, match='range of "stop"'):
        robot.random_configuration()


def test_an_export_keeps_the_limits(tmp_path):
    assert kg.export(creature(), tmp_path / "export", functions="solve_ik", verify=True)


@pytest.mark.parametrize("number", range(5))
def test_verification_finds_a_limit_that_is_ignored(robot, number):
    """Against a model in which one of the limits is a little tighter."""
    model = creature()
    tighter = [
        ("neck", (0, 0.25)),
        ("nail", (-0.4, 1)),
        *zip(HAND, [(-1, 1.4), (-0.9, 0.8), (-9, 0.5)], strict=True),
    ]
    model.add(kg.JointLimit(*tighter[number]))
    rng, reference = np.random.default_rng(0), FlexibleReference(model)
    trial = IkTrial(RobotSubject(robot), random_state(reference, rng), rng, 1e-8)
    assert any(error > 1e-3 and "past" in why for error, why in trial.further_limits())


@pytest.fixture(scope="module")
def arm_on_a_pin():
    """A planar arm whose tip is pinned, which leaves it two degrees of freedom."""
    model = chain(kg.Model(), kg.GROUND, *(hinge(name, (-1, 1)) for name in "abcd"))
    model.join("spherical", "d_link", kg.GROUND, point=PIN, q=BENT)
    return kg.build(model)


def test_assembly_prefers_positions_within_the_limits(arm_on_a_pin):
    robot = arm_on_a_pin
    q = robot.assemble([-0.5, 0.999, 0.2, 0.1])[0]
    assert q[1] > 0.99 and np.abs(q).max() <= 1
    assert np.abs(robot.constraints(q).residual).max() < 1e-14
    beyond = robot.assemble([-0.5, 1.01, 0.2, 0.1])[0]
    assert beyond[1] > 1.01 and np.abs(robot.constraints(beyond).residual).max() < 1e-14


def test_random_configurations_close_the_loops(arm_on_a_pin, rng):
    q = random_rows(arm_on_a_pin, rng, 20)
    assert np.abs(q).max() <= 1 and np.ptp(q, axis=0).min() > 0.3
    assert np.abs(arm_on_a_pin.constraints(q).residual).max() < 1e-9


def test_sliders_stop_at_the_limits(robot, arm_on_a_pin):
    posture = Posture(robot, None, 1.0)
    sliders = {slider.label: slider for slider in posture.sliders}
    assert sliders["thumb"][-2:] == (-1, 0.5) and sliders["neck turn x"][-2:] == (-NECK, NECK)
    for label, value in ("c", 1.2), ("neck turn x", 0.18), ("neck turn y", NECK):
        posture.move(sliders[label], value)
    assert_close(posture.values[[2, 6, 7]], (0.6, 0.18, 0.24), 1e-4)
    posture = Posture(arm_on_a_pin, np.array(BENT), 1.0)
    posture.move(posture.sliders[0], -1)
    assert np.abs(posture.q).max() == pytest.approx(1, abs=1e-5)


def test_a_coupled_finger_keeps_its_ranges(rng):
    pytest.importorskip("mujoco")
    link = '<body pos="0.04 0 0"><geom/><joint name="{}" {}/>'.format
    text = f"""<mujoco><compiler angle="radian"/><default><joint axis="0 1 0" range="-0.2 1.6"/>
    <geom type="capsule" size="0.005" fromto="0 0 0 0.04 0 0" contype="0"/></default>
    <worldbody>{link("base", 'type="ball" range="0 0.3"')}{link("a", "")}{link("b", "")}
    {link("c", 'range="0 0.6"')}<site name="pad" pos="0.04 0 0"/>{4 * "</body>"}</worldbody>
    <tendon><fixed range="0 1.5"><joint joint="a" coef="1"/><joint joint="b" coef="1"/></fixed>
    </tendon><equality><joint joint1="c" joint2="b" polycoef="0 0.8 0.1"/></equality></mujoco>"""
    robot = kg.build(kg.Model.from_mjcf(text))

    def assert_kept(q):
        a, b, c = q[:, 4:].T
        assert_close(c, 0.8 * b + 0.1 * b**2, 1e-9)
        room = c, 0.6 - c, a + 0.2, a + b, 1.5 - a - b, np.abs(q[:, 0]) - math.cos(0.15)
        assert np.min(room) > -1e-14

    q = random_rows(robot, rng, 300)
    beyond = robot.integrate(q, rng.normal(size=(300, 6)))
    assert_kept(q)
    for end in q, beyond:
        pose = robot.forward_kinematics(end, "pad")
        for goal in pose, pose.translation:
            found = robot.solve_ik(robot.neutral(), {"pad": goal})
            assert found.solved.all() == (end is q)
            assert_kept(found.q)
