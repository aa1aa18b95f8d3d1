"""Kernels that move along, and measure, the space of configurations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions, PositionsOut, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.operands import Index
from kinegen.program.recorder import loop
from kinegen.program.routine import Out, Routine


@Routine
def integrate(tree: Tree, q: Positions, dq: Rates, out: PositionsOut) -> None:
    """q moved by the tangent vector dq."""
    at = Configuration(tree, q)
    for i, k in _flexible(tree):
        out[i] = q[i] + dq[k]
    out[: len(out) - tree.flexible_count].write(
        value
        for i, body in tree.owners
        for value in body.joint.integrate(at.positions(i), at.rates(i, dq))
    )


@Routine
def difference(tree: Tree, q0: Positions, q1: Positions, out: RatesOut) -> None:
    """The tangent vector that moves q0 to q1."""
    start, end = Configuration(tree, q0), Configuration(tree, q1)
    for i, k in _flexible(tree):
        out[k] = q1[i] - q0[i]
    out[: len(out) - tree.flexible_count].write(
        value
        for i, body in tree.owners
        for value in body.joint.difference(start.positions(i), end.positions(i))
    )


@Routine
def position_rates(tree: Tree, q: Positions, qd: Rates, out: Annotated[Array, Out("nq")]) -> None:
    """The time derivative of q, which differs from qd where q holds quaternions."""
    for i, k in _flexible(tree):
        out[i] = qd[k]
    rigid = len(out) - tree.flexible_count
    out[:rigid].write(list(Configuration(tree, q).tangent(qd).values())[:rigid])


def _flexible(tree: Tree) -> Iterator[tuple[Index, Index]]:
    """In a loop: each flexible coordinate's place in q, and in qd. They simply add."""
    if tree.flexible:
        with loop(tree.nv - tree.flexible_count, tree.nv) as k:
            yield k + tree.sizes["nq"] - tree.nv, k
