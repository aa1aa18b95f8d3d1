import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from support import flexible_rigs as rigs
from support.builds import build_optimised
from support.exudyn_cables import ExudynCable
from support.families import FORCES, verify_families
from support.flexible_rigs import CABLE

L, EI, DENSITY = 2, CABLE["bending_stiffness"], CABLE["mass_per_length"]
DOWN = (0, -9.81, 0)


@pytest.fixture
def beam():
    return rigs.build(rigs.cantilever)


def peer(model, **loads):
    return ExudynCable(*model._flexible.values(), **loads)


def energy(robot, run):
    return robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)


def test_every_kernel_agrees_with_the_reference():
    report = kg.verify(kg.build(rigs.cantilever()), rigs.cantilever(), samples=2)
    assert report.passed, report
    assert "refused" not in str(report)


@pytest.mark.parametrize("rig", [rigs.planar_items, rigs.zip_line])
def test_items_on_cables_agree_with_the_reference(rig):
    items = {"marker", "constraint_equations", "constraint_forces", "inverse_dynamics_derivatives"}
    report = verify_families(rig(), FORCES | items)
    assert report.passed, report
    assert "refused" not in str(report)


def test_a_clamp_leaves_only_the_length_of_the_slope(beam):
    assert beam.position_count == beam.generalized_count == 4 * 9 - 3
    assert_allclose(beam.neutral()[:5], (1, 0.25, 0, 1, 0))
    assert_allclose(beam.center_of_mass(beam.neutral()), (1, 0, 0), atol=1e-14)


@pytest.mark.parametrize("force", [(0, -300, 0), (-200, -900, 0)])
def test_large_deflection_matches_exudyn(beam, force):
    beam.set_gravity(DOWN)
    q = beam.static_equilibrium(beam.neutral(), loads=[kg.Force("tip", force)])
    expected = peer(rigs.cantilever(), gravity=DOWN, tip_force=force).static_equilibrium()
    assert q[-3] < -1.2
    assert_allclose(q, expected, atol=1e-8)


@pytest.mark.parametrize("rule", [1, 2])
def test_reduced_integration_of_a_curled_cable_matches_exudyn(rule, unoptimised):
    model, force = kg.Model("curled"), (0, -300, 0)
    line = {"start": (0, 0), "end": (L, 0), "elements": 3, "clamp_start": True, **CABLE}
    rod = model.add(kg.Cable2D("rod", **line, reference_curvature=-0.2, reduced_integration=rule))
    model.add(kg.Force(model.add(kg.MarkerNodePosition(rod.node(-1))), force))
    robot = kg.build(model)
    expected = peer(model, tip_force=force).static_equilibrium()
    assert_allclose(robot.static_equilibrium(robot.neutral()), expected, atol=1e-8)
    assert verify_families(model, {"passive_forces", "potential_energy", "element_matrices"}).passed


def test_frequencies_match_exudyn_and_euler_bernoulli(beam):
    hertz = beam.eigenfrequencies(beam.neutral())
    assert_allclose(hertz, peer(rigs.cantilever()).eigenfrequencies(), rtol=1e-6)
    roots = np.array([1.875104069, 4.694091133])
    assert_allclose(hertz[:2], (roots / L) ** 2 * np.sqrt(EI / DENSITY) / (2 * np.pi), rtol=1e-4)


def test_motion_matches_exudyn(beam):
    beam.set_gravity(DOWN)
    run = beam.simulate(beam.neutral(), None, 0.2, loads=[kg.Force("tip", (0, -100, 0))])
    expected = peer(rigs.cantilever(), gravity=DOWN, tip_force=(0, -100, 0)).simulate(0.2, 200)
    assert run.q[-1, -3] < -1
    assert_allclose(run.q[-1], expected, atol=1e-6)


def test_a_damped_cable_in_space_matches_exudyn():
    model, force, gravity = kg.Model("spatial"), (-50, 200, -300), (0, 0, -9.80665)
    line = {"start": (0, 0, 0), "end": (L, 0, 0), "elements": 30, "clamp_start": True}
    damping = {"axial_damping": 20, "bending_damping": 1}
    rod = model.add(kg.Cable3D("rod", **line, **damping, **CABLE))
    model.add(kg.Force(model.add(kg.MarkerNodePosition(rod.node(-1))), force))
    robot, loads = build_optimised(model), {"gravity": gravity, "tip_force": force}
    q = robot.static_equilibrium(robot.neutral())
    assert_allclose(q, peer(model, **loads).static_equilibrium(), atol=1e-8)
    run = robot.simulate(robot.neutral(), None, 0.05, dt=2.5e-4)
    assert_allclose(run.q[-1], peer(model, **loads).simulate(0.05, 200), atol=1e-7)
    # So many coordinates go to the sparse eigensolver.
    assert_allclose(robot.eigenfrequencies(q, count=5), robot.eigenfrequencies(q)[:5], rtol=1e-7)


