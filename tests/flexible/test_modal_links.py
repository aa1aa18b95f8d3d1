import exudyn
import numpy as np
import pytest
from exudyn import FEM
from exudyn import itemInterface as items
from numpy.testing import assert_allclose
from scipy import linalg

import kinegen as kg
from support import flexible_rigs as rigs
from support.rigs import Y, Z, body

L, DENSITY, EI = 1.5, 0.8, (60, 200)


@pytest.fixture
def arm():
    return rigs.build(rigs.flexible_arm)


def whip(stiffening=None):
    """A beam on a hinge, with a hand on its end. Without a `stiffening` it is a rigid rod."""
    model, mass = kg.Model("whip"), DENSITY * L
    if stiffening:
        stiffness = np.multiply(EI, stiffening)
        beam = kg.ModalLink.beam(
            "rod", length=L, mass_per_length=DENSITY, bending_stiffness=stiffness
        )
        model.add(beam)
    else:
        model.add_link("rod", mass=mass, com=(L / 2, 0, 0), inertia=mass * L**2 / 12 * (Y + Z))
    model.add_joint("hinge", "revolute", kg.GROUND, "rod", axis=(0, 1, 1))
    mount = {"parent": "rod", "xyz": (L, 0, 0)}
    if stiffening:
        mount = {"parent": model.add(kg.MarkerSuperElementRigid("rod", beam.nodes_at(x=L)))}
    model.add_joint("wrist", "revolute", child=body(model, "hand", 0.3), axis=Y, **mount)
    return model


def test_every_kernel_agrees_with_the_reference():
    robot = kg.build(rigs.flexible_arm(), features=["derivatives"])
    report = kg.verify(robot, rigs.flexible_arm(), samples=3)
    assert report.passed, report
    assert "refused" not in str(report)


def test_amplitudes_follow_the_joints(arm):
    assert arm.joint_names == ["pan", "lift", "wrist", "boom.modes"]
    assert arm.position_slice("boom.modes") == slice(3, 6)


def test_the_beam_has_euler_bernoulli_frequencies_and_sag():
    model = kg.Model("cantilever")
    beam = kg.ModalLink.beam(
        "beam", length=L, mass_per_length=DENSITY, bending_stiffness=EI, modes=10
    )
    model.add(beam)
    model.add(kg.MarkerSuperElementRigid("beam", beam.nodes_at(x=L), name="tip"))
    robot = kg.build(model)
    roots = np.array([1.8751040687, 4.6940911330, 7.8547574382])
    exact = np.outer((roots / L) ** 2, np.sqrt(np.divide(EI, DENSITY))) / (2 * np.pi)
    assert_allclose(robot.eigenfrequencies(robot.neutral(), count=5), np.sort(exact.flat)[:5], 1e-9)
    tip, weight = robot.marker("tip", robot.static_equilibrium(robot.neutral())), 9.80665 * DENSITY
    assert tip.position[2] == pytest.approx(-weight * L**4 / (8 * EI[1]), rel=1e-4)
    assert tip.rotation[0, 2] == pytest.approx(weight * L**3 / (6 * EI[1]), rel=1e-3)


def test_a_very_stiff_link_tends_to_the_rigid_one():
    def swing(model):
        robot = kg.build(model)
        run = robot.simulate(robot.neutral(), None, 0.4, dt=2e-4, method="implicit")
        return robot.forward_kinematics(run.q[-1], "hand").matrix

    rigid = swing(whip())
    assert rigid[2, 3] < -0.3
    assert_allclose(swing(whip(1e6)), rigid, atol=1e-6)


def test_energy_is_lost_only_to_damping(arm):
    qd = np.array([2.0, -1, 3, 0.2, -0.1, 0.05])
    run = arm.simulate(arm.neutral(), qd, 0.2, dt=1e-4)
    energy = arm.kinetic_energy(run.q, run.qd) + arm.potential_energy(run.q)
    viscous = arm.passive_forces(run.q, run.qd) - arm.passive_forces(run.q, 0 * run.qd)
    lost = -np.trapezoid(np.sum(viscous * run.qd, axis=1), run.t)
    assert lost > 1e-3
    assert energy[0] - energy[-1] == pytest.approx(lost, rel=1e-3)


def tumbling():
    model = kg.Model("tumbling", floating_base=True)
    model.add(kg.ModalLink("bar", modes=4, **rigs.lattice(4)))
    model.add(kg.MarkerSuperElementRigid("bar", range(16, 20), name="end"))
    return model


def test_a_tumbling_mesh_matches_exudyn():
    mesh, nodes, robot = rigs.lattice(4), [16, 17, 18, 19], kg.build(model := tumbling())
    link = model._flexible["bar"]
    robot.set_gravity((0, 0, 0))
    spin, force = np.array([6.0, 3, -4]), (6, 40, -20)
    qd = np.append(spin, np.zeros(7))
    run = robot.simulate(robot.neutral(), qd, 0.05, 2e-5, [kg.Force("end", force)], method="rk4")

    elements = FEM.FEMinterface()
    elements.nodes, elements.modeBasis = {"Position": mesh["positions"]}, {"matrix": link.modes}
    elements.GetMassMatrix = lambda sparse: mesh["mass_matrix"].toarray()
    elements.GetStiffnessMatrix = lambda sparse: mesh["stiffness_matrix"].toarray()
    container = exudyn.SystemContainer()
    system = container.AddSystem()
    made = FEM.ObjectFFRFreducedOrderInterface(elements).AddObjectFFRFreducedOrder(
        system, initialAngularVelocity=spin
    )
    end = system.AddMarker(
        items.MarkerSuperElementRigid(
            bodyNumber=made["oFFRFreducedOrder"], meshNodeNumbers=nodes, weightingFactors=[0.25] * 4
        )
    )
    system.AddLoad(items.LoadForceVector(markerNumber=end, loadVector=force))
    system.Assemble()
    settings = exudyn.SimulationSettings()
    settings.solution.file.write = False
    settings.timeIntegration.endTime, settings.timeIntegration.numberOfSteps = 0.05, 20000
    exudyn.SolveDynamic(system, settings)

    amplitudes, ours = system.systemData.GetODE2Coordinates()[7:], robot.marker("end", run.q[-1])
    assert np.abs(amplitudes).max() > 1e-3
    assert_allclose(run.q[-1, 7:], amplitudes, atol=1e-7)
    output = exudyn.OutputVariableType
    assert_allclose(ours.position, system.GetMarkerOutput(end, output.Position), atol=1e-7)
    assert_allclose(
        ours.rotation.flat, system.GetMarkerOutput(end, output.RotationMatrix), atol=1e-6
    )


