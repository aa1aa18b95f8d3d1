"""Kernels that move along, and measure, the space of configurations."""

from __future__ import annotations

from kinegen.derive.configuration import Configuration
from kinegen.derive.kernel import Positions, PositionsOut, Rates, RatesOut, kernel
from kinegen.derive.tree import Tree


@kernel()
def integrate(tree: Tree, q: Positions, dq: Rates, out: PositionsOut) -> None:
    """q moved by the tangent vector dq."""
    at = Configuration(tree, q)
    out.write(
        value
        for i, body in tree.owners
        for value in body.joint.integrate(at.positions(i), at.rates(i, dq))
    )


@kernel()
def difference(tree: Tree, q0: Positions, q1: Positions, out: RatesOut) -> None:
    """The tangent vector that moves q0 to q1."""
    start, end = Configuration(tree, q0), Configuration(tree, q1)
    out.write(
        value
        for i, body in tree.owners
        for value in body.joint.difference(start.positions(i), end.positions(i))
    )


@kernel()
def position_rates(tree: Tree, q: Positions, qd: Rates, out: PositionsOut) -> None:
    """The time derivative of q, which differs from qd where q holds quaternions."""
    out.write(Configuration(tree, q).tangent(qd).values())
