"""Rigid contacts that switch at run time: motion, impacts, and the derivatives of both."""

import numpy as np
import pytest

import kinegen as kg
from kinegen.reference import differences
from support import flexible_rigs, legged, linkages, rigs
from support.families import verify_families
from support.legged import GO2_FEET
from support.peers import GO2, assert_close

CORNERS, SOLE, HAND = [1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 1]
GAITS = np.array([[1, 1, 1, 1], [1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]], bool)


@pytest.fixture(scope="module")
def go2():
    return kg.build(legged.go2_on_points())


@pytest.fixture(scope="module")
def leg():
    return kg.build(legged.one_leg())


def random_state(robot, rng):
    return robot.random_configuration(rng), *rng.normal(size=(2, robot.generalized_count))


def on_stilts(go2):
    """With straight knees, and each foot right below its hip: like a table, it is redundant."""
    q = go2.neutral()
    for foot in GO2_FEET:
        hip, end = (go2.forward_kinematics(q, link) for link in (f"{foot[:2]}_hip", foot))
        _, y, z = end.translation - hip.translation
        q[go2.position_slice(f"{foot[:2]}_hip_joint")] = np.arctan(y / z)
    return q


def applied(robot, wrenches):
    loads = [kg.Torque(name, w[:3]) for name, w in zip(robot.contact_names, wrenches, strict=True)]
    forces = [kg.Force(name, w[3:]) for name, w in zip(robot.contact_names, wrenches, strict=True)]
    return [load for load, w in zip(loads, wrenches, strict=True) if w[:3].any()] + forces


def by_differences(robot, function, q, *rest):
    """For each result of a function, its derivative by each argument."""

    def moved(n, change):
        arguments = [robot.integrate(q, change) if n == 0 else q]
        return function(*arguments, *(x + change * (n == i) for i, x in enumerate(rest, 1)))

    size = robot.generalized_count
    return [
        differences.jacobian(lambda change, n=n, part=part: moved(n, change)[part], size)
        for part in (0, 1)
        for n in range(1 + len(rest))
    ]


def assert_derivatives_agree(robot, state, active, loads=None):
    q, qd, forces = state
    ours = robot.contact_dynamics_derivatives(q, qd, forces, active, loads)
    ours += robot.impact_derivatives(q, qd, active, 0.3)
    expected = by_differences(
        robot, lambda *x: robot.contact_dynamics(*x, active, loads), q, qd, forces
    )
    expected += by_differences(robot, lambda *x: robot.impact(*x, active, 0.3), q, qd)
    for actual, numeric in zip(ours, expected, strict=True):
        assert_close(actual, numeric, 1e-7)


@pytest.mark.parametrize("active", GAITS[:3])
def test_go2_agrees_with_pinocchio(go2, active, rng):
    q, qd, forces = random_state(go2, rng)
    qd = go2.impact(q, qd, active)[0]
    feet = [foot for foot, is_on in zip(GO2_FEET, active, strict=True) if is_on]

    def theirs(q, qd, forces):
        return legged.HeldByPinocchio(GO2, go2, q, qd, feet, "point").contact_dynamics(forces)

    qdd, wrenches = go2.contact_dynamics(q, qd, forces, active)
    assert go2.contact_names == GO2_FEET and not wrenches[~active].any()
    assert_close(qdd, theirs(q, qd, forces)[0])
    assert_close(wrenches[active], theirs(q, qd, forces)[1])


def test_go2s_derivatives_agree_with_pinocchios(go2, rng):
    """The joints' columns need no change of coordinates, apart from the rows of the base."""
    q, qd, forces = random_state(go2, rng)
    qd = go2.impact(q, qd, GAITS[0])[0]
    peer = legged.HeldByPinocchio(GO2, go2, q, qd, GO2_FEET, "point")
    peer.contact_dynamics(forces)
    ours = go2.contact_dynamics_derivatives(q, qd, forces, GAITS[0])
    for n, theirs in enumerate(peer.derivatives()):
        expected = (peer.T.T @ theirs if n < 3 else theirs) @ peer.T
        actual = ours[n] if n < 3 else ours[n][:, 3:].reshape(12, -1)
        assert_close(actual[:, 6:], expected[:, 6:], 1e-8)


def test_one_batch_serves_a_whole_gait(go2, rng):
    q, qd, forces = random_state(go2, rng)
    positions = np.array([q, on_stilts(go2), q])[:, None]
    for method, arguments in (
        (go2.contact_dynamics, (qd, forces)),
        (go2.contact_dynamics_derivatives, (qd, forces)),
        (go2.impact, (qd,)),
        (go2.impact_derivatives, (qd,)),
    ):
        batch = method(positions, *arguments, GAITS)
        for i, j in np.ndindex(3, 4):
            single = method(positions[i, 0], *arguments, GAITS[j])
            for rows, expected in zip(batch, single, strict=True):
                assert_close(rows[i, j], expected, 1e-9)
    assert_close(
        go2.contact_dynamics(q, qd, forces, GAITS[3])[0], go2.forward_dynamics(q, qd, forces)
    )


