"""The pairs of shapes that may touch, sorted by the kind of their rows and then by their bodies."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.geometry import colliders
from kinegen.derive.geometry.shapes import PlacedShape, Shapes, variable_pose
from kinegen.derive.soft.columns import NO_COLUMN, column_of
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.model.records import GROUND
from kinegen.model.soft.scene import ContactPair, Geom, Scene, ShapeKind
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index

#: Unless a model gives `max_contacts`, it is max(256, 12 · the number of bodies).
DEFAULT_CONTACTS, _DEFAULT_CONTACTS_PER_BODY = 256, 12
#: SIMD lanes share the pool's slots and touch at different places, so it has more than one needs.
_SLOTS_PER_CONTACT = 2


class RowKind(NamedTuple):
    """What the contacts of one loop of the solver share."""

    condim: int
    #: Whether the normal is z and the first tangent y, as on most floors.
    is_level: bool
    moving_bodies: int


class ContactPairs:
    """A body pair is the pairs of one `RowKind` between two bodies, or between a plane and a body.

    The body pairs of a kind are consecutive, with those of planes first, and so are the pairs of a
    body pair.
    """

    def __init__(self, tree: Tree, scene: Scene) -> None:
        self.tree, self.settings, self.programs = tree, tree.settings, tree.programs
        geoms = (geom for pair in scene.pairs for geom in (pair.first, pair.second))
        varying = dict.fromkeys(geom for geom in geoms if geom.variables)
        #: The shapes whose poses have parameters. Each is a carrier of its own, after the bodies.
        self.varying = {geom: row for row, geom in enumerate(varying, start=len(tree.bodies))}
        by_kind: dict[RowKind, dict[object, list[ContactPair]]] = defaultdict(dict)
        for pair in scene.pairs:
            if len(columns := {*self.columns(pair)}) == 2:
                kind = RowKind(pair.condim, _is_level(pair), len(columns - {NO_COLUMN}))
                first = pair.first if has_plane(pair) else self.carrier(pair.first)
                by_kind[kind].setdefault((first, self.carrier(pair.second)), []).append(pair)
        #: The body pairs of each kind.
        self.kinds = {
            kind: sorted(by_bodies.values(), key=lambda pairs: not has_plane(pairs[0]))
            for kind, by_bodies in by_kind.items()
        }
        self.body_pairs = [pairs for own in self.kinds.values() for pairs in own]
        self.pairs = [pair for pairs in self.body_pairs for pair in pairs]
        self.first_body_pair = [0, *accumulate(map(len, self.kinds.values()))]
        self.first_pair = [0, *accumulate(map(len, self.body_pairs))]
        self.shapes = Shapes(tree, scene.pairs)
        self.shape_ids = {geom: i for i, geom in enumerate(self.shapes.geoms)}

        possible = sum(colliders.collider(pair).size for pair in self.pairs)
        default = max(DEFAULT_CONTACTS, _DEFAULT_CONTACTS_PER_BODY * len(tree.bodies))
        #: The most contacts of one state, and the number of slots for those of all lanes.
        self.max_contacts = min(possible, scene.max_contacts or default)
        self.slot_count = min(possible, _SLOTS_PER_CONTACT * self.max_contacts)

    def body(self, geom: Geom) -> int:
        return self.tree.places[geom.link].body

    def carrier(self, geom: Geom) -> int:
        """The row of `carriers` in which a shape is fixed."""
        return self.varying.get(geom, self.body(geom))

    def carriers(self, poses: Array) -> Array:
        """The poses of the bodies, and then those of the shapes that have parameters."""
        if not self.varying:
            return poses
        carriers = scratch("carriers", len(poses) + len(self.varying), 12)
        carriers[: len(poses)].flat.copy_from(poses)
        for geom, row in self.varying.items():
            carriers[row].write(variable_pose(self.tree, geom, poses))
        return carriers

    def columns(self, pair: ContactPair) -> list[int]:
        return [column_of(self.tree, geom.link) for geom in (pair.first, pair.second)]

    @cached_property
    def frames(self) -> dict[Geom, BodyFrame]:
        """Where each shape is in its carrier."""
        fixed = {geom: self.tree.fixed_in(geom.link, geom.placement) for geom in self.shapes.geoms}
        own = {geom: BodyFrame(row, np.eye(4)) for geom, row in self.varying.items()}
        return {geom: own.get(geom, frame) for geom, frame in fixed.items()}

    @cached_property
    def shapes_of(self) -> Table:
        ids = [self.shape_ids[geom] for pair in self.pairs for geom in (pair.first, pair.second)]
        return Table("pair_shapes", "The two shapes of each pair.", ids, noun="shape")

    def placed(self, kind: ShapeKind, shape: Index, poses: Array) -> PlacedShape:
        body, offset = self._placements
        pose = Pose.of(poses[body[shape]]).then(Pose.of(offset[shape]).transform)
        return self.shapes.placed(kind, shape, pose)

    @cached_property
    def _placements(self) -> tuple[Table, Table]:
        own = self.frames.values()
        summary = "Each shape's rotation and position in its body."
        return (
            Table("shape_body", "Each shape's body.", [frame.body for frame in own], noun="body"),
            Table("shape_offset", summary, [*map(flat_pose, own)]),
        )


def has_plane(pair: ContactPair) -> bool:
    return pair.first.kind == "plane"


def _is_level(pair: ContactPair) -> bool:
    plane = pair.first
    is_floor = has_plane(pair) and plane.link is GROUND and not plane.variables
    return is_floor and plane.placement.rotation[2] == (0, 0, 1) and pair.second.kind != "capsule"
