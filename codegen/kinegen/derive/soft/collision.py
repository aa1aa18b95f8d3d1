"""Finds the touches of all pairs of shapes: a loop for each kind of pair."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.soft import shapes
from kinegen.derive.soft.hulls import Hulls
from kinegen.derive.soft.shapes import Solid, Touch
from kinegen.derive.tree import frames
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Geom, Pair
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index
from kinegen.program.recorder import let, loop, note, unless


@dataclass(frozen=True)
class Touches:
    """A slot for each touch that a pair can have. Only those with a negative gap are filled."""

    #: The distance less the margin.
    gaps: Array
    frames: Array

    def __getitem__(self, slot: Index) -> Touch:
        point, normal, tangent = map(Vector, self.frames[slot])
        return Touch(self.gaps[slot], point, normal, tangent)


def slots(pairs: Sequence[Pair]) -> list[Pair]:
    """The pair of each slot."""
    return [pair for pair in pairs for _ in range(shapes.collider(pair.first, pair.second).count)]


def collide(tree: Tree, pairs: Sequence[Pair], poses: Array) -> Touches:
    geoms = list(dict.fromkeys(geom for pair in pairs for geom in (pair.first, pair.second)))
    placed, count = _place(tree, geoms, poses), len(slots(pairs))
    size = Table("shape_size", "Each shape's sizes.", [geom.size for geom in geoms])
    touches = Touches(scratch("gaps", count), scratch("touches", count, 3, 3))
    kinds: dict[shapes.Collider, list[tuple[int, Pair]]] = defaultdict(list)
    slot = 0
    for pair in pairs:
        kinds[collider := shapes.collider(pair.first, pair.second)].append((slot, pair))
        slot += collider.count
    ordered = [entry for kind in kinds.values() for entry in kind]
    index = {geom: i for i, geom in enumerate(geoms)}
    first_slot = Table("first_slot", "Of each pair.", [s for s, _ in ordered], noun="slot")
    ends = [index[geom] for _, pair in ordered for geom in (pair.first, pair.second)]
    shape_of = Table("pair_shapes", "The two shapes of each pair.", ends, noun="shape")
    reaches = [(pair.margin, _reach(pair)) for _, pair in ordered]
    reach_of = Table("pair_reach", "Each pair's margin, alone and with its shapes' radii.", reaches)

    stop, hulls = 0, Hulls(geoms)
    for collider, kind in kinds.items():
        start, stop, example = stop, stop + len(kind), kind[0][1]
        note(f"Each {example.first.kind} against a {example.second.kind} that is near it.")
        with loop(start, stop) as i:
            first, second = (
                Solid(Pose.of(placed[shape]), Vector(size[shape]), partial(hulls.lowest, shape))
                for shape in (shape_of[2 * i], shape_of[2 * i + 1])
            )
            (margin, reach), apart = reach_of[i], (second.centre - first.centre).bound()
            is_plane = example.first.kind == "plane"
            clearance = first.axis.dot(apart) - reach if is_plane else apart.dot(apart) - reach**2
            for n in range(collider.count):
                touches.gaps[first_slot[i] + n] = 1
            with unless(let(clearance)):
                for n, touch in enumerate(collider.touches(first, second, margin)):
                    touches.gaps[first_slot[i] + n] = touch.distance - margin
                    frame = *touch.point, *touch.normal, *touch.tangent
                    touches.frames[first_slot[i] + n].flat.write(frame)
    return touches


def _reach(pair: Pair) -> float:
    return pair.margin + shapes.bounding_radius(pair.first) + shapes.bounding_radius(pair.second)


def _place(tree: Tree, geoms: Sequence[Geom], poses: Array) -> Array:
    places = [tree.places[geom.link] for geom in geoms]
    offsets = [
        flat_pose(BodyFrame(place.body, frames.compose(place.offset, geom.placement.matrix)))
        for geom, place in zip(geoms, places, strict=True)
    ]
    body = Table("shape_body", "Each shape's body.", [p.body for p in places], noun="body")
    offset = Table("shape_offset", "Each shape's rotation and position in its body.", offsets)
    placed = scratch("shapes", len(geoms), 12)
    note("Place the shapes.")
    with loop(0, len(geoms)) as i:
        placed[i].write(Pose.of(poses[body[i]]).then(Pose.of(offset[i]).transform))
    return placed