def test_a_tip_force_gives_the_elastica(beam):
    force = 300

    def shoot(curvature):
        def slope(s, y):
            return y[1], force / EI * np.cos(y[0]), np.cos(y[0]), np.sin(y[0])

        return integrate.solve_ivp(slope, (0, L), (0, curvature, 0, 0), rtol=1e-10).y[:, -1]

    tip = shoot(optimize.brentq(lambda c: shoot(c)[1], -force * L / EI, 0))[2:]
    q = beam.static_equilibrium(beam.neutral(), [kg.Force("tip", (0, -force, 0))])
    # The elastica does not stretch, and this cable does by up to force / EA = 3e-4.
    assert_allclose(beam.marker("tip", q).position[:2], tip, atol=3e-4 * L)


def test_a_tip_torque_rolls_it_into_a_half_circle(beam):
    q = beam.static_equilibrium(beam.neutral(), [kg.Torque("end", (0, 0, np.pi * EI / L))])
    assert_allclose(beam.marker("tip", q).position, (0, 2 * L / np.pi, 0), atol=0.02)


def test_compression_lowers_the_frequency_to_zero_at_eulers_load(beam):
    def lowest(share):
        loads = [kg.Force("tip", (-share * np.pi**2 * EI / (4 * L**2), 0, 0))]
        return beam.eigenfrequencies(beam.static_equilibrium(beam.neutral(), loads), loads)[0]

    assert lowest(0) > lowest(0.99) > 0 > lowest(1.01)


def test_a_mass_load_acts_as_gravity_does(beam):
    loaded = beam.static_equilibrium(beam.neutral(), [kg.MassLoad("mass", (0, -0.01, 0))])
    assert beam.marker("tip", loaded).position[1] == pytest.approx(
        -0.01 * DENSITY * L**4 / (8 * EI), rel=1e-6
    )


def test_energy_is_conserved_without_damping(beam):
    beam.set_gravity(DOWN)
    run = beam.simulate(beam.neutral(), None, 1.0, dt=5e-4)
    assert np.ptp(energy(beam, run)) < 1e-4 * beam.kinetic_energy(run.q, run.qd).max()


def test_a_rider_slides_across_elements_and_keeps_its_energy():
    robot = rigs.build(rigs.zip_line)
    run = robot.simulate(robot.neutral(), None, 1.1, dt=5e-4)
    assert run.q[-1, 0] > 1.5
    assert np.abs(robot.constraints(run.q).residual).max() < 1e-9
    assert np.ptp(energy(robot, run)) < 1e-3 * robot.kinetic_energy(run.q, run.qd).max()
    explicit = robot.simulate(robot.neutral(), None, 0.1, dt=1e-4, method="rk4")
    assert_allclose(run.q[200, :3], explicit.q[-1, :3], atol=1e-4)


def test_a_rider_rests_where_the_cable_bears_its_weight():
    robot = rigs.build(rigs.zip_line)
    with pytest.raises(kg.SolverError, match="no static equilibrium"):
        robot.static_equilibrium(robot.neutral())  # It slides off the lower end.
    robot.set_gravity(across := np.array([-1.5, 0, -9]))
    # The problem is now symmetric. A mesh is stiffer at a node, so it rests beside the middle one.
    start, chord, q0 = np.array([0, 0, 1]), np.array([3, 1, -0.5]), np.tile(robot.neutral(), (2, 1))
    q0[:, :3] = start + np.outer((0.45, 0.55), chord)
    q, rest = robot.static_equilibrium(q0), np.zeros(robot.generalized_count)
    left, right = (q[:, :3] - start) @ chord / (chord @ chord)
    assert 0.47 < left < 0.5 and left + right == pytest.approx(1, abs=1e-8)
    assert_allclose(robot.forward_dynamics(q, rest, rest), 0, atol=1e-8)
    on_cable = robot.constraint_forces(q, rest, rest).reactions[:, 0, 3:]
    assert_allclose(on_cable, [0.5 * across] * 2, atol=1e-8)


