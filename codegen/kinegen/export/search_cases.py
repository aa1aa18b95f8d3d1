"""Picks the cases of inverse kinematics for the self-test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinegen.derive.rigid.kinematics import forward_kinematics
from kinegen.export.host import HostLibrary
from kinegen.export.samples import Array, Sample
from kinegen.verify.subject import IkProblem
from kinegen_runtime import IkOptions

#: How far the start is from a solution, in each coordinate's unit.
_DISTANCE = 0.02
#: The difference in q that passes, in double and in float32. A search may end a step sooner or
#: later with other round-off, so this follows from its tolerance.
_DOUBLE_TOLERANCE, _FLOAT32_TOLERANCE = 1e-6, 2e-3
_LOCAL = IkOptions(restarts=0)


@dataclass(frozen=True)
class SearchCase:
    sample: Sample
    q0: Array
    #: The goal of the sample's target, as a homogeneous matrix.
    pose: Array
    status: int
    q: Array
    tolerance: float


def search_cases(
    samples: list[Sample], double: HostLibrary, shipped: HostLibrary
) -> list[SearchCase]:
    """One without settings and one with: solved if any is, and alike in each precision."""
    tolerance = _FLOAT32_TOLERANCE if shipped.library.float32 else _DOUBLE_TOLERANCE
    (placing,) = (e for e in double.library.entries if e.kernel == forward_kinematics.name)
    found = []
    for sample in samples:
        q, target = sample.given(placing)
        pose = double.call(placing, [q, target], sample.settings).outputs[0]
        q0 = (q + _DISTANCE * np.cos(np.arange(len(q)))).round(4)
        problem = IkProblem(q0, {target: pose.reshape(4, 4)}, _LOCAL, sample.settings)
        exact, own = double.solve_ik(problem), shipped.solve_ik(problem)
        difference = np.abs(exact.outputs[0] - own.outputs[0]).max()
        if exact.status == own.status and (exact.status or difference < tolerance / 8):
            found.append(SearchCase(sample, q0, pose, exact.status, exact.outputs[0], tolerance))
    found.sort(key=lambda case: case.status)
    return [c for parity in (0, 1) for c in [c for c in found if c.sample.seed % 2 == parity][:1]]
