"""Folds a model's links into bodies: one for each joint that moves, all constants as numbers."""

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
from kinegen.derive.joints.mount import Adjustable
from kinegen.derive.joints.multi_axis import Free, Planar, Spherical, Translation
from kinegen.derive.joints.one_axis import Prismatic, Revolute
from kinegen.derive.joints.sites import site_joint
from kinegen.derive.tree import frames
from kinegen.derive.tree.masses import Mass
from kinegen.model import records, values
from kinegen.model.items.markers import Anchor
from kinegen.model.records import GROUND, Matrix
from kinegen.model.sites import MeshPoint, Site
from kinegen.model.tree.layout import Drive, Layout

_JOINTS: dict[str, Joint] = {
    "revolute": Revolute(),
    "continuous": Revolute(),
    "prismatic": Prismatic(),
    "planar": Planar(),
    "translation": Translation(),
    "spherical": Spherical(),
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
class Frame:
    """A frame fixed in a body."""

    body: int
    offset: Matrix


def fold(
    layout: Layout, mount: Joint, value: Callable[[Any], Any], anchors: Iterable[Anchor]
) -> tuple[list[Body], dict[Anchor, Frame]]:
    """The bodies, and where each link is in them.

    `mount` holds a fixed root link, and `value` gives the symbols of parameters. Each site of a
    flexible body that is among the `anchors` gets a body without mass.
    """
    bodies = [Body("ground", -1, Joint())]
    places: dict[Anchor, Frame] = {GROUND: Frame(0, np.eye(4))}

    def place_of(anchor: Anchor) -> Frame:
        if isinstance(anchor, Site) and anchor not in places:
            carrier = places[anchor.link if isinstance(anchor, MeshPoint) else GROUND]
            places[anchor] = Frame(len(bodies), np.eye(4))
            joint, drive = site_joint(layout, anchor)
            bodies.append(Body("a flexible point", carrier.body, joint, drive, carrier.offset))
        return places[anchor]

    if layout.fixed_root is not None:
        bodies.append(Body(layout.fixed_root, 0, mount))
        places[layout.fixed_root] = Frame(1, np.eye(4))
    for joint in layout.joints:
        parent = place_of(joint.site or joint.parent)
        origin = parent.offset @ joint.origin.matrix
        if joint.variables:
            holder = Adjustable(partial(value, joint.variables))
            bodies.append(Body(joint.name, parent.body, holder, origin=parent.offset))
            parent, origin = Frame(len(bodies) - 1, np.eye(4)), np.eye(4)
        if joint.child in layout.held:
            places[joint.child] = Frame(
                parent.body, origin @ _held(joint, layout.held[joint.child])
            )
            continue
        along_z = np.eye(4)
        if joint.has_axis:
            along_z[:3, :3] = joint.basis
        places[joint.child] = Frame(len(bodies), along_z.T)
        drive = layout.drives[joint.child]
        bodies.append(Body(joint.child, parent.body, _JOINTS[joint.type], drive, origin @ along_z))
    for anchor in anchors:
        place_of(anchor)

    changes = _choose_frames(bodies)
    for name, place in places.items():
        offset = frames.compose(frames.inverse(changes[place.body]), place.offset)
        places[name] = Frame(place.body, offset)
        if isinstance(name, str) and layout.links[name].variables:
            bodies[place.body].variable_links.append((layout.links[name], offset))
        elif isinstance(name, str):
            bodies[place.body].mass += Mass.of(layout.links[name]).placed(offset)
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
        return values.placement(q[:-4] or (0, 0, 0), None, q[-4:]).matrix
    if not joint.has_axis:
        return values.placement(q or (0, 0, 0), None, None).matrix
    xyz, angle = {"prismatic": ((0, 0, q[0]), 0), "planar": ((*q[:2], 0), q[-1])}.get(
        joint.type, ((0, 0, 0), q[0])
    )
    along_z = np.eye(4)
    along_z[:3, :3] = joint.basis
    return along_z @ values.placement(xyz, (0, 0, angle), None).matrix @ along_z.T


def _choose_frames(bodies: list[Body]) -> list[Matrix]:
    """Screw each one-axis body's frame along its axis to suit the child with most descendants.

    The screw commutes with the joint's motion. Returns each new frame in the old one.
    """
    changes = [np.eye(4) for _ in bodies]
    descendants, main_child = [1] * len(bodies), [0] * len(bodies)
    for i, body in reversed(list(enumerate(bodies))[1:]):
        if len(body.joint.axes) == 1 and (child := main_child[i]):
            changes[i] = frames.facing(frames.compose(bodies[child].origin, changes[child]))
        siblings_best = main_child[body.parent]
        if not siblings_best or descendants[i] >= descendants[siblings_best]:
            main_child[body.parent] = i
        descendants[body.parent] += descendants[i]
    for body, change in zip(bodies[1:], changes[1:], strict=True):
        body.origin = frames.compose(frames.inverse(changes[body.parent]), body.origin, change)
    return changes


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
