"""The rows of contacts: a unit wrench for each direction in which a contact resists."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from kinegen.derive.algebra.spatial import Force, Motion, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.soft import laws
from kinegen.derive.soft.columns import NO_COLUMN, Columns
from kinegen.derive.soft.contact_materials import Materials
from kinegen.derive.soft.contact_pairs import RowKind
from kinegen.derive.soft.contact_pool import Contact, Pool, Run, Runs
from kinegen.derive.soft.rows import Constraint, ConstraintKind, Group, relative_motion
from kinegen.derive.soft.softness import RowInputs
from kinegen.derive.soft.subtree_origins import has_own_origins, subtree_root
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import LEAST_PYRAMID_FACTOR, ContactPair, Scene
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note
from kinegen.program.reductions import clipped

#: The zeros in J of any contact: its rows of torque have no force.
_ZEROS = frozenset(product(range(3, 6), range(3, 6)))
#: Those for a contact frame along z, y and x. A force has no torque about its own axis.
_LEVEL_ZEROS = frozenset(
    (row, column)
    for row, axis in enumerate((2, 1, 0, 2, 1, 0))
    for column in range(6)
    if (column in (axis, 3 + (axis + 1) % 3, 3 + (axis + 2) % 3) if row < 3 else column != axis)
)


@dataclass(kw_only=True)
class ContactGroup(Group):
    """The contacts of one `RowKind`. `ends` has the moving bodies of each of its body pairs.

    All groups share the pool's slots, which the runs precede in the problem's numbers.
    """

    pool: Pool
    number: int

    @property
    def pairs(self) -> slice:
        """Its part of the pool's pairs."""
        body_pairs = self.pool.first_body_pair[self.number : self.number + 2]
        return slice(*(self.pool.first_pair[n] for n in body_pairs))

    @cached_property
    def signs(self) -> Table:
        own = list(self.pool.kinds.values())[self.number]
        signs = [-1 if self.pool.columns(pairs[0])[1] == NO_COLUMN else 1 for pairs in own]
        return Table(f"{self.table.buffer.name}_sign", "Of each body pair's rows.", signs)

    def body_pairs(self, numbers: Array) -> Iterator[BodyPair]:
        """In a loop of the program: each that touches in any lane."""
        note(self.title)
        for run in Runs(self.pool, numbers).of_kind(self.number):
            yield BodyPair(self, numbers, run)

    def active(self, numbers: Array) -> Iterator[Constraint]:
        for body_pair in self.body_pairs(numbers):
            yield from body_pair


class BodyPair:
    """The contacts between two bodies. Iterating over it is a loop of the program."""

    def __init__(self, group: ContactGroup, numbers: Array, run: Run) -> None:
        self.group, self._numbers, self.run = group, numbers, run
        #: Its index in the group's `ends`.
        self.item = run.body_pair - group.pool.first_body_pair[group.number]
        self.ends = group.ends_of(self.item)
        #: It leads from the second body's subtree origin to the first one's, if those may differ.
        self.shift = Runs(group.pool, numbers).shift(run)[: 3 * group.kind.is_shifted]

    @property
    def sign(self) -> Scalar:
        """1 if the rows' force is that on the second shape, or -1 if only the first one moves."""
        signs = self.group.signs
        return int(signs.values[0]) if len(set(signs.values)) == 1 else signs[self.item]

    def __iter__(self) -> Iterator[Constraint]:
        with loop(self.run.start, self.run.stop) as slot:
            yield Constraint(self.group, self._numbers, slot, self.ends, self.shift)


