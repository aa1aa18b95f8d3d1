"""Finds the contact points of all pairs of shapes, in a loop for each two kinds of shape."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry import colliders
from kinegen.derive.geometry.points import Collider, ContactPoint
from kinegen.derive.geometry.shapes import Shapes
from kinegen.derive.tree import frames
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import ContactPair, Geom
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index
from kinegen.program.recorder import loop, note, unless


def slots(pairs: Sequence[ContactPair]) -> list[ContactPair]:
    """The pair of each slot. There is a slot for each contact that a pair can have."""
    return [pair for pair in pairs for _ in range(colliders.collider(pair).size)]


class Collisions:
    """Fills the slots. A slot's frame is written only where its residual may be negative."""

    def __init__(self, tree: Tree, pairs: Sequence[ContactPair], poses: Array) -> None:
        shapes = Shapes(tree, pairs)
        geoms = shapes.geoms
        starts = [0, *accumulate(colliders.collider(pair).size for pair in pairs)]
        placed = _place(tree, geoms, poses)
        #: The distance less the margin; and the point, the normal and the first tangent.
        self.residuals, self._frames = (
            scratch("gaps", starts[-1]),
            scratch("frames", starts[-1], 3, 3),
        )
        by_kinds: dict[Collider, list[tuple[int, ContactPair]]] = defaultdict(list)
        for slot, pair in zip(starts, pairs, strict=False):
            by_kinds[colliders.collider(pair)].append((slot, pair))
        ordered = [entry for entries in by_kinds.values() for entry in entries]
        index = {geom: i for i, geom in enumerate(geoms)}
        first_slot = Table("first_slot", "Of each pair.", [s for s, _ in ordered], noun="slot")
        ends = [index[geom] for _, pair in ordered for geom in (pair.first, pair.second)]
        shape_of = Table("pair_shapes", "The two shapes of each pair.", ends, noun="shape")
        reaches = [(p.margin, p.margin + p.first.radius + p.second.radius) for _, p in ordered]
        reach_of = Table("pair_reach", "Each pair's margin, and that plus its radii.", reaches)

        stop = 0
        for collider, entries in by_kinds.items():
            start, stop, example = stop, stop + len(entries), entries[0][1]
            note(f"Each {example.first.kind} against a {example.second.kind} that is near it.")
            with loop(start, stop) as i:
                a, b = (
                    shapes.placed(geom.kind, n, Pose.of(placed[n]))
                    for geom, n in (
                        (example.first, shape_of[2 * i]),
                        (example.second, shape_of[2 * i + 1]),
                    )
                )
                (margin, reach), d = reach_of[i], (b.centre - a.centre).bound()
                is_plane = example.first.kind == "plane"
                for n in range(collider.size):
                    self.residuals[first_slot[i] + n] = 1
                with unless(a.axis.dot(d) > reach if is_plane else d.dot(d) > reach**2):
                    for n, contact in enumerate(collider.contacts(a, b, margin)):
                        self.residuals[first_slot[i] + n] = contact.distance - margin
                        frame = *contact.point, *contact.normal, *contact.tangent
                        self._frames[first_slot[i] + n].flat.write(frame)

    def __getitem__(self, slot: Index) -> ContactPoint:
        """Its distance is measured from the margin."""
        return ContactPoint(self.residuals[slot], *map(Vector, self._frames[slot]))


def _place(tree: Tree, geoms: Sequence[Geom], poses: Array) -> Array:
    places = [tree.places[geom.link] for geom in geoms]
    offsets = [
        flat_pose(BodyFrame(place.body, frames.compose(place.offset, geom.placement.matrix)))
        for geom, place in zip(geoms, places, strict=True)
    ]
    body = Table("shape_body", "Each shape's body.", [p.body for p in places], noun="body")
    offset = Table("shape_offset", "Each shape's rotation and position in its body.", offsets)
    placed = scratch("shapes", len(geoms), 12)
    note("Each shape's pose.")
    with loop(0, len(geoms)) as i:
        placed[i].write(Pose.of(poses[body[i]]).then(Pose.of(offset[i]).transform))
    return placed
