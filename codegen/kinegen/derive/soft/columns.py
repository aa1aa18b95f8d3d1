"""Products with J and M, and solves with M + JᵀDJ, by recursion over the tree in world axes.

A column is one axis S of one joint: a column of the bodies' Jacobians. A contact with the ground
adds a symmetric 6x6 to its body's inertia, and a row on one coordinate adds armature. The
articulated-body algorithm takes both in O(n), and in world axes it needs no transforms.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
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
#: Stands for the ground and all that is fixed to it.
NO_COLUMN = -1

Symmetric = dict[tuple[int, int], Scalar]


def column_of(tree: Tree, link: str | Ground) -> int:
    """The outermost column that moves a link."""
    return int(tree.tables.last_column[tree.places[link].body])


def columns_to(tree: Tree, j: int) -> Iterator[int]:
    """A column and those inboard of it."""
    while j != NO_COLUMN:
        yield j
        j = tree.tables.previous[j]


def unit_columns(tree: Tree) -> dict[int, int]:
    """The columns of free joints whose axes are the unit motions, each with its axis."""
    return {
        tree.tables.first_column[i] + axis: axis
        for i, body in tree.outward
        if isinstance(body.joint, Free) and body.parent == 0
        if (body.origin[:3, :3].diagonal() == 1).all()
        for axis in range(6)
    }


class Columns:
    """The tree at one configuration. A column carries the bodies whose outermost column it is.

    The axes and inertias are about the origins of their subtrees.
    """

    def __init__(self, tree: Tree, axes: Array, inertias: Array | None = None) -> None:
        self.tree, self._axes, self._inertias = tree, axes, inertias
        self.previous: list[int] = tree.tables.previous.values.tolist()
        self.coordinate: list[int] = tree.tables.coordinate.values.tolist()
        self.all = range(len(self.previous))
        self._unit = unit_columns(tree)

    def S(self, j: int) -> Motion:
        return Motion.unit(self._unit[j]) if j in self._unit else Motion.of(self._axes[j])

    def inertia(self, j: int) -> Inertia:
        assert self._inertias is not None
        total = Inertia.of([0] * 10)
        for i, body in self.tree.outward:
            has_mass = any(body.mass.entries) or body.variable_links
            if has_mass and self.tree.tables.last_column[i] == j:
                total += Inertia.of(self._inertias[i])
        return total

    def motions(self, x: Array | Values) -> dict[int, Motion]:
        """Outward: each column's motion J x."""
        motions = {NO_COLUMN: Motion()}
        for j in self.all:
            motions[j] = (motions[self.previous[j]] + self.S(j) * x[self.coordinate[j]]).bound()
        return motions

    def efforts(self, forces: Mapping[int, Force]) -> list[Scalar]:
        """Inward: Jᵀ f."""
        carried: dict[int, Force] = defaultdict(Force, forces)
        efforts: list[Scalar] = [0] * self.tree.nv
        for j in reversed(self.all):
            carried[self.previous[j]] += (f := carried[j].bound())
            efforts[self.coordinate[j]] += self.S(j).dot(f)
        return efforts

    def times_mass(self, x: Array | Values) -> list[Scalar]:
        """M x without armature."""
        motions = self.motions(x)
        return self.efforts({j: self.inertia(j) @ motions[j] for j in self.all})

    def mass_matrix(self) -> Symmetric:
        """The upper triangle of M, by composite inertias (Featherstone, 6.2)."""
        M: Symmetric = defaultdict(int, {(k, k): I for k, I in enumerate(self.tree.armature)})
        composite = {j: self.inertia(j) for j in self.all}
        for j in reversed(self.all):
            note(f"Inward: the inertia that coordinate {self.coordinate[j]} moves.")
            I = composite[j].bound()
            if self.previous[j] != NO_COLUMN:
                composite[self.previous[j]] += I
            F = (I @ self.S(j)).bound()
            for i in columns_to(self.tree, j):
                k, m = sorted((self.coordinate[i], self.coordinate[j]))
                M[k, m] = let(M[k, m] + (2 if k == m and i != j else 1) * self.S(i).dot(F))
        return M

    def factor(self, added: Mapping[int, Array], diagonal: Array, factors: Array) -> None:
        """Write U / D and 1 / D of each coordinate (Featherstone, 7.3). No joint may be a mimic."""
        IA: dict[int, Symmetric] = defaultdict(lambda: dict.fromkeys(UPPER, 0))
        for j in reversed(self.all):
            k, rigid = self.coordinate[j], ArticulatedInertia.rigid(self.inertia(j))
            note(f"Inward: the articulated inertia across coordinate {k}.")
            columns, extra = [rigid.column(n) for n in range(6)], added.get(j, [0] * len(UPPER))
            Ia = {
                (m, n): let(IA[j][m, n] + columns[n][m] + more)
                for (m, n), more in zip(UPPER, extra, strict=True)
            }
            U = symmetric_times(Ia, self.S(j)).bound()
            D = _power(self.S(j), U) + diagonal[k] + self.tree.armature[k]
            D_inverse = inverse_pivot(D, self.tree.inertia_scales[k], k)
            U_over_D = (U * D_inverse).bound()
            factors[k].write((*U_over_D, D_inverse))
            inboard = IA[self.previous[j]]
            for m, n in UPPER:
                inboard[m, n] = let(inboard[m, n] + Ia[m, n] - U_over_D[m] * U[n])

    def substitute(self, factors: Array, efforts: Values) -> list[Scalar]:
        """The factored matrix's inverse, times some efforts."""
        pA: dict[int, Force] = defaultdict(Force)
        x = list(efforts)
        note("Inward: the articulated bias forces.")
        for j in reversed(self.all):
            k = self.coordinate[j]
            x[k] = let(x[k] - _power(self.S(j), pA[j]))
            pA[j] += Force.of(factors[k][:6]) * x[k]
            pA[self.previous[j]] = (pA[self.previous[j]] + pA[j]).bound()
        note("Outward: the accelerations.")
        a = {NO_COLUMN: Motion()}
        for j in self.all:
            k, inboard = self.coordinate[j], a[self.previous[j]]
            x[k] = let(x[k] * factors[k][6] - _power(inboard, Force.of(factors[k][:6])))
            a[j] = (inboard + self.S(j) * x[k]).bound()
        return x


def symmetric_times(matrix: Symmetric, motion: Motion) -> Force:
    return Force.of(dot([matrix[min(m, n), max(m, n)] for n in range(6)], motion) for m in range(6))


def _power(motion: Motion, force: Force) -> Scalar:
    """motion · force, as two independent sums that the processor can overlap."""
    return let(motion.angular.dot(force.angular)) + let(motion.linear.dot(force.linear))
