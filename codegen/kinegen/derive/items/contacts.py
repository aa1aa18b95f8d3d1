"""The equations of rigid contacts. G = -J, which makes their multipliers the ground's wrench."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import MarkerFrame, Row
from kinegen.derive.tree.signatures import Duration, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.contacts import RigidContact
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note
from kinegen.program.routine import In, Out, Routine
from kinegen.program.tangent import Tangent
from kinegen_runtime.package.signature import Role

Active = Annotated[Array, In("contacts", role=Role.FLAGS)]
PerRow = Annotated[Array, Out("contact_rows")]
#: For each contact, the b and c of Baumgarte's stabilization: J q̈ + J̇ q̇ = -b J q̇ - c e.
Gains = Annotated[Array, In("contacts", 2)]
GainsOut = Annotated[Array, Out("contacts", 2)]


def contact_rows(item: RigidContact, frame: MarkerFrame, is_active: Scalar) -> Iterator[Row]:
    """They are zero while the contact is not active."""
    for axis in item.axes:
        J = frame.Jr if axis < 3 else frame.Jp
        yield J.T(Vector.unit(axis % 3)) * -is_active


def position_errors(tree: Tree, item: RigidContact, z: Scalar) -> list[Scalar]:
    """e for each row, at the height z. Only the last, which is vertical, holds a position."""
    rise = z - tree.value(item.height) if tree.value(item.position_gain) != 0 else 0
    return [0] * (len(item.axes) - 1) + [rise]


@Routine
def contact_gains(tree: Tree, gains: GainsOut) -> None:
    """The contacts' gains on velocity and position in contact dynamics."""
    for item, out in zip(tree.contacts, gains, strict=True):
        damping = tree.value(item.damping)
        out.write((damping, damping * tree.value(item.position_gain)))


@Routine
def contact_step_gains(tree: Tree, dt: Duration, gains: GainsOut) -> None:
    """Those in a step, which removes all of a contact's velocity and at most all of its error."""
    rate = let(1 / dt[0])
    for item, out in zip(tree.contacts, gains, strict=True):
        gain = let(tree.value(item.position_gain))
        out.write((rate, rate * let(Select(gain < rate, gain, rate)) if gain != 0 else 0))


def row_owners(tree: Tree) -> list[int]:
    """For each row: the number of its contact."""
    return [n for n, item in enumerate(tree.contacts) for _ in item.axes]


@Routine
def contact_equations(
    tree: Tree,
    q: Positions,
    qd: Rates,
    active: Active,
    gains: Gains,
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
        frame, (b, c) = markers[str(item.target)], gains[n]
        errors = position_errors(tree, item, frame.p[2] + markers.at.origin[2])
        for G, e in zip(contact_rows(item, frame, 1), errors, strict=True):
            slip = G @ markers.qd
            velocity_residual[i] = active[n] * slip
            bias[i] = active[n] * let(rate(slip) + b * slip - c * let(e))
            for k, entry in (G * active[n]).entries.items():
                jacobian[i][k] = entry
            i += 1
