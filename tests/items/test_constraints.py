import numpy as np
import pytest

import kinegen as kg
from kinegen.reference import differences
from support import rigs
from support.peers import assert_close

REST = np.zeros(3)
every_rig = pytest.mark.parametrize("rig", [rigs.four_bar, rigs.constrained, rigs.joints])


@pytest.fixture(scope="module")
def loop():
    return kg.build(rigs.four_bar())


@every_rig
def test_jacobian_and_bias(rig, rng):
    robot = kg.build(rig())
    q, qd = rigs.state(robot, rng)
    state = robot.constraints(q, qd)

    def moved(dq):
        return robot.constraints(robot.integrate(q, dq), qd)

    assert_close(state.gradient, differences.jacobian(lambda dq: moved(dq).residual, len(qd)))
    assert_close(state.bias, differences.slope(lambda t: moved(t * qd).velocity_residual))
    # The last rows of `constrained` are a rotation coordinate's, a gear's and a velocity's.
    exact = np.delete(np.arange(len(state.bias)), [-3, -1] if rig is rigs.constrained else [])
    assert_close(state.jacobian[exact], state.gradient[exact])


@every_rig
def test_accelerations_and_multipliers_solve_the_equations(rig, rng):
    robot = kg.build(rig())
    q, qd = robot.assemble(*rigs.state(robot, rng, spread=0.2))
    forces, loads = rng.normal(size=len(qd)), [kg.Force(robot.link_names[1], (1, 2, 3))]
    qdd, state = robot.forward_dynamics(q, qd, forces, loads), robot.constraints(q, qd)
    multipliers = robot.constraint_forces(q, qd, forces, loads).multipliers
    assert_close(state.jacobian @ qdd, -state.bias)
    assert_close(robot.inverse_dynamics(q, qd, qdd, loads) + multipliers @ state.jacobian, forces)


@every_rig
@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler"])
def test_a_run_holds_its_constraints(rig, method, rng):
    robot = kg.build(rig())
    q, qd = robot.assemble(*rigs.state(robot, rng, spread=0.2))
    run = robot.simulate(q, qd, 0.3 if rig is rigs.constrained else 3, 2e-3, method=method)
    state = robot.constraints(run.q, run.qd)
    assert np.abs(state.residual).max() < 1e-9 and np.abs(state.velocity_residual).max() < 1e-9
    assert np.abs(run.q[-1] - q).max() > 0.1
    asked = robot.simulate(q, qd, 0.02, 2e-3, method=method, forces=lambda t, q, qd: 0 * qd)
    assert_close(asked.q, run.q[:11], 1e-11)


@pytest.mark.parametrize("rig", [rigs.four_bar, rigs.joints])
def test_constraints_do_no_work(rig, rng):
    robot = kg.build(rig())
    run = robot.simulate(*robot.assemble(*rigs.state(robot, rng, spread=0.2)), 1, 5e-4)
    kinetic = robot.kinetic_energy(run.q, run.qd)
    assert np.ptp(kinetic + robot.potential_energy(run.q)) < 1e-8 * np.ptp(kinetic)


def test_a_redundant_loop_follows_its_geometry(loop):
    """The rocker's end is where two circles meet."""
    q = loop.neutral()
    for angle in np.linspace(0, 2 * np.pi, 13):
        q, qd = loop.assemble([angle, *q[1:]], [1, 0, 0], hold="a")
        assert (q[0], qd[0]) == (angle, 1)
        assert np.linalg.matrix_rank(loop.constraints(q).jacobian, 1e-9) == 2
        span = 0.2j * np.exp(-1j * angle) - 0.6
        opening = np.arccos((0.45**2 + abs(span) ** 2 - 0.65**2) / (2 * 0.45 * abs(span)))
        assert_close(q[2], np.pi / 2 - (np.angle(span) % (2 * np.pi) - opening))


def test_reactions_are_the_wrenches_that_stand_in_for_the_constraints(rng):
    robot = kg.build(rigs.joints())
    q, qd = robot.assemble(*rigs.state(robot, rng))
    forces = rng.normal(size=12)
    rail, hinge = robot.constraint_forces(q, qd, forces).reactions
    loads = []
    for target, wrench in ("slide", rail), ("two", hinge), ("hub", -hinge):
        loads += [kg.Torque(target, wrench[:3]), kg.Force(target, wrench[3:])]
    qdd = robot.forward_dynamics(q, qd, forces)
    assert_close(robot.inverse_dynamics(q, qd, qdd, loads), forces)


