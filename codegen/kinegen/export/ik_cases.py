"""Picks the cases of inverse kinematics for the self-test."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinegen.export.host import HostLibrary
from kinegen.export.samples import Sample, one_of_each_kind
from kinegen.verify.subject import IkProblem
from kinegen_runtime import IkOptions
from kinegen_runtime.package.coordinates import Array

#: How far the start is from a solution, in each coordinate's unit.
_DISTANCE = 0.02
#: The difference in q that passes, in double and in float32. The solver may stop an iteration
#: sooner or later with other round-off, so this follows from its tolerance.
_DOUBLE_TOLERANCE, _FLOAT32_TOLERANCE = 1e-6, 2e-3


class IkCase(NamedTuple):
    sample: Sample
    q0: Array
    #: The goal of the sample's target, as a homogeneous matrix.
    pose: Array
    status: int
    q: Array
    tolerance: float


def ik_cases(samples: list[Sample], double: HostLibrary, shipped: HostLibrary) -> list[IkCase]:
    """One without settings and one with: solved if any is, and alike in each precision."""
    tolerance = _FLOAT32_TOLERANCE if shipped.library.float32 else _DOUBLE_TOLERANCE
    kinematics, found = double.entry("forward_kinematics"), {}
    for sample in samples:
        q, (pose,) = sample.input(kinematics.given[0]), sample.run(double, kinematics).outputs
        q0 = (q + _DISTANCE * np.cos(np.arange(len(q)))).round(4)
        goals = {sample.target: pose.reshape(4, 4)}
        problem = IkProblem(q0, goals, IkOptions(restarts=0), sample.settings)
        exact, own = double.solve_ik(problem), shipped.solve_ik(problem)
        difference = np.abs(exact.outputs[0] - own.outputs[0]).max()
        if exact.status == own.status and (exact.status or difference < tolerance / 8):
            found[sample.seed] = IkCase(sample, q0, pose, exact.status, exact.outputs[0], tolerance)
    solved_first = sorted(found, key=lambda seed: found[seed].status)
    return [found[seed] for seed in one_of_each_kind(solved_first)]
