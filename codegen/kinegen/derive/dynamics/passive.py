"""The forces that a model exerts on itself."""

from __future__ import annotations

import sympy as sp

from kinegen.derive.flexible.elements import add_element_forces
from kinegen.derive.items.catalog import actions
from kinegen.derive.items.connectors import Action
from kinegen.derive.items.joint_forces import has_joint_forces, joint_forces
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Row
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.connectors import Connector
from kinegen.program.arrays import Array, each, scratch, write_sparse
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let
from kinegen.program.routine import Routine
from kinegen_runtime.package.settings import FRICTION_SPEED


def has_passive_forces(tree: Tree) -> bool:
    has_items = bool(tree.assembly.of_type(Connector)) or has_joint_forces(tree)
    return tree.model._options.friction or has_items or bool(tree.flexible)


def passive(markers: Markers, acting: list[Action] | None = None) -> list[Scalar]:
    Q = Row.sum(action.Q for action in acting or actions(markers))
    Q = sum((force.Q for force in joint_forces(markers)), Q)
    efforts = _friction(markers.tree, markers.qd)
    return [effort + Q.entries.get(k, 0) for k, effort in enumerate(efforts)]


def _friction(tree: Tree, qd: Values) -> list[Scalar]:
    """Viscous and smoothed Coulomb friction, by coordinate."""
    efforts: list[Scalar] = [0] * tree.nv
    for joint in tree.layout.joints if tree.model._options.friction else ():
        if drive := tree.layout.drives.get(joint.child):
            for k in range(drive.velocity, drive.velocity + joint.velocity_count):
                speed = let(let(drive.multiplier) * qd[k])
                coulomb = joint.friction * let(sp.tanh(speed / FRICTION_SPEED, evaluate=False))
                efforts[k] -= let(drive.multiplier) * (let(joint.damping) * speed + coulomb)
    return efforts


@Routine
def item_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """The generalized forces of connectors and friction, in a model with flexible bodies."""
    markers = Markers(tree, q, qd)
    acting = actions(markers)
    write_sparse(out, passive(markers, acting))
    for action in acting:
        action.add_sliding(out)


@Routine
def passive_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """The generalized forces of connectors, friction and elasticity."""
    if tree.flexible:
        item_forces(tree, q, qd, out)
        add_element_forces(tree, q, qd, out)
    else:
        out.write(passive(Markers(tree, q, qd)))


def add_passive_forces(
    tree: Tree, q: Array, qd: Array, efforts: Array, *, sign: int, forces: Routine = passive_forces
) -> None:
    if has_passive_forces(tree):
        passive = scratch("passive", tree.nv)
        forces(tree, q, qd, passive)
        for k in each(tree.nv):
            efforts.add_at(k, sign * passive[k])
