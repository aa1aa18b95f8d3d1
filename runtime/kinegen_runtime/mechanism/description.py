"""A robot's names, limits and other facts of its model, and its settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError, listing, suggestion
from kinegen_runtime.mechanism import parameters
from kinegen_runtime.native.arguments import Given, Target
from kinegen_runtime.native.arrays import finite_copy
from kinegen_runtime.native.core import Core
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.load_buffer import LoadBuffer, new_buffer
from kinegen_runtime.native.poses import Pose, one_pose
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.abi import LoadKind
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.limits import random_within_limits
from kinegen_runtime.package.settings import MOST_GRAVITY, POSE_SIZE


class Description(Core):
    __slots__ = ("_parameters_by_row",)

    #: The parameters that have a value for each row, in the shapes that they were given.
    _parameters_by_row: Mapping[str, Array]

    @classmethod
    def _of(cls, library: Library, settings: ArrayLike) -> Self:
        robot = cls.__new__(cls)
        robot._open(library, Settings.of(library.manifest.settings, settings))
        robot._parameters_by_row = {}
        return robot

    # The model

    @property
    def name(self) -> str:
        return self._library.manifest.name

    @property
    def dtype(self) -> np.dtype[Any]:
        """What it computes in and returns: float64, unless it was built with `float32`."""
        return np.dtype(np.float32 if self._library.manifest.float32 else np.float64)

    @property
    def aux_count(self) -> int:
        """The number of first-order states."""
        return len(self._library.manifest.aux)

    @property
    def joint_names(self) -> list[str]:
        """The joints with coordinates of their own, in order. A floating base precedes them."""
        return [name for name in self._library.coordinates.slices if name]

    @property
    def link_names(self) -> list[str]:
        """The links, in the order of their ids."""
        return list(self._library.targets.names[: self.link_count])

    @property
    def marker_names(self) -> list[str]:
        """The markers. Their ids follow those of the links."""
        return list(self._library.targets.names[self.link_count :])

    @property
    def constraint_names(self) -> list[str]:
        """The constraints, in the order of their equations and reactions."""
        return [constraint.name for constraint in self._library.manifest.constraints]

    @property
    def shape_names(self) -> list[str]:
        """The shapes that may touch another, by the ids in the `pair` of a distance."""
        return list(scene.shapes) if (scene := self._library.manifest.scene) else []

    @property
    def contact_names(self) -> list[str]:
        """The rigid contacts, in the order of `active` and of their wrenches."""
        return list(self._library.manifest.contacts)

    @property
    def control_names(self) -> list[str]:
        """The actuators, in the order of `controls`."""
        scene = self._library.manifest.scene
        return [control.name for control in scene.controls] if scene else []

    @property
    def sensor_slices(self) -> Mapping[str, slice]:
        """By name, where each of an MJCF file's sensors is in `sensordata`.

        Asking for one that is not supported raises a `KeyError` that says why.
        """
        return self._library.manifest.sensor_slices

    @property
    def control_count(self) -> int:
        return len(self.control_names)

    @property
    def control_limits(self) -> Array:
        """The lower and upper limit of each control, or -inf and inf: (control_count, 2)."""
        scene = self._library.manifest.scene
        given = [(control.lower, control.upper) for control in scene.controls] if scene else []
        limits = np.array(given, dtype=float).reshape(-1, 2)
        return np.where(np.isnan(limits), (-np.inf, np.inf), limits)

    @property
    def timestep(self) -> float | None:
        """The model's own time step, if it has actuators or soft constraints."""
        scene = self._library.manifest.scene
        return scene.timestep if scene else None

    @property
    def keyframe_names(self) -> list[str]:
        return [keyframe.name for keyframe in self._library.manifest.keyframes]

    def keyframe(
        self, name: str, part: Literal["q", "qd", "controls", "aux", "mocap"] = "q"
    ) -> Array:
        """The positions of one of the model's keyframes, or another of its parts."""
        if name not in (names := self.keyframe_names):
            raise ValueError(f'no keyframe is named "{name}".{suggestion(name, names)}')
        if part not in ("q", "qd", "controls", "aux", "mocap"):
            raise ValueError(f'part must be "q", "qd", "controls", "aux" or "mocap", not {part!r}')
        values = np.array(getattr(self._library.manifest.keyframes[names.index(name)], part))
        return values.reshape(-1, POSE_SIZE) if part == "mocap" else values

    @property
    def joint_count(self) -> int:
        return len(self.joint_names)

    @property
    def link_count(self) -> int:
        return self._library.manifest.link_count

    @property
    def floating_base(self) -> bool:
        return "" in self._library.coordinates.slices

    @property
    def lower_limits(self) -> Array:
        """For each entry of q, or -inf. They include those of mimic followers and `JointLimit`s."""
        return self._library.coordinates.lower

    @property
    def upper_limits(self) -> Array:
        """For each entry of q, or inf."""
        return self._library.coordinates.upper

    @property
    def velocity_limits(self) -> Array:
        """For each entry of qd, or inf."""
        return self._library.coordinates.velocity_limits

    @property
    def effort_limits(self) -> Array:
        """For each effort, or inf."""
        return self._library.coordinates.effort_limits

    def link_id(self, name: str) -> int:
        """The id of a link or marker: an integer that robots of another model refuse."""
        if not isinstance(name, str):
            raise TypeError(f"a name is a string, not {type(name).__name__}")
        targets = self._library.targets
        return targets.ids[targets.index(name)]

    def marker_id(self, name: str) -> int:
        """The same as `link_id`: links and markers share their names and ids."""
        return self.link_id(name)

    def position_slice(self, joint: str) -> slice:
        """The part of q that belongs to a joint."""
        return self._library.coordinates.part(joint)[0]

    def velocity_slice(self, joint: str) -> slice:
        """The part of qd, qdd and efforts that belongs to a joint."""
        return self._library.coordinates.part(joint)[1]

    def neutral(self) -> Array:
        """The reference configuration: zeros and identity quaternions, or what the model gives."""
        return self._library.coordinates.neutral.astype(self.dtype)

    def random_configuration(self, rng: np.random.Generator | int | None = None) -> Array:
        """Uniform within the limits; without any, within a turn or a metre either way.

        `rng` is a NumPy Generator or a seed.
        """
        if tendons := self._library.manifest.limited_spatial_tendons:
            raise SolverError(
                f"random_configuration needs solve_ik to keep the range of {listing(tendons)}: "
                "call it on the robot that kinegen.build gives"
            )
        q = random_within_limits(self._library.manifest, self._library.coordinates, rng)
        return q.astype(self.dtype, copy=False)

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
        if np.abs(vector).max() > MOST_GRAVITY:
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
        manifest = self._library.manifest
        shared = self._settings.values[manifest.settings.parameters.span].tolist()
        by_row = {name: rows.copy() for name, rows in self._parameters_by_row.items()}
        return dict(zip(manifest.parameters, shared, strict=True)) | by_row

    def set_parameters(self, values: Mapping[str, ArrayLike]) -> None:
        """Set some run-time parameters from a dict by name.

        An array gives a parameter a value for each row: its dimensions then lead every result.
        """
        merged = parameters.updated(self.parameters, values)
        parameters.refuse_negative(self._library.manifest, {name: merged[name] for name in values})
        self._keep_parameters(merged)

    def set_payload(
        self, link: Target, mass: ArrayLike, com: ArrayLike = (0, 0, 0), inertia: Given = None
    ) -> None:
        """Have a link carry a body, in place of any earlier payload. Zero mass removes it.

        `com` and `inertia` (about com; 3x3 or its diagonal) are in the link's frame. The model must
        name the link in `variable_inertia`.
        """
        index = self._library.targets.index(link)
        self.set_parameters(parameters.payload(self._library.manifest, index, mass, com, inertia))

    def _with_parameters(self, values: Mapping[str, ArrayLike]) -> Self:
        other = self.fork()
        other.set_parameters(values)
        return other

    def _keep_parameters(self, values: Mapping[str, Array]) -> None:
        shared = [0.0 if x.ndim else float(x) for x in values.values()]
        settings = self._settings.replaced("parameters", shared)
        if by_row := {name: x for name, x in values.items() if x.ndim}:
            settings = settings.replaced("parameters", parameters.stacked(values))
        self._settings, self._parameters_by_row = settings, by_row

    # Copies

    def fork(self) -> Self:
        """The same model with a copy of the settings. It accepts this robot's load buffers."""
        other = type(self).__new__(type(self))
        other._open(self._library, self._settings)
        other._parameters_by_row = self._parameters_by_row
        return other

    def __copy__(self) -> Self:
        return self.fork()

    def __deepcopy__(self, memo: object) -> Self:
        return self.fork()

    def __setstate__(self, values: Mapping[str, ArrayLike]) -> None:
        self._keep_parameters(parameters.updated(self.parameters, values))