def test_past_an_end_a_slider_follows_the_tangent():
    robot, reference = rigs.build(rigs.planar_items), FlexibleReference(rigs.planar_items())
    q = robot.neutral()
    q[-4:] += (0.02, -0.1, 0.1, -0.3)
    q[:2] = q[-4:-2] + 0.4 * q[-2:]
    qd = np.linspace(-1, 1, robot.generalized_count)
    state, expected = robot.constraints(q, qd), reference.constraint_equations(q, qd)
    assert_allclose(state.residual, 0, atol=1e-14)
    for ours, theirs in zip(state, expected, strict=False):
        assert_allclose(ours, theirs, atol=1e-9)


def test_the_bias_of_a_slider_is_exact_beside_the_cable(rng):
    robot, reference = rigs.build(rigs.zip_line), FlexibleReference(rigs.zip_line())
    q = robot.neutral() + 0.03 * rng.normal(size=robot.position_count)
    qd = rng.normal(size=robot.generalized_count)
    assert_allclose(robot.constraints(q, qd).bias, reference.constraint_equations(q, qd)[4], 1e-9)


def test_contact_pushes_only_a_circle_that_touches():
    robot = rigs.build(rigs.planar_items)
    q, rest, disc = robot.neutral(), np.zeros(robot.generalized_count), robot.position_slice("disc")
    corners = robot.marker("outline", q).coordinates.reshape(-1, 2)
    chord = corners[4] - corners[3]
    normal = np.array([-chord[1], chord[0]]) / np.linalg.norm(chord)
    for distance, push in (0.31, 0), (0.29, 50 * 0.01):
        q[disc][:2] = corners[3] + chord / 2 + distance * normal
        assert_allclose(robot.passive_forces(q, rest)[disc][:2], push * normal, atol=1e-12)


def test_implicit_steps_follow_contact_and_a_planar_slide():
    robot = rigs.build(rigs.planar_items)
    robot.set_gravity((1, -3, 0))
    fine, implicit = (
        robot.simulate(robot.neutral(), None, 0.2, dt=2e-4, method=method)
        for method in ("rk4", "auto")
    )
    assert np.abs(fine.q[-1] - fine.q[0]).max() > 0.1
    assert_allclose(implicit.q[-1], fine.q[-1], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"elements": 0}, "elements must be a whole number"),
        ({"end": (0, 0)}, "the same point"),
        ({"end": (1, 0, 0)}, "end must have 2"),
        ({"mass_per_length": 0}, "must be positive"),
        ({"clamp_end": "yes"}, "True or False"),
        ({"reduced_integration": 3}, "0, 1 or 2"),
    ],
)
def test_a_bad_cable_is_refused(change, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.Cable2D("c", **{"start": (0, 0), "end": (1, 0), "elements": 2, **CABLE, **change})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kg.MarkerBodyRigid("line"), "no cross-section"),
        (lambda: kg.MarkerNodeRigid("line.node1"), "no orientation"),
        (lambda: kg.MarkerNodePosition("line"), "no one position"),
        (lambda: kg.MarkerBodyPosition("line", (9, 0, 0)), "runs from 0 to"),
        (lambda: kg.MarkerNodeCoordinate("line.node1", 6), "out of range"),
        (lambda: kg.MarkerBodyCable2DShape("line"), "not a Cable2D"),
        (lambda: kg.JointSliding2D("rider", "track"), "planar curve"),
        (lambda: kg.CoordinateForce("track", 1), "provides coordinates"),
        (lambda: kg.MarkerBodiesRelativeTranslationCoordinate("line", "rider"), "is a cable"),
        (lambda: kg.Cable2D("rider", start=(0, 0), end=(1, 0), elements=1, **CABLE), "taken"),
    ],
)
def test_an_item_that_does_not_fit_a_cable_is_refused(make, message):
    with pytest.raises(kg.ModelError, match=message):
        rigs.zip_line().add(make())


def test_what_has_no_flexible_form_refuses():
    with pytest.raises(kg.BuildError, match="flexible bodies"):
        kg.build(rigs.cantilever(), features=["identification"])
    with pytest.raises(kg.ModelError, match="flexible bodies"):
        kg.equations(rigs.cantilever())


def test_a_cable_is_drawn_deformed(beam, tmp_path):
    q = beam.static_equilibrium(beam.neutral(), [kg.Force("tip", (0, -300, 0))])
    lines = {line.get_gid(): line for line in beam.draw(q, tmp_path / "beam.png").axes[0].lines}
    points = np.transpose(lines["cable beam"].get_data_3d())
    assert_allclose(points[-1], beam.marker("tip", q).position, atol=1e-14)
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).sum() == pytest.approx(L, rel=1e-3)
