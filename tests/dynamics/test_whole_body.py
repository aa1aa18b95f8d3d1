"""`whole_body_terms` and `total_mass`. `verify` compares them on every other kind of model."""

import pickle

import numpy as np
import pinocchio as pin
import pytest

import kinegen as kg
from support import rigs
from support.driven_rigs import shaken
from support.peers import G1, GO2, Pinocchio, assert_close
from support.whole_body import converted_terms


def separately(robot, q, qd, targets, loads=None, **settings):
    """The same terms for one state, from the methods that give one each."""
    rest, G, step = 0 * qd, robot.generalized_count, 1e-5
    before, after = (robot.integrate(q, sign * step * qd) for sign in (-1, 1))
    change = robot.centroidal_momentum_matrix(after) - robot.centroidal_momentum_matrix(before)
    return (
        robot.mass_matrix(q),
        robot.inverse_dynamics(q, qd, rest, loads, **settings),
        np.reshape([robot.forward_kinematics(q, x).matrix for x in targets], (-1, 4, 4)),
        np.reshape([robot.forward_velocity_kinematics(q, qd, x) for x in targets], (-1, 6)),
        np.reshape([robot.jacobian(q, x) for x in targets], (-1, 6, G)),
        np.reshape([robot.jacobian_derivative(q, qd, x) @ qd for x in targets], (-1, 6)),
        robot.center_of_mass(q),
        robot.centroidal_momentum_matrix(q),
        change @ qd / (2 * step),
    )


def assert_same(terms, expected, tolerance=1e-8):
    for actual, wanted in zip(terms, expected, strict=True):
        assert_close(actual, wanted, tolerance)


@pytest.mark.parametrize("path", [GO2, G1], ids=["Go2", "G1"])
def test_every_term_is_pinocchios(path, rng):
    robot = kg.build(kg.Model.from_urdf(path, floating_base=True))
    q, qd = robot.random_configuration(rng), rng.normal(size=robot.generalized_count)
    peer = Pinocchio(path, robot, q, qd)
    terms = robot.whole_body_terms(q, qd, robot.link_names)
    assert_same(terms, converted_terms(peer, robot.link_names), 1e-11)
    assert robot.total_mass == pytest.approx(pin.computeTotalMass(peer.model), rel=1e-14)


def test_lists_of_any_length_change_from_call_to_call(hopper, rng):
    q, qd = rigs.state(hopper, rng)
    foot, names = hopper.link_id("foot"), hopper.link_names
    for targets in [], ["foot"], (names[0],), (foot, 0, "foot"), np.array([1, 0]), 100 * names:
        assert_same(hopper.whole_body_terms(q, qd, targets), separately(hopper, q, qd, targets))
    terms = hopper.whole_body_terms(q, qd, iter(names))
    assert isinstance(terms.poses, kg.Pose)
    assert_same(pickle.loads(pickle.dumps(terms)), terms, 0)
    assert terms._fields == (
        *("mass_matrix", "bias", "poses", "velocities", "jacobians", "drifts"),
        *("center_of_mass", "centroidal_momentum_matrix", "centroidal_drift"),
    )


def test_a_base_frame_gravity_and_loads(arm, rng):
    arm.set_base_frame(kg.Pose((1, 2, 3), (1, 0, 0.5, 1)))
    arm.set_gravity((1, -2, 3))
    state, loads = rigs.state(arm, rng), [kg.Force("tool", (1, 2, 3), point=(0.1, 0, 0))]
    terms = arm.whole_body_terms(*state, arm.link_names, loads)
    assert_same(terms, separately(arm, *state, arm.link_names, loads))


def test_time_and_markers_that_have_no_place(rng):
    robot = kg.build(shaken())
    state = rigs.state(robot, rng)
    terms = robot.whole_body_terms(*state, ["mass"], time=0.7)
    assert_same(terms, separately(robot, *state, ["mass"], time=0.7))
    with pytest.raises(ValueError, match='"cart_travel" provides coordinate'):
        robot.whole_body_terms(*state, ["mass", "cart_travel"])


@pytest.mark.parametrize("targets", [[], ["foot", 0, "foot"]])
def test_a_batch_gives_what_its_rows_do(hopper, rng, targets):
    q, qd = rigs.state(hopper, rng, (2, 37))
    forces = rng.normal(size=(37, 3))
    batch = hopper.whole_body_terms(q, qd[0, 0], targets, [kg.Force("foot", forces)])
    for row in np.ndindex(2, 37):
        one = hopper.whole_body_terms(q[row], qd[0, 0], targets, [kg.Force("foot", forces[row[1]])])
        assert_same([term[row] for term in batch], one, 1e-12)


@pytest.mark.parametrize("lead", [(), (5,)])
def test_an_earlier_result_serves_as_out(hopper, rng, lead):
    first, second = rigs.state(hopper, rng, lead), rigs.state(hopper, rng, lead)
    out = hopper.whole_body_terms(*first, ["foot", 0])
    returned = hopper.whole_body_terms(*second, [0, "foot"], out=out)
    assert returned.jacobians is out.jacobians
    assert_same(out, hopper.whole_body_terms(*second, [0, "foot"]), 0)
    with pytest.raises(ValueError, match="out must have shape"):
        hopper.whole_body_terms(*second, ["foot"], out=out)
    with pytest.raises(ValueError, match="share memory"):
        hopper.whole_body_terms(*second, ["foot", 0], out=out._replace(drifts=out.velocities))


def test_what_is_no_list_of_targets_is_refused(hopper, arm, rng):
    state = rigs.state(hopper, rng)
    for targets in "foot", 1, None, {"foot"}:
        with pytest.raises(TypeError, match="a list of names or ids"):
            hopper.whole_body_terms(*state, targets)
    hopper.whole_body_terms(*state, [1])
    for target, error in (True, TypeError), (arm.link_id(arm.link_names[1]), ValueError):
        with pytest.raises(error):
            hopper.whole_body_terms(*state, [target])
    with pytest.raises(ValueError, match='Did you mean "foot"'):
        hopper.whole_body_terms(*state, ["fot"])
