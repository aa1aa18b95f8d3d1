"""The generalized force and the energy of springs on joints, and of gravity compensation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kinegen.model.records import Joint, Link, Matrix
from kinegen.model.soft.item import coefficients
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.model_items import GravityCompensation
from kinegen.reference.kinematics import displacement, joint_coordinates
from kinegen.reference.markers import Scene


def joint_forces(
    scene: Scene, links: Mapping[str, Link], g: Matrix
) -> Iterator[tuple[Matrix, float]]:
    inventory = scene.model._assembly.inventory
    for spring in inventory.of_type(JointSpringDamper):
        stretch, J = spring_stretch(spring, scene)
        k, damping = scene.value((spring.stiffness, spring.damping))
        if J.any():
            yield -J.T @ (k * stretch + damping * J @ scene.qd), k * stretch @ stretch / 2
    for item in inventory.of_type(GravityCompensation):
        link = links[item.body]
        centre, lift = scene[item.body].carrying(link.com), -item.fraction * link.mass * g
        yield centre.Jv.T @ lift, -lift @ centre.p


def spring_stretch(spring: JointSpringDamper, scene: Scene) -> tuple[Matrix, Matrix]:
    """How far it is from its rest, and the matrix that takes qd to its velocity."""
    length: Any = 0.0
    J: Any = 0.0
    for name, coefficient in coefficients(spring.joint):
        joint: Joint = scene.scope.joints[name]
        position, rates = joint_coordinates(scene.scope.layout, joint, scene.q)
        length, J = length + coefficient * position, J + coefficient * rates
    rest = np.array(spring.rest)
    if joint.has_quaternion:
        return displacement(joint, rest, length), J
    return length - np.clip(length, *rest), J
