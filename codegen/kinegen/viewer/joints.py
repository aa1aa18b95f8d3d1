"""The coordinates that sliders set, and the configurations that follow from them."""

from __future__ import annotations

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime import ModelWarning, Robot, SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.package.inverse_kinematics import KERNEL
from kinegen_runtime.package.limits import passed_limits
from kinegen_runtime.package.manifest import Joint

#: Loops are closed after each such fraction of a slider's range, so they stay on their branch.
_STRIDE = 0.01
#: A slider that meets a limit halves its last stride this many times, to end close to it.
_HALVINGS = 10
#: In radians or metres, how far a limit may be passed.
_ON_LIMIT = 1e-6
#: How many of a modal link's lowest modes have sliders, and their range relative to the size.
_MOST_MODES, _MODE_RANGE = 6, 0.25
#: The least number of steps on a track. With many more, some would fall between two pixels.
_NOTCHES = 50
#: Closing the loops may move a joint by this fraction of its range without a warning.
_NEGLIGIBLE = 1e-4
#: A limit beyond this many radians or metres stands for none.
_NO_LIMIT = 1e3
_TURNS = "turn x", "turn y", "turn z"
_AXES = {
    "floating": (*_TURNS, "x", "y", "z"),
    "spherical": _TURNS,
    "ball": _TURNS,
    "translation": ("x", "y", "z"),
    "planar": ("x", "y", "turn"),
    "revolute": ("turn",),
    "continuous": ("turn",),
}


class Slider(NamedTuple):
    label: str
    joint: str
    #: Its index among the velocity coordinates.
    coordinate: int
    lower: float
    upper: float

    def track(self, value: float) -> tuple[float, float, float]:
        """The ends and the step of a track that covers both the range and the value.

        A drag lands on lower + k step, so the step divides -lower, to make zero such a point. Of
        those steps, take one for which the upper end rounds up, and so can be reached as well.
        """
        lower, upper = min(self.lower, value), max(self.upper, value)
        to_zero = -lower if lower < 0 < upper else upper - lower
        count = math.ceil(_NOTCHES * to_zero / (upper - lower))
        steps = to_zero / np.arange(count, 2 * count)
        reaches = np.round((upper - lower) / steps) * steps >= (upper - lower) * (1 - 1e-12)
        return lower, upper, float(steps[reaches.argmax()])


class Posture:
    """A configuration with its loops closed. A quaternion's sliders are its rotation vector."""

    def __init__(self, robot: Robot, q: Matrix | None, size: float) -> None:
        """Starts at q, or at `reference(robot)`."""
        self._robot, self._size, self.q = robot, size, reference(robot) if q is None else q
        self._zero = np.zeros(robot.position_count)
        for joint in calls.manifest(robot).joints:
            if len(joint.neutral) > joint.velocity_count:
                self._zero[robot.position_slice(joint.name)][-4:] = joint.neutral[-4:]
        self.sliders = [s for joint in calls.manifest(robot).joints for s in self._sliders(joint)]
        self._has_loops = bool(robot.constraint_names)
        asked = self.values
        try:
            self._close_loops()
        except SolverError as error:
            self._has_loops = False
            warnings.warn(f"the loops are left open: {error}", ModelWarning, stacklevel=4)
        moved = [
            f"{s.label} at {self.values[s.coordinate]:.4g}"
            for s in self.sliders
            if abs((self.values - asked)[s.coordinate]) > _NEGLIGIBLE * (s.upper - s.lower)
        ]
        if moved and q is not None:
            warnings.warn(
                f"q leaves a loop open, so it starts with {', '.join(moved)}", stacklevel=4
            )

    def _close_loops(self) -> None:
        """Hold as many as possible of the joints that are away from the reference, in order."""
        robot, q, hold = self._robot, self.q, list[str]()
        self.q = self._closed(q, [])
        is_given = robot.difference(reference(robot), q) != 0
        for joint in robot.joint_names if self._has_loops else ():
            if is_given[robot.velocity_slice(joint)].any():
                with contextlib.suppress(SolverError):
                    self.q = self._closed(q, [*hold, joint])
                    hold.append(joint)

    @property
    def values(self) -> Matrix:
        """By velocity coordinate."""
        return self._robot.difference(self._zero, self.q)

    def move(self, slider: Slider, value: float) -> None:
        """As far towards the value as the loops and the limits allow."""
        manifest, start = calls.manifest(self._robot), self.values[slider.coordinate]
        is_coupled = self._has_loops or manifest.ball_limits or manifest.tendon_limits
        stride = _STRIDE * (slider.upper - slider.lower)
        steps = math.ceil(abs(value - start) / stride) if is_coupled else 1
        with contextlib.suppress(SolverError):
            for last, reached in itertools.pairwise(np.linspace(start, value, steps + 1)):
                if not self._set(slider, reached):
                    for _ in range(_HALVINGS):
                        middle = (last + reached) / 2
                        is_set = self._set(slider, middle)
                        last, reached = (middle, reached) if is_set else (last, middle)
                    return

    def _set(self, slider: Slider, value: float) -> bool:
        """Set a slider, unless that passes a limit other than its own, which was kept so far."""
        robot, values = self._robot, self.values
        values[slider.coordinate] = value
        # Holding all of a joint with several axes could leave its loop no way to close.
        is_single = sum(other.joint == slider.joint for other in self.sliders) == 1
        q = self._closed(robot.integrate(self._zero, values), [slider.joint] if is_single else [])
        if _passed(robot, q) - _passed(robot, self.q) - {f'joint "{slider.joint}"'}:
            return False
        self.q = q
        return True

    def _closed(self, q: Matrix, hold: list[str]) -> Matrix:
        return self._robot.assemble(q, hold=hold)[0] if self._has_loops else q

    def _sliders(self, joint: Joint) -> Iterator[Slider]:
        robot, values = self._robot, self.values
        first, size = robot.velocity_slice(joint.name).start, self._size
        axes: tuple[str, ...] = _AXES.get(joint.type, ("",))
        if joint.type == "flexible":
            meshes = [body.mesh for body in calls.manifest(robot).flexible if body.mesh]
            is_modal = any(mesh.start == robot.position_slice(joint.name).start for mesh in meshes)
            axes = tuple(map(str, range(min(joint.velocity_count, _MOST_MODES) * is_modal)))
            size *= _MODE_RANGE
        start, balls = robot.position_slice(joint.name).start, calls.manifest(robot).ball_limits
        turn = next((ball.angle for ball in balls if ball.position == start), math.pi)
        for k, axis in enumerate(axes, start=first):
            reach = turn if "turn" in axis else size + abs(float(values[k]))
            lower, upper = (
                limit if limit is not None and abs(limit) < _NO_LIMIT else usual
                for limit, usual in zip(joint.limits[:2], (-reach, reach), strict=True)
            )
            label = joint.name if joint.velocity_count == 1 else f"{joint.name or 'base'} {axis}"
            if lower < upper:
                yield Slider(label, joint.name, k, lower, upper)


def reference(robot: Robot) -> Matrix:
    """The neutral configuration, within the limits."""
    q = np.clip(robot.neutral(), robot.lower_limits, robot.upper_limits)
    return robot.solve_ik(q, {}).q if _passed(robot, q) and KERNEL in calls.library(robot) else q


def _passed(robot: Robot, q: Matrix) -> set[str]:
    library = calls.library(robot)
    return passed_limits(library.manifest, library.coordinates, q, _ON_LIMIT)
