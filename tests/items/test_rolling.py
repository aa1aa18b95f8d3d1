"""The rolling disc, against closed forms and Exudyn."""

import exudyn as exu
import exudyn.itemInterface as items
import numpy as np
import pytest
from exudyn.rigidBodyUtilities import RigidBodyInertia
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import kinegen as kg
from support.driven_rigs import TIME
from support.families import CONSTRAINTS, verify_families

pytestmark = pytest.mark.usefixtures("unoptimised")
RADIUS, MASS, G = 0.01, 0.005, 9.80665
INERTIA = MASS * RADIUS**2 * np.array([1 / 2, 1 / 4, 1 / 4])


def add_coin(model, plane, **settings):
    model.add_link("coin", mass=MASS, inertia=INERTIA)
    model.add_joint("free", "floating", kg.GROUND, "coin")
    model.add(kg.JointRollingDisc(plane, "coin", name="rolling", **{"radius": RADIUS} | settings))
    return model


def coin():
    return add_coin(kg.Model("coin"), kg.MarkerBodyRigid(kg.GROUND), axis=(1, 0, 0))


def turntable():
    """The plane turns at 3 rad/s, and heaves."""
    model = kg.Model("turntable")
    for link, kind, parent, motion in (
        ("lift", "prismatic", kg.GROUND, 0.4 * TIME**2),
        ("table", "continuous", "lift", 3 * TIME),
    ):
        model.add_link(link, mass=1, inertia=(1, 1, 1))
        model.add_joint(f"{link}_drive", kind, parent, link, axis=(0, 0, 1))
        ends = kg.MarkerNodeCoordinate(kg.GROUND), kg.MarkerNodeCoordinate(f"{link}_drive")
        model.add(kg.ConnectorCoordinate(*ends, offset=motion))
    plane = kg.MarkerBodyRigid("table", (0.3, 0.1, 0), rpy=(np.pi / 2, 0, 0))
    radius = kg.Parameter("radius", RADIUS)
    return add_coin(model, plane, radius=radius, normal=(0, kg.Parameter("up", 2), 0))


def leaning(lean, spin, precession):
    """Rolling without slip, with the contact at the origin and the top leaning to +x."""
    R = Rotation.from_euler("y", lean)
    centre, w = R.apply([0, 0, RADIUS]), R.apply([spin, 0, 0]) + np.array([0, 0, precession])
    return np.array([*centre, *R.as_quat()]), np.array([*w, *np.cross(w, centre)])


def circling(lean=0.3, precession=4.0, g=G):
    """The steady motion, and the radius of the centre's circle.

    About the contact, gravity's moment m g r sin θ equals Ω x L + r x m a.
    """
    c, s = np.cos(lean), np.sin(lean)
    axial = (4 * g * s / (RADIUS * precession) - precession * s * c) / (6 * c)
    return *leaning(lean, axial + precession * s, precession), RADIUS * axial / precession


@pytest.mark.parametrize("method", ["rk4", "implicit"])
def test_steady_circling(method):
    q, qd, circle = circling()
    sensors = [kg.SensorObject("rolling", "Reaction"), kg.SensorMarker("coin", "Acceleration")]
    run = kg.build(coin()).simulate(q, qd, 0.5, 2e-4, sensors=sensors, method=method)
    turned = np.column_stack([np.cos(4 * run.t), np.sin(4 * run.t), 0 * run.t])
    centre = q[:3] + np.array([circle, 0, 0])
    assert_allclose(run.q[:, :3], centre - circle * turned, atol=1e-6)
    assert_allclose(run.sensors["coin.Acceleration"], 16 * circle * turned, atol=1e-4)
    torque, force = np.split(run.sensors["rolling.Reaction"], 2, axis=1)
    assert_allclose(force / MASS, 16 * circle * turned + [0, 0, G], atol=1e-4)
    assert_allclose(torque[0], np.cross(-q[:3], force[0]), atol=1e-15)


def test_a_wobbling_coin_beside_exudyn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    q, qd = leaning(0.35, 45, -6)
    system = exu.SystemContainer()
    mbs = system.AddSystem()
    ground = mbs.AddMarker(items.MarkerBodyRigid(bodyNumber=mbs.AddObject(items.ObjectGround())))
    body = mbs.CreateRigidBody(
        inertia=RigidBodyInertia(MASS, np.diag(INERTIA)),
        referencePosition=q[:3],
        referenceRotationMatrix=Rotation.from_quat(q[3:]).as_matrix(),
        initialVelocity=qd[3:],
        initialAngularVelocity=qd[:3],
        gravity=[0, 0, -G],
    )
    disc = mbs.AddMarker(items.MarkerBodyRigid(bodyNumber=body))
    mbs.AddObject(items.ObjectJointRollingDisc(markerNumbers=[ground, disc], discRadius=RADIUS))
    mbs.Assemble()
    settings = exu.SimulationSettings()
    settings.timeIntegration.endTime, settings.timeIntegration.numberOfSteps = 0.3, 15_000
    settings.timeIntegration.verboseMode = 0
    settings.solution.file.write = False
    mbs.SolveDynamic(settings, solverType=exu.DynamicSolverType.TrapezoidalIndex2)

    robot = kg.build(coin())
    run = robot.simulate(q, qd, 0.3, 1e-4)
    Output = exu.OutputVariableType
    assert np.ptp(run.q[:, 2]) > 0.05 * RADIUS
    assert_allclose(run.q[-1, :3], mbs.GetMarkerOutput(disc, Output.Position), atol=1e-6)
    assert_allclose(run.qd[-1, :3], mbs.GetMarkerOutput(disc, Output.AngularVelocity), atol=2e-3)
    energy = robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)
    assert np.ptp(energy) < 1e-8 * energy[0]


