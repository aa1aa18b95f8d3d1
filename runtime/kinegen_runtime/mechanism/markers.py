"""The state of a marker, or of a link."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kinegen_runtime.errors import listing
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.signature import Parameter


class MarkerState:
    """The quantities that a marker's type promises, in world axes unless named local.

    Asking for one that it does not promise raises `AttributeError`.
    """

    position: Array
    velocity: Array
    position_jacobian: Array
    rotation: Array
    angular_velocity: Array
    angular_velocity_local: Array
    rotation_jacobian: Array
    coordinates: Array
    coordinate_rates: Array
    coordinate_jacobian: Array
    mass_jacobian: Array

    def __init__(self, **quantities: Array) -> None:
        vars(self).update(quantities)

    @staticmethod
    def _of(outputs: Sequence[Parameter], results: Any) -> MarkerState:
        """From what a marker's kernel gives: one array, or a tuple of them."""
        pairs = zip(outputs, results if len(outputs) > 1 else [results], strict=True)
        return MarkerState(**{output.name: array for output, array in pairs})

    @staticmethod
    def _of_link(position: Any, rotation: Any, twist: Any, J: Any) -> MarkerState:
        """From the matrices of SymPy or CasADi, in which a vector is a column."""
        return MarkerState(
            position=position,
            velocity=twist[3:, :],
            position_jacobian=J[3:, :],
            rotation=rotation,
            angular_velocity=twist[:3, :],
            angular_velocity_local=rotation.T @ twist[:3, :],
            rotation_jacobian=J[:3, :],
        )

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(f'this marker has no "{name}"; it provides {listing(vars(self))}')

    def __repr__(self) -> str:
        return f"<MarkerState: {', '.join(vars(self))}>"
