"""Checks inverse kinematics by where the reference puts the targets in its answers.

A solver may find any of several answers, so those are not compared as such.
"""

from __future__ import annotations

import math

import numpy as np

from kinegen.model.records import Deformation, Matrix
from kinegen.verify.cases import Cases
from kinegen.verify.report import Check
from kinegen.verify.states import State
from kinegen.verify.subject import SearchingSubject
from kinegen_runtime import IkOptions
from kinegen_runtime.package.coordinates import Coordinates

NAME = "solve_ik"
#: Ten times what the solver is asked for, or for the sake of single precision so many round-offs.
_TOLERANCE, _LEAST_ROUND_OFFS = 1e-8, 2e4
#: How far the start is from a solution, in radians or as a part of each coordinate's scale.
_START_DISTANCE = 0.01
#: A residual that is left where equations are redundant may be this many times their rounding.
_ROUNDING_GAIN = 10


def check_search(subject: SearchingSubject, cases: Cases) -> Check:
    tolerance = max(_TOLERANCE, _LEAST_ROUND_OFFS * subject.round_off)
    errors, unchecked = [], []
    for ordinary in cases.ordinary[:2]:
        state = _within_limits(subject, ordinary)
        if state is None:
            unchecked.append("an ordinary state, where the constraints and limits are not all met")
        elif state.rows.is_nearly_singular:
            unchecked.append("an ordinary state, where the constraints are nearly dependent")
        else:
            errors += _errors(subject, state, cases.rng)
    missed = tuple(dict.fromkeys(unchecked))
    if not errors:
        return Check(NAME, math.nan, tolerance, "", missed, False)
    error, where = max(errors)
    return Check(NAME, error, tolerance, "" if error <= tolerance else where, missed)


def _within_limits(subject: SearchingSubject, state: State) -> State | None:
    limits = Coordinates(subject.manifest.joints)
    if not subject.manifest.constraints:
        return State(state.reference, np.clip(state.q, limits.lower, limits.upper), state.qd)
    is_within = (limits.lower <= state.q).all() and (state.q <= limits.upper).all()
    return state if is_within and state.is_assembled else None


def _errors(
    subject: SearchingSubject, state: State, rng: np.random.Generator
) -> list[tuple[float, str]]:
    """Every frame has the goal that a state gives it, and the start is near that state."""
    manifest, reference = subject.manifest, state.reference
    limits, redundancy = Coordinates(manifest.joints), manifest.redundancy
    frames = [i for i, target in enumerate(manifest.targets) if "position" in target.provides]
    frames = frames[-subject.most_goals :]

    def poses(q: Matrix) -> Matrix:
        found = [reference.forward_kinematics(q, manifest.targets[i].name) for i in frames]
        return np.reshape(found, (-1, 4, 4))

    step = _START_DISTANCE * rng.uniform(-1, 1, reference.dof) * (redundancy.coordinate_scales or 1)
    for joint, _, velocity in reference.joint_slices():
        step[velocity] *= not isinstance(joint, Deformation)
    goals, start = poses(state.q), reference.integrate(state.q, step)
    rounding = _ROUNDING_GAIN * state.rows.rounding
    options = IkOptions(
        translation_tolerance=1e-9 + rounding, rotation_tolerance=1e-9 + rounding, restarts=0
    )
    q, is_solved, _ = subject.solve_ik(
        start, dict(zip(frames, goals, strict=True)), options, state.settings
    )
    size = max(1.0, np.abs(goals).max(initial=0))
    gaps = np.abs(reference.equations(q)[0] / (redundancy.equation_scales or 1))
    return [
        (0.0 if is_solved else math.inf, "a goal near the start was not reached"),
        (np.abs(poses(q) - goals).max(initial=0) / size - rounding, "a goal is missed"),
        (gaps.max(initial=0) - rounding, "a constraint is open"),
        (np.maximum(limits.lower - q, q - limits.upper).max(initial=0), "a limit is passed"),
    ]
