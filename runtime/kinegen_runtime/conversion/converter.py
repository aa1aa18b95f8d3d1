"""`Converter`: whole states, joint by joint."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.conversion.libraries import SAME, TheirJoint, their_joints
from kinegen_runtime.conversion.own_joints import OwnJoints
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given
from kinegen_runtime.native.state_map import StateMap
from kinegen_runtime.package.coordinates import Array


class State(NamedTuple):
    """Arrays. What was not given is None."""

    q: Array
    qd: Any
    qdd: Any
    forces: Any


class Converter:
    """Between a robot's q, qd, qdd and efforts and those of another library's model of it.

    Leading dimensions make a batch, and broadcast. `qdd` needs `qd`.
    """

    def __init__(self, robot: Mechanics, model: Any) -> None:
        own_joints, nv = OwnJoints(robot), robot.generalized_count
        # Indices, ours first: of the coordinates in which nothing differs, and of the other joints.
        positions: list[tuple[int, int]] = []
        velocities: list[tuple[int, int]] = []
        conventions, spans = [], []
        for name, joint in _matched(own_joints.types, their_joints(own_joints, model)).items():
            q = range(robot.position_count)[robot.position_slice(name)]
            qd = range(nv)[robot.velocity_slice(name)]
            if joint.convention is SAME:
                positions += zip(q, joint.positions, strict=True)
                velocities += zip(qd, joint.velocities, strict=True)
            else:
                conventions.append(joint.convention)
                spans.append((q[0], joint.positions[0], qd[0], joint.velocities[0], len(qd)))
        copied, sizes = (positions, velocities), (robot.position_count, model.nq, nv)
        self._to_theirs = StateMap(True, sizes, copied, conventions, spans)
        self._to_ours = StateMap(
            False,
            (model.nq, robot.position_count, nv),
            [[(theirs, ours) for ours, theirs in pairs] for pairs in copied],
            conventions,
            np.reshape(spans, (-1, 5))[:, [1, 0, 3, 2, 4]],
        )

    def to_library(
        self, q: ArrayLike, qd: Given = None, qdd: Given = None, forces: Given = None
    ) -> State:
        """Pinocchio's q, v, a and tau, or MuJoCo's qpos, qvel, qacc and qfrc_applied."""
        return tuple.__new__(State, self._to_theirs.convert(q, qd, qdd, forces))

    def from_library(
        self, q: ArrayLike, qd: Given = None, qdd: Given = None, forces: Given = None
    ) -> State:
        """It undoes `to_library`, but an angle from a cosine and a sine comes back within ±π."""
        return tuple.__new__(State, self._to_ours.convert(q, qd, qdd, forces))


def _matched(own_types: dict[str, str], theirs: list[TheirJoint]) -> dict[str, TheirJoint]:
    """Their joint for each of ours: by name, and for a floating base the free joint left over."""
    left, matched = list(theirs), {}
    for name in sorted(own_types, key=lambda name: not name):
        own_type = own_types[name]
        kind = "revolute" if own_type == "continuous" else own_type
        found = next((j for j in left if (j.name == name if name else j.type == kind)), None)
        if not found and not name:
            raise ValueError("the robot has a floating base, but the other model has no free joint")
        if not found:
            hint = suggestion(name, [joint.name for joint in left])
            raise ValueError(f'the other model has no {own_type} joint "{name}".{hint}')
        if found.type != kind:
            raise ValueError(
                f'the joint "{name}" is {own_type}, but {found.type} in the other model'
            )
        matched[name] = found
        left.remove(found)
    if left:
        raise ValueError(
            f"the robot has no coordinates for {listing([joint.name for joint in left])} of the "
            "other model. Give both the same floating base, and the same locked and mimic joints"
        )
    return matched
