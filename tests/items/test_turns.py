"""Counting turns, against the joints' own angles."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import kinegen as kg
from kinegen.reference.mechanics import Reference
from support import rigs
from support.families import verify_families

pytestmark = pytest.mark.usefixtures("unoptimised")
Angle, Z = kg.MarkerBodiesRelativeRotationCoordinate, np.array([0.0, 0, 1])
#: For each wheel's joint. The last two take the direction that the marker follows on to the axis.
FRAMES = [(0.4, -0.7, 1.1), (np.pi, 0, 0), (np.pi / 2, 0, 0), (1.5708, 0, 0)]


def wheels():
    """Each wheel has a spring of stiffness 2, and markers that read it from either side."""
    model = kg.Model("wheels", variable_placement=["axle0"])
    rigs.body(model, "frame")
    for i, rpy in enumerate(FRAMES):
        rigs.body(model, wheel := f"wheel{i}")
        model.add_joint(f"axle{i}", "continuous", "frame", wheel, rpy=rpy, axis=Z, reference=4)
        meant = np.round(np.divide(rpy, np.pi / 2)) * np.pi / 2 if i else rpy
        axis = Rotation.from_euler("xyz", meant).apply(Z)
        model.add(Angle("frame", wheel, axis=axis, unwrap=True, name=f"out{i}"))
        model.add(Angle(wheel, "frame", axis=Z, unwrap=True, name=f"back{i}"))
        stator = kg.MarkerBodyRigid("frame", rpy=meant)
        model.add(kg.TorsionalSpringDamper(stator, wheel, stiffness=2))
    model.add(
        Angle("frame", "wheel0", axis=Rotation.from_euler("xyz", FRAMES[0]).apply(Z), name="wraps")
    )
    # A chain of parallel joints, the second of which is mounted upside down on a bracket.
    model.add_link("bracket")
    rigs.body(model, "planet")
    model.add_joint("bolt", "fixed", "wheel1", "bracket", rpy=(np.pi, 0, 0.5))
    model.add_joint("pin", "revolute", "bracket", "planet", axis=Z)
    model.add(Angle("frame", "planet", axis=Z, unwrap=True, name="chain"))
    model.add(kg.TorsionalSpringDamper("bracket", "planet", stiffness=3, unwrap=False))
    return model


@pytest.fixture
def robot():
    return kg.build(wheels())


def angles(robot, name, q):
    return robot.marker(name, q).coordinates[..., 0]


def test_markers_follow_their_joints(robot, rng):
    q = rng.uniform(-40, 40, (50, 5))
    for i in range(len(FRAMES)):
        for name, sign in (f"out{i}", 1), (f"back{i}", -1):
            start = angles(robot, name, np.zeros(5))
            assert abs(start) <= np.pi + 1e-12
            assert_allclose(angles(robot, name, q), start + sign * q[:, i], atol=1e-9)
    assert_allclose(angles(robot, "chain", q), -0.5 - q[:, 1] + q[:, 4], atol=1e-9)
    assert_allclose(np.exp(1j * (angles(robot, "out0", q) - angles(robot, "wraps", q))), 1)


def test_a_frame_that_is_turned_at_run_time_counts(robot):
    q = np.full(5, 20.0)
    before = angles(robot, "out0", q)
    robot.set_parameters({"axle0.turn.z": 0.25})
    assert angles(robot, "out0", q) == pytest.approx(before + 0.25)


def test_springs_wind_up_from_neutral_unless_told_to_wrap(robot, rng):
    q = rng.uniform(-40, 40, (50, 5))
    stretch = np.column_stack([q[:, :4] - 2 * np.pi, np.angle(np.exp(1j * q[:, 4]))])
    stiffness = np.array([2, 2, 2, 2, 3])
    assert_allclose(robot.passive_forces(q, 0 * q), -stiffness * stretch, atol=1e-8)
    robot.set_gravity((0, 0, 0))
    assert_allclose(robot.potential_energy(q), stretch**2 @ stiffness / 2)


def test_verify():
    families = "marker", "coordinate_drifts", "passive_forces", "potential_energy"
    assert (report := verify_families(wheels(), families)).passed, report


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (Angle("upper", "lower", axis=Z, unwrap=True), r'"elbow" turns about \(0.0295, 0.9553'),
        (Angle("base", "free", axis=Z, unwrap=True), "through a floating joint"),
        (Angle("lower", "slider", unwrap=True), "needs a revolute joint"),
        (kg.TorsionalSpringDamper("mid", "hull", unwrap=True), "unwrap needs revolute joints"),
        (
            kg.TorsionalSpringDamper(
                "base", kg.MarkerBodyRigid("upper", rpy=(1, 0, 0)), unwrap=True
            ),
            "both markers' z",
        ),
    ],
)
def test_refusals(item, message):
    with pytest.raises(kg.ModelError, match=message):
        rigs.everything().add(item)


def hinged(**options):
    """A wheel about each axis, and about it a spring of each kind, 15 N m / rad in all."""
    model = kg.Model("hinged", gravity=(0, 0, 0), **options)
    rigs.body(model, "frame")
    zero = model.add(kg.MarkerNodeCoordinate(kg.GROUND))
    for i, axis in enumerate(np.eye(3)):
        model.add_joint(f"axle{i}", "revolute", "frame", rigs.body(model, f"wheel{i}"), axis=axis)
        angle = model.add(Angle(kg.GROUND, f"wheel{i}", axis=axis, name=f"angle{i}"))
        model.add(kg.CoordinateSpringDamper(zero, angle, stiffness=1))
        model.add(
            kg.ForceLaw(zero, angle, sp.Symbol("length") + sp.Symbol("x"), inputs={"x": angle})
        )
        model.add(kg.RigidBodySpringDamper("frame", f"wheel{i}", stiffness=4))
        attitude = kg.MarkerNodeRotationCoordinate(f"axle{i}", i)
        model.add(kg.CoordinateSpringDamper(zero, attitude, stiffness=8))
    return model


@pytest.mark.parametrize("marked", [[], ["axle0", "axle1", "axle2"]])
def test_every_spring_across_a_hinge_winds_up(marked, rng):
    robot = kg.build(model := hinged(variable_placement=marked))
    q = rng.uniform(-40, 40, (50, 3))
    assert_allclose(robot.passive_forces(q, 0 * q), -15 * q, atol=1e-8)
    assert_allclose(Reference(model).passive_forces(q[0], 0 * q[0]), -15 * q[0], atol=1e-8)
    assert_allclose(angles(robot, "angle1", q), np.angle(np.exp(1j * q[:, 1])))


@pytest.mark.parametrize(("quaternion", "start"), [((1, 0, 0, 0), 0), ((0, 0, 1, 0), np.pi)])
def test_a_spring_from_the_ground_on_a_base_that_is_turned_over_or_around(quaternion, start):
    model = kg.Model("mounted", gravity=(0, 0, 0))
    model.add_joint(
        "axle", "revolute", rigs.body(model, "frame"), rigs.body(model, "wheel"), axis=Z
    )
    zero, angle = kg.MarkerNodeCoordinate(kg.GROUND), Angle(kg.GROUND, "wheel", axis=Z)
    model.add(kg.CoordinateSpringDamper(zero, angle, stiffness=1))
    robot, q = kg.build(model), np.linspace(-20, 20, 101)[:, None]
    robot.set_base_frame(kg.Pose((0, 0, 0), quaternion))
    assert_allclose(robot.passive_forces(q, 0 * q), -q - start, atol=1e-9)


def test_a_spring_on_a_marker_that_is_told_to_wrap():
    model = kg.Model("wrapping")
    model.add_joint("axle", "continuous", kg.GROUND, rigs.body(model, "wheel"), axis=Z)
    angle = Angle(kg.GROUND, "wheel", axis=Z, unwrap=False)
    model.add(kg.CoordinateSpringDamper(kg.MarkerNodeCoordinate(kg.GROUND), angle, stiffness=1))
    assert_allclose(Reference(model).passive_forces(np.array([4.0]), np.zeros(1)), 2 * np.pi - 4)
