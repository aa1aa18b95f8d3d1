"""A robot's names, limits and other facts, which follow from its manifest alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from kinegen_runtime.errors import SolverError, listing, suggestion
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.targets import Targets
from kinegen_runtime.package.coordinates import Array, Coordinates
from kinegen_runtime.package.limits import random_within_limits
from kinegen_runtime.package.manifest import Manifest
from kinegen_runtime.package.settings import POSE_SIZE


class Facts:
    __slots__ = ()

    _library: Library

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
        return scene.shape_names if (scene := self._library.manifest.scene) else []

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


class _NoKernels(NamedTuple):
    """What `Facts` reads of a `Library`."""

    manifest: Manifest
    coordinates: Coordinates
    targets: Targets


class ManifestFacts(Facts):
    """For a robot that has no compiled kernels, such as a symbolic one."""

    def __init__(self, model: Manifest) -> None:
        coordinates = Coordinates(model.joints)
        library: Any = _NoKernels(model, coordinates, Targets(model))
        self._library = library
        self.position_count = len(coordinates.neutral)
        self.generalized_count = len(coordinates.owners)


def read(facts: Facts, member: str, arguments: tuple[Any, ...] | None) -> Any:
    """An attribute, or with arguments the result of a method."""
    found = getattr(facts, member)
    return found if arguments is None else found(*arguments)


def as_text(fact: Any) -> str:
    """All of a fact, to compare later. NumPy's own `repr` rounds and abridges."""
    return repr(fact.tolist() if isinstance(fact, np.ndarray) else fact)
