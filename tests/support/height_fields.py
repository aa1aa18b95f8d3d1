"""Shapes on height fields, and their contacts here and in MuJoCo.

A case is a row of the field's pose and the shape's (a rotation matrix and a position each), a
margin, and which field it is. A contact is a row of its distance, point and normal.
"""

from types import SimpleNamespace
from typing import Annotated

import mujoco
import numpy as np

import kinegen as kg
from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.geometry.height_fields import COLLIDERS
from kinegen.derive.geometry.shapes import Shapes
from kinegen.program.arrays import Array, zeros
from kinegen.program.linearize import linearized
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, let
from kinegen.program.routine import In, Out, Routine
from kinegen.program.vjp import vector_jacobian
from kinegen.reference.soft import collision
from kinegen.reference.soft.points import Placed
from kinegen.reference.soft.solids import solid
from support.closed_forms import difference, found, poses, rotation
from support.mujoco_models import converged
from support.programs import Compiled, Subject
from support.scenes import Scene

SHAPES = {
    "sphere": 'size="0.05"',
    "capsule": 'type="capsule" size="0.03 0.08"',
    "ellipsoid": 'type="ellipsoid" size="0.05 0.08 0.04"',
    "cylinder": 'type="cylinder" size="0.06 0.04"',
    "box": 'type="box" size="0.06 0.08 0.04"',
    "hull": 'type="mesh" mesh="frustum"',
}
FRUSTUM = '<mesh name="frustum" builtin="cone" params="5 0.6" scale="0.08 0.07 0.03"/>'
_RANDOM = np.random.default_rng(0).random
#: Half sizes along x and y, and heights.
FIELDS = {
    "rough": ((0.4, 0.24), 0.1 + 0.025 * _RANDOM((5, 7))),
    "flat": ((0.25, 0.25), np.full((5, 5), 0.1)),
    "stairs": ((0.3, 0.2), np.tile(0.125 + np.arange(13) // 4 / 16, (4, 1))),
    "fine": ((0.12, 0.12), 0.1 + 2e-5 * _RANDOM((49, 49))),
    "thin": ((0.4, 0.4), 0.01 * _RANDOM((5, 9))),
}
#: The thickness below height 0, where it is not 0.1.
BASES = {"thin": 0.001}


def mujoco_model(fields, bodies):
    """Each field is at the origin."""
    assets = "".join(
        f'<hfield name="{name}" nrow="{len(z)}" ncol="{len(z[0])}" '
        f'size="{x} {y} 1 {BASES.get(name, 0.1)}"/>'
        for name, ((x, y), z) in fields.items()
    )
    geoms = "".join(f'<geom name="{name}" type="hfield" hfield="{name}"/>' for name in fields)
    m = mujoco.MjModel.from_xml_string(
        '<mujoco><option ccd_tolerance="1e-12" ccd_iterations="500"/>'
        f"<asset>{assets}{FRUSTUM}</asset><worldbody>{geoms}{bodies}</worldbody></mujoco>"
    )
    m.hfield_data = np.concatenate([z.ravel() for _, z in fields.values()])
    return m


@Routine
def collide(
    shapes, kind: str, pair: Annotated[Array, In(26)], contacts: Annotated[Array, Out(50, 7)]
):
    """Unused rows are zero. All lanes take the same field."""
    fields = [n for n, geom in enumerate(shapes.geoms) if geom.heights]
    number = next(n for n, geom in enumerate(shapes.geoms) if geom.kind == kind)
    a = shapes.placed("height_field", as_index(pair[25], max(fields)), Pose.of(pair[:12]))
    b = shapes.placed(kind, number, Pose.of(pair[12:24]))
    contacts.flat.clear()
    count = zeros("count", 1)
    for distance, point, normal, _ in COLLIDERS["height_field", kind].contacts(a, b, pair[24]):
        touches = let(distance < pair[24])
        contacts.scatter(Select(touches, count[0], -1), (distance, *point, *normal))
        count.add_at(0, Select(touches, 1, 0))


class Terrains:
    """All the fields, and a shape of each of some kinds."""

    def __init__(self, kinds, folder, *, float32=False, derivatives=False):
        bodies = "".join(
            f'<body pos="{n} 0 9"><freejoint/><geom name="{kind}" {SHAPES[kind]}/></body>'
            for n, kind in enumerate(kinds)
        )
        self.m = mujoco_model(FIELDS, bodies)
        pairs = kg.Model.from_mjcf(self.m)._scene().pairs
        self.geoms = {geom.name: geom for pair in pairs for geom in (pair.first, pair.second)}
        ordered = [
            SimpleNamespace(first=x, second=x) for x in map(self.geoms.get, [*FIELDS, *kinds])
        ]
        shapes = Shapes(Subject(), ordered)
        self.values = {kind: collide.program(shapes, kind) for kind in kinds}
        wanted = self.values.items() if derivatives else ()
        self.forward = {kind: linearized(shapes, p) for kind, p in wanted}
        self.reverse = {kind: vector_jacobian(shapes, p, ["pair"]) for kind, p in wanted}
        programs = [*self.values.values(), *self.forward.values(), *self.reverse.values()]
        self.compiled = Compiled(programs, folder, flags=["-O0"], float32=float32)

    def rows(self, kind, cases):
        """With the unused ones. Lanes and single calls must agree exactly."""
        rows = self.compiled.on_lanes(self.values[kind], pair=cases)[1]["contacts"]
        singly = self.compiled.singly(self.values[kind], pair=cases)[1]["contacts"]
        assert np.array_equal(rows, singly)
        return rows.reshape(len(cases), -1)

    def ours(self, kind, cases):
        return [*map(found, self.rows(kind, cases))]

    def mujoco(self, kind, cases):
        m, d = self.m, mujoco.MjData(self.m)
        for case in cases:
            ids = int(case[25]), m.geom(kind).id
            m.geom_contype = m.geom_conaffinity = np.isin(np.arange(m.ngeom), ids)
            m.geom_margin = case[24] / 2
            mujoco.mj_setConst(m, d)
            m.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE
            for n, (R, p) in zip(ids, poses(case), strict=True):
                d.geom_xmat[n], d.geom_xpos[n] = R.flat, p
            mujoco.mj_collision(m, d)
            yield np.column_stack([d.contact.dist, d.contact.pos, d.contact.frame[:, :3]])

    def reference(self, kind, cases):
        for case in cases:
            geoms = self.geoms[[*FIELDS][int(case[25])]], self.geoms[kind]
            a, b = (Placed(geom, *pose) for geom, pose in zip(geoms, poses(case), strict=True))
            points = collision.collide(a, b, case[24])
            yield np.reshape([(x.distance, *x.point, *x.normal) for x in points], (-1, 7))

    def resting(self, kind, field, rng, count, *, tilt=0.05, depth=0.004, reach=0.8):
        """Cases in which a shape has sunk a little, within some fraction of the field's size."""
        own, cases = solid(self.geoms[kind]), []
        (x, y), _ = FIELDS[field]
        for _ in range(count):
            R = rotation(rng.normal(0, tilt, 3)) @ rotation([0, 0, rng.uniform(-3, 3)])
            R = R @ rotation([np.pi / 2, 0, 0]) if kind == "capsule" else R
            R = R @ self.geoms[kind].placement.rotation
            p, above = rng.uniform(-reach, reach, 3) * (x, y, 0), 0.4 + own.reach
            for step in above / 2 ** np.arange(1, 14):  # Bisect the height at which it touches.
                p[2] = above - step
                above -= step * (not len(next(self.mujoco(kind, [case_of(field, R, p)]))))
            margin = rng.choice([0, 0.002])
            p[2] = above + margin - rng.uniform(0.02, 1) * depth
            world = rotation(rng.normal(0, 2, 3)), rng.normal(0, 0.3, 3)
            cases.append(case_of(field, R, p, margin, world))
        return np.array(cases)


def case_of(field, R, p, margin=0.0, world=None):
    """The shape has the pose (R, p) in the frame of the field, whose own is `world`."""
    R0, p0 = world or (np.eye(3), np.zeros(3))
    return np.array([*R0.flat, *p0, *(R0 @ R).flat, *(p0 + R0 @ p), margin, [*FIELDS].index(field)])


def differences(ours, theirs):
    return np.array([difference(a, b) for a, b in zip(ours, theirs, strict=True)])


def derivative_errors(terrains, kind, cases, rng):
    """Of forward mode from central differences, and of reverse mode from forward mode."""
    directions = np.zeros_like(cases)
    for direction, case in zip(directions, cases, strict=True):
        for n, (R, _) in zip((0, 12), poses(case), strict=True):
            turn = np.cross(rng.normal(size=3), R.T).T
            direction[n : n + 12] = *turn.flat, *rng.normal(0, 0.1, 3)
    compiled, step = terrains.compiled, 1e-7
    tangents = compiled.on_lanes(terrains.forward[kind], pair=cases, d_pair=directions)
    tangents = tangents[1]["d_contacts"].reshape(len(cases), -1)
    after, before = (terrains.rows(kind, cases + h * directions) for h in (step, -step))
    central = (after - before) / (2 * step)

    seeds = rng.normal(size=tangents.shape)
    gradients = compiled.on_lanes(terrains.reverse[kind], pair=cases, contacts_bar=seeds)
    products = (gradients[1]["by_pair"] * directions).sum(axis=1)
    scale = 1 + abs(tangents).max(axis=1)
    forward = abs(tangents - central).max(axis=1) / scale
    return forward, abs(products - (tangents * seeds).sum(axis=1)) / scale


def hills(nodes):
    """A bowl, 1.6 m wide, with waves and noise."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, nodes)] * 2)
    noise = np.random.default_rng(nodes).random(x.shape)
    waves = 1 + np.sin(7 * x) * np.cos(5 * y)
    return {"hills": ((0.8, 0.8), 0.1 * (x**2 + y**2) + 0.02 * waves + 0.12 / nodes * noise)}


def tumbling(kinds, fields):
    """Free shapes that fall on a field, and do not touch each other."""
    bodies = "".join(
        f'<body pos="{0.4 * np.cos(n)} {0.4 * np.sin(n)} 0.17" euler="{20 + 30 * n} 25 {40 * n}">'
        f'<freejoint/><geom name="{kind}" {SHAPES[kind]} contype="0"/></body>'
        for n, kind in enumerate(kinds)
    )
    return Scene(converged(mujoco_model(fields, bodies)))
