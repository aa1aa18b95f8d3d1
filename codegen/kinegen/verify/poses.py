"""Checks an export's pose errors against `Pose`, which shares no code with the compiler."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from kinegen.verify.kernel_trial import LEAST_ROUND_OFFS
from kinegen.verify.report import Check
from kinegen.verify.rules import EXACT
from kinegen.verify.subject import Subject
from kinegen_runtime import Pose
from kinegen_runtime.package.manifest import Kernel

#: In radians: no turn, those that a series serves, ordinary ones, and nearly a half turn.
_ANGLES = 0, 1e-7, 1e-3, 0.5, 2, 3.1


def check(subject: Subject, kernel: Kernel) -> Check:
    rng, errors = np.random.default_rng(0), []
    for angle in _ANGLES:
        here, axis = Rotation.from_quat(rng.normal(size=4)), rng.normal(size=3)
        there = Rotation.from_rotvec(angle * axis / np.linalg.norm(axis)) * here
        pose, desired = (Pose(rng.normal(size=3), x.as_quat()) for x in (here, there))
        expected = getattr(pose, kernel.family.removeprefix("pose_"))(desired)
        (found,) = subject.call(kernel, [pose.matrix, desired.matrix], {}, None, [])
        errors.append((float(np.abs(found - expected.ravel()).max()), f"at {angle} rad"))
    tolerance, (error, where) = max(EXACT, LEAST_ROUND_OFFS * subject.round_off), max(errors)
    return Check(kernel.name, error, tolerance, "" if error <= tolerance else where)
