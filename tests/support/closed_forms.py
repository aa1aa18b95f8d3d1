"""Poses of two shapes that collide by a closed form, and their contacts here and in MuJoCo.

A case is a row of two poses (a rotation matrix and a position each), two sizes and a margin.
A contact is a row of its distance, point and normal.
"""

from typing import Annotated

import mujoco
import numpy as np

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry import boxes, round_shapes
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.model.records import Placement
from kinegen.model.soft.scene import Geom
from kinegen.program.arrays import Array
from kinegen.program.primitives import Select
from kinegen.program.routine import In, Out, Routine
from kinegen.reference.soft import collision
from kinegen.reference.soft.points import Placed

COLLIDERS = boxes.COLLIDERS | {("capsule", "capsule"): round_shapes.COLLIDERS["capsule", "capsule"]}
#: The most candidates that one of them yields.
CANDIDATES = 9


@Routine
def collide(
    subject,
    first: str,
    second: str,
    pair: Annotated[Array, In(31)],
    contacts: Annotated[Array, Out(CANDIDATES, 7)],
):
    """A candidate that is no contact is left zero."""
    a = PlacedShape(first, Pose.of(pair[:12]), Vector(pair[24:27]), 0, None)
    b = PlacedShape(second, Pose.of(pair[12:24]), Vector(pair[27:30]), 1, None)
    contacts.flat.clear()
    for n, (distance, point, normal, _) in enumerate(
        COLLIDERS[first, second].contacts(a, b, pair[30])
    ):
        contacts[n].write(Select(distance < pair[30], x, 0) for x in (distance, *point, *normal))


def found(candidates):
    rows = np.reshape(candidates, (-1, 7))
    return rows[rows[:, 4:].any(axis=1)]


def poses(case):
    return [(case[n : n + 9].reshape(3, 3), case[n + 9 : n + 12]) for n in (0, 12)]


def mujoco_contacts(kinds, cases):
    # The bounding volumes are those of these large sizes.
    bodies = "".join(f'<body><freejoint/><geom type="{k}" size="9 9 9"/></body>' for k in kinds)
    m = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    d = mujoco.MjData(m)
    mujoco.mj_kinematics(m, d)
    for case in cases:
        m.geom_size, m.geom_margin = case[24:30].reshape(2, 3), case[30] / 2
        for n, (R, p) in enumerate(poses(case)):
            d.geom_xmat[n], d.geom_xpos[n] = R.flat, p
        mujoco.mj_collision(m, d)
        rows = np.column_stack([d.contact.dist, d.contact.pos, d.contact.frame[:, :3]])
        yield rows[d.contact.dist < case[30]]


def reference_contacts(kinds, cases):
    for case in cases:
        a, b = (
            Placed(Geom(kind, kind, kind, Placement(), tuple(size)), *pose)
            for kind, size, pose in zip(kinds, case[24:30].reshape(2, 3), poses(case), strict=True)
        )
        points = collision.collide(a, b, case[30])
        yield np.reshape([(x.distance, *x.point, *x.normal) for x in points], (-1, 7))


def difference(ours, theirs):
    """The largest between the two as unordered sets, or infinity if their numbers differ."""
    if len(ours) != len(theirs) or not len(ours):
        return np.inf if len(ours) != len(theirs) else 0.0
    gaps = np.abs(ours[:, None] - theirs).max(axis=2)
    return max(gaps.min(axis=0).max(), gaps.min(axis=1).max())


def rotation(vector):
    quaternion, R = np.array([1.0, 0, 0, 0]), np.empty(9)
    mujoco.mju_quatIntegrate(quaternion, np.array(vector, float), 1)
    mujoco.mju_quat2Mat(R, quaternion)
    return R.reshape(3, 3)


def case_of(R, p, sizes, margin=0.0, world=None):
    """The first shape has the pose (R, p) in the frame of the second, whose own is `world`."""
    R2, p2 = world or (np.eye(3), np.zeros(3))
    return np.array([*(R2 @ R).flat, *(p2 + R2 @ p), *R2.flat, *p2, *np.ravel(sizes), margin])


def _extent(kind, size, n):
    """Along a unit vector in its own frame."""
    if kind == "box":
        return np.abs(n) @ size
    radial = np.hypot(*n[:2]) if kind == "cylinder" else 1
    return size[0] * radial + (kind != "sphere") * size[1] * abs(n[2])


def quarter_turns(rng):
    R = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
    return R * np.linalg.det(R)


def random_case(kinds, family, rng):
    """Any overlap; a face, an edge or a side that rests with a small tilt; or equal and stacked."""
    sizes, margin = rng.uniform(0.02, 0.1, (2, 3)), rng.choice([0, 0.004])
    world = rotation(rng.normal(0, 2, 3)), rng.normal(0, 0.3, 3)
    if family == "anyhow":
        return case_of(rotation(rng.normal(0, 2, 3)), rng.normal(0, 0.05, 3), sizes, margin, world)
    tilt = 10 ** rng.uniform(-3.5, -1)
    R, p = rotation(rng.normal(0, tilt, 3)), rng.uniform(-1.1, 1.1, 3) * sizes[1]
    if family == "stacked":
        sizes[0], p = sizes[1], p * tilt
    else:
        yaw, roll = rng.uniform(-3, 3, 2) * (rng.random(2) < (0.7, 0.3))
        R = R @ rotation([0, 0, yaw]) @ rotation([roll, 0, 0]) @ quarter_turns(rng)
    up = np.eye(3)[2]
    p[2] = _extent(kinds[0], sizes[0], R[2]) + _extent(kinds[1], sizes[1], up)
    p[2] += margin - 10 ** rng.uniform(-4, -2)
    if kinds[1] == "box":
        turn = quarter_turns(rng)
        R, p, sizes[1] = turn @ R, turn @ p, np.abs(turn) @ sizes[1]
    return case_of(R, p, sizes, margin, world)


def aligned_case(kinds, rng):
    """The axes are parallel, and sizes and offsets are on a grid, so that many sides are flush."""
    sizes, R, turn = rng.integers(1, 4, (2, 3)) / 32, quarter_turns(rng), quarter_turns(rng)
    p = rng.integers(-2, 3, 3) / 32
    p[2] = _extent(kinds[0], sizes[0], R[2]) + sizes[1, 2] - 2**-10
    return case_of(turn @ R, turn @ p, [sizes[0], np.abs(turn) @ sizes[1]])