def test_assemble_takes_batches_and_leaves_a_good_state_alone(loop, rng):
    q, qd = loop.assemble(*rigs.state(loop, rng, (2, 3)))
    state = loop.constraints(q, qd)
    assert np.abs([state.residual, state.velocity_residual]).max() < 1e-12
    assert_close(loop.assemble(q, qd), (q, qd), 1e-12)


def test_assemble_leaves_a_singular_start():
    """Two axes that should be perpendicular start parallel, where the equation has no slope."""
    robot = kg.build(rigs.joints())
    start = robot.neutral()
    start[-4:] = 1, 0, 0, 1
    q, _ = robot.assemble(start, hold=["one"])
    assert (q[:7] == start[:7]).all() and np.abs(robot.constraints(q).residual).max() < 1e-12


def test_assemble_says_what_it_cannot_hold(loop):
    with pytest.raises(kg.SolverError, match=r'row 1: the positions .* in "c"') as error:
        loop.assemble([REST, [1, 0, 0]], hold=["a", "b", "d"])
    assert_close(error.value.residual, np.linalg.norm(loop.constraints([1, 0, 0]).residual))
    with pytest.raises(kg.SolverError, match="the velocities"):
        loop.assemble(REST, [1, 0, 0], hold=["a", "d"])
    with pytest.raises(ValueError, match='"e"'):
        loop.assemble(REST, hold=["e"])


@pytest.mark.parametrize("actuated", [["a"], ["d"], ["a", "d"]])
def test_actuator_efforts_give_the_motion(loop, actuated, rng):
    q, qd = loop.assemble(*rigs.state(loop, rng, (4,), 0.3))
    loads = [kg.Force("coupler", (1, 2, 3))]
    qdd = loop.forward_dynamics(q, qd, rng.normal(size=(4, 3)))
    efforts = loop.actuator_efforts(q, qd, qdd, actuated, loads)
    assert_close(loop.forward_dynamics(q, qd, efforts, loads), qdd)
    assert [name for name in "abd" if efforts[:, loop.velocity_slice(name)].any()] == actuated


def test_actuator_efforts_refuse_an_impossible_motion(loop, arm):
    q, _ = loop.assemble([1, 0, 0], hold="a")
    with pytest.raises(kg.SolverError, match="cannot cause this motion"):
        loop.actuator_efforts(q, REST, REST, [])
    for name, state in zip(("q", "qd", "qdd"), np.eye(9)[::3].reshape(3, 3, 3), strict=True):
        with pytest.raises(ValueError, match=f'^{name} .* constraint "c"'):
            loop.actuator_efforts(*state, "a")
    with pytest.raises(ValueError, match="has no constraints"):
        arm.actuator_efforts(REST, REST, REST, "elbow")


def test_a_run_must_start_on_the_constraints(loop):
    with pytest.raises(ValueError, match=r'row 1: q0 misses the constraint "c".*assemble'):
        loop.simulate([REST, [0.1, 0, 0]], None, 1)
    with pytest.raises(ValueError, match="qd0 misses"):
        loop.simulate(REST, [1, 0, 0], 1)


@pytest.mark.parametrize("forces", [None, lambda t, q, qd: 0 * qd])
def test_a_gear_on_an_angle_that_wraps_stops_there(forces):
    robot = kg.build(rigs.geared())
    with pytest.raises(kg.SolverError, match="wrap") as error:
        robot.simulate(*robot.assemble(robot.neutral(), [10, 0], hold="drive"), 1, forces=forces)
    assert error.value.time == pytest.approx(0.314)


def test_join_places_both_markers(loop):
    first, second = (loop.marker(f"c.{end}", REST) for end in (0, 1))
    frame = loop.forward_kinematics(REST, "frame").rotation
    assert_close(first.position, frame @ (0.6, 0, 0.45))
    assert_close(first.rotation[:, 2], frame @ rigs.Y)
    assert_close([second.position, *second.rotation], [first.position, *first.rotation])


@pytest.mark.parametrize(
    ("arguments", "q", "message"),
    [
        (("hinge", "one", "two"), None, 'use "revolute"'),
        (("fixed", "one", "tow"), None, 'Did you mean "two"'),
        (("fixed", "one", "one"), None, "two different links"),
        (("fixed", "one", "two"), np.zeros(3), "q must have 14"),
        (("fixed", "one", "two"), np.zeros(14), "zero quaternion"),
    ],
)
def test_join_refuses(arguments, q, message):
    with pytest.raises(kg.ModelError, match=message):
        rigs.joints().join(*arguments, point=REST, q=q)
