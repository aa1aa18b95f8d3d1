"""Poses of two convex shapes, and their contacts here, in MuJoCo and in the reference.

A case is a row of two poses (a rotation matrix and a position each) and a margin.
A contact is a row of its distance, point and normal.
"""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import Annotated

import mujoco
import numpy as np

import kinegen as kg
from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.geometry import boxes, convex, round_shapes
from kinegen.derive.geometry.shapes import Shapes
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

_ANGLES = np.random.default_rng(1).uniform(0, 2 * np.pi, 40)
_BALL = np.random.default_rng(2).normal(size=(300, 3))
MESHES = {
    "gem": [(0.1 * np.cos(a), 0.09 * np.sin(a), 0) for a in np.arange(7) * 0.9]
    + [(0.03, 0.01, 0.08), (-0.03, 0.03, 0.08), (-0.01, -0.04, 0.08)],
    "wheel": [(0.08 * np.cos(a), 0.06 * np.sin(a), z) for a in _ANGLES for z in (-0.03, 0.03)],
    "pebble": _BALL / np.linalg.norm(_BALL, axis=1, keepdims=True) * (0.05, 0.07, 0.09),
}
SIZES = {
    "sphere": (0.06,),
    "capsule": (0.04, 0.08),
    "ellipsoid": (0.05, 0.07, 0.09),
    "cylinder": (0.07, 0.05),
    "box": (0.06, 0.08, 0.05),
}
_CLOSED_FORMS = boxes.COLLIDERS | round_shapes.COLLIDERS
PAIRS = [x for x in combinations_with_replacement([*SIZES, *MESHES], 2) if x not in _CLOSED_FORMS]


@Routine
def collide(
    shapes,
    numbers: Annotated[Array, In(3)],
    pair: Annotated[Array, In(25)],
    contacts: Annotated[Array, Out(4, 7)],
):
    """`numbers` are those of the shapes, and the most contacts. Unused rows are zero."""
    a, b = (
        shapes.placed("hull", as_index(numbers[k], len(shapes.geoms) - 1), Pose.of(pose))
        for k, pose in enumerate((pair[:12], pair[12:24]))
    )
    contacts.flat.clear()
    count = zeros("count", 1)
    for distance, point, normal, _ in convex.convex_patch(a, b, pair[24]):
        touches = let(distance < pair[24])
        contacts.scatter(Select(touches, count[0], -1), [distance, *point, *normal])
        count.add_at(0, Select(touches, 1, 0))


class Collection:
    """Two of each shape, at some scale."""

    def __init__(self, scale=1.0, sizes=SIZES, meshes=MESHES):
        spec = mujoco.MjSpec()
        spec.option.ccd_tolerance, spec.option.ccd_iterations = 1e-13, 500
        for name, vertices in meshes.items():
            spec.add_mesh(name=name, uservert=np.ravel(vertices) * scale)
        for name in [*sizes, *meshes]:
            for copy in "ab":
                body = spec.worldbody.add_body(mass=1, inertia=[1, 1, 1], explicitinertial=True)
                body.add_freejoint()
                geom = body.add_geom(name=f"{name} {copy}")
                kind = "mesh" if name in meshes else name.split()[-1]
                geom.type = getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")
                if name in meshes:
                    geom.meshname = name
                else:
                    geom.size[: len(sizes[name])] = np.multiply(sizes[name], scale)
        self.m, self.scale = spec.compile(), scale
        self.shapes = Shapes(Subject(), MotionReference(kg.Model.from_mjcf(self.m)).soft.pairs)
        self._numbers = {geom.name: n for n, geom in enumerate(self.shapes.geoms)}

    @cached_property
    def program(self):
        return collide.program(self.shapes)

    def compiled(self, folder, *more, flags=("-O0",), float32=False):
        return Compiled([self.program, *more], folder, flags=flags, float32=float32)

    def numbers(self, names):
        return [self._numbers[f"{name} {copy}"] for name, copy in zip(names, "ab", strict=True)]

    def inputs(self, names, cases):
        return {"pair": cases, "numbers": [[*self.numbers(names), 4]] * len(cases)}

    def contacts(self, compiled, names, cases):
        statuses, outputs = compiled.on_lanes(self.program, **self.inputs(names, cases))
        assert not any(statuses)
        return [*map(found, outputs["contacts"].reshape(len(cases), -1))]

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
        d.qpos[::7] = self.scale * np.arange(10, 10 * m.nbody, 10)  # The others are far apart.
        for case in cases:
            m.geom_margin[ids] = m.body_margin[m.geom_bodyid[ids]] = case[24] / 2
            for g, (R, p) in zip(ids, poses(case), strict=True):
                offset, qpos = np.empty(9), d.qpos[7 * g :][:7]
                mujoco.mju_quat2Mat(offset, m.geom_quat[g])
                R = R @ offset.reshape(3, 3).T
                qpos[:3] = p - R @ m.geom_pos[g]
                mujoco.mju_mat2Quat(qpos[3:], R.ravel())
            mujoco.mj_kinematics(m, d)
            mujoco.mj_collision(m, d)
            rows = np.column_stack([d.contact.dist, d.contact.pos, d.contact.frame[:, :3]])
            yield rows[d.contact.dist < case[24]]

    def random_case(self, names, family, rng):
        """Any deep overlap; a shallow one; or a shallow one with the axes nearly parallel."""
        R, margin = rotation(rng.normal(0, 2, 3)), rng.choice([0, 0.004]) * self.scale
        p = rng.normal(0, 0.04, 3)
        if family == "resting":
            tilt = rotation(rng.normal(0, 10 ** rng.uniform(-3.5, -1.2), 3))
            R = tilt @ rotation([0, 0, rng.uniform(-3, 3)]) @ quarter_turns(rng)
            p = p / 2 + [0, 0, rng.choice([-0.09, 0.09])]
        R1, R2 = (self._upright(n) for n in names)
        case = np.r_[R1.flat, 0, 0, 0, (R @ R2).flat, p * self.scale, margin]
        if family != "deep":
            contact = nearest(*self.placed(names, case))
            distance = margin - self.scale * 10 ** rng.uniform(-4, -2.3)
            case[21:24] += contact.normal * (distance - contact.distance)
        return case

    def _upright(self, name):
        """MuJoCo turns a mesh to its principal axes."""
        R = np.empty(9)
        mujoco.mju_quat2Mat(R, self.m.geom(f"{name} a").quat)
        return R.reshape(3, 3)
