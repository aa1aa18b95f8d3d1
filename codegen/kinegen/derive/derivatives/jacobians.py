"""Values that carry their Jacobians, and the chain rule through products and quaternions.

A Jacobian has a row for each entry of its value and a column for each input. Every inner loop runs
along the rows, which lets a C compiler vectorise it.

The rows of a position's Jacobian are in the order of qd, so that coordinates which simply add need
no moving. A quaternion has three entries in the rows of its angular velocity, and the last in one
more row after all those.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.derivatives.manifold import quaternions, turn_derivatives
from kinegen.derive.joints.multi_axis import Ball, Spherical
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, each
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import loop, note
from kinegen.program.routine import In, Out, Routine

OfPositions = Annotated[Array, In("nq", "width")]
OfPositionsOut = Annotated[Array, Out("nq", "width")]
OfRates = Annotated[Array, In("nv", "width")]

#: Rows are padded to a multiple of this: at -O2, gcc vectorises no loop with a remainder.
_VECTOR = 8
#: A block of a product's left factor, which stays in 12 of 16 registers.
_BLOCK_ROWS, _BLOCK_COLUMNS = 2, 6


@dataclass(frozen=True)
class Varying:
    value: Array
    jacobian: Array


def padded(inputs: int) -> int:
    """The width of a Jacobian with this number of inputs."""
    return inputs + -inputs % _VECTOR


@Routine
def add_product(
    tree: Tree,
    width: int,
    left: Annotated[Array, In("nv", "nv")],
    right: OfRates,
    out: Annotated[Array, Out("nv", "width")],
) -> None:
    """Add the product of a square matrix and one of some width."""
    for inner in _blocks(tree.nv, _BLOCK_COLUMNS):
        for rows in _blocks(tree.nv, _BLOCK_ROWS):
            block = [[left[i][k] for k in inner] for i in rows]
            with loop(0, width) as j:
                sums, column = [out[i][j] for i in rows], [right[k][j] for k in inner]
                for i, so_far, factors in zip(rows, sums, block, strict=True):
                    out[i][j] = so_far + dot(factors, column)


def _blocks(count: int, size: int) -> Iterator[Sequence[Index]]:
    """The indices of each whole block, in a loop of the program, and then those that are left."""
    whole = count // size
    if whole:
        with loop(0, whole) as n:
            yield [n * size + k for k in range(size)]
    if rest := range(whole * size, count):
        yield rest


@Routine
def to_tangents(tree: Tree, width: int, q: Positions, jacobian: OfPositionsOut) -> None:
    """Replace the tangents of each quaternion's four entries by a rotation vector."""
    for place, _, joint, rows in _quaternion_rows(tree):
        inverse = joint.inverse(q[place])
        with loop(0, width) as j:
            _write(jacobian, rows[:3], j, joint.turn(_read(jacobian, rows, j), inverse))


@Routine
def from_tangents(tree: Tree, width: int, q: Positions, jacobian: OfPositionsOut) -> None:
    """The inverse of to_tangents."""
    for place, _, joint, rows in _quaternion_rows(tree):
        with loop(0, width) as j:
            turn = _read(jacobian, rows[:3], j)
            _write(jacobian, rows, j, joint.position_rates(q[place], turn))


@Routine
def position_rates_jacobian(
    tree: Tree,
    width: int,
    q: Positions,
    qd: Rates,
    of_q: OfPositions,
    of_qd: OfRates,
    out: OfPositionsOut,
) -> None:
    """The Jacobian of position_rates, from those of its arguments."""
    out[: tree.nv].copy_from(of_qd)
    for place, axes, joint, rows in _quaternion_rows(tree):
        note("A quaternion's rate is linear in it, and in its angular velocity.")
        with loop(0, width) as j:
            by_q = joint.position_rates(_read(of_q, rows, j), qd[axes])
            by_qd = joint.position_rates(q[place], _read(of_qd, rows[:3], j))
            _write(out, rows, j, (a + b for a, b in zip(by_q, by_qd, strict=True)))


@Routine
def integrate_jacobian(
    tree: Tree,
    width: int,
    q: Positions,
    dq: Rates,
    of_q: OfPositions,
    of_dq: OfRates,
    out: OfPositionsOut,
) -> None:
    """The Jacobian of integrate, from those of its arguments."""
    for n in each(of_dq.size):
        out.flat[n] = of_q.flat[n] + of_dq.flat[n]
    for place, axes, joint, rows in _quaternion_rows(tree):
        note("For exp(θ) R, the rotation vector is exp(θ) δR + T(θ) δθ, with the left Jacobian T.")
        inverse, end = joint.inverse(q[place]), joint.integrate(q[place], dq[axes])
        R, T = turn_derivatives(Vector(dq[axes]) * joint.handedness)
        with loop(0, width) as j:
            turn = R @ joint.turn(_read(of_q, rows, j), inverse)
            turn += T @ Vector(_read(of_dq, rows[:3], j))
            _write(out, rows, j, joint.position_rates(end, [*turn]))


def _quaternion_rows(tree: Tree) -> Iterator[tuple[slice, slice, Spherical | Ball, list[int]]]:
    """Each quaternion's place in q and in qd, its convention, and the rows of its entries."""
    for w, (place, axes, joint) in enumerate(quaternions(tree), start=tree.nv):
        yield place, axes, joint, [*range(axes.start, axes.stop), w]


def _read(jacobian: Array, rows: list[int], column: Index) -> list[Scalar]:
    return [jacobian[row][column] for row in rows]


def _write(jacobian: Array, rows: list[int], column: Index, values: Iterable[Scalar]) -> None:
    for row, value in zip(rows, list(values), strict=True):
        jacobian[row][column] = value
