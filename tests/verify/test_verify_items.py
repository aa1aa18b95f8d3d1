"""`verify` on models with items: it passes good kernels and fails corrupted ones."""

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.build.extension import compile_package
from kinegen.reference.connectors import contacts
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify.trial import verify_subject
from kinegen_runtime.loader import load_robot
from support import flexible_rigs, rigs
from support.builds import build_optimised
from support.faults import Faulty, corrupt, failures
from support.peers import GO2


def awkward():
    """Very stiff springs, a law in pieces, and markers on joints that follow or are locked."""
    model = kg.Model("awkward", lock={"wrist": 0.3})
    for name in "upper", "lower", "hand", "twin", "wheel":
        rigs.body(model, name, 0.1)
    model.add_joint("shoulder", "revolute", kg.GROUND, "upper", axis=rigs.Z)
    model.add_joint("elbow", "revolute", "upper", "lower", xyz=(0.4, 0, 0), axis=rigs.Y)
    model.add_joint("wrist", "revolute", "lower", "hand", xyz=(0.3, 0, 0))
    model.add_joint("copy", "prismatic", "upper", "twin", mimic=kg.Mimic("elbow", -2, 0.1))
    model.add_joint("axle", "continuous", kg.GROUND, "wheel")
    model.add(kg.FirstOrderNode("heat"))
    wall = model.add(kg.MarkerBodyRigid(kg.GROUND, (0.5, 0.5, 0.5), name="wall"))
    copy, wrist, axle = (
        model.add(kg.MarkerNodeCoordinate(name, name=f"{name} angle"))
        for name in ("copy", "wrist", "axle")
    )
    length, rate, x = sp.symbols("length rate x")
    stop = sp.Piecewise((1e6 * length**1.5 * (1 + rate / 10), length > 0), (0, True))
    model.add(kg.SpringDamper(wall, "hand", stiffness=1e9, damping=1e4, reference_length=0.4))
    model.add(kg.RigidBodySpringDamper(wall, "lower", stiffness=1e7))
    model.add(kg.ForceLaw(wrist, copy, stop))
    model.add(kg.StateEquation(kg.MarkerNodeODE1Coordinate("heat"), x**2, inputs={"x": copy}))
    model.add(kg.ConnectorCoordinate(copy, axle, factor1=3))
    return model


@pytest.mark.parametrize("rig", [rigs.everything, rigs.four_bar, rigs.constrained, rigs.geared])
def test_every_kernel_is_checked_and_passes(rig):
    robot = (build_optimised if rig is rigs.everything else kg.build)(model := rig())
    report = kg.verify(robot, model, samples=2)
    assert report.passed, report
    names = {check.name for check in report.checks}
    assert {"step_rk4", "step_semi_implicit_euler", "passive_forces"} <= names
    assert {f"marker {name!r}" for name in robot.marker_names} <= names
    assert ("project_state" in names) == bool(robot.constraint_names)
    assert not any(check.remark for check in report.checks), report


def test_go2_on_four_feet(unoptimised):
    model = kg.Model.from_urdf(GO2, floating_base=True)
    q = [0, 0, 2 * 0.213 * np.cos(0.8), 0, 0, 0, 1, *[0, 0.8, -1.6] * 4]
    for leg, x, y in ("FL", 1, 1), ("FR", 1, -1), ("RL", -1, 1), ("RR", -1, -1):
        model.join("spherical", kg.GROUND, f"{leg}_foot", point=(0.1934 * x, 0.142 * y, 0), q=q)
    robot, rest = kg.build(model), np.zeros(18)
    assert (report := kg.verify(robot, model, samples=2)).passed, report
    holding = robot.actuator_efforts(q, rest, rest, robot.joint_names)
    lift = robot.constraint_forces(q, rest, holding).reactions[:, 5]
    assert lift.sum() == pytest.approx(9.80665 * sum(link.mass for link in model.links))
    assert np.abs(robot.simulate(q, rest, 0.1, forces=holding).q - q).max() < 1e-9


def test_stiff_items_pass_until_their_kernels_are_corrupted(tmp_path, unoptimised):
    package = kg.generate(model := awkward(), tmp_path)
    robot = load_robot(package)
    for seed in range(3):
        assert (report := kg.verify(robot, model, seed=seed)).passed, report
    wall, copy = (int(robot.marker_id(name)) for name in ("wall", "copy angle"))
    faults = {
        f"frame_marker_{wall}": "position[1] += 1e-6;",
        f"coordinate_marker_{copy}": "coordinate_jacobian[1] *= 1.000001;",
        "aux_rates": "out[0] *= 1.000001;",
        "constraint_equations": "bias[0] += 1e-4;",
        "constraint_forces": "multipliers[0] = -multipliers[0];",
        "passive_forces": "out[1] *= 1.001;",
        "project_state": "qd_out[2] += 1e-4;",
    }
    for kernel, fault in faults.items():
        corrupt(package, kernel, fault)
    compile_package(package, native=False)
    failed = failures(kg.verify(load_robot(package), model))
    assert failed >= {"marker 'wall'", "marker 'copy angle'", *list(faults)[2:], "step_rk4"}
    assert not failed & {"model", "mass_matrix", "marker 'axle angle'"}


