"""`Proximity`: a scene's shapes and pairs as tables, and the routine that places the shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated

import numpy as np
import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.bundles import Member, bundles
from kinegen.derive.distances.placed import DIMENSION_COUNT, Dimensions, Kind, Kinds, Placed, boxed
from kinegen.derive.distances.solids import SolidPairs, solid_tables
from kinegen.derive.geometry import colliders
from kinegen.derive.geometry.height_field_prisms import HeightFields
from kinegen.derive.geometry.shapes import variable_pose
from kinegen.derive.tree import frames
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import Poses
from kinegen.model.soft.scene import Geom
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import broadcast, let, loop, note
from kinegen.program.routine import In, Out, Routine

#: A row for each shape, and then for each sphere about several: its pose, and its dimensions if any
#: in the scene vary. Of a sphere's pose only the position is written.
Shapes = Annotated[Array, In("volumes", "volume")]
#: A size that varies is at least this fraction of its default, so no shape changes its kind.
_LEAST_SIZE = 1e-9


class Proximity:
    """What the routines of the queries are derived for."""

    @staticmethod
    def of(tree: Tree) -> Proximity:
        if Proximity not in tree.companions:
            tree.companions[Proximity] = Proximity(tree)
        return tree.companions[Proximity]  # type: ignore[no-any-return]

    def __init__(self, tree: Tree) -> None:
        assert tree.scene
        self.tree, self.settings, self.programs = tree, tree.settings, tree.programs
        self.pairs = tree.scene.query_pairs
        for pair in self.pairs:
            colliders.collider(pair)  # It refuses kinds that cannot meet, such as two terrains.
        paired = (x for pair in self.pairs for x in (pair.first, pair.second))
        self.geoms = list({x.name: x for x in (*paired, *tree.scene.moving_shapes)}.values())
        self.boxed = [*map(boxed, self.geoms)]
        self.dimensions = [x.dimensions for x in self.boxed]
        #: Where each bounding box is in its body, at the parameters' defaults.
        self.frames = [
            BodyFrame(frame.body, frames.compose(frame.offset, x.shape_T_box))
            for x in self.boxed
            for frame in [tree.fixed_in(x.geom.link, x.geom.placement)]
        ]
        self.can_grow = any(geom.variables and geom.variables.size for geom in self.geoms)

        members = {geom.name: self._member(i, geom) for i, geom in enumerate(self.geoms)}
        ends = [(members[pair.first.name], members[pair.second.name]) for pair in self.pairs]
        ids = [member.shape for pair in ends for member in pair]
        self.shapes_of = Table("query_shapes", "The two shapes of each pair.", ids, noun="shape")
        self.bundles = bundles(ends)
        #: The row of the sphere about some shapes. That of one shape is its own.
        self.rows = {frozenset([i]): i for i in range(len(self.geoms))}
        for side in (x for bundle in self.bundles for x in (bundle.enclosed, bundle.others)):
            if side not in self.rows:
                self.rows[side] = len(self.rows)
                self._enclose(sorted(side))

        bodies = [frame.body for frame in self.frames]
        self.body = Table("volume_body", "Of each shape and bounding sphere.", bodies, noun="body")
        summary = "Half sizes of the box about its core, semi-axes, radius and the core's reach."
        self.table = Table("volume_dimensions", summary, [x.numbers for x in self.dimensions])
        self.sizes = tree.sizes | {
            "volumes": len(self.rows),
            "volume": 12 + (DIMENSION_COUNT if self.can_grow else 0),
            "bundles": len(self.bundles),
        }

    def _member(self, shape: int, geom: Geom) -> Member:
        body, own = self.frames[shape].body, self.dimensions[shape]
        is_carried = self.tree.tables.last_column[body] >= 0 and not geom.variables
        return Member(shape, geom.kind, own.reach + own.radius, body if is_carried else None)

    def _enclose(self, shapes: Sequence[int]) -> None:
        centres = np.array([self.frames[i].offset[:3, 3] for i in shapes])
        radii = np.array([[self.dimensions[i].reach + self.dimensions[i].radius] for i in shapes])
        offset = np.eye(4)
        offset[:3, 3] = ((centres - radii).min(axis=0) + (centres + radii).max(axis=0)) / 2
        radius = (np.linalg.norm(centres - offset[:3, 3], axis=1) + radii[:, 0]).max()
        self.frames.append(BodyFrame(self.frames[shapes[0]].body, offset))
        self.dimensions.append(Dimensions.of_primitive("sphere", (float(radius), 0, 0)))

    def place(self, poses: Array) -> Array:
        """The `Shapes`, from the bodies' poses."""
        shapes = scratch("shapes", self.sizes["volumes"], self.sizes["volume"])
        place_shapes(self, poses, shapes)
        return shapes

    def placed(self, kind: Kind, shape: Index, shapes: Array) -> Placed:
        row = shapes[shape]
        own = Dimensions.of(row[12:] if self.can_grow else self.table[shape])
        if kind == "sphere":
            return Placed.sphere(Vector(row[9:12]), own.radius)
        return Placed(kind, Pose.of(row[:12]), own, shape)

    def pair(self, kinds: Kinds, pair: Index, shapes: Array) -> Iterator[Placed]:
        return (self.placed(x, self.shapes_of[2 * pair + n], shapes) for n, x in enumerate(kinds))

    def core(self, shape: Placed) -> Index:
        """Its number in the tables of `solids`."""
        return self._cores[shape.number] if shape.kind in ("hull", "convex") else 0

    def solid(self, shape: Placed) -> list[Scalar]:
        """Its part of the array that describes a pair of `solids`."""
        return [broadcast(self.core(shape)), *shape.dimensions.numbers]

    @cached_property
    def _cores(self) -> Table:
        is_hull = np.array([geom.kind == "hull" for geom in self.geoms])
        return Table("solid_core", "Of each shape.", is_hull * np.cumsum(is_hull), noun="core")

    @cached_property
    def solids(self) -> SolidPairs:
        hulls = solid_tables(x.geom for x in self.boxed if x.geom.kind == "hull")
        return SolidPairs(hulls, self.settings, has_prism=False, can_grow=self.can_grow)

    @cached_property
    def prisms(self) -> SolidPairs:
        return SolidPairs(self.solids.hulls, self.settings, has_prism=True, can_grow=self.can_grow)

    @cached_property
    def fields(self) -> HeightFields:
        return HeightFields(self.geoms)


