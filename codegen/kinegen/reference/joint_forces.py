"""The generalized force and the energy of springs on joints, and of gravity compensation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from kinegen.model.records import Link, Matrix
from kinegen.model.soft.item import Joints, coefficients
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.model_items import GravityCompensation
from kinegen.reference.kinematics import displacement, joint_coordinates
from kinegen.reference.markers import Scene


def joint_forces(
    scene: Scene, links: Mapping[str, Link], g: Matrix
) -> Iterator[tuple[Matrix, float]]:
    assembly = scene.model._assembly
    for spring in assembly.of_type(JointSpringDamper):
        length, J = joint_length(spring.joint, scene)
        stretch = _stretch(spring, length, scene)
        k, damping = scene.value((spring.stiffness, spring.damping))
        if J.any():
            yield -J.T @ (k * stretch + damping * J @ scene.qd), k * stretch @ stretch / 2
    for item in assembly.of_type(GravityCompensation):
        link = links[item.body]
        centre, lift = scene[item.body].carrying(link.com), -item.fraction * link.mass * g
        yield centre.Jv.T @ lift, -lift @ centre.p


def joint_length(joints: Joints, scene: Scene) -> tuple[Matrix, Matrix]:
    """The position of a joint or tendon, and the matrix that takes qd to its velocity."""
    parts = [
        [
            x * part
            for part in joint_coordinates(scene.scope.layout, scene.scope.joints[name], scene.q)
        ]
        for name, x in coefficients(joints)
    ]
    length, J = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    return length, J


def _stretch(spring: JointSpringDamper, length: Matrix, scene: Scene) -> Matrix:
    rest = np.array(spring.rest)
    if len(length) > 1:
        return displacement(scene.scope.joints[str(spring.joint)], rest, length)
    return length - np.clip(length, rest[0], rest[1])