class Contacts:
    def __init__(self, tree: Tree, scene: Scene, problem: str) -> None:
        self.tree, self.scene, self.has_own_origins = tree, scene, has_own_origins(tree)
        self.pool = pool = Pool(tree, scene)
        self.pairs = pool.pairs
        columns = [{*pool.columns(pairs[0])} for pairs in pool.body_pairs]
        #: The columns of the moving bodies with contacts. A contact names them by index here.
        self.bodies = sorted({j for ends in columns for j in ends} - {NO_COLUMN})
        #: Those of them that can touch something fixed.
        self.grounded = sorted({max(ends) for ends in columns if NO_COLUMN in ends})
        self.groups = [self._group(problem, n, kind) for n, kind in enumerate(pool.kinds)]
        stride = max((group.stride for group in self.groups), default=0)
        row_stride = max((group.row_stride for group in self.groups), default=0)
        for group in self.groups:
            group.start, group.stride, group.row_stride = pool.sizes["runs"], stride, row_stride
        #: How many of the problem's numbers and rows they take, which are the first.
        self.size = pool.sizes["runs"] + pool.slot_count * stride
        self.row_count = pool.slot_count * row_stride

    def body_motions(self, axes: Array, x: Array) -> Array:
        """J x, for each of `bodies`."""
        motions = Columns(self.tree, axes).motions(x)
        entries = (entry for j in self.bodies for entry in motions[j])
        return stored("motions", entries).reshaped(len(self.bodies), 6)

    def write_rows(self, at: RowInputs, runs: Array, contacts: Array, numbers: Array) -> None:
        """From the runs and the contacts of `Collisions`."""
        velocities, writer = self.body_motions(at.axes, at.qd), _RowWriter(self.pool, at)
        found, kept = Runs(self.pool, runs), Runs(self.pool, numbers)
        kept.firsts.copy_from(found.firsts)
        for group in self.groups:
            note(group.title)
            for run in found.of_kind(group.number):
                kept.write(run)
                body_pair = BodyPair(group, numbers, run)
                origin, *other = self._origins(body_pair.ends, at.poses)
                shift = (origin - other[0]).bound() if group.kind.is_shifted else ()
                body_pair.shift.write(shift)
                velocity = relative_motion(velocities, body_pair.ends, shift)
                for row in body_pair:
                    contact = Contact.of(contacts[row.index])
                    contact = contact._replace(point=(contact.point - origin).bound())
                    writer.write(body_pair, row, contact, velocity)

    def _origins(self, ends: Sequence[Index], poses: Array) -> list[Vector]:
        """The subtree origins of some bodies, about which their motions are taken."""
        if not self.has_own_origins:
            return [Vector() for _ in ends]
        return [Pose.of(poses[self._roots[body]]).p for body in ends]

    @cached_property
    def _roots(self) -> Table:
        roots = [subtree_root(self.tree, self.tree.tables.owner[j]) for j in self.bodies]
        return Table("subtree_root", "Of each body with contacts.", roots, noun="body")

    def _group(self, problem: str, number: int, rows: RowKind) -> ContactGroup:
        cone = laws.pyramid if self.scene.cone == "pyramidal" else laws.ellipse
        kind = ConstraintKind(
            f"condim_{rows.condim}_{'floor_' * rows.is_level}contact",
            cone if rows.condim > 1 else laws.one_sided,
            rows.condim,
            is_contact=True,
            may_be_inactive=True,
            is_shifted=self.has_own_origins and rows.moving_bodies == 2,
            zeros=_LEVEL_ZEROS if rows.is_level else _ZEROS,
        )
        ends = [self._ends(pairs[0]) for pairs in self.pool.kinds[rows]]
        return ContactGroup(problem, kind, rows.moving_bodies, ends, pool=self.pool, number=number)

    def _ends(self, pair: ContactPair) -> tuple[int, ...]:
        columns = reversed(self.pool.columns(pair))
        return tuple(self.bodies.index(j) for j in columns if j != NO_COLUMN)


class _RowWriter:
    """Holds what the rows of all contacts look up by their pair."""

    def __init__(self, pool: Pool, at: RowInputs) -> None:
        self._at, self._scene, self._materials = at, at.scene, Materials(at.tree, pool.pairs)
        self._inverse_inertia_of = at.inverse_inertias.of_pairs(pool.pairs)
        radii = [pair.second.radius for pair in pool.pairs]
        self._radii = Table("pair_radius", "Of each pair's second shape.", radii)

    def write(self, bodies: BodyPair, row: Constraint, contact: Contact, velocity: Motion) -> None:
        """The contact's point and the bodies' relative velocity are about one origin."""
        at, among, residual = self._at, bodies.group.pairs, contact.residual
        # An empty slot takes the numbers of the group's first pair, so that its own are finite.
        pair = clipped(contact.pair, among.start, math.inf)
        friction, law = self._materials.of(pair, among)
        scales, cone_factor, mu, stiffest = self._cone(friction)
        wrenches = zip(_unit_wrenches(contact), scales, strict=False)
        J = [(wrench * (bodies.sign * scale)).bound() for wrench, scale in wrenches]
        spring, inverse_inertia = at.spring(law, residual), self._inverse_inertia_of(pair)
        reference = [
            spring.reference(0 if n else residual, velocity.dot(wrench))
            for n, wrench in enumerate(J)
        ]
        row.is_inactive = is_inactive = let(~let(residual < 0))
        row.write(
            [[*wrench] for wrench in J],
            reference,
            Select(is_inactive, 0, spring.stiffness(inverse_inertia, cone_factor)),
            inverse_inertia=inverse_inertia * stiffest,
            coefficient=mu,
            z_round_off=at.z_round_off(reference[0], self._radii.gather(pair)),
        )

    def _cone(self, friction: Sequence[Scalar]) -> tuple[list[Scalar], Scalar, Scalar, float]:
        """The scale of each row, the cone's factor of R, an elliptic cone's μ, and the factor by
        which the stiffest row is stiffer than the normal one.
        """
        if not friction:
            return [1], 1, 0, 1
        mu = let(friction[0] / math.sqrt(self._scene.impratio))
        if self._scene.cone == "pyramidal":
            factor = 2 * mu**2 * let(1 + friction[0] ** 2)
            return [1, *friction], clipped(factor, LEAST_PYRAMID_FACTOR, math.inf), 0, 1
        return [1, *(let(each / mu) for each in friction)], 1, mu, max(self._scene.impratio, 1)


def _unit_wrenches(contact: Contact) -> Iterator[Force]:
    """Unit forces along the normal and both tangents, then unit torques about them."""
    axes = contact.normal, contact.tangent, contact.normal.cross(contact.tangent).bound()
    yield from (Force(contact.point.cross(axis), axis) for axis in axes)
    yield from (Force(axis, Vector()) for axis in axes)
