import math
import pickle
import threading

import numpy as np
import pytest

import kinegen as kg
from support.peers import assert_close
from support.project import ARM

Q = [0.3, -0.5, 1.0]
TORQUE, FORCE = np.array([0.5, -1.0, 2.0]), np.array([3.0, 4.0, -5.0])


def effect(robot, loads, q=Q):
    """What the loads add to the efforts."""
    return robot.gravity(q, loads) - robot.gravity(q)


@pytest.fixture(params=["arm", "hopper"])
def robot(request):
    return request.getfixturevalue(request.param)


def test_signs_and_frames(robot, rng):
    q, point = robot.random_configuration(rng), np.array([0.1, 0.2, 0.3])
    for link in robot.link_names:
        R, J = robot.forward_kinematics(q, link).rotation, robot.jacobian(q, link)
        for load, torque, force in [
            (kg.Load(link, TORQUE, FORCE), -R @ TORQUE, -R @ FORCE),
            (kg.Force(link, FORCE), np.zeros(3), FORCE),
            (kg.Force(link, FORCE, body_fixed=True), np.zeros(3), R @ FORCE),
            (kg.Force(link, FORCE, point=point), np.cross(R @ point, FORCE), FORCE),
            (kg.Torque(link, TORQUE), TORQUE, np.zeros(3)),
            (kg.Torque(link, TORQUE, body_fixed=True), R @ TORQUE, np.zeros(3)),
        ]:
            assert_close(effect(robot, [load], q), -J.T @ [*torque, *force])


def test_mass_loads_on_every_link_cancel_gravity(robot, rng):
    lift = [kg.MassLoad(link, (0, 0, 9.80665)) for link in robot.link_names]
    assert np.abs(robot.gravity(robot.random_configuration(rng), lift)).max() < 1e-12


def test_a_mass_load_leaves_out_the_links_fixed_to_its_own(arm):
    own = kg.Force("forearm", 1.0 * FORCE, point=(0.15, 0, 0))
    assert_close(effect(arm, [kg.MassLoad("forearm", FORCE)]), effect(arm, [own]))


def test_loads_accumulate_and_count_alike_in_each_function(robot, rng):
    q, (qd, qdd) = robot.random_configuration(rng), rng.normal(size=(2, robot.generalized_count))
    loads = [kg.Load(link, *rng.normal(size=(2, 3))) for link in robot.link_names * 40]
    total = sum(effect(robot, [load], q) for load in loads)
    assert_close(effect(robot, loads, q), total)
    efforts = robot.inverse_dynamics(q, qd, qdd, loads)
    assert_close(efforts, robot.inverse_dynamics(q, qd, qdd, []) + total)
    assert_close(robot.forward_dynamics(q, qd, efforts, loads=iter(loads)), qdd)


def test_a_load_keeps_its_own_vectors(arm):
    force = FORCE.copy()
    load = kg.Load(arm.link_id("tool"), force=force)
    force[:] = 0
    assert (load.link_id, load.force.tolist()) == (4, FORCE.tolist())
    with pytest.raises(ValueError, match="read-only"):
        load.force[0] = 1
    loads = [load, kg.Force("tool", FORCE, True, TORQUE), kg.Torque("tool", TORQUE, True)]
    assert_close(effect(arm, pickle.loads(pickle.dumps(loads))), effect(arm, loads))


@pytest.mark.parametrize(
    ("loads", "error", "message"),
    [
        (lambda: [kg.Load("tool", force=(1, 2))], ValueError, "force must have 3"),
        (lambda: [kg.Load("tool", torque=(0, math.nan, 0))], ValueError, "torque must be finite"),
        (lambda: [kg.Force("tool", (0, 0, math.inf))], ValueError, "finite"),
        (lambda: [kg.Force("tool", ("1", "2", "3"))], TypeError, "real numbers"),
        (lambda: [kg.Force(FORCE, "tool")], TypeError, "name or an id"),
        (lambda: [kg.Load(1.0)], TypeError, "name or an id"),
        (lambda: [kg.Load("tol")], ValueError, 'Did you mean "tool"'),
        (lambda: [kg.Load(5)], ValueError, "out of range"),
        (lambda: [("tool", TORQUE, FORCE)], TypeError, "must be Load"),
        (lambda: 3.0, TypeError, "list of loads"),
        (lambda: [kg.Force("tool", (1.7e308, 0, 1.7e308))] * 9, kg.SolverError, "not finite"),
    ],
)
def test_bad_loads(arm, loads, error, message):
    with pytest.raises(error, match=message):
        arm.gravity(Q, loads())


