"""The numbers that sliders set, and the configurations that follow from them."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime import ModelWarning, Robot, SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.package.manifest import Joint

#: A loop is closed again after each step of this part of a slider's range, to stay on its branch.
_STRIDE = 0.01
#: Of a modal link, the lowest so many modes have sliders, which reach this part of the size.
_MOST_MODES, _MODE_RANGE = 6, 0.25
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


class Posture:
    """A configuration with its loops closed. A quaternion's sliders are its rotation vector."""

    def __init__(self, robot: Robot, q: Matrix, size: float) -> None:
        self._robot, self._size, self.q = robot, size, q
        self._has_loops = bool(robot.constraint_names)
        try:
            self.q = self._closed(q, [])
        except SolverError as error:
            self._has_loops = False
            warnings.warn(f"the loops are left open: {error}", ModelWarning, stacklevel=4)
        self._zero = np.zeros(robot.position_count)
        for joint in calls.manifest(robot).joints:
            if len(joint.neutral) > joint.velocity_count:
                self._zero[robot.position_slice(joint.name)][-4:] = joint.neutral[-4:]
        self.sliders = [s for joint in calls.manifest(robot).joints for s in self._sliders(joint)]

    @property
    def values(self) -> Matrix:
        """By velocity coordinate."""
        return self._robot.difference(self._zero, self.q)

    def move(self, slider: Slider, value: float) -> None:
        """As far towards the value as the loops allow."""
        robot, start = self._robot, self.values[slider.coordinate]
        stride = _STRIDE * (slider.upper - slider.lower)
        steps = math.ceil(abs(value - start) / stride) if self._has_loops else 1
        # Holding all of a joint with several axes could leave its loop no way to close.
        is_single = sum(other.joint == slider.joint for other in self.sliders) == 1
        with contextlib.suppress(SolverError):
            for reached in np.linspace(start, value, steps + 1)[1:]:
                values = self.values
                values[slider.coordinate] = reached
                q = robot.integrate(self._zero, values)
                self.q = self._closed(q, [slider.joint] if is_single else [])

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
        for k, axis in enumerate(axes, start=first):
            value = float(values[k])
            lower, upper = (-math.pi, math.pi) if "turn" in axis else (value - size, value + size)
            lower, upper = (
                limit if limit is not None and abs(limit) < _NO_LIMIT else usual
                for limit, usual in zip(joint.limits[:2], (lower, upper), strict=True)
            )
            label = joint.name if joint.velocity_count == 1 else f"{joint.name or 'base'} {axis}"
            if min(lower, value) < max(upper, value):
                yield Slider(label, joint.name, k, min(lower, value), max(upper, value))
