"""Folds a model's links into bodies: one for each joint that moves, all constants as numbers.

`a_T_b` is the pose of frame b in frame a, so that `a_T_b @ b_T_c` is `a_T_c`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kinegen.derive.algebra.rotations import Turn
from kinegen.derive.algebra.spatial import Transform
from kinegen.derive.joints.base import Joint
from kinegen.derive.joints.material_points import material_joint
from kinegen.derive.joints.mount import Adjustable
from kinegen.derive.joints.multi_axis import Ball, Free, Planar, Spherical, Translation
from kinegen.derive.joints.one_axis import Prismatic, Revolute
from kinegen.derive.tree import frames
from kinegen.derive.tree.masses import Mass
from kinegen.model import records, values
from kinegen.model.items.markers import Anchor
from kinegen.model.material_points import MaterialPoint, MeshPoint
from kinegen.model.records import GROUND, Matrix
from kinegen.model.tree.layout import Drive, Layout

_JOINTS: dict[str, Joint] = {
    "revolute": Revolute(),
    "continuous": Revolute(),
    "prismatic": Prismatic(),
    "planar": Planar(),
    "translation": Translation(),
    "spherical": Spherical(),
    "ball": Ball(),
    "floating": Free(),
}


@dataclass
class Body:
    """Body 0 is the ground, and every other comes after its parent."""

    name: str
    parent: int
    joint: Joint
    drive: Drive = field(default_factory=lambda: Drive(0, 0))
    #: The joint's parent-side frame in the parent body: as a matrix, and as sparse factors.
    origin: Matrix = field(default_factory=lambda: np.eye(4))
    placement: Transform = field(default_factory=Transform)
    mass: Mass = field(default_factory=Mass)
    #: The links whose inertias are parameters and not in `mass`, each with its pose in the body.
    variable_links: list[tuple[records.Link, Matrix]] = field(default_factory=list)
    #: Stands for `mass` in joint efforts, with more zeros.
    regrouped: Mass = field(default_factory=Mass)

    @property
    def coordinates(self) -> range:
        """The velocity coordinates that move the joint."""
        return range(self.drive.velocity, self.drive.velocity + self.joint.velocity_count)


@dataclass(frozen=True)
class BodyFrame:
    """A frame fixed in a body."""

    body: int
    offset: Matrix


def fold(
    layout: Layout, mount: Joint, origin: Callable[[records.Joint], Any], anchors: Iterable[Anchor]
) -> tuple[list[Body], dict[Anchor, BodyFrame]]:
    """The bodies, and where each link is in them.

    `mount` holds a fixed root link, and `origin` gives a joint's if that is variable. Each site of
    a flexible body that is among the `anchors` gets a body without mass.
    """
    bodies = [Body("ground", -1, Joint())]
    places: dict[Anchor, BodyFrame] = {GROUND: BodyFrame(0, np.eye(4))}

    def place_of(anchor: Anchor) -> BodyFrame:
        if isinstance(anchor, MaterialPoint) and anchor not in places:
            carrier = places[anchor.link if isinstance(anchor, MeshPoint) else GROUND]
            places[anchor] = BodyFrame(len(bodies), np.eye(4))
            joint, drive = material_joint(layout, anchor)
            bodies.append(Body("a flexible point", carrier.body, joint, drive, carrier.offset))
        return places[anchor]

    if layout.fixed_root is not None:
        bodies.append(Body(layout.fixed_root, 0, mount))
        places[layout.fixed_root] = BodyFrame(1, np.eye(4))
    for joint in layout.joints:
        parent = place_of(joint.site or joint.parent)
        body_T_joint = parent.offset @ joint.origin.matrix
        if joint.has_variable_origin:
            holder = Adjustable(partial(origin, joint), math.hypot(*joint.origin.xyz))
            bodies.append(Body(joint.name, parent.body, holder, origin=parent.offset))
            parent, body_T_joint = BodyFrame(len(bodies) - 1, np.eye(4)), np.eye(4)
        if joint.child in layout.held:
            joint_T_child = _held(joint, layout.held[joint.child])
            places[joint.child] = BodyFrame(parent.body, body_T_joint @ joint_T_child)
            continue
        joint_T_axis = _axis_frame(joint)
        places[joint.child] = BodyFrame(len(bodies), joint_T_axis.T)
        motion, drive = _JOINTS[joint.type], layout.drives[joint.child]
        bodies.append(Body(joint.child, parent.body, motion, drive, body_T_joint @ joint_T_axis))
    for anchor in anchors:
        place_of(anchor)

    old_T_new = _choose_frames(bodies)
    for name, place in places.items():
        body_T_link = frames.compose(frames.inverse(old_T_new[place.body]), place.offset)
        places[name] = BodyFrame(place.body, body_T_link)
        if isinstance(name, str) and layout.links[name].variables:
            bodies[place.body].variable_links.append((layout.links[name], body_T_link))
        elif isinstance(name, str):
            bodies[place.body].mass += Mass.of(layout.links[name]).placed(body_T_link)
    _regroup(bodies)
    for body in bodies:
        _factor(body)
    return bodies, places


def path(bodies: Sequence[Body], body: int) -> Iterator[int]:
    """A body and its ancestors, up to but without the ground."""
    while body > 0:
        yield body
        body = bodies[body].parent


def _held(joint: records.Joint, q: tuple[float, ...]) -> Matrix:
    """The child's pose in the parent-side frame of a joint that does not move."""
    if joint.has_quaternion:
        return values.placement(q[:-4] or (0, 0, 0), None, joint.xyzw(q)).matrix
    if not joint.has_axis:
        return values.placement(q or (0, 0, 0), None, None).matrix
    xyz, angle = {"prismatic": ((0, 0, q[0]), 0), "planar": ((*q[:2], 0), q[-1])}.get(
        joint.type, ((0, 0, 0), q[0])
    )
    joint_T_axis, axis_T_moved = _axis_frame(joint), values.placement(xyz, (0, 0, angle), None)
    moved_T_child = joint_T_axis.T
    return joint_T_axis @ axis_T_moved.matrix @ moved_T_child


