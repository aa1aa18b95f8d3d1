"""Poses of two convex shapes, and their contacts here, in MuJoCo and in the reference.

A case is a row of two poses (a rotation matrix and a position each) and a margin.
A contact is a row of its distance, point and normal.
"""

from itertools import combinations_with_replacement, product
from types import SimpleNamespace
from typing import Annotated

import mujoco
import numpy as np

import kinegen as kg
from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.geometry import boxes, convex, round_shapes
from kinegen.derive.geometry.shapes import Shapes
from kinegen.model.records import ZERO, Placement
from kinegen.model.soft.hulls import convex_hull
from kinegen.model.soft.scene import Geom
from kinegen.program.arrays import Array, zeros
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, let
from kinegen.program.routine import In, Out, Routine
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft import collision
from kinegen.reference.soft.points import Placed
from kinegen.reference.soft.separation import nearest
from support.closed_forms import found, poses, quarter_turns, rotation
from support.programs import Compiled, Subject


def pebble(count):
    points = np.random.default_rng(2).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True) * (0.05, 0.07, 0.09)


_ANGLES = np.random.default_rng(1).uniform(0, 2 * np.pi, 24)
#: By name: the sizes of the kind that ends the name, or a hull's vertices.
USUAL = {
    "sphere": (0.06,),
    "capsule": (0.04, 0.08),
    "ellipsoid": (0.05, 0.07, 0.09),
    "cylinder": (0.07, 0.05),
    "box": (0.06, 0.08, 0.05),
    "gem hull": [(0.1 * np.cos(x), 0.09 * np.sin(x), 0) for x in np.arange(7) * 0.9]
    + [(0.03, 0.01, 0.08), (-0.03, 0.03, 0.08), (-0.01, -0.04, 0.08)],
    "wheel hull": [(0.08 * np.cos(x), 0.06 * np.sin(x), z) for x in _ANGLES for z in (-0.03, 0.03)],
    "pebble hull": pebble(200),
}
AWKWARD = {
    "thin capsule": (0.001, 0.1),
    "thin ellipsoid": (0.1, 0.05, 0.001),
    "thin cylinder": (0.08, 2e-4),
    "long cylinder": (0.001, 0.2),
    "thin box": (0.1, 0.08, 1e-4),
    "huge box": (5, 5, 0.05),
    "cube hull": [*product((-0.05, 0.05), repeat=3)],
}
#: MuJoCo has no flat hulls.
FLAT = "flat hull"
_KINDS = ["sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"]


def _kind(name):
    return name.split()[-1]


def pairs_of(names):
    """Those without a closed form."""
    pairs = combinations_with_replacement(sorted(names, key=lambda x: _KINDS.index(_kind(x))), 2)
    closed_forms = boxes.COLLIDERS | round_shapes.COLLIDERS
    return [(a, b) for a, b in pairs if (_kind(a), _kind(b)) not in closed_forms]


@Routine
def collide(
    shapes,
    numbers: Annotated[Array, In(2)],
    pair: Annotated[Array, In(25)],
    contacts: Annotated[Array, Out(5, 7)],
):
    """The contacts of the patch, and last the deepest one. Unused rows are zero."""
    a, b = (
        shapes.placed("hull", as_index(numbers[k], len(shapes.geoms) - 1), Pose.of(pose))
        for k, pose in enumerate((pair[:12], pair[12:24]))
    )
    contacts.flat.clear()
    for collider, rows in (convex.convex_patch, contacts[:4]), (convex.convex_point, contacts[4:]):
        count = zeros("count", 1)
        for distance, point, normal, _ in collider(a, b, pair[24]):
            touches = let(distance < pair[24])
            rows.scatter(Select(touches, count[0], -1), [distance, *point, *normal])
            count.add_at(0, Select(touches, 1, 0))


