"""`Converter`: whole states, joint by joint."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.conversion.joints import Convention, times
from kinegen_runtime.conversion.libraries import SAME, TheirJoint, their_joints
from kinegen_runtime.conversion.own_joints import OwnJoints
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given
from kinegen_runtime.native.arrays import finite_rows
from kinegen_runtime.package.coordinates import Array


class State(NamedTuple):
    """Arrays. What was not given is None."""

    q: Array
    qd: Any
    qdd: Any
    forces: Any


@dataclass(frozen=True)
class _Indices:
    positions: list[int] = field(default_factory=list)
    velocities: list[int] = field(default_factory=list)


class Converter:
    """Between a robot's q, qd, qdd and efforts and those of another library's model of it.

    Leading dimensions make a batch, and broadcast. `qdd` needs `qd`.
    """

    def __init__(self, robot: Mechanics, model: Any) -> None:
        #: Our indices and theirs. The first part gathers the joints in which nothing differs.
        self._parts: list[tuple[Convention, _Indices, _Indices]] = [(SAME, _Indices(), _Indices())]
        own_joints = OwnJoints(robot)
        for name, joint in _matched(own_joints.types, their_joints(own_joints, model)).items():
            if joint.convention is not SAME:
                self._parts.append((joint.convention, _Indices(), _Indices()))
            _, own, theirs = self._parts[0 if joint.convention is SAME else -1]
            own.positions.extend(range(robot.position_count)[robot.position_slice(name)])
            own.velocities.extend(range(robot.generalized_count)[robot.velocity_slice(name)])
            theirs.positions.extend(joint.positions)
            theirs.velocities.extend(joint.velocities)
        self._own_nq, self._their_nq, self._nv = robot.position_count, model.nq, model.nv

    def to_library(
        self, q: ArrayLike, qd: Given = None, qdd: Given = None, forces: Given = None
    ) -> State:
        """Pinocchio's q, v, a and tau, or MuJoCo's qpos, qvel, qacc and qfrc_applied."""
        given, result = self._arrays(self._own_nq, self._their_nq, q, qd, qdd, forces)
        for convention, own, theirs in self._parts:
            position, k = given.q[..., own.positions], own.velocities
            result.q[..., theirs.positions] = convention.their_position(position)
            T = convention.axes(position)
            if qd is not None:
                result.qd[..., theirs.velocities] = times(T, given.qd[..., k])
            if qdd is not None:
                drift = convention.drift(position, given.qd[..., k])
                result.qdd[..., theirs.velocities] = times(T, given.qdd[..., k] + drift)
            if forces is not None:
                dual = np.linalg.inv(T).swapaxes(-1, -2)
                result.forces[..., theirs.velocities] = times(dual, given.forces[..., k])
        return result

    def from_library(
        self, q: ArrayLike, qd: Given = None, qdd: Given = None, forces: Given = None
    ) -> State:
        """It undoes `to_library`, but an angle from a cosine and a sine comes back within ±π."""
        given, result = self._arrays(self._their_nq, self._own_nq, q, qd, qdd, forces)
        for convention, own, theirs in self._parts:
            position = convention.own_position(given.q[..., theirs.positions])
            result.q[..., own.positions] = position
            T, k = convention.axes(position), theirs.velocities
            inverse = np.linalg.inv(T)
            if given.qd is not None:
                result.qd[..., own.velocities] = qd = times(inverse, given.qd[..., k])
                if given.qdd is not None:
                    drift = convention.drift(position, qd)
                    result.qdd[..., own.velocities] = times(inverse, given.qdd[..., k]) - drift
            if given.forces is not None:
                result.forces[..., own.velocities] = times(T.swapaxes(-1, -2), given.forces[..., k])
        return result

    def _arrays(
        self, given_nq: int, result_nq: int, q: ArrayLike, *vectors: Given
    ) -> tuple[State, State]:
        """The checked arguments, and empty arrays for the results."""
        positions = finite_rows(q, "q", given_nq)
        tangents = [
            None if vector is None else finite_rows(vector, name, self._nv)
            for name, vector in zip(State._fields[1:], vectors, strict=True)
        ]
        given = State(positions, *tangents)
        if given.qd is None and given.qdd is not None:
            raise ValueError("converting qdd needs qd, since the libraries' axes turn")
        lead = np.broadcast_shapes(*(array.shape[:-1] for array in given if array is not None))
        empty = [None if vector is None else np.empty((*lead, self._nv)) for vector in tangents]
        return given, State(np.empty((*lead, result_nq)), *empty)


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