def test_a_free_mesh_keeps_its_frequencies_energy_and_momentum():
    robot, mesh = kg.build(tumbling()), rigs.lattice(4)
    robot.set_gravity((0, 0, 0))
    run = robot.simulate(robot.neutral(), [6, 3, -4, 1, 0, 0, 0.3, -0.2, 0.1, 0], 0.1, dt=5e-5)
    energy = robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)
    momentum = np.einsum("tik,tk->ti", robot.centroidal_momentum_matrix(run.q), run.qd)
    assert np.ptp(energy) < 1e-5 * energy[0] and np.ptp(momentum, axis=0).max() < 1e-5
    K, M = mesh["stiffness_matrix"].toarray(), mesh["mass_matrix"].toarray()
    hertz = np.sqrt(linalg.eigvalsh(K, M)[6:10]) / (2 * np.pi)
    assert_allclose(robot.eigenfrequencies(robot.neutral()), [0] * 6 + [*hertz], atol=1e-6)


def test_a_large_sparse_mesh_gives_the_modes_of_a_dense_solve():
    mesh = rigs.lattice(30)
    modes = kg.ModalLink("bar", modes=3, clamped=range(4), **mesh).modes[12:]
    K, M = (mesh[name].toarray()[12:, 12:] for name in ("stiffness_matrix", "mass_matrix"))
    squares = np.diag(modes.T @ K @ modes) / np.diag(modes.T @ M @ modes)
    assert_allclose(squares, linalg.eigvalsh(K, M)[:3], rtol=1e-8)
    assert_allclose(np.abs(modes).max(axis=0), 1)


def test_inverse_kinematics_moves_only_the_joints(arm):
    bent = np.array([0.4, -0.3, 0.5, 0.03, -0.02, 0.01])
    goal = arm.forward_kinematics(bent, "hand")
    assert_allclose(arm.inverse_kinematics([0, 0, 0, *bent[3:]], "hand", goal), bent, atol=1e-5)


def test_a_mesh_is_drawn_deformed(arm, tmp_path):
    q = np.array([0.4, -0.3, 0.5, 0.1, -0.05, 0.02])
    lines = {line.get_gid(): line for line in arm.draw(q, tmp_path / "arm.png").axes[0].lines}
    nodes = np.transpose(lines["nodes boom"].get_data_3d())
    assert_allclose((0.5, 0.3, 0.2) @ nodes[[8, 9, 13]], arm.marker("gauge", q).position)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mass_matrix": np.eye(7)}, "must be 60x60 or 20x20"),
        ({"stiffness_matrix": np.eye(20)}, "must be 60x60"),
        ({"stiffness_matrix": np.tri(60)}, "not symmetric"),
        ({"mass_matrix": np.diag(np.arange(1.0, 61))}, "the same along x, y and z"),
        ({"mass_matrix": np.full((20, 20), np.nan)}, "finite"),
        ({"positions": np.zeros((20, 2))}, r"\(nodes, 3\)"),
        ({"modes": np.ones((59, 2))}, "to match the positions"),
        ({"modes": np.tile(np.eye(3), (20, 1))}, "meets no stiffness"),
        ({"modes": np.zeros((60, 1))}, "must move some mass"),
        ({"modes": 55}, "has 54 modes"),
        ({"clamped": [20]}, "node 20"),
        ({"clamped": [0]}, "meets no stiffness"),
    ],
)
def test_a_bad_mesh_is_refused(change, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.ModalLink("bar", **{"modes": 2, **rigs.lattice(4), **change})


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        (kg.MarkerSuperElementPosition("boom", (0, 1), (0.5, 0.6)), "sum to one"),
        (kg.MarkerSuperElementPosition("boom", (0, 1), (1,)), "2 nodes and 1 weights"),
        (kg.MarkerSuperElementPosition("boom", [99]), "node 99"),
        (kg.MarkerSuperElementPosition("hand", [0]), "no ModalLink"),
        (kg.MarkerSuperElementRigid("boom", (0, 4, 8)), "collinear"),
        (kg.MarkerSuperElementRigid("boom", [3]), "collinear"),
    ],
)
def test_a_bad_marker_is_refused(marker, message):
    with pytest.raises(kg.ModelError, match=message):
        rigs.flexible_arm().add(marker)


def test_the_fingerprint_follows_the_mesh():
    prints = [rigs.flexible_arm(*given).fingerprint for given in [(), (), (3e4,), (2e4, 0)]]
    assert prints[0] == prints[1] and len(set(prints)) == 3