class Collection:
    """Two of each of some shapes, and a flat hull."""

    def __init__(self, described, scale=1.0):
        spec = mujoco.MjSpec()
        spec.option.ccd_tolerance, spec.option.ccd_iterations = 1e-13, 500
        for name, numbers in described.items():
            numbers = np.ravel(numbers) * scale
            if _kind(name) == "hull":
                spec.add_mesh(name=name, uservert=numbers)
                fields = {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": name}
            else:
                kind = getattr(mujoco.mjtGeom, f"mjGEOM_{_kind(name).upper()}")
                fields = {"type": kind, "size": [*numbers, 0, 0][:3]}
            for copy in "ab":
                body = spec.worldbody.add_body(mass=1, inertia=[1, 1, 1], explicitinertial=True)
                body.add_freejoint()
                body.add_geom(name=f"{name} {copy}", **fields)
        self.m, self.scale = spec.compile(), scale
        _, vertices, faces = convex_hull(np.array(USUAL["gem hull"][:7]) * scale)
        fields = kg.GROUND, "hull", Placement(), ZERO, tuple(map(tuple, vertices)), faces
        flat = SimpleNamespace(first=Geom(f"{FLAT} a", *fields), second=Geom(f"{FLAT} b", *fields))
        pairs = MotionReference(kg.Model.from_mjcf(self.m)).soft.pairs
        self.shapes = Shapes(Subject(), [*pairs, flat])
        self.program = collide.program(self.shapes)
        self._numbers = {geom.name: n for n, geom in enumerate(self.shapes.geoms)}

    def compiled(self, folder, *more, float32=False):
        return Compiled([self.program, *more], folder, flags=["-O0"], float32=float32)

    def numbers(self, names):
        return [self._numbers[f"{name} {copy}"] for name, copy in zip(names, "ab", strict=True)]

    def inputs(self, names, cases):
        return {"pair": cases, "numbers": [self.numbers(names)] * len(cases)}

    def rows(self, compiled, names, cases):
        """They must not depend on the other lanes."""
        inputs = self.inputs(names, cases)
        rows = compiled.on_lanes(self.program, **inputs)[1]["contacts"]
        assert np.array_equal(rows, compiled.singly(self.program, **inputs)[1]["contacts"])
        return rows.reshape(len(cases), 5, 7)

    def contacts(self, compiled, names, cases):
        return [found(rows[:4]) for rows in self.rows(compiled, names, cases)]

    def placed(self, names, case):
        geoms = (self.shapes.geoms[n] for n in self.numbers(names))
        return [Placed(geom, *pose) for geom, pose in zip(geoms, poses(case), strict=True)]

    def reference_contacts(self, names, cases):
        for case in cases:
            points = collision.collide(*self.placed(names, case), case[24])
            yield np.reshape([(x.distance, *x.point, *x.normal) for x in points], (-1, 7))

    def mujoco_contacts(self, names, cases):
        m, d = self.m, mujoco.MjData(self.m)
        ids = [m.geom(f"{name} {copy}").id for name, copy in zip(names, "ab", strict=True)]
        d.qpos[::7] = 20 * self.scale * np.arange(1, m.nbody)  # The others are far apart.
        for case in cases:
            m.geom_margin[ids] = m.body_margin[m.geom_bodyid[ids]] = case[24] / 2
            for g, name, (R, p) in zip(ids, names, poses(case), strict=True):
                R, qpos = R @ self._upright(name).T, d.qpos[7 * g :][:7]
                qpos[:3] = p - R @ m.geom_pos[g]
                mujoco.mju_mat2Quat(qpos[3:], R.ravel())
            mujoco.mj_kinematics(m, d)
            mujoco.mj_collision(m, d)
            rows = np.column_stack([d.contact.dist, d.contact.pos, d.contact.frame[:, :3]])
            yield rows[d.contact.dist < case[24]]

    def case(self, names, R, p, margin, distance=None):
        """The second shape is at (R, p), and then moves along the normal to a distance."""
        R1, R2 = map(self._upright, names)
        case = np.r_[R1.flat, 0, 0, 0, (R @ R2).flat, np.r_[p, margin] * self.scale]
        if distance is not None:
            contact = nearest(*self.placed(names, case))
            case[21:24] += contact.normal * (distance * self.scale - contact.distance)
        return case

    def random_case(self, names, family, rng):
        """A deep overlap; a shallow one; or a shallow one with the axes nearly parallel."""
        R, p, margin = rotation(rng.normal(0, 2, 3)), rng.normal(0, 0.04, 3), rng.choice([0, 0.004])
        if family == "resting":
            tilt = rotation(rng.normal(0, 10 ** rng.uniform(-3.5, -1.2), 3))
            R = tilt @ rotation([0, 0, rng.uniform(-3, 3)]) @ quarter_turns(rng)
            p = p / 2 + [0, 0, rng.choice([-0.09, 0.09])]
        distance = None if family == "deep" else margin - 10 ** rng.uniform(-4, -2.3)
        return self.case(names, R, p, margin, distance)

    def aligned_cases(self, names, rng):
        """With parallel axes: concentric, and on a grid at a few distances about zero."""
        yield self.case(names, quarter_turns(rng), np.zeros(3), 0.004)
        for distance in -1e-3, 0, 1e-3:
            p = rng.integers(-1, 2, 3) * 0.03
            yield self.case(names, quarter_turns(rng), p, 0.004, distance)

    def check_depths(self, compiled, names, cases, tolerance):
        """The deepest contact has the reference's distance, and a patch has at least one point."""
        for case, rows in zip(cases, self.rows(compiled, names, cases), strict=True):
            a, b = self.placed(names, case)
            expected, size = nearest(a, b).distance, a.geom.radius + b.geom.radius
            if expected < case[24]:
                assert abs(rows[4, 0] - expected) < tolerance * size, (names, case)
                assert len(found(rows[:4])) > 0, (names, case)
                assert np.allclose(np.linalg.norm(found(rows)[:, 4:], axis=1), 1)

    def _upright(self, name):
        """MuJoCo turns a mesh to its principal axes."""
        R = np.eye(3)
        if name != FLAT:
            mujoco.mju_quat2Mat(R.ravel(), self.m.geom(f"{name} a").quat)
        return R
