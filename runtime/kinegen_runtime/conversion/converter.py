"""`Converter`: whole states, joint by joint."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.conversion.joints import Convention
from kinegen_runtime.conversion.libraries import SAME, TheirJoint, their_joints
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.arguments import Given
from kinegen_runtime.native.arrays import finite_rows
from kinegen_runtime.package.coordinates import Array


class State(NamedTuple):
    """What was not given is None."""

    q: Array
    qd: Array | None
    qdd: Array | None
    forces: Array | None


@dataclass(frozen=True)
class _Places:
    positions: list[int]
    velocities: list[int]


class Converter:
    """Between a robot's q, qd, qdd and efforts and those of another library's model of it.

    Leading dimensions make a batch, and broadcast. `qdd` needs `qd`.
    """

    def __init__(self, robot: Description, model: Any) -> None:
        #: Our places and theirs. The first part gathers the joints in which nothing differs.
        self._parts: list[tuple[Convention, _Places, _Places]] = [
            (SAME, _Places([], []), _Places([], []))
        ]
        for name, joint in _matched(robot, their_joints(robot, model)).items():
            if joint.convention is not SAME:
                self._parts.append((joint.convention, _Places([], []), _Places([], [])))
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
            position = given.q[..., own.positions]
            result.q[..., theirs.positions] = convention.their_position(position)
            T = convention.axes(position)
            for source, destination in zip(given[1:], result[1:], strict=True):
                if source is not None and destination is not None:
                    vector = source[..., own.velocities]
                    if destination is result.qdd and given.qd is not None:
                        vector = vector + convention.drift(position, given.qd[..., own.velocities])
                    destination[..., theirs.velocities] = np.einsum("...ij,...j", T, vector)
        return result

    def from_library(
        self, q: ArrayLike, qd: Given = None, qdd: Given = None, forces: Given = None
    ) -> State:
        """It undoes `to_library`, but an angle from a cosine and a sine comes back within ±π."""
        given, result = self._arrays(self._their_nq, self._own_nq, q, qd, qdd, forces)
        for convention, own, theirs in self._parts:
            position = convention.own_position(given.q[..., theirs.positions])
            result.q[..., own.positions] = position
            T = convention.axes(position)
            for source, destination in zip(given[1:], result[1:], strict=True):
                if source is not None and destination is not None:
                    vector = source[..., theirs.velocities]
                    destination[..., own.velocities] = np.einsum("...ji,...j", T, vector)
            if result.qd is not None and result.qdd is not None:
                drift = convention.drift(position, result.qd[..., own.velocities])
                result.qdd[..., own.velocities] -= drift
        return result

    def _arrays(
        self, given_nq: int, result_nq: int, q: ArrayLike, *vectors: Given
    ) -> tuple[State, State]:
        """The checked arguments, and room for the results."""
        positions = finite_rows(q, "q", given_nq)
        tangents = [
            None if vector is None else finite_rows(vector, name, self._nv)
            for name, vector in zip(State._fields[1:], vectors, strict=True)
        ]
        given = State(positions, *tangents)
        if given.qd is None and given.qdd is not None:
            raise ValueError("converting qdd needs qd, since the libraries' axes turn")
        lead = np.broadcast_shapes(*(array.shape[:-1] for array in given if array is not None))
        room = [None if vector is None else np.empty((*lead, self._nv)) for vector in tangents]
        return given, State(np.empty((*lead, result_nq)), *room)


def _matched(robot: Description, theirs: list[TheirJoint]) -> dict[str, TheirJoint]:
    """Their joint for each of ours: by name, and for a floating base the free joint left over."""
    left, matched = list(theirs), {}
    for own in sorted(calls.manifest(robot).joints, key=lambda joint: not joint.name):
        kind = "revolute" if own.type == "continuous" else own.type
        found = [j for j in left if (j.name == own.name if own.name else j.type == kind)]
        if not found and not own.name:
            raise ValueError("the robot has a floating base, but the other model has no free joint")
        if not found:
            hint = suggestion(own.name, [joint.name for joint in left])
            raise ValueError(f'the other model has no {own.type} joint "{own.name}".{hint}')
        if found[0].type != kind:
            raise ValueError(
                f'the joint "{own.name}" is {own.type}, but {found[0].type} in the other model'
            )
        matched[own.name] = found[0]
        left.remove(found[0])
    if left:
        raise ValueError(
            f"the robot has no coordinates for {listing([joint.name for joint in left])} of the "
            "other model. Give both the same floating base, and the same locked and mimic joints"
        )
    return matched
