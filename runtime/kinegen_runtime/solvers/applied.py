"""The efforts that act besides the mechanism's own: those that a caller gives, the actuators' and
the soft constraints'.

A soft row's force depends on J q̈ - a_ref. So about a state of rest these efforts change by
-(K dq + C q̇ + JᵀDJ q̈): the rows add to the mass, as well as to the stiffness and damping.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given
from kinegen_runtime.package.catalog import CAN_STEP
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.sparse import Triplets

#: Friction sticks if its dissipation is quadratic in the velocity: to this accuracy, and compared
#: with that at this fraction of the velocity.
_QUADRATIC = _SLOWER = 1e-3


def checked_controls(robot: Mechanics, controls: Given) -> Array:
    """None stands for zeros."""
    if controls is None:
        return np.zeros(robot.control_count)
    if not calls.manifest(robot).scene:
        raise ValueError("this robot has no actuators to take controls: give efforts as forces")
    return calls.rows(robot, "controls", controls, robot.control_count)


class Tangents(NamedTuple):
    stiffness: Triplets
    damping: Triplets
    mass: Triplets


class AppliedEfforts:
    """For one batch entry."""

    def __init__(self, robot: Mechanics, forces: Array, controls: Array) -> None:
        if not CAN_STEP.is_met(manifest := calls.manifest(robot)):
            raise CAN_STEP.refusal(manifest)
        inputs = zip(manifest.scene.controls, controls, strict=True) if manifest.scene else ()
        if driven := [x.name for x, u in inputs if x.dynamics == "integrator" and u]:
            raise ValueError(
                f"the actuators {listing(driven)} integrate their controls, so they rest only "
                "where those are zero: give their activations as aux"
            )
        self.robot, self.forces, self.scene = robot, forces, manifest.scene
        self._rest, self.controls = np.zeros(robot.generalized_count), controls

    def at(self, q: Array) -> Array:
        """At rest. q may be a batch."""
        if not self.scene:
            return self.forces
        return np.asarray(self.forces + self._call("scene_efforts", q, self._rest)[0])

    def tangents(self, q: Array) -> Tangents:
        """Their negated derivatives by q, q̇ and q̈, at rest."""
        if not self.scene:
            return Tangents(*[Triplets.of(np.zeros((0, 0)))] * 3)
        derivatives = self._call("scene_efforts_derivatives", q, self._rest)
        return Tangents(*(Triplets.of(-matrix) for matrix in derivatives))

    def sticking_dissipation(self, q: Array, qd: Array) -> Array:
        """For each source of friction, the power that it takes from a steady motion, or zero if it
        slips at that speed. The sum over ±qd leaves out the work of a contact's elastic force.
        """
        powers = self._call("scene_efforts", q, np.outer((1, -1, _SLOWER, -_SLOWER), qd))[1]
        actual, slower = -(powers[::2] + powers[1::2]) / 2
        return np.where(np.abs(slower / _SLOWER**2 - actual) < _QUADRATIC * actual, actual, 0.0)

    def friction_title(self, source: int) -> str:
        scene = self.scene
        assert scene
        if (pair := source - len(scene.dry_frictions)) < 0:
            return f'the dry friction "{scene.dry_frictions[source]}"'
        return f"the friction in the contact of the shapes {listing(scene.touching[pair])}"

    def acting_dry_frictions(self, q: Array) -> list[str]:
        """The names of those whose loss is not zero."""
        if not self.scene or not (names := self.scene.dry_frictions):
            return []
        any_motion = np.random.default_rng(0).normal(size=len(self._rest))
        powers = self._call("scene_efforts", q, any_motion)[1]
        return list(dict.fromkeys(name for name, x in zip(names, powers, strict=False) if x))

    def _call(self, kernel: str, q: Array, qd: Array) -> tuple[Array, ...]:
        assert self.scene
        inputs = q, qd, self._rest, self.controls, [self.scene.timestep]
        return tuple(calls.call(self.robot, kernel, *inputs))
