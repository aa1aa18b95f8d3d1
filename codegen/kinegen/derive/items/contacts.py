"""The equations of rigid contacts. G = -J, which makes their multipliers the ground's wrench."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import MarkerFrame, Row
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.contacts import RigidContact
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note
from kinegen.program.routine import In, Out, Routine
from kinegen.program.tangent import Tangent
from kinegen_runtime.package.signature import Role

Active = Annotated[Array, In("contacts", role=Role.FLAGS)]
PerRow = Annotated[Array, Out("contact_rows")]


def contact_rows(item: RigidContact, frame: MarkerFrame, is_active: Scalar) -> Iterator[Row]:
    """They are zero while the contact is not active."""
    for axis in item.axes:
        J = frame.Jr if axis < 3 else frame.Jp
        yield J.T(Vector.unit(axis % 3)) * -is_active


def row_owners(tree: Tree) -> list[int]:
    """For each row: the number of its contact."""
    return [n for n, item in enumerate(tree.contacts) for _ in item.axes]


@Routine
def contact_equations(
    tree: Tree,
    q: Positions,
    qd: Rates,
    active: Active,
    velocity_residual: PerRow,
    jacobian: Annotated[Array, Out("contact_rows", "nv")],
    bias: PerRow,
) -> None:
    """For each equation: G qd, G, and the bias in G qdd + bias = 0."""
    markers, i = Markers(tree, q, qd), 0
    rate = Tangent(markers.at.tangent(qd))
    jacobian.clear()
    for n, item in enumerate(tree.contacts):
        note(f"Contact {n}.")
        for G in contact_rows(item, markers[str(item.target)], 1):
            slip = G @ markers.qd
            velocity_residual[i] = active[n] * slip
            bias[i] = active[n] * let(rate(slip) + tree.value(item.damping) * slip)
            for k, entry in (G * active[n]).entries.items():
                jacobian[i][k] = entry
            i += 1
