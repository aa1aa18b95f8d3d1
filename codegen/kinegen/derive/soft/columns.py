"""The tree in world axes, an axis at a time: products with J and M, and solves with M + JᵀDJ.

A contact with the ground adds a symmetric 6x6 to its body's inertia, and a row on one coordinate
adds armature. Articulated bodies take both in O(n). In world axes they need no transforms.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement

from kinegen.derive.algebra.spatial import Force, Inertia, Motion
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.joints.base import Values
from kinegen.derive.joints.multi_axis import Free
from kinegen.derive.rigid.articulated import ArticulatedInertia
from kinegen.derive.rigid.factorization import inverse_pivot
from kinegen.derive.tree.tree import Tree
from kinegen.model.records import Ground
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note

#: The independent entries of a symmetric 6x6.
UPPER = tuple(combinations_with_replacement(range(6), 2))
#: The column that stands for all that does not move.
STILL = -1

Symmetric = dict[tuple[int, int], Scalar]


def column_of(tree: Tree, link: str | Ground) -> int:
    """The last that moves a link."""
    return int(tree.tables.last_column[tree.places[link].body])


def columns_to(tree: Tree, j: int) -> Iterator[int]:
    """A column and those inboard of it."""
    while j != STILL:
        yield j
        j = tree.tables.previous[j]


class Columns:
    """At one configuration. A column stands for the bodies that it is the last to move."""

    def __init__(self, tree: Tree, axes: Array, inertias: Array | None = None) -> None:
        self.tree, self._axes, self._inertias = tree, axes, inertias
        self.previous: list[int] = tree.tables.previous.values.tolist()
        self.coordinate: list[int] = tree.tables.coordinate.values.tolist()
        self.all = range(len(self.previous))
        #: Those with a coordinate of their own, which is all but those of mimic joints.
        self.free = _own_columns(tree)

    def S(self, j: int) -> Motion:
        first = self.tree.bodies[1]
        if j < 6 and isinstance(first.joint, Free) and (first.origin[:3, :3].diagonal() == 1).all():
            return Motion.unit(j)
        return Motion.of(self._axes[j])

    def inertia(self, j: int) -> Inertia:
        assert self._inertias is not None
        total = Inertia.of([0] * 10)
        for i, body in self.tree.outward:
            if self.tree.tables.last_column[i] == j and (
                any(body.mass.entries) or body.variable_links
            ):
                total += Inertia.of(self._inertias[i])
        return total

    def motions(self, x: Array | Values, moving: Sequence[int] | None = None) -> dict[int, Motion]:
        """Outward: each body's J x, if all columns move, or only some."""
        motions = {STILL: Motion()}
        for j in self.all:
            rate = x[self.coordinate[j]] if moving is None or j in moving else 0
            motions[j] = (motions[self.previous[j]] + self.S(j) * rate).bound()
        return motions

    def efforts(
        self, forces: Mapping[int, Force], moving: Sequence[int] | None = None
    ) -> list[Scalar]:
        """Inward: Jᵀ f."""
        carried: dict[int, Force] = defaultdict(Force, forces)
        efforts: list[Scalar] = [0] * self.tree.nv
        for j in reversed(self.all):
            carried[self.previous[j]] += (f := carried[j].bound())
            if moving is None or j in moving:
                efforts[self.coordinate[j]] += self.S(j).dot(f)
        return efforts

    def times_mass(
        self,
        x: Array | Values,
        added: Mapping[int, Iterable[Scalar]] | None = None,
        moving: Sequence[int] | None = None,
    ) -> list[Scalar]:
        """M x without the rotors, with a 6x6 added to the inertia of some bodies."""
        motions = self.motions(x, moving)
        forces = {j: self.inertia(j) @ motions[j] for j in self.all}
        for j, entries in (added or {}).items():
            forces[j] += _times(dict(zip(UPPER, entries, strict=True)), motions[j])
        return self.efforts(forces, moving)

    def factor(self, added: Mapping[int, Array], diagonal: Array, factors: Array) -> None:
        """For each coordinate, U / D and 1 / D. Mimic joints are taken as locked."""
        IA: dict[int, Symmetric] = defaultdict(lambda: dict.fromkeys(UPPER, 0))
        for j in reversed(self.all):
            k, rigid = self.coordinate[j], ArticulatedInertia.rigid(self.inertia(j))
            note(f"Inward: what the axes inboard of coordinate {k} feel when it is free.")
            columns, extra = [rigid.column(n) for n in range(6)], added.get(j, [0] * len(UPPER))
            Ia = {
                (m, n): let(IA[j][m, n] + columns[n][m] + more)
                for (m, n), more in zip(UPPER, extra, strict=True)
            }
            if j in self.free:
                U = _times(Ia, self.S(j)).bound()
                D = _paired(self.S(j), U) + diagonal[k] + self.tree.armature[k]
                D_inverse = inverse_pivot(D, self.tree.inertia_scales[k], k)
                U_over_D = (U * D_inverse).bound()
                factors[k].write((*U_over_D, D_inverse))
                Ia = {(m, n): Ia[m, n] - U_over_D[m] * U[n] for m, n in UPPER}
            inboard = IA[self.previous[j]]
            inboard.update({entry: let(inboard[entry] + Ia[entry]) for entry in UPPER})

    def substitute(self, factors: Array, efforts: Values) -> list[Scalar]:
        """The accelerations that efforts give the factored tree."""
        pA: dict[int, Force] = defaultdict(Force)
        x = list(efforts)
        note("Inward: the part of each effort that accelerates the bodies inboard.")
        for j in reversed(self.all):
            k = self.coordinate[j]
            if j in self.free:
                x[k] = let(x[k] - _paired(self.S(j), pA[j]))
                pA[j] += Force.of(factors[k][:6]) * x[k]
            pA[self.previous[j]] = (pA[self.previous[j]] + pA[j]).bound()
        note("Outward: the accelerations.")
        a = {STILL: Motion()}
        for j in self.all:
            k, a[j] = self.coordinate[j], a[self.previous[j]]
            if j in self.free:
                x[k] = let(x[k] * factors[k][6] - _paired(a[j], Force.of(factors[k][:6])))
                a[j] = (a[j] + self.S(j) * x[k]).bound()
        return x


def _own_columns(tree: Tree) -> list[int]:
    first = tree.tables.first_column
    return [j for i, _ in tree.owners for j in range(first[i], first[i + 1])]


def _times(matrix: Symmetric, motion: Motion) -> Force:
    return Force.of(dot([matrix[min(m, n), max(m, n)] for n in range(6)], motion) for m in range(6))


def _paired(motion: Motion, force: Force) -> Scalar:
    """The product as two sums, which the processor works on side by side."""
    return let(motion.angular.dot(force.angular)) + let(motion.linear.dot(force.linear))
