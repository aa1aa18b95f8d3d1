"""The feature "derivatives", against Pinocchio, central differences and the reference."""

import numpy as np
import pinocchio as pin
import pytest

import kinegen as kg
from support import rigs
from support.families import DERIVATIVES, verify_families
from support.peers import GO2, PANDA, Pinocchio, assert_close


def central(function, size, step=1e-6):
    columns = [(function(step * e) - function(-step * e)) / (2 * step) for e in np.eye(size)]
    return np.stack(columns, axis=-1)


def by_state(robot, function, q, *rates):
    """The derivatives of function(q, *rates) by q, along the tangent, and by each of the rates."""
    G = robot.generalized_count
    yield central(lambda d: function(robot.integrate(q, d), *rates), G)
    for i in range(len(rates)):
        yield central(lambda d, i=i: function(q, *rates[:i], rates[i] + d, *rates[i + 1 :]), G)


def state(robot, rng):
    return robot.random_configuration(rng), *rng.normal(size=(2, robot.generalized_count))


@pytest.fixture(scope="module")
def panda():
    fingers = ["panda_finger_joint1", "panda_finger_joint2"]
    return kg.build(kg.Model.from_urdf(PANDA, lock=fingers))


@pytest.fixture(scope="module")
def go2():
    return kg.build(kg.Model.from_urdf(GO2, floating_base=True))


def reduced_panda():
    full = pin.buildModelFromUrdf(str(PANDA))
    model = pin.buildReducedModel(full, [8, 9], pin.neutral(full))
    model.gravity.linear = np.array([0, 0, -9.80665])
    return model, model.createData()


def test_an_arm_matches_pinocchio(panda, rng):
    q, qd, x = state(panda, rng)
    for ours, theirs in [
        (panda.inverse_dynamics_derivatives, pin.computeRNEADerivatives),
        (panda.forward_dynamics_derivatives, pin.computeABADerivatives),
    ]:
        model, data = reduced_panda()
        for actual, expected in zip(ours(q, qd, x), theirs(model, data, q, qd, x), strict=True):
            assert_close(actual, expected)


def test_a_world_force_stays_fixed_in_the_world(panda, rng):
    q, qd, forces = state(panda, rng)
    force = np.array([10.0, -20.0, 20.0])
    loads = [kg.Force("panda_hand_tcp", force)]
    expected = next(by_state(panda, lambda *x: panda.forward_dynamics(*x, loads), q, qd, forces))
    assert_close(panda.forward_dynamics_derivatives(q, qd, forces, loads)[0], expected, 1e-7)

    local = panda.forward_kinematics(q, "panda_hand_tcp").rotation.T @ force
    turning = [kg.Force("panda_hand_tcp", local, body_fixed=True)]
    other = panda.forward_dynamics_derivatives(q, qd, forces, turning)[0]
    assert np.abs(other - expected).max() > 0.05 * np.abs(expected).max()


@pytest.mark.parametrize("name", ["inverse_dynamics", "forward_dynamics"])
def test_a_floating_base_with_loads_matches_differences(go2, rng, name):
    loads = [
        kg.Force("FL_foot", (3, 4, 50)),
        kg.Torque("RR_calf", (1, 2, 3)),
        kg.Load("base", (1, 0, 0)),
    ]
    at = state(go2, rng)
    expected = by_state(go2, lambda *x: getattr(go2, name)(*x, loads), *at)
    for actual, wanted in zip(
        getattr(go2, f"{name}_derivatives")(*at, loads), expected, strict=True
    ):
        assert_close(actual, wanted, 1e-7)


def test_velocity_derivatives_match_differences(go2, rng):
    q, qd, _ = state(go2, rng)
    expected = by_state(go2, lambda *x: go2.forward_velocity_kinematics(*x, "FR_foot"), q, qd)
    for actual, wanted in zip(
        go2.forward_velocity_derivatives(q, qd, "FR_foot"), expected, strict=True
    ):
        assert_close(actual, wanted, 1e-7)


@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler"])
def test_a_step_matches_differences(go2, rng, method):
    q, qd, forces = state(go2, rng)
    q_next, _ = go2.step(q, qd, forces, 0.01, method=method)

    def step(*x):
        end, speed = go2.step(*x, 0.01, method=method)
        return np.append(go2.difference(q_next, end), speed)

    by_q, by_qd, by_forces = by_state(go2, step, q, qd, forces)
    A, B = go2.step_derivatives(q, qd, forces, 0.01, method=method)
    assert_close(A, np.hstack([by_q, by_qd]), 1e-7)
    assert_close(B, by_forces, 1e-7)


def test_batches_and_out(go2, rng):
    q, qd, forces = (np.array(x) for x in zip(*(state(go2, rng) for _ in range(11)), strict=True))
    pushes = rng.normal(size=(11, 3))
    out = tuple(np.empty((3, 11, 18, 18)))
    result = go2.forward_dynamics_derivatives(q, qd, forces, [kg.Force("FL_foot", pushes)], out=out)
    assert all(a is b for a, b in zip(result, out, strict=True))
    single = go2.forward_dynamics_derivatives(
        q[9], qd[9], forces[9], [kg.Force("FL_foot", pushes[9])]
    )
    assert_close(np.array(out)[:, 9], single, 1e-12)


def test_the_regressor_matches_pinocchio(go2, rng):
    q, qd, qdd = state(go2, rng)
    peer = Pinocchio(GO2, go2, q, qd)
    assert list(peer.model.names[2:]) == go2.joint_names
    expected = peer.T.T @ pin.computeJointTorqueRegressor(*peer.state, peer.v, peer.a(qdd))
    assert_close(go2.regressor(q, qd, qdd), expected)
    inertias = [inertia.toDynamicParameters() for inertia in peer.model.inertias[1:]]
    assert_close(go2.inertial_parameters, np.ravel(inertias))


def test_the_panda_has_43_base_parameters(panda, rng):
    base, at = panda.base_parameters(), state(panda, rng)
    assert base.matrix.shape == (43, 70)
    assert base.names[0] == "panda_link1.Izz + panda_link2.Iyy"
    assert_close(panda.regressor(*at)[:, base.columns] @ base.values, panda.inverse_dynamics(*at))


def test_a_closed_chain_verifies():
    report = verify_families(rigs.four_bar(), DERIVATIVES, samples=4)
    assert report.passed, report
    assert "step_derivatives_rk4" in [check.name for check in report.checks]