def test_another_models_id_is_refused(arm, hopper):
    foreign = hopper.link_id("thigh")
    for call in (
        lambda: arm.gravity(Q, [kg.Load(foreign)]),
        lambda: arm.load_buffer().set(foreign),
        lambda: arm.load_buffer().remove(foreign),
        lambda: arm.jacobian(Q, pickle.loads(pickle.dumps(foreign))),
    ):
        with pytest.raises(ValueError, match="another model"):
            call()
    for same in int(foreign), np.int32(1), kg.build(ARM).link_id("turret"):
        assert_close(arm.jacobian(Q, same), arm.jacobian(Q, "turret"))


def test_a_buffer_replaces_accumulates_removes_and_clears(arm):
    buffer, tool, other = arm.load_buffer(), arm.link_id("tool"), kg.Load("turret", TORQUE)

    def holds(*loads):
        assert_close(effect(arm, buffer), effect(arm, loads))
        assert len(buffer) == len(loads)

    holds()
    buffer.set(tool, torque=TORQUE, force=FORCE)
    buffer.set(tool, force=FORCE)
    holds(kg.Load(tool, force=FORCE))
    buffer.add("tool", torque=TORQUE, force=FORCE)
    buffer.add("turret", torque=TORQUE)
    holds(kg.Load(tool, TORQUE, 2 * FORCE), other)
    buffer.remove(tool)
    buffer.remove(tool)
    holds(other)
    buffer.clear()
    holds()
    buffer.add(tool, force=FORCE)
    holds(kg.Load(tool, force=FORCE))


def test_a_buffer_holds_applied_loads_side_by_side(arm, rng):
    loads = [kg.Load("tool", TORQUE, FORCE), kg.MassLoad("tool", FORCE)]
    for body_fixed in False, True:
        loads += [kg.Force("tool", FORCE, body_fixed), kg.Torque("tool", TORQUE, body_fixed)]
    loads += [kg.Force("tool", FORCE, point=point) for point in rng.normal(size=(50, 3))]
    buffer = arm.load_buffer()
    for load in loads * 2:
        buffer.set(load)
    assert_close(effect(arm, buffer), effect(arm, loads))
    for load in loads:
        buffer.add(load)
    assert_close(effect(arm, buffer, [Q] * 3), 2 * effect(arm, loads, [Q] * 3))


def test_a_refused_update_changes_nothing(arm):
    buffer = arm.load_buffer()
    buffer.set("tool", force=FORCE)
    buffer.set("base", force=(1e308, 0, 0))
    before = arm.gravity(Q, buffer)
    for update in (
        lambda: buffer.set("tool", torque=TORQUE, force=(0, 0, math.nan)),
        lambda: buffer.add("tool", torque=TORQUE, force=(1, 2)),
        lambda: buffer.add("base", force=(1e308, 0, 0)),
        lambda: buffer.set("tool", force=np.ones((2, 3))),
        lambda: buffer.set(kg.Force("tool", FORCE), torque=TORQUE),
        lambda: buffer.set("nowhere", force=FORCE),
        lambda: buffer.remove(-1),
    ):
        with pytest.raises((ValueError, TypeError)):
            update()
        assert (len(buffer), arm.gravity(Q, buffer).tolist()) == (2, before.tolist())


def test_forks_share_a_buffer_and_other_robots_refuse_it(arm):
    buffer = arm.fork().load_buffer()
    for stranger in kg.build(ARM), pickle.loads(pickle.dumps(arm)):
        for q in Q, [Q, Q]:
            with pytest.raises(ValueError, match="another robot"):
                stranger.gravity(q, buffer)
    buffer.set("tool", force=FORCE)
    assert_close(effect(arm.fork(), buffer), effect(arm, [kg.Load("tool", force=FORCE)]))


def test_a_buffer_in_use_cannot_be_changed(arm):
    buffer, q, refused = arm.load_buffer(), np.broadcast_to(Q, (100_000, 3)), set()
    updates = [
        lambda: buffer.set("tool", force=FORCE),
        lambda: buffer.add("tool", force=FORCE),
        lambda: buffer.remove("tool"),
        buffer.clear,
    ]

    def change():
        while not done.is_set():
            for update in updates:
                try:
                    update()
                except RuntimeError:
                    refused.add(update)

    done, thread = threading.Event(), threading.Thread(target=change)
    thread.start()
    try:
        for _ in range(200):
            result = arm.gravity(q, buffer)
            assert (result == result[0]).all()
            if len(refused) == len(updates):
                break
    finally:
        done.set()
        thread.join()
    assert len(refused) == len(updates)
    buffer.clear()
