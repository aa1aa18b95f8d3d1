"""Inverse dynamics as a linear function of each link's ten inertial parameters."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Ground, Matrix
from kinegen.reference.mechanics import Reference
from kinegen.reference.rotation import skew

#: The rows and columns of Ixx, Ixy, Iyy, Ixz, Iyz, Izz.
_TENSOR = ([0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2])


def regressor(reference: Reference, q: Matrix, qd: Matrix, qdd: Matrix) -> Matrix:
    blocks = [np.zeros((reference.dof, 0))]
    for name in reference.layout.moving_links:
        at = reference.frames(q, qd)[name]
        w, alpha = at.R.T @ at.w, at.R.T @ (at.Jw @ qdd + at.Jw_dot @ qd)
        a = at.R.T @ (at.Jv @ qdd + at.Jv_dot @ qd - reference.g)
        tensors = np.zeros((6, 3, 3))
        tensors[range(6), *_TENSOR] = tensors[range(6), *_TENSOR[::-1]] = 1
        force = np.column_stack([a, skew(alpha) + skew(w) @ skew(w), np.zeros((3, 6))])
        torque = np.column_stack([0 * a, -skew(a), *(I @ alpha + skew(w) @ I @ w for I in tensors)])
        blocks.append(at.Jv.T @ at.R @ force + at.Jw.T @ at.R @ torque)
    return np.hstack(blocks)


def inertial_parameters(reference: Reference) -> Matrix:
    frames = reference.frames(np.array(reference.layout.neutral))
    sums = {name: np.zeros(10) for name in reference.layout.moving_links}
    carrier: dict[str | Ground, str | None] = {}
    for joint in reference.layout.joints:
        name = joint.child
        carrier[name] = name if name in sums else carrier.get(joint.parent)
        if (owner := carrier[name]) is not None:
            link = reference.links[name]
            T = np.linalg.solve(frames[owner].matrix, frames[name].matrix)
            R, c = T[:3, :3], T[:3] @ (*link.com, 1)
            I = R @ np.array(link.inertia) @ R.T - link.mass * skew(c) @ skew(c)
            sums[owner] += [link.mass, *link.mass * c, *I[_TENSOR]]
    return np.ravel(list(sums.values()))
