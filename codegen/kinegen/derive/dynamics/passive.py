"""The forces that a model exerts on itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.fluid import fluid_forces
from kinegen.derive.flexible.elements import add_element_forces
from kinegen.derive.items.connectors import actions
from kinegen.derive.items.cords import cord_tension
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Action, Coordinate, Row
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.connectors import Connector
from kinegen.model.items.tendons import Tendon
from kinegen.model.soft.fluid import Fluid, fluid_of
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.lengths import length
from kinegen.model.soft.model_items import GravityCompensation
from kinegen.model.soft.scene import Length, coordinates
from kinegen.model.soft.step_damping import JointFriction
from kinegen.program.arrays import Array, each, scratch, write_sparse
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.routine import Routine
from kinegen_runtime.package.settings import FRICTION_SPEED

Measure = Callable[[Length], Coordinate]


def has_passive_forces(tree: Tree) -> bool:
    kinds = Connector, JointSpringDamper, GravityCompensation, Fluid
    has_items = any(map(tree.assembly.of_type, kinds))
    return tree.model._options.friction or has_items or bool(tree.flexible)


def passive(
    markers: Markers, acting: list[Action] | None = None, measure: Measure | None = None
) -> list[Scalar]:
    """Those of a rigid model, but for the fluid's."""
    Q = Row.sum(action.Q for action in acting or actions(markers))
    Q = sum((force for force, _ in joint_forces(markers, measure or markers.length)), Q)
    efforts = friction_efforts(markers.tree.damping.passive_joints, markers.qd)
    return [effort + Q.entries.get(k, 0) for k, effort in enumerate(efforts)]


def friction_efforts(joints: Iterable[JointFriction], qd: Array | Values) -> list[Scalar]:
    """Viscous and smoothed Coulomb friction, by coordinate."""
    efforts: list[Scalar] = [0] * len(qd)
    for k, multiplier, damping, friction in joints:
        speed = let(let(multiplier) * qd[k])
        coulomb = friction * let(sp.tanh(speed / FRICTION_SPEED, evaluate=False))
        efforts[k] -= let(multiplier) * (let(damping) * speed + coulomb)
    return efforts


@Routine
def item_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """The generalized forces of connectors and friction, in a model with flexible bodies."""
    markers = Markers(tree, q, qd)
    acting = actions(markers)
    write_sparse(out, passive(markers, acting, spring_lengths(tree, q, qd)))
    for action in acting:
        action.add_sliding(out)


@Routine
def passive_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """The generalized forces of connectors, friction, elasticity and the fluid."""
    if tree.flexible:
        item_forces(tree, q, qd, out)
        add_element_forces(tree, q, qd, out)
    else:
        out.write(passive(Markers(tree, q, qd), measure=spring_lengths(tree, q, qd)))
    if fluid_of(tree.assembly):
        fluid_forces(tree, q, qd, drag := scratch("drag", tree.nv))
        out.add(drag)


def add_passive_forces(
    tree: Tree, q: Array, qd: Array, efforts: Array, *, sign: int, forces: Routine = passive_forces
) -> None:
    if has_passive_forces(tree):
        passive = scratch("passive", tree.nv)
        forces(tree, q, qd, passive)
        for k in each(tree.nv):
            efforts.add_at(k, sign * passive[k])


def spring_lengths(tree: Tree, q: Array, qd: Array | None = None) -> Measure:
    tendons = (x.joint for x in tree.assembly.of_type(JointSpringDamper))
    paths = (x.compiled(tree.scope) for x in tendons if isinstance(x, Tendon))
    return Lengths(tree, "spring", paths, q, qd).__getitem__


def joint_forces(markers: Markers, measure: Measure) -> Iterator[tuple[Row, Scalar]]:
    """Q and the energy of each spring on a joint or a tendon, and of gravity compensation."""
    tree = markers.tree
    for spring in tree.assembly.of_type(JointSpringDamper):
        for J, stretch in _stretches(spring, markers, measure):
            tension = spring_tension(tree, spring, stretch, J @ markers.qd)
            yield J * -tension, tree.value(spring.stiffness) * stretch**2 / 2
    for item in tree.assembly.of_type(GravityCompensation):
        link = tree.layout.links[item.body]
        mass, *com = tree.value(link.variables[:4] or (link.mass, *link.com))
        centre = markers.frame(tree.targets[item.body], com)
        lift = (Vector(tree.settings.gravity) * let(-constant(item.fraction) * mass)).bound()
        yield centre.Jp.T(lift), -lift.dot(centre.p + markers.at.origin)


def spring_tension(tree: Tree, spring: JointSpringDamper, stretch: Scalar, rate: Scalar) -> Scalar:
    elastic, viscous = tree.value(spring.stiffness) * stretch, tree.value(spring.damping) * rate
    return cord_tension(elastic, viscous)[0] if spring.cord_length else elastic + viscous


def _stretches(
    spring: JointSpringDamper, markers: Markers, measure: Measure
) -> list[tuple[Row, Scalar]]:
    """For each direction in which it acts: the Jacobian, and the deflection from its rest."""
    tree, at = markers.tree, markers.at
    rest: Any = tree.value(spring.rest_in(tree.scope))
    joint = tree.scope.joints[spring.joint] if isinstance(spring.joint, str) else None
    if joint and joint.has_quaternion:
        if joint.child in tree.layout.held:
            return []
        body = tree.bodies[i := tree.places[joint.child].body]
        turn = body.joint.difference(rest, at.positions(i))
        return [(Row({k: 1}), let(x)) for k, x in zip(body.coordinates, turn, strict=True)]
    own, offset = length(tree.scope, spring.joint)
    if not coordinates(own):
        return []
    measured = measure(own)
    below, above = (let(measured.value + constant(offset) - end) for end in rest)
    if rest[0] == rest[1]:
        return [(measured.J, above)]
    return [(measured.J, let(Select(above > 0, above, Select(below < 0, below, 0))))]