def test_straight_knees_carry_the_weight(go2):
    q, rest = on_stilts(go2), np.zeros(18)
    qdd, wrenches = go2.contact_dynamics(q, rest, rest, GAITS[0])
    assert np.linalg.matrix_rank(np.vstack([go2.jacobian(q, f)[3:] for f in GO2_FEET]), 1e-9) < 12
    assert_close(go2.inverse_dynamics(q, rest, qdd, applied(go2, wrenches)), rest)
    assert_close([go2.jacobian(q, foot)[3:] @ qdd for foot in GO2_FEET], np.zeros((4, 3)))


def test_damping_loads_and_a_mimic_joint(leg, rng):
    (q, qd, forces), loads = random_state(leg, rng), [kg.Force("shin", (1, 2, 3))]
    leg = leg.fork()
    leg.set_parameters({"grip": 7})
    qdd, wrenches = leg.contact_dynamics(q, qd, forces, np.add(SOLE, HAND), loads)
    assert_close(leg.inverse_dynamics(q, qd, qdd, loads + applied(leg, wrenches)), forces)
    a, v = leg.forward_acceleration_kinematics, leg.forward_velocity_kinematics
    assert_close(a(q, qd, qdd, "foot"), -7 * v(q, qd, "foot"))
    assert_close(a(q, qd, qdd, "hand")[3:], -2 * v(q, qd, "hand")[3:])


def test_four_corners_give_the_least_forces_for_the_soles_wrench(leg, rng):
    q, qd, forces = random_state(leg, rng)
    qd = leg.impact(q, qd, SOLE)[0]
    qdd, on_sole = leg.contact_dynamics(q, qd, forces, SOLE)
    same, on_corners = leg.contact_dynamics(q, qd, forces, CORNERS)
    origin = leg.forward_kinematics(q, "foot").translation
    levers = [leg.marker(f"corner{n}", q).position - origin for n in range(4)]
    grasp = np.hstack([np.vstack([np.cross(r, np.eye(3)).T, np.eye(3)]) for r in levers])
    assert_close(same, qdd)
    assert_close(on_corners[:4, 3:].ravel(), np.linalg.pinv(grasp) @ on_sole[4])


@pytest.mark.parametrize("restitution", [0, 0.4, 1])
def test_an_impact_reverses_velocities_and_conserves_momentum(leg, restitution, rng):
    q, qd, _ = random_state(leg, rng)
    after, impulses = leg.impact(q, qd, np.add(SOLE, HAND), restitution)
    J = np.vstack([leg.jacobian(q, "foot"), leg.jacobian(q, "hand")[3:]])
    assert_close(J @ after, -restitution * J @ qd)
    assert_close(leg.mass_matrix(q) @ (after - qd), [*impulses[4], *impulses[5, 3:]] @ J)
    assert (restitution == 1) == np.isclose(*leg.kinetic_energy(q, [qd, after]), 1e-12)


@pytest.mark.parametrize("active", [SOLE, HAND, CORNERS, np.add(CORNERS, SOLE)])
def test_derivatives_agree_with_differences(leg, active, rng):
    """The sole turns, so its corners' equations conflict as well as repeat each other."""
    (q, qd, forces), loads = random_state(leg, rng), [kg.Force("shin", (1, 2, 3))]
    assert_derivatives_agree(leg, (q, qd, forces), active, loads)


def test_contacts_work_with_closed_loops(rng, unoptimised):
    robot = kg.build(legged.linkage_leg())
    q, qd = robot.assemble(*rigs.state(robot, rng, spread=0.3))
    forces = rng.normal(size=len(qd))
    qdd, state = robot.contact_dynamics(q, qd, forces, [True])[0], robot.constraints(q, qd)
    assert_close(state.jacobian @ qdd, -state.bias)
    assert_close(robot.forward_acceleration_kinematics(q, qd, qdd, "toe")[3:], np.zeros(3))
    assert_close(
        robot.contact_dynamics(q, qd, forces, [0])[0], robot.forward_dynamics(q, qd, forces)
    )
    assert_close(state.jacobian @ robot.impact(q, qd, [True], 0.5)[0], 0 * state.bias)
    assert_derivatives_agree(robot, (q, qd, forces), [True])