def pieces():
    """Laws with pieces that random states do not reach, and a spring of no length."""
    model = kg.Model("pieces")
    for name in "arm", "slider", "wheel":
        rigs.body(model, name)
    model.add_joint("hinge", "revolute", kg.GROUND, "arm", axis=rigs.Z)
    model.add_joint("slide", "prismatic", "arm", "slider")
    model.add_joint("axle", "continuous", kg.GROUND, "wheel")
    model.add(kg.FirstOrderNode("heat"))
    ground, hinge, slide = (
        model.add(kg.MarkerNodeCoordinate(node)) for node in (kg.GROUND, "hinge", "slide")
    )
    heat = model.add(kg.MarkerNodeODE1Coordinate("heat"))
    length, rate, x = sp.symbols("length rate x")
    stops = 1e3 * (sp.Max(length - 2.9, 0) + sp.Min(length + 3.1, 0))
    detent = sp.Piecewise((7 * length, (length > 0.4) & (length < 0.401)), (0, True))
    brake = sp.Piecewise((sp.Abs(rate - 40), rate > 30), (sp.sqrt(length + 50), True))
    never = sp.Piecewise((1, sp.cos(length) > 1.5 + rate**2), (0, True))
    model.add(kg.ForceLaw(ground, hinge, stops, name="stops"))
    model.add(kg.ForceLaw(ground, slide, detent + brake + never, name="rail"))
    model.add(kg.StateEquation(heat, sp.Piecewise((-x, x > 80), (1, True)), inputs={"x": heat}))
    model.add(kg.SpringDamper("arm", "slider", stiffness=20, damping=1, reference_length=0))
    return model


@pytest.fixture
def in_pieces(unoptimised):
    return kg.build(pieces(), features=["derivatives"])


def test_a_piece_that_no_state_reaches_is_reported(in_pieces):
    report = kg.verify(in_pieces, pieces(), samples=2)
    assert report.passed, report
    never, zero_length = sorted(report.unchecked)
    assert never.startswith('ForceLaw "rail" where cos(length) >') and "no such state" in never
    assert "at zero length (in forward_dynamics_derivatives" in zero_length
    assert f"not checked: {never}" in str(report)


@pytest.mark.parametrize(
    ("kernel", "where"),
    [
        ("passive_forces", lambda at: at.q[0] > 2.9),
        ("passive_forces", lambda at: at.q[0] < -3.1),
        ("step_rk4", lambda at: at.q[0] < -3.1),
        ("forward_dynamics_derivatives", lambda at: 0.4 < at.q[1] < 0.401),
        ("inverse_dynamics", lambda at: 30 < at.qd[1] < 40),
        ("inverse_dynamics", lambda at: at.qd[1] > 40),
        ("inverse_dynamics", lambda at: at.q[1] == 0),
        ("inverse_dynamics", lambda at: at.q[2] > 1e5),
        ("mass_matrix", lambda at: at.q[0] > 1e5),
        ("aux_rates", lambda at: at.aux[0] > 80),
    ],
)
def test_a_fault_in_one_piece_of_a_law_is_found(in_pieces, kernel, where):
    report = verify_subject(Faulty(in_pieces, kernel, where), pieces(), samples=2)
    assert failures(report) == {kernel}


def test_a_fault_in_cable_contact_is_found():
    model, robot = flexible_rigs.planar_items(), flexible_rigs.build(flexible_rigs.planar_items)
    reference = FlexibleReference(model)
    (contact,) = model._assembly.of_type(kg.ContactCircleCable2D)

    def segments(at):
        return [(c.depth, c.penalty) for c in contacts(contact, reference.scene(at.q, at.qd))]

    for where in (
        lambda at: all(depth < 0 for depth, _ in segments(at)),
        lambda at: any(depth > 0 and force > 0 for depth, force in segments(at)),
        lambda at: any(depth > 0 > force for depth, force in segments(at)),
    ):
        subject = Faulty(robot, "passive_forces", where)
        subject.has_batches = False
        assert failures(verify_subject(subject, model, samples=2)) == {"passive_forces"}
