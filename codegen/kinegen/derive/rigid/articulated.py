"""Solves M q̈ = τ - bias in O(n), by articulated-body inertias (Featherstone, chapter 7).

It needs every joint to have coordinates of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.derive.algebra.spatial import Force, Inertia, Motion, Transform
from kinegen.derive.algebra.vectors import Matrix
from kinegen.derive.joints.base import Values
from kinegen.derive.rigid.factorization import inverse_pivot
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.tree import Tree
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note


@dataclass(frozen=True)
class ArticulatedInertia:
    """The symmetric matrix [[A, B], [Bᵀ, C]] that takes an acceleration to a force."""

    A: Matrix
    B: Matrix
    C: Matrix

    @staticmethod
    def rigid(inertia: Inertia) -> ArticulatedInertia:
        m, h = inertia.mass, inertia.moment
        return ArticulatedInertia(inertia.tensor, Matrix.skew(h), Matrix.scaling(m))

    def __add__(self, other: ArticulatedInertia) -> ArticulatedInertia:
        return ArticulatedInertia(self.A + other.A, self.B + other.B, self.C + other.C)

    def bound(self) -> ArticulatedInertia:
        return ArticulatedInertia(self.A.bound(), self.B.bound(), self.C.bound())

    def column(self, axis: int) -> Force:
        if axis < 3:
            return Force(self.A.column(axis), self.B.rows[axis])
        return Force(self.B.column(axis - 3), self.C.column(axis - 3))

    def released(self, axis: int, U_over_D: Force, *, completely: bool) -> ArticulatedInertia:
        """I - U Uᵀ / D, where U is the column of an axis that is set free.

        Unless a rotor remains on it, that row and column become zero.
        """
        U, columns = self.column(axis), [self.column(j) for j in range(6)]

        def entry(i: int, j: int) -> Scalar:
            return 0 if completely and axis in (i, j) else columns[j][i] - U_over_D[i] * U[j]

        return ArticulatedInertia(
            Matrix.of(entry, symmetric=True),
            Matrix.of(lambda i, j: entry(i, j + 3)),
            Matrix.of(lambda i, j: entry(i + 3, j + 3), symmetric=True),
        ).bound()

    def to_parent(self, X: Transform) -> ArticulatedInertia:
        A = X.tensor_to_parent(self.A, symmetric=True)
        B = X.tensor_to_parent(self.B, symmetric=False).bound()
        C = X.tensor_to_parent(self.C, symmetric=True).bound()
        P = Matrix.skew(X.translation)
        shifted = (B + P.times(C)).bound()
        A = A + P.times(B.T, symmetric=True) + shifted.times(P.T, symmetric=True)
        return ArticulatedInertia(A, shifted, C)


def applies_to(tree: Tree) -> bool:
    return tree.sizes["columns"] == tree.nv and not tree.flexible


def solve(
    at: Configuration, tau: Values, bias_forces: dict[int, Force], added: Values = ()
) -> list[Scalar]:
    """Local accelerations, from local efforts and the force each body needs when q̈ is zero.

    Those forces include gravity and the velocity products, so the book's c is zero here. A joint
    of several axes is a chain of joints with one each. `added` adds to the armature.
    """
    tree = at.tree
    # For each axis, q̈ = u / D - (U / D)ᵀ a, where a lacks that axis's own acceleration.
    U_over_D, u_over_D = dict[int, Force](), dict[int, Scalar]()
    IA = {i: ArticulatedInertia.rigid(tree.regrouped_inertia(i)) for i in range(len(tree.bodies))}
    pA = dict(bias_forces)
    for i, body in tree.inward:
        note(f"Inward: {body.name} as its parent feels it, with the joint free.")
        Ia, pa = IA[i], pA[i]
        for k, axis in reversed(list(zip(body.coordinates, body.joint.axes, strict=True))):
            # S is a unit vector, so a product with it picks a column or an entry.
            U, rotor = Ia.column(axis), let(tree.armature[k] + (added[k] if added else 0))
            D_inverse = inverse_pivot(U[axis] + rotor, tree.inertia_scales[k], k)
            u = let(tau[k] - pa[axis])
            U_over_D[k] = (U * D_inverse).bound()
            if rotor == 0:  # Then D is that entry of U, and the axis passes on just its effort.
                U_over_D[k] = U_over_D[k].with_entry(axis, 1)
                pa = (pa + U_over_D[k] * u).with_entry(axis, tau[k]).bound()
            else:
                pa = (pa + U_over_D[k] * u).bound()
            u_over_D[k] = let(u * D_inverse)
            Ia = Ia.released(axis, U_over_D[k], completely=rotor == 0)
        if any(tree.bodies[j].coordinates for j in tree.path(body.parent)):  # Else it cannot move.
            IA[body.parent] = (IA[body.parent] + Ia.to_parent(at.X(i))).bound()
            pA[body.parent] = (pA[body.parent] + at.X(i).force_to_parent(pa)).bound()

    a = {0: Motion()}
    qdd: list[Scalar] = [0] * tree.nv
    for i, body in tree.outward:
        note(f"Outward: the acceleration of {body.name}.")
        a[i] = at.X(i).motion_to_child(a[body.parent]).bound()
        for k, axis in zip(body.coordinates, body.joint.axes, strict=True):
            qdd[k] = let(u_over_D[k] - a[i].dot(U_over_D[k]))
            a[i] = (a[i] + Motion.unit(axis) * qdd[k]).bound()
    return qdd
