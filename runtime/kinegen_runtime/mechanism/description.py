"""A robot's facts, with its settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from kinegen_runtime.mechanism.facts import Facts
from kinegen_runtime.native.arguments import Given, Target
from kinegen_runtime.native.arrays import finite_copy
from kinegen_runtime.native.core import Core
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.load_buffer import LoadBuffer, new_buffer
from kinegen_runtime.native.payloads import payload
from kinegen_runtime.native.poses import Pose, one_pose
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.abi import LoadKind
from kinegen_runtime.package.settings import MOST_GRAVITY


class Description(Core, Facts):
    __slots__ = ()

    @classmethod
    def _of(cls, library: Library, settings: ArrayLike) -> Self:
        robot = cls.__new__(cls)
        robot._open(library, Settings.of(library.manifest.settings, settings))
        return robot

    def load_buffer(self) -> LoadBuffer:
        """An empty `LoadBuffer`, preallocated for every kind of load on every target."""
        targets = self._library.targets
        return new_buffer(targets, len(LoadKind) * len(targets.names))

    # Settings

    def set_gravity(self, gravity: ArrayLike) -> None:
        """Set the acceleration of free fall, in world axes. At first it is the model's."""
        vector = finite_copy(gravity, "gravity", 3)
        if vector.ndim != 1:
            raise ValueError(f"gravity must have shape (3,), not {vector.shape}")
        if max(map(abs, vector.tolist())) > MOST_GRAVITY:
            raise ValueError(f"gravity is too large: {vector}")
        self._settings = self._settings.replaced("gravity", vector)

    def set_base_frame(self, frame: Pose | ArrayLike) -> None:
        """Set the pose of a fixed root link in the world: a Pose or a 4x4 matrix."""
        if not self._library.manifest.has_base_frame:
            raise ValueError("the robot has no fixed root link: a floating base's pose is in q")
        matrix = one_pose(frame, "frame")
        turned = self._settings.replaced("base_rotation", matrix[:3, :3].ravel())
        self._settings = turned.replaced("base_translation", matrix[:3, 3])

    @property
    def parameters(self) -> dict[str, Any]:
        """The run-time parameters by name, in the order of the columns of their derivatives."""
        return self._parameter_table.read(self._settings)

    def set_parameters(self, values: Mapping[str, ArrayLike]) -> None:
        """Set some run-time parameters from a dict by name.

        An array gives a parameter a value for each row: its dimensions then lead every result.
        """
        self._settings = self._parameter_table.applied(self._settings, values)

    def set_payload(
        self, link: Target, mass: ArrayLike, com: ArrayLike = (0, 0, 0), inertia: Given = None
    ) -> None:
        """Have a link carry a body, in place of any earlier payload. Zero mass removes it.

        `com` and `inertia` (about com; 3x3 or its diagonal) are in the link's frame. The model must
        name the link in `variable_inertia`.
        """
        index = self._library.targets.index(link)
        self.set_parameters(payload(self._library.manifest, index, mass, com, inertia))

    # Copies

    def __copy__(self) -> Self:
        return self.fork()

    def __deepcopy__(self, memo: object) -> Self:
        return self.fork()

    def __setstate__(self, values: Mapping[str, ArrayLike]) -> None:
        table = self._parameter_table
        self._settings = table.applied(self._settings, values, refuses_negative=False)
