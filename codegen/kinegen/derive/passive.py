"""The forces that a model exerts on itself."""

from __future__ import annotations

import sympy as sp

from kinegen.derive.items.connectors import actions
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Row
from kinegen.derive.joints.base import Values
from kinegen.derive.kernel import Positions, Rates, RatesOut, kernel
from kinegen.derive.tree import Tree
from kinegen.model.connectors import Connector
from kinegen.program.arrays import Array, each, scratch
from kinegen.program.recorder import let
from kinegen.program.statements import Scalar
from kinegen_runtime.identification import FRICTION_SPEED


def has_passive_forces(tree: Tree) -> bool:
    return tree.model._options.friction or bool(tree.assembly.of_type(Connector))


def passive(markers: Markers) -> list[Scalar]:
    Q = Row.sum(action.Q for action in actions(markers))
    efforts = _friction(markers.tree, markers.qd)
    return [effort + Q.entries.get(k, 0) for k, effort in enumerate(efforts)]


def _friction(tree: Tree, qd: Values) -> list[Scalar]:
    """Viscous and smoothed Coulomb friction, by coordinate."""
    efforts: list[Scalar] = [0] * tree.G
    for joint in tree.layout.joints if tree.model._options.friction else ():
        if drive := tree.layout.drives.get(joint.child):
            for k in range(drive.velocity, drive.velocity + joint.velocity_count):
                speed = let(let(drive.multiplier) * qd[k])
                coulomb = let(joint.friction) * sp.tanh(speed / FRICTION_SPEED, evaluate=False)
                efforts[k] -= let(drive.multiplier) * (let(joint.damping) * speed + coulomb)
    return efforts


@kernel()
def passive_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """The generalized forces of connectors and friction."""
    out.write(passive(Markers(tree, q, qd)))


def add_passive_forces(tree: Tree, q: Array, qd: Array, efforts: Array, *, sign: int) -> None:
    if has_passive_forces(tree):
        passive = scratch("passive", tree.G)
        passive_forces(tree, q, qd, passive)
        for k in each(tree.G):
            efforts.add_at(k, sign * passive[k])
