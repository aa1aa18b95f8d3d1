"""The implicitfast method also takes the gyroscopic forces of a lone free body implicitly."""

from __future__ import annotations

from kinegen.derive.algebra.spatial import Force, Motion
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.joints.multi_axis import Free
from kinegen.derive.soft.columns import STILL, Columns
from kinegen.derive.soft.system import Soft
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note
from kinegen.program.tangent import Tangent


def lone_bodies(tree: Tree) -> list[int]:
    """Those on a free joint that neither hang on another joint nor carry one."""
    tables = tree.tables
    return [
        i
        for i, body in tree.outward
        if isinstance(body.joint, Free)
        and tables.previous[tables.first_column[i]] == STILL
        and tables.last_column[i] not in tables.previous.values
    ]


def resolve(
    soft: Soft, world: World, inertias: Array, motion: tuple[Array, Array, Scalar], change: Array
) -> None:
    """Solve each such body's 6x6 again: (M + h B) (a + change) = M a, with B = ∂bias/∂q̇ + D."""
    tree, (qd, a, h) = soft.tree, motion
    columns = Columns(tree, world.axes, inertias)
    for i in lone_bodies(tree):
        body, first, last = tree.bodies[i], tree.tables.first_column[i], tree.tables.last_column[i]
        note(f"The gyroscopic forces of {body.name}.")
        I, S = columns.inertia(last), list(map(columns.S, range(first, last + 1)))
        own = list(body.coordinates)
        v = sum((axis * qd[k] for axis, k in zip(S, own, strict=True)), Motion()).bound()
        drift = Motion(Vector(), v.linear.cross(v.angular))  # It is its own anchor.
        bias: Force = (I @ drift + v.cross_force((I @ v).bound())).bound()
        efforts = [let(axis.dot(bias)) for axis in S]
        B = [
            list(row) for row in zip(*(map(Tangent({qd[k]: 1}), efforts) for k in own), strict=True)
        ]
        for n, k in enumerate(own):
            for damper in soft.scene.dampers:
                B[n][n] += sum(c**2 for j, c in damper.rate if j == k) * tree.value(damper.damping)
        momenta = [(I @ axis).bound() for axis in S]
        matrix = [
            [let(S[m].dot(momenta[n]) + h * let(B[m][n])) for n in range(6)] for m in range(6)
        ]
        for n, k in enumerate(own):
            matrix[n][n] = let(matrix[n][n] + tree.armature[k])
        explicit = [a[k] for k in own]
        change[own[0] : own[-1] + 1].write(
            _solve(matrix, [-h * let(dot(row, explicit)) for row in B])
        )


def _solve(matrix: list[list[Scalar]], right: list[Scalar]) -> list[Scalar]:
    """By Gauss and Jordan. Inertia dominates the matrix, so it needs no pivoting."""
    rows = [[*row, let(entry)] for row, entry in zip(matrix, right, strict=True)]
    for n in range(len(rows)):
        inverse = let(1 / rows[n][n])
        pivot = [let(entry * inverse) for entry in rows[n]]
        rows = [[let(x - row[n] * p) for x, p in zip(row, pivot, strict=True)] for row in rows]
        rows[n] = pivot
    return [row[-1] for row in rows]
