"""The parameters of a kernel. Code that passes one goes by its role, and never by its name."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, replace


class Role(enum.StrEnum):
    #: The array of `SettingsLayout`. It is every kernel's first parameter.
    SETTINGS = "settings"
    #: Like q: any quaternion in it must not be zero.
    POSITION = "position"
    #: A number for each velocity coordinate: velocities, accelerations, efforts or a displacement.
    TANGENT = "tangent"
    #: One time step in seconds, which C, C++ and Rust take by value.
    DURATION = "duration"
    #: To a caller, these two are one target: its body, and its rotation and position in that.
    BODY = "body"
    OFFSET = "offset"
    #: An array of the struct that `LOAD_FIELDS` describes, with its length.
    LOADS = "loads"
    #: A zero or a one for each rigid contact.
    FLAGS = "flags"
    #: An array of the ids of any number of targets, with its length.
    TARGETS = "targets"
    #: The array that `sphere_tree` describes. It has any length, and all lanes share it.
    SPHERES = "spheres"
    #: A rigid 4x4 matrix.
    POSE = "pose"
    #: Any other array.
    NUMBERS = "numbers"


class NumberType(enum.StrEnum):
    #: In the package's precision. On SIMD lanes, each row of a batch has its own.
    REAL = "real"
    #: The same in every lane.
    INTEGER = "integer"


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role = Role.NUMBERS
    shape: tuple[int, ...] = ()
    is_output: bool = False
    number_type: NumberType = NumberType.REAL
    #: For an output of a step: the input or the setting that it replaces in the next step.
    advances: str | None = None
    #: Whether it has a row of `shape` for each target that the caller lists.
    is_per_target: bool = False
    #: In a gradient's kernel: the parameter of the function that this is the gradient by.
    adjoint_of: str | None = None
    #: Whether it has a row of `shape` for each of the caller's loads.
    is_per_load: bool = False
    #: What messages call it, if the user chose that name.
    label: str = ""

    def for_targets(self, count: int) -> Parameter:
        """With its whole shape, in a call that lists `count` targets."""
        if not self.is_per_target:
            return self
        return replace(self, shape=(count, *self.shape), is_per_target=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_argument(self) -> bool:
        """Whether it is an array that the caller gives as such."""
        supplied = Role.SETTINGS, Role.BODY, Role.OFFSET, Role.LOADS, Role.TARGETS, Role.SPHERES
        return not self.is_output and self.role not in supplied
