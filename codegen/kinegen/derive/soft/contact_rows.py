"""The rows of contacts: a unit wrench for each direction in which a contact resists."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from kinegen.derive.algebra.spatial import Force, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.points import ContactPoint
from kinegen.derive.soft import collision, laws
from kinegen.derive.soft.columns import NO_COLUMN, Columns, column_of
from kinegen.derive.soft.rows import Constraint, ConstraintKind, Rows, Source
from kinegen.derive.soft.softness import RowInputs
from kinegen.derive.soft.subtree_origins import has_own_origins, subtree_root
from kinegen.derive.tree.tree import Tree
from kinegen.model.parameters import Varying
from kinegen.model.records import GROUND
from kinegen.model.soft.scene import LEAST_PYRAMID_FACTOR, ContactPair, Scene, Softness
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import clipped

#: The zeros in J for a contact frame along z, y and x. A force has no torque about its own axis.
_LEVEL_ZEROS = frozenset(
    (row, column)
    for row, axis in enumerate((2, 1, 0, 2, 1, 0))
    for column in range(6)
    if (column in (axis, 3 + (axis + 1) % 3, 3 + (axis + 2) % 3) if row < 3 else column != axis)
)


class _Material(NamedTuple):
    """What the contacts of one loop share."""

    condim: int
    friction: tuple[Varying, ...]
    softness: Softness
    #: Whether each of the two shapes moves.
    moves: tuple[bool, ...]
    #: Whether the normal is z and the first tangent y, as on most floors.
    is_level: bool


class Contacts:
    def __init__(self, tree: Tree, scene: Scene) -> None:
        self.tree, self.scene, self.has_own_origins = tree, scene, has_own_origins(tree)
        self.pairs = [pair for pair in scene.pairs if len({*self._columns(pair)}) == 2]
        columns = [{*self._columns(pair)} for pair in self.pairs]
        #: The columns of the moving bodies with contacts. A contact names them by index here.
        self.bodies = sorted({j for ends in columns for j in ends} - {NO_COLUMN})
        #: Those of them that can touch something fixed.
        self.grounded = sorted({max(ends) for ends in columns if NO_COLUMN in ends})
        self._slots: dict[_Material, list[tuple[int, ContactPair]]] = defaultdict(list)
        for slot, pair in enumerate(collision.slots(self.pairs)):
            moves = tuple(j != NO_COLUMN for j in self._columns(pair))
            friction = pair.friction[: pair.condim - 1]
            material = _Material(pair.condim, friction, pair.softness, moves, _is_level(pair))
            self._slots[material].append((slot, pair))

    def sources(self) -> Iterator[Source[RowInputs]]:
        cone = laws.pyramid if self.scene.cone == "pyramidal" else laws.ellipse
        for number, (material, slots) in enumerate(self._slots.items()):
            kind = ConstraintKind(
                f"condim_{material.condim}_{'floor_' * material.is_level}contact",
                cone if material.condim > 1 else laws.one_sided,
                material.condim,
                is_contact=True,
                may_be_inactive=True,
                is_shifted=self.has_own_origins and all(material.moves),
                zeros=_LEVEL_ZEROS if material.is_level else frozenset(),
            )
            # The force is that on the second shape, unless only the first one moves.
            order = -1 if material.moves[1] else 1
            links = [(pair.first.link, pair.second.link)[::order] for _, pair in slots]
            ends = [self._ends(pair) for _, pair in slots]
            yield Source(kind, ends, partial(self._write, number, material), links)

    def body_motions(self, axes: Array, x: Array) -> Array:
        """J x, for each of `bodies`."""
        motions = Columns(self.tree, axes).motions(x)
        entries = (entry for j in self.bodies for entry in motions[j])
        return stored("motions", entries).reshaped(len(self.bodies), 6)

    def origins(self, contact: Constraint, poses: Array) -> list[Vector]:
        """The subtree origins of a contact's bodies, about which their motions are taken."""
        return [Pose.of(poses[self._roots[body]]).p for body in contact.ends]

    @cached_property
    def _roots(self) -> Table:
        roots = [subtree_root(self.tree, self.tree.tables.owner[j]) for j in self.bodies]
        return Table("subtree_root", "Of each body with contacts.", roots, noun="body")

    def _columns(self, pair: ContactPair) -> list[int]:
        return [column_of(self.tree, geom.link) for geom in (pair.first, pair.second)]

    def _ends(self, pair: ContactPair) -> tuple[int, ...]:
        return tuple(self.bodies.index(j) for j in reversed(self._columns(pair)) if j != NO_COLUMN)

    def _write(self, number: int, material: _Material, at: RowInputs, rows: Rows) -> None:
        if number == 0:  # The first material's turn also finds what the later ones read.
            self._collisions = collision.Collisions(self.tree, self.pairs, at.poses)
            self._velocities = self.body_motions(at.axes, at.qd)
        slots, pairs = zip(*self._slots[material], strict=True)
        slot_of = Table(f"slot_{number}", "Of each contact.", slots, noun="slot")
        inverse_inertia_of = at.inverse_inertias.of_pairs(f"inverse_inertia_{number}", pairs)
        radii = [pair.second.radius for pair in pairs]
        radius_of = Table(f"radius_{number}", "Of each contact's second shape.", radii)
        note(f"The rows of contacts with condim {material.condim}.")
        friction, sign = at.tree.value(material.friction), 1 if material.moves[1] else -1
        scales, cone_factor, mu = self._cone(friction)
        # An elliptic cone's friction rows are stiffer than its normal row by impratio.
        stiffest = max(self.scene.impratio, 1) if friction and self.scene.cone == "elliptic" else 1
        with loop(0, len(slots)) as i:
            row = rows(i)
            row.is_inactive = is_inactive = let(~let(self._collisions.residuals[slot_of[i]] < 0))
            with unless(is_inactive):
                contact, inverse_inertia = self._collisions[slot_of[i]], inverse_inertia_of(i)
                if self.has_own_origins:
                    first, *second = self.origins(row, at.poses)
                    contact = contact._replace(point=(contact.point - first).bound())
                    row.shift.write(first - second[0] if second else ())
                wrenches = zip(_unit_wrenches(contact), scales, strict=False)
                J = [(wrench * (sign * scale)).bound() for wrench, scale in wrenches]
                velocity = row.relative_motion(self._velocities)
                spring = at.spring(material.softness, contact.distance)
                reference = [
                    spring.reference(0 if n else contact.distance, velocity.dot(wrench))
                    for n, wrench in enumerate(J)
                ]
                row.write(
                    [[*wrench] for wrench in J],
                    reference,
                    Select(is_inactive, 0, spring.stiffness(inverse_inertia, cone_factor)),
                    inverse_inertia=inverse_inertia * stiffest,
                    coefficient=mu,
                    z_round_off=at.z_round_off(reference[0], radius_of[i]),
                )

    def _cone(self, friction: tuple[Scalar, ...]) -> tuple[list[Scalar], Scalar, Scalar]:
        """The scale of each row, the cone's factor of R, and an elliptic cone's μ."""
        if not friction:
            return [1], 1, 0
        mu = let(friction[0] / math.sqrt(self.scene.impratio))
        if self.scene.cone == "pyramidal":
            factor = 2 * mu**2 * let(1 + friction[0] ** 2)
            return [1, *friction], clipped(factor, LEAST_PYRAMID_FACTOR, math.inf), 0
        return [1, *(let(each / mu) for each in friction)], 1, mu


def _is_level(pair: ContactPair) -> bool:
    plane = pair.first
    is_floor = plane.kind == "plane" and plane.link is GROUND
    return is_floor and plane.placement.rotation[2] == (0, 0, 1) and pair.second.kind != "capsule"


def _unit_wrenches(contact: ContactPoint) -> Iterator[Force]:
    """Unit forces along the normal and both tangents, then unit torques about them."""
    axes = contact.normal, contact.tangent, contact.normal.cross(contact.tangent).bound()
    yield from (Force(contact.point.cross(axis), axis) for axis in axes)
    yield from (Force(axis, Vector()) for axis in axes)
