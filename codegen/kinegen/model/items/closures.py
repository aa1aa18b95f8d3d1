"""Makes both markers of a joint from one point and axis."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.items import constraints
from kinegen.model.items.markers import MarkerBodyRigid
from kinegen.model.records import Ground, Joint
from kinegen.model.tree.poses import link_poses
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError, Pose
from kinegen_runtime.errors import listing

Closure = Literal["revolute", "prismatic", "spherical", "fixed"]

#: Each constraint, and which of its markers' axes is the joint's.
_KINDS: dict[str, tuple[type[constraints.Constraint], int]] = {
    "revolute": (constraints.JointRevoluteZ, 2),
    "prismatic": (constraints.JointPrismaticX, 0),
    "spherical": (constraints.JointSpherical, 2),
    "fixed": (constraints.JointGeneric, 2),
}


def closure(
    scope: Scope,
    kind: Closure,
    bodies: tuple[str | Ground, str | Ground],
    point: ArrayLike,
    axis: ArrayLike,
    q: ArrayLike | None,
    name: str | None,
) -> constraints.Constraint:
    if kind not in _KINDS:
        raise ModelError(f'"{kind}" is not a kind of constraint; use {listing(_KINDS)}')
    if bodies[0] == bodies[1]:
        raise ModelError(f"a constraint joins two different links, but both are {bodies[0]!r}")
    layout, (constraint, joint_axis) = scope.layout, _KINDS[kind]
    q = values.array(layout.neutral if q is None else q, "q", (layout.position_count,))
    for joint in layout.independent:
        end = layout.drives[joint.child].position + joint.position_count
        if joint.has_quaternion and not q[end - 4 : end].any():
            raise ModelError("q has a zero quaternion; no rotation is written 0 0 0 1")
    poses = link_poses(layout, q)
    basis = Joint("", "revolute", "", "", axis=values.direction(axis, "the axis")).basis
    axes, point = np.roll(basis, joint_axis + 1, axis=1), values.array(point, "point", (3,))
    ends = []
    for end, body in enumerate(bodies):
        link, local = poses[scope.link(body)], Pose()
        local.rotation[...] = link.R.T @ axes
        local.translation[...] = link.R.T @ (point - link.p)
        ends.append(
            MarkerBodyRigid(
                body,
                local.translation,
                quat_xyzw=local.rotation_xyzw,
                name=name and f"{name}.{end}",
            )
        )
    return constraint(ends[0], ends[1], name=name)
