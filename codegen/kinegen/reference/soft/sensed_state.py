"""What sensors read from: a state with its accelerations, actuators and constraint forces."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kinegen.model.records import Ground, Matrix
from kinegen.model.soft import sensors
from kinegen.model.soft.sensor_layout import subtree
from kinegen.reference.frames import MovingFrame
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.drives import Actuation
from kinegen.reference.soft.steps import SoftDynamics, accelerations


class SensedState:
    def __init__(
        self, reference: MotionReference, inputs: tuple[Matrix, ...], loads: Loads
    ) -> None:
        q, qd, forces, controls, dt = inputs
        self.reference, self.q, self.qd, self.scene = reference, q, qd, reference.scene(q, qd)
        self.dynamics = SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads)
        self._inputs = inputs

    @cached_property
    def qdd(self) -> Matrix:
        if self.dynamics.rows.soft.has_soft_constraints:
            return self.dynamics.solution[0]
        return accelerations(self.reference, *self._inputs, loads=self.dynamics.loads)

    @cached_property
    def actuation(self) -> Actuation:
        return Actuation(self.reference, self.q, self.qd, self.dynamics.controls, self.dynamics.dt)

    def frame(self, frame: sensors.Frame) -> MovingFrame:
        return self.scene.links[frame.link].carrying(frame.xyz, frame.placement.rotation)

    def acceleration(self, frame: MovingFrame) -> list[Matrix]:
        """The angular one, and that of the origin less gravity."""
        angular, linear = np.split(frame.J @ self.qdd + frame.J_dot @ self.qd, 2)
        return [angular, linear - self.reference.g]

    def centres(self, root: str | Ground) -> Iterator[tuple[float, Matrix, MovingFrame]]:
        """Each link of a subtree: its mass, its inertia in world axes, and its centre."""
        inside = subtree(self.reference.scope, root)
        for link in (link for name, link in self.reference.links.items() if name in inside):
            centre = self.scene.links[link.name].carrying(link.com)
            yield link.mass, centre.R @ link.inertia @ centre.R.T, centre