def _axis_frame(joint: records.Joint) -> Matrix:
    """The turn from a joint's frame to one whose z is the joint's axis, if it has one."""
    joint_T_axis = np.eye(4)
    if joint.has_axis:
        joint_T_axis[:3, :3] = joint.basis
    return joint_T_axis


def _choose_frames(bodies: list[Body]) -> list[Matrix]:
    """Screw each one-axis body's frame along its axis to suit the child with most descendants.

    The screw commutes with the joint's motion. Returns each new frame in the old one.
    """
    old_T_new = [np.eye(4) for _ in bodies]
    descendants, main_child = [1] * len(bodies), [0] * len(bodies)
    for i, body in reversed(list(enumerate(bodies))[1:]):
        if len(body.joint.axes) == 1 and (child := main_child[i]):
            old_T_new[i] = frames.facing(frames.compose(bodies[child].origin, old_T_new[child]))
        siblings_best = main_child[body.parent]
        if not siblings_best or descendants[i] >= descendants[siblings_best]:
            main_child[body.parent] = i
        descendants[body.parent] += descendants[i]
    for body, own in zip(bodies[1:], old_T_new[1:], strict=True):
        body.origin = frames.compose(frames.inverse(old_T_new[body.parent]), body.origin, own)
    return old_T_new


def _regroup(bodies: list[Body]) -> None:
    """Hand to its parent the part of each body that its revolute joint does not move.

    Joint efforts stay the same, and three of the body's ten parameters become zero (Gautier and
    Khalil's regrouping).
    """
    for body in reversed(bodies):
        body.regrouped += body.mass
        if isinstance(body.joint, Revolute):
            still = body.regrouped.axisymmetric_part()
            body.regrouped += -still
            bodies[body.parent].regrouped += still.placed(body.origin)


def _factor(body: Body) -> None:
    body.placement = frames.factors(body.origin)
    *turns, last = body.placement.rotations
    if isinstance(body.joint, Revolute) and isinstance(last, Turn) and last.cos and last.sin:
        body.joint = Revolute(math.atan2(last.sin, last.cos))
        body.placement = replace(body.placement, rotations=tuple(turns))