def test_on_a_moving_plane():
    """The coin circles about the table's axis, spinning faster for the plane that moves under it.

    Lifting at 0.8 m/s² adds to gravity. With the table's 3 rad/s, rolling gives
    r ω = Ω R - 3 (R + r sin θ), for the axial rate ω and the centre's radius R.
    """
    lean, rate, r = 0.3, 8.0, RADIUS
    c, s = np.cos(lean), np.sin(lean)
    circle = (4 * (G + 0.8) * s / rate - r * rate * s * c + 6 * r * s * c) / (6 * rate * c - 6 * c)
    axial = (rate * circle - 3 * (circle + r * s)) / r
    q, qd = leaning(lean, axial + rate * s, rate)
    q[0], qd[3:] = -circle, (0, -rate * circle, 0)
    run = kg.build(turntable()).simulate([0, 0, *q], [0, 3, *qd], 0.3, 2e-4)
    angle = rate * run.t
    expected = -circle * np.cos(angle), -circle * np.sin(angle), r * c + 0.4 * run.t**2
    assert_allclose(run.q[:, 2:5].T, expected, atol=1e-7)


@pytest.mark.parametrize("method", ["rk4", "implicit"])
def test_two_wheels_on_an_axle_steer_by_their_speeds(method):
    """Their equations for slip sideways repeat each other."""
    model = kg.Model("axle")
    model.add_link("axle", mass=1, inertia=(0.1, 0.1, 0.1))
    model.add_joint("free", "floating", kg.GROUND, "axle", xyz=(0, 0, 0.3))
    for side, y in ("left", 0.4), ("right", -0.4):
        model.add_link(f"{side} wheel", mass=1, inertia=(0.02, 0.04, 0.02))
        model.add_joint(side, "continuous", "axle", f"{side} wheel", xyz=(0, y, 0), axis=(0, 1, 0))
        ground = kg.MarkerBodyRigid(kg.GROUND)
        model.add(kg.JointRollingDisc(ground, f"{side} wheel", radius=0.3, axis=(0, 1, 0)))
    robot = kg.build(model)
    q, qd = robot.assemble(robot.neutral(), [0] * 6 + [3, 5], hold=["left", "right"])
    run = robot.simulate(q, qd, 0.5, 5e-3, method=method)
    assert_allclose(run.qd[:, 2], 0.3 * (5 - 3) / 0.8, atol=1e-5)


def test_assemble_stands_it_on_the_plane():
    q, qd = kg.build(coin()).assemble([0, 0, 0.3, 0, 0.1, 0, 1], [5, 0, 0, 0, 0, 0])
    axis = Rotation.from_quat(q[3:]).apply([1, 0, 0])
    spoke = RADIUS * (axis[2] * axis - [0, 0, 1]) / np.hypot(*axis[:2])
    assert_allclose([q[2] + spoke[2], *qd[3:] + np.cross(qd[:3], spoke)], 0, atol=1e-10)


def test_a_flat_disc_is_refused():
    robot = kg.build(coin())
    with pytest.raises(kg.SolverError, match="JointRollingDisc lies flat"):
        robot.forward_dynamics(*leaning(np.pi / 2, 0, 0), np.zeros(6))
    with pytest.raises(kg.SolverError, match=r"stopped at t = 0\.\d+ s: .*lies flat"):
        robot.simulate(*leaning(0.1, 0, 0), 1, 2e-4)


@pytest.mark.parametrize("rig", [coin, turntable])
def test_verify(rig):
    report = verify_families(rig(), CONSTRAINTS)
    assert all(check.error <= check.tolerance for check in report.checks), report


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"radius": 0}, "radius must be positive"),
        ({"axis": (0, 0, 0)}, "axis is zero"),
        ({"axis": 1}, "axis must have 3 numbers"),
        ({"normal": (TIME, 0, 1)}, "normal cannot vary in time"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.JointRollingDisc("a", "b", **{"radius": 1} | settings)
