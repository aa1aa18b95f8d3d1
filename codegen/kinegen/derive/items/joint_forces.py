"""Springs and dampers on joints and fixed tendons, and gravity compensation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Row
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.lengths import length
from kinegen.model.soft.model_items import GravityCompensation
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let


class JointForce(NamedTuple):
    Q: Row
    energy: Scalar


def has_joint_forces(tree: Tree) -> bool:
    kinds = JointSpringDamper, GravityCompensation
    return any(isinstance(item, kinds) for item in tree.assembly.items.values())


def joint_forces(markers: Markers) -> Iterator[JointForce]:
    tree = markers.tree
    for spring in tree.assembly.of_type(JointSpringDamper):
        stiffness, damping = tree.value((spring.stiffness, spring.damping))
        for J, stretch in _stretches(spring, markers):
            tension = stiffness * stretch + damping * (J @ markers.qd)
            yield JointForce(J * -tension, stiffness * stretch**2 / 2)
    for item in tree.assembly.of_type(GravityCompensation):
        link = tree.layout.links[item.body]
        mass, *com = tree.value(link.variables[:4] or (link.mass, *link.com))
        centre = markers.frame(tree.targets[item.body], com)
        lift = (Vector(tree.settings.gravity) * let(-constant(item.fraction) * mass)).bound()
        yield JointForce(centre.Jp.T(lift), -lift.dot(centre.p + markers.at.origin))


def _stretches(spring: JointSpringDamper, markers: Markers) -> list[tuple[Row, Scalar]]:
    """For each direction in which it acts: the Jacobian, and the deflection from its rest."""
    tree, at = markers.tree, markers.at
    rest: Any = tree.value(spring.rest)
    joint = tree.scope.joints[spring.joint] if isinstance(spring.joint, str) else None
    if joint and joint.has_quaternion:
        if joint.child in tree.layout.held:
            return []
        body = tree.bodies[i := tree.places[joint.child].body]
        turn = body.joint.difference(rest, at.positions(i))
        return [(Row({k: 1}), let(x)) for k, x in zip(body.coordinates, turn, strict=True)]
    terms, offset = length(tree.scope, spring.joint)
    J = Row({term.velocity: constant(term.coefficient) for term in terms})
    position = dot(J.entries.values(), [at.q[term.position] for term in terms]) + constant(offset)
    below, above = (let(position - end) for end in rest)
    if rest[0] == rest[1]:
        return [(J, above)] if terms else []
    return [(J, let(Select(above > 0, above, Select(below < 0, below, 0))))] if terms else []
