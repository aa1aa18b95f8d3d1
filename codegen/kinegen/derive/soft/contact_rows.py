"""The rows of contacts: a wrench for each direction in which a touch resists."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from kinegen.derive.algebra.spatial import Force, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.soft import collision, islands, laws, shapes
from kinegen.derive.soft.columns import STILL, Columns, column_of
from kinegen.derive.soft.joint_rows import Rows
from kinegen.derive.soft.rows import Constraint, Kind, Source
from kinegen.derive.soft.shapes import Touch
from kinegen.derive.soft.softness import Instant
from kinegen.derive.tree.tree import Tree
from kinegen.model.parameters import Varying
from kinegen.model.records import GROUND
from kinegen.model.soft.scene import LEAST_PYRAMID_FACTOR, Geom, Pair, Scene, Softness
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import clipped

#: MuJoCo's floor of a coefficient of friction.
_LEAST_FRICTION = 1e-5
#: Where the wrenches of a level contact are zero. A force along an axis has no torque about it.
_LEVEL_ZEROS = frozenset(
    (row, column)
    for row, axis in enumerate((2, 1, 0, 2, 1, 0))
    for column in range(6)
    if (column in (axis, 3 + (axis + 1) % 3, 3 + (axis + 2) % 3) if row < 3 else column != axis)
)


@dataclass(frozen=True)
class _Material:
    """What the contacts of one loop share."""

    condim: int
    friction: tuple[Varying, ...]
    softness: Softness
    #: Whether each of the two shapes moves.
    moves: tuple[bool, bool]
    #: Whether the normal is z and the first tangent y, as on most floors.
    is_level: bool


class Contacts:
    def __init__(self, tree: Tree, scene: Scene) -> None:
        self.tree, self.scene, self.has_islands = tree, scene, islands.has_islands(tree)
        self.pairs = [pair for pair in scene.pairs if len({*self._columns(pair)}) == 2]
        #: The columns of the bodies that can be touched. A contact names them by index here.
        self.bodies = sorted({j for pair in self.pairs for j in self._columns(pair)} - {STILL})
        self._materials: dict[_Material, list[tuple[int, Pair]]] = defaultdict(list)
        for slot, pair in enumerate(collision.slots(self.pairs)):
            first, second = (j != STILL for j in self._columns(pair))
            friction = pair.friction[: pair.condim - 1]
            material = _Material(
                pair.condim, friction, pair.softness, (first, second), _is_level(pair)
            )
            self._materials[material].append((slot, pair))

    @cached_property
    def grounded(self) -> list[int]:
        """The columns of the bodies that can touch something still."""
        still = (pair for pair in self.pairs if STILL in self._columns(pair))
        return sorted({j for pair in still for j in self._columns(pair)} - {STILL})

    def sources(self) -> Iterator[Source[Instant]]:
        for number, (material, slots) in enumerate(self._materials.items()):
            cone = laws.pyramid if self.scene.cone == "pyramidal" else laws.ellipse
            law = cone if material.condim > 1 else laws.one_sided
            name = f"condim_{material.condim}_{'floor_' * material.is_level}contact"
            zeros = _LEVEL_ZEROS if material.is_level else frozenset()
            kind = Kind(
                name,
                law,
                material.condim,
                is_contact=True,
                may_be_absent=True,
                is_shifted=self.has_islands and all(material.moves),
                zeros=zeros,
            )
            pairs = [pair for _, pair in slots]
            yield Source(
                kind,
                [self._ends(pair) for pair in pairs],
                partial(self._write, number, material),
                [[shape.link for shape in _pushed_first(pair, material)] for pair in pairs],
            )

    def spread(self, axes: Array, x: Array) -> Array:
        """J x, for each body that can be touched."""
        motions = Columns(self.tree, axes).motions(x)
        entries = (entry for j in self.bodies for entry in motions[j])
        return stored("motions", entries).reshaped(len(self.bodies), 6)

    def anchors(self, contact: Constraint, poses: Array) -> list[Vector]:
        """The points about which the motions of a contact's bodies are taken."""
        return [Pose.of(poses[self._anchor_of[body]]).p for body in contact.ends]

    @cached_property
    def _anchor_of(self) -> Table:
        anchors = [islands.anchor(self.tree, self.tree.tables.owner[j]) for j in self.bodies]
        return Table("anchor", "Of each body that can be touched.", anchors, noun="body")

    def _columns(self, pair: Pair) -> list[int]:
        return [column_of(self.tree, geom.link) for geom in (pair.first, pair.second)]

    def _ends(self, pair: Pair) -> tuple[int, ...]:
        return tuple(self.bodies.index(j) for j in reversed(self._columns(pair)) if j != STILL)

    def _write(self, number: int, material: _Material, at: Instant, rows: Rows) -> None:
        slots = self._materials[material]
        slot_of = Table(
            f"slot_{number}", "Each contact's touch.", [s for s, _ in slots], noun="slot"
        )
        constants = [(pair.weight, shapes.bounding_radius(pair.second)) for _, pair in slots]
        weight_of = Table(f"weight_{number}", "Each contact's weight and extent.", constants)
        if not number:
            self._touches = collision.collide(self.tree, self.pairs, at.poses)
            self._velocities = self.spread(at.axes, at.qd)
        touches, velocities = self._touches, self._velocities
        note(f"The rows of contacts with condim {material.condim}.")
        friction = [
            clipped(mu, _LEAST_FRICTION, math.inf) for mu in at.tree.value(material.friction)
        ]
        scales, compliance, mu = self._cone(friction)
        # An ellipse's rows of friction are harder than its first.
        grip = max(self.scene.impratio, 1) if friction and self.scene.cone == "elliptic" else 1
        with loop(0, len(slots)) as i:
            contact, (weight, extent) = rows(i), weight_of[i]
            is_absent = let(Select(-touches.gaps[slot_of[i]], 0, 1))
            contact.mark(is_absent)
            with unless(is_absent):
                touch, sign = touches[slot_of[i]], 1 if material.moves[1] else -1
                if self.has_islands:
                    first, *second = self.anchors(contact, at.poses)
                    touch = replace(touch, point=(touch.point - first).bound())
                    contact.shift.write(first - second[0] if second else ())
                wrenches = zip(_wrenches(touch), scales, strict=False)
                J = [(wrench * (sign * scale)).bound() for wrench, scale in wrenches]
                velocity = contact.relative(velocities)
                spring = at.spring(material.softness, touch.distance)
                reference = [
                    spring.reference(0 if n else touch.distance, velocity.dot(wrench))
                    for n, wrench in enumerate(J)
                ]
                stiffness = Select(is_absent, 0, spring.stiffness(weight, compliance))
                slack = at.slack(reference[0], extent)
                numbers = [[*w] for w in J], reference, stiffness
                contact.write(*numbers, weight=weight * grip, constant=mu, slack=slack)

    def _cone(self, friction: list[Scalar]) -> tuple[list[Scalar], Scalar, Scalar]:
        """The scale of each row, a factor of R, and the ellipse's μ."""
        if not friction:
            return [1], 1, 0
        mu = let(friction[0] / math.sqrt(self.scene.impratio))
        if self.scene.cone == "pyramidal":
            factor = 2 * mu**2 * let(1 + friction[0] ** 2)
            return [1, *friction], clipped(factor, LEAST_PYRAMID_FACTOR, math.inf), 0
        return [1, *(let(each / mu) for each in friction)], 1, mu


def _is_level(pair: Pair) -> bool:
    plane = pair.first
    is_floor = plane.kind == "plane" and plane.link is GROUND
    return is_floor and plane.placement.rotation[2] == (0, 0, 1) and pair.second.kind != "capsule"


def _pushed_first(pair: Pair, material: _Material) -> tuple[Geom, Geom]:
    return (pair.second, pair.first) if material.moves[1] else (pair.first, pair.second)


def _wrenches(touch: Touch) -> Iterator[Force]:
    """Unit forces along the normal and both tangents, then unit torques about them."""
    axes = touch.normal, touch.tangent, touch.normal.cross(touch.tangent).bound()
    yield from (Force(touch.point.cross(axis), axis) for axis in axes)
    yield from (Force(axis, Vector()) for axis in axes)
