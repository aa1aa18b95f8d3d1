"""Which robot made a run, so that the run is never drawn with another geometry."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from kinegen_runtime.errors import ModelWarning, listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.package.coordinates import Array

R = TypeVar("R", bound=Description)


@dataclass(frozen=True, eq=False)
class Provenance:
    """A model's name and fingerprint, and the settings that its geometry depends on."""

    name: str
    fingerprint: str
    #: As in `Robot.parameters`: a number, or an array with a value for each rollout.
    parameters: Mapping[str, Any]
    #: The rotation of a fixed base, by rows, and its position.
    base_rotation: list[float]
    base_translation: list[float]

    @staticmethod
    def of(robot: Description) -> Provenance:
        manifest, settings = calls.manifest(robot), calls.settings(robot)
        base = (settings.part(name).tolist() for name in ("base_rotation", "base_translation"))
        return Provenance(manifest.name, manifest.fingerprint, robot.parameters, *base)

    def indexed(self, lead: tuple[int, ...], select: Callable[[Array], Array]) -> Provenance:
        """With `select` applied to the parameters that differ by rollout, broadcast to `lead`."""
        own = self.parameters.items()
        values = {name: select(np.broadcast_to(x, lead)) if np.ndim(x) else x for name, x in own}
        return replace(self, parameters=values)

    def applied_to(self, robot: R, fingerprint: str) -> R:
        """A fork with these settings. `fingerprint` is that of the model which the user gave."""
        known = robot.parameters
        if fingerprint != self.fingerprint:
            if robot.name != self.name:
                raise ValueError(
                    f'the run was made with the model "{self.name}", not "{robot.name}". '
                    "Give the model that made it"
                )
            unknown = [name for name in self.parameters if name not in known]
            without = f", without the run's parameters {listing(unknown)}" if unknown else ""
            warnings.warn(
                f'the run was made with another version of "{self.name}", or with other options. '
                f"It is drawn with the geometry of this one{without}",
                ModelWarning,
                stacklevel=2,
            )
        robot = calls.with_setting(robot, "base_rotation", self.base_rotation)
        robot = calls.with_setting(robot, "base_translation", self.base_translation)
        robot.set_parameters({name: x for name, x in self.parameters.items() if name in known})
        return robot