def test_contacts_that_overconstrain_a_loop_give_way(rng, unoptimised):
    """A four-bar has one freedom, and its coupler's two contacts ask for conflicting motions."""
    model = kg.Model("overconstrained")
    for link in "crank", "coupler", "rocker":
        legged.body(model, link)
    y = (0, 1, 0)
    model.add_joint("motor", "continuous", kg.GROUND, "crank", axis=y)
    model.add_joint("pin", "continuous", "crank", "coupler", xyz=(0, 0, 0.2), axis=y)
    model.add_joint("pivot", "continuous", kg.GROUND, "rocker", xyz=(0.6, 0, 0), axis=y)
    model.join("revolute", "coupler", "rocker", point=(0.6, 0, 0.45), axis=y)
    for name, xyz, damping in ("a", (0.2, 0, 0.3), 7), ("b", (0.5, 0, -0.1), 0):
        model.add(
            kg.RigidContact(kg.MarkerBodyPosition("coupler", xyz, name=name), damping=damping)
        )
    robot, both, forces = kg.build(model), [1, 1], rng.normal(size=3)
    q, qd = robot.assemble([0.5, 0, 0], [2, 0, 0], hold=["motor"])
    qdd, state = robot.contact_dynamics(q, qd, forces, both)[0], robot.constraints(q, qd)
    assert_close(state.jacobian @ qdd, -state.bias)
    # Least squares: the contacts' errors are orthogonal to the one motion that the loop allows.
    velocities = [robot.forward_velocity_kinematics(q, qd, name)[3:] for name in "ab"]
    errors = [robot.forward_acceleration_kinematics(q, qd, qdd, name)[3:] for name in "ab"]
    errors[0] += 7 * velocities[0]
    assert np.linalg.norm(errors) > 0.1
    assert abs(np.vdot(errors, velocities)) < 1e-12
    slipping = qd + rng.normal(size=3)
    assert_close(state.jacobian @ robot.impact(q, slipping, both, 0.5)[0], np.zeros(5))
    assert_derivatives_agree(robot, (q, slipping, forces), both)
    report = verify_families(model, {"contact_dynamics", "contact_dynamics_vjp", "impact_vjp"})
    assert report.passed, report


def test_contacts_work_with_a_flexible_link(rng, unoptimised):
    model, tip = flexible_rigs.flexible_arm(), "gauge"
    model.add(kg.RigidContact(tip, damping=3))
    robot = kg.build(model)
    q, qd = 0.01 * rng.normal(size=(2, robot.generalized_count))
    qdd, wrenches = robot.contact_dynamics(q, qd, qd, [True])
    assert_close(robot.inverse_dynamics(q, qd, qdd, applied(robot, wrenches)), qd, 1e-7)
    velocity = robot.forward_velocity_kinematics(q, qd, tip)[3:]
    assert_close(robot.forward_acceleration_kinematics(q, qd, qdd, tip)[3:], -3 * velocity, 1e-7)
    assert_derivatives_agree(robot, (q, qd, qd), [True])


def test_derivatives_refuse_a_singular_position(unoptimised):
    robot = kg.build(linkages.parallelogram(1.5708, joined=True))
    for short_by in 0, 2e-3:
        q = (np.pi / 2 - short_by) * linkages.SWING
        with pytest.raises(kg.SolverError, match="singular position"):
            robot.forward_dynamics_derivatives(q, linkages.SWING, np.zeros(3))
    by_forces = robot.forward_dynamics_derivatives(0.9 * q, linkages.SWING, np.zeros(3))[2]
    inertia = linkages.SWING @ robot.mass_matrix(0.9 * q) @ linkages.SWING
    assert_close(by_forces, np.outer(linkages.SWING, linkages.SWING) / inertia, 1e-4)


def test_go2_verifies():
    families = "contact_dynamics", "contact_dynamics_derivatives", "impact", "impact_derivatives"
    report = verify_families(legged.go2_on_points(), families)
    assert report.passed and all(check.compared for check in report.checks), report


def test_wrong_arguments_are_refused(go2, arm):
    q, rest = go2.neutral(), np.zeros(18)
    with pytest.raises(ValueError, match="a boolean for each contact"):
        go2.contact_dynamics(q, rest, rest, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="active must have 4 entries"):
        go2.impact(q, rest, [True])
    with pytest.raises(ValueError, match=r"row 1: .*restitution"):
        go2.impact(q, rest, GAITS[0], [0.5, 1.5])
    with pytest.raises(ValueError, match="has no rigid contacts"):
        arm.impact(rest[:3], rest[:3], [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("foot", "line"), 'one of "point".*"surface"'),
        (("foot", "point", -1), "damping"),
        (("hand", "surface"), "orientation"),
        (("fot",), 'Did you mean "foot"'),
    ],
)
def test_a_wrong_contact_is_refused(arguments, message):
    with pytest.raises(kg.ModelError, match=message):
        legged.one_leg().add(kg.RigidContact(*arguments))
