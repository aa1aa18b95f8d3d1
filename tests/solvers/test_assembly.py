"""`assemble` finds the sense of a joint that is meant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from kinegen_runtime.package.migrations import migrated
from support import rigs

pytestmark = pytest.mark.usefixtures("unoptimised")

HALF_TURN = (np.pi, 0, 0)
#: For each free body: its joint to the arm, the axes that it keeps parallel, and their cosines.
JOINTS = {
    "weld": (kg.JointGeneric, {}, {0: 1, 1: 1, 2: 1}),
    "slider": (kg.JointPrismaticX, {}, {0: 1, 1: 1, 2: 1}),
    "hinge": (kg.JointRevoluteZ, {}, {2: 1}),
    "sleeve": (kg.JointGeneric, {"axes": (0, 1, 1, 0, 1, 1)}, {0: 1}),
    "opposed": (kg.JointGeneric, {}, {0: 1, 1: -1, 2: -1}),
}


@pytest.fixture
def carrier():
    model = kg.Model("carrier")
    model.add_joint("shoulder", "continuous", kg.GROUND, rigs.body(model, "arm"), axis=rigs.Y)
    model.add(kg.MarkerBodyRigid("arm", (0.5, 0, 0), name="hand"))
    for name, (joint, options, _) in JOINTS.items():
        model.add_joint(name, "floating", kg.GROUND, rigs.body(model, name), xyz=(0.5, 0, 0))
        rpy = HALF_TURN if name == "opposed" else (0, 0, 0)
        grip = kg.MarkerBodyRigid(name, rpy=rpy, name=f"{name}.grip")
        model.add(joint("hand", grip, name=f"{name}.joint", **options))
    return kg.build(model)


@pytest.fixture
def open_loop():
    """A planar loop that is open at neutral, and whose closing axes can only be opposed."""
    model = kg.Model("open_loop")
    model.add_joint("a", "continuous", kg.GROUND, rigs.body(model, "upper"), axis=rigs.Z)
    model.add_joint("b", "continuous", "upper", rigs.body(model, "lower"), xyz=rigs.X, axis=rigs.Z)
    post = kg.MarkerBodyRigid(kg.GROUND, (1, 1, 0), HALF_TURN)
    model.add(kg.JointRevoluteZ(post, kg.MarkerBodyRigid("lower", rigs.X)))
    return kg.build(model)


def assert_as_meant(robot, q):
    assert_allclose(robot.constraints(q).residual, 0, atol=1e-12)
    hand = robot.marker("hand", q).rotation
    for name, (*_, cosines) in JOINTS.items():
        grip = robot.marker(f"{name}.grip", q).rotation
        for axis, cosine in cosines.items():
            assert hand[:, axis] @ grip[:, axis] == pytest.approx(cosine), name


@pytest.mark.parametrize("angle", [0, 1, np.pi / 2, 1.8, np.pi, -2.5])
def test_bodies_turn_with_the_arm_that_holds_them(carrier, angle):
    start = carrier.neutral()
    start[0] = angle
    q, _ = carrier.assemble(start, hold=["shoulder"])
    assert q[0] == angle
    assert_as_meant(carrier, q)


def test_any_start_gives_the_sense_that_is_meant(carrier, rng):
    for q in carrier.assemble(rigs.state(carrier, rng, (8,), spread=3)[0])[0]:
        assert_as_meant(carrier, q)


@pytest.mark.parametrize("name", JOINTS)
def test_a_flipped_joint_is_refused_or_righted(carrier, name):
    turn = np.zeros(carrier.generalized_count)
    turn[carrier.velocity_slice(name)][1] = np.pi
    flipped = carrier.integrate(carrier.neutral(), turn)
    assert_allclose(carrier.constraints(flipped).residual, 0, atol=1e-15)
    with pytest.raises(ValueError, match=f'row 1: q0 .* "{name}.joint" half a turn out'):
        carrier.simulate([carrier.neutral(), flipped], None, 0.01)
    with pytest.raises(kg.SolverError, match=f'only with "{name}.joint" half a turn out'):
        carrier.assemble(flipped, hold=["shoulder", name])
    assert_as_meant(carrier, carrier.assemble(flipped)[0])


@pytest.mark.parametrize("angle", [1.8, 3])
def test_inverse_kinematics_flips_no_joint(carrier, rng, angle):
    goal = carrier.marker("hand", np.append(angle, carrier.neutral()[1:])).position
    for q in carrier.inverse_kinematics(rigs.state(carrier, rng, (4,), spread=3)[0], "hand", goal):
        assert_allclose(carrier.constraints(q).residual, 0, atol=1e-9)
        assert_allclose(
            carrier.marker("weld.grip", q).rotation, carrier.marker("hand", q).rotation, atol=1e-8
        )
        assert (
            carrier.marker("hinge.grip", q).rotation[:, 2]
            @ carrier.marker("hand", q).rotation[:, 2]
            > 0
        )


def test_a_body_is_fetched_from_far_away(carrier):
    start = carrier.neutral()
    start[1] = 1e4
    assert_as_meant(carrier, carrier.assemble(start, hold="shoulder")[0])


def test_axes_that_can_only_be_opposed_stay_so_on_the_nearest_branch(open_loop):
    q, qd = open_loop.assemble([(0.2, 1.2), (1.3, -1.2)])
    assert_allclose(q, np.pi / 2 * np.array([(0, 1), (1, -1)]), atol=1e-12)
    assert_allclose(open_loop.simulate(q, qd, 0.01, method="implicit").q[:, -1], q, atol=1e-12)


def test_a_released_manifest_tells_the_axes_that_its_types_imply():
    kinds = [
        ("JointRevoluteZ", 5),
        ("JointPrismaticX", 5),
        ("JointGeneric", 6),
        ("JointGeneric", 4),
    ]
    old = {"format": 1, "settings": [], "targets": [], "kernels": []}
    old["constraints"] = [{"name": str(i), "rows": rows} for i, (_, rows) in enumerate(kinds)]
    old["items"] = [{"name": str(i), "type": kind} for i, (kind, _) in enumerate(kinds)]
    assert [c["parallel"] for c in migrated(old)["constraints"]] == [[2], [1, 2], [1, 2], []]