@Routine
def place_shapes(
    space: Proximity, poses: Poses, shapes: Annotated[Array, Out("volumes", "volume")]
) -> None:
    """The pose of each shape's bounding box, and the centre of each bounding sphere."""
    summary = "Each one's rotation and position in its body."
    offsets = Table("volume_offset", summary, [*map(flat_pose, space.frames)])
    rows: dict[str, list[int]] = {"round": [], "grounded": [], "carried": []}
    for i, frame in enumerate(space.frames):
        is_round = i >= len(space.geoms) or space.geoms[i].kind == "sphere"
        rows["round" if is_round else "carried" if frame.body else "grounded"].append(i)
    for name, own in ((name, own) for name, own in rows.items() if own):
        note(f"The {name} ones.")
        table = Table(f"{name}_volumes", "Their rows.", own, noun="volume")
        with loop(0, len(own)) as k:
            body, offset = Pose.of(poses[space.body[table[k]]]), Pose.of(offsets[table[k]])
            if name == "round":
                shapes[table[k]][9:12].write(body.point(offset.p))
            else:  # The ground has the world's axes.
                body = Pose(p=body.p) if name == "grounded" else body
                shapes[table[k]][:12].write(body.then(offset.transform))
    if space.can_grow:
        with loop(0, len(shapes)) as i:
            shapes[i][12:].write(space.table[i])
    for i, geom in enumerate(space.geoms):
        if geom.variables:
            _place_variable(space, i, poses, shapes[i])


def _place_variable(space: Proximity, shape: int, poses: Array, row: Array) -> None:
    tree, (geom, shape_T_box, _) = space.tree, space.boxed[shape]
    assert geom.variables
    note(f"{geom.name} has parameters.")
    row[:12].write(variable_pose(tree, geom, poses).then(frames.exact(shape_T_box)))
    if size := tree.value(geom.variables.size):
        least = (_LEAST_SIZE * default for default in geom.size)
        size = [let(sp.Max(let(x), y, evaluate=False)) for x, y in zip(size, least, strict=True)]
        row[12:].write(Dimensions.of_primitive(geom.kind, size).numbers)
