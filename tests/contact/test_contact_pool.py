"""The broad phase, the contact pool, margins and gaps, and `shape_contacts`."""

from functools import cache

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.derive.soft.accelerations import write_rows
from kinegen.derive.soft.collision import find_contacts
from kinegen.derive.soft.system import SoftSystem
from kinegen.derive.tree.tree import Tree
from kinegen.program.statements import walk
from support.clutter import clutter
from support.mujoco_models import from_mujoco, to_mujoco


def mujoco_contacts(m, q, qd):
    """By the names of their shapes: point, normal, depth, force and torque."""
    d, contacts, wrench = mujoco.MjData(m), {}, np.zeros(6)
    d.qpos, d.qvel = to_mujoco(m, q, qd)
    mujoco.mj_forward(m, d)
    for n, contact in enumerate(d.contact):
        mujoco.mj_contactForce(m, d, n, wrench)
        in_world = wrench.reshape(2, 3) @ contact.frame.reshape(3, 3)
        names = tuple(m.geom(geom).name for geom in contact.geom)
        contacts[names] = np.r_[contact.pos, contact.frame[:3], -contact.dist, in_world.ravel()]
    return contacts


def test_the_contacts_of_a_batch_are_mujocos():
    m, robot, q, qd = clutter()
    found = robot.shape_contacts(q, qd)
    parts = found.points, found.normals, found.depths[..., None], found.forces, found.torques
    numbers = np.concatenate(parts, axis=-1)
    for n, count in enumerate(found.counts):
        theirs = mujoco_contacts(m, q[n], qd[n])
        ours = dict(zip(map(tuple, found.names[n, :count]), numbers[n, :count], strict=True))
        assert len(ours) == count and ours.keys() == theirs.keys()
        for names, expected in theirs.items():
            np.testing.assert_allclose(ours[names], expected, rtol=1e-6, atol=1e-6)
        assert (found.shape_ids[n, count:] == -1).all() and not numbers[n, count:].any()
    assert found.counts.min() < found.counts.max() == found.depths.shape[1]
    pushes = found.forces.any(axis=-1)
    assert (found.depths[pushes] < 0).any(), "no contact acts within its margin"
    assert (found.depths < -0.02).any(), "no contact is within its gap"


def test_one_state_has_only_its_own_contacts():
    _, robot, q, qd = clutter()
    batch, one = robot.shape_contacts(q, qd), robot.shape_contacts(q[3], qd[3])
    assert one.counts == batch.counts[3] == len(one.depths) > 0
    np.testing.assert_allclose(one.forces, batch.forces[3, : one.counts], atol=1e-8)
    assert robot.shape_contacts(q[:0]).points.shape == (0, 0, 3)


def test_derivatives_pass_through_the_pool():
    m, robot, q, qd = clutter()
    q, qd, nv, h = q[:8], qd[:8], m.nv, 1e-7
    direction = np.random.default_rng(1).standard_normal(2 * nv)

    def mujoco_velocity(q, qd, distance):
        d, (dq, dqd) = mujoco.MjData(m), np.split(distance * direction, 2)
        d.qpos, d.qvel = to_mujoco(m, robot.integrate(q, dq), qd + dqd)
        mujoco.mj_step(m, d)
        return from_mujoco(m, d.qpos, d.qvel)[1]

    A, _ = robot.step_derivatives(q, qd, None, m.opt.timestep)
    for ours, *state in zip(A[:, nv:] @ direction, q, qd, strict=True):
        theirs = (mujoco_velocity(*state, h) - mujoco_velocity(*state, -h)) / (2 * h)
        assert abs(ours - theirs).max() < 1e-4 * abs(theirs).max()


def beads(count, **options):
    """Balls that slide along z, at a height of 1 for q = 0."""
    model = kg.Model("beads")
    model.add(kg.Shape(kg.GROUND, "plane", conaffinity=2, contype=0))
    for n in range(count):
        model.add_link(f"bead{n}", mass=1, inertia=np.eye(3))
        model.add_joint(f"z{n}", "prismatic", kg.GROUND, f"bead{n}", xyz=(n, 0, 1), axis=(0, 0, 1))
        material = {"friction": 1 + n / count, "solref": (0.02 + 0.001 * n, 1)}
        model.add(kg.Shape(f"bead{n}", "sphere", 0.1, contype=2, conaffinity=0, **material))
    model.add(kg.StepOptions(**options))
    return model


@cache
def small_pool():
    """Each row has two beads on the floor, and any three rows more than the pool has slots."""
    q = np.zeros((9, 6))
    for n, row in enumerate(q):
        row[2 * (n % 3) :][:2] = -0.901 - 0.001 * n
    return kg.build(beads(6, max_contacts=2)), q


def test_rows_that_fill_the_pool_only_together_get_their_own_results():
    robot, q = small_pool()
    together = robot.step(q, 0 * q, None, 0.002)[1]
    assert ((together > 0) == (q < 0)).all()
    for row, expected in zip(q, together, strict=True):
        assert (robot.step([row, row], 0 * row, None, 0.002)[1] == expected).all()


def test_too_many_contacts_fail_their_row_alone():
    robot, q = small_pool()
    crowded = q.copy()
    crowded[4, 0] = -0.91
    for states in crowded, crowded[4]:
        with pytest.raises(kg.SolverError, match=r"StepOptions\(max_contacts="):
            robot.step(states, np.zeros(6), None, 0.002)
    runs = [robot.simulate(x, 0 * x, duration=0.01, on_divergence="mark") for x in (q, crowded)]
    assert runs[1].diverged.tolist() == [n == 4 for n in range(len(q))]
    assert (np.delete(runs[0].q, 4, axis=0) == np.delete(runs[1].q, 4, axis=0)).all()


def test_more_materials_need_no_more_code():
    def nested_statements(count):
        soft = SoftSystem.of(Tree(beads(count)))
        programs = write_rows.program(soft), find_contacts.program(soft.contacts.pool)
        blocks = [s.body for program in programs for s in program.body if hasattr(s, "body")]
        return sum(1 for body in blocks for _ in walk(body))

    assert nested_statements(3) == nested_statements(12)


def test_a_robot_without_shapes_says_so():
    model = kg.Model("bare")
    model.add_link("rod", mass=1, inertia=np.eye(3))
    model.add_joint("hinge", "revolute", kg.GROUND, "rod", axis=(0, 0, 1))
    with pytest.raises(ValueError, match='robot "bare" has no shapes that can touch'):
        kg.build(model).shape_contacts([0])
