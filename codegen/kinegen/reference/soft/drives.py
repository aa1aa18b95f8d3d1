"""Actuators and the joints' friction as efforts, and the inertia that steps add for damping."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.scene import Actuator, Range, coordinates
from kinegen.reference.contacts import contact_dynamics
from kinegen.reference.markers import Scene
from kinegen.reference.mechanics import Loads, Reference
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.activations import force_input, muscle_curves, nearest
from kinegen.reference.soft.rows import measure
from kinegen_runtime.package.integrators import WITH_CONTACTS
from kinegen_runtime.package.settings import FRICTION_SPEED


class Actuation:
    """The actuators' `efforts` in a step of dt, or for None with steady activations.

    By actuator, it has the `lengths`, their `rates`, the `forces`, and as `slopes` -∂force/∂l̇ along
    the tangent and the secant.
    """

    def __init__(
        self, reference: Reference, q: Matrix, qd: Matrix, controls: Matrix, dt: float | None
    ) -> None:
        soft, state = reference.soft, reference.scene(q, qd)
        actuators = soft.actuators if soft else ()
        self.lengths, self.rates, self.forces = np.zeros((3, len(actuators)))
        J, self.slopes = np.zeros((len(actuators), len(qd))), np.zeros((len(actuators), 2))
        for n, (actuator, control) in enumerate(zip(actuators, controls, strict=True)):
            length, J[n] = measure(actuator.length, state)
            self.lengths[n], self.rates[n] = length, J[n] @ qd
            w = nearest(force_input(actuator, state, control, dt), length, actuator.period)
            gain, bias = gain_and_bias(actuator, state, length, self.rates[n])
            self.forces[n], self.slopes[n] = (gain * w + bias) * (1, -1)
        for sharing, bounds in soft.shared_force_ranges if soft else ():
            own = list(sharing)
            total = np.clip(wanted := self.forces[own].sum(), *bounds)
            self.forces[own] *= total / wanted if wanted else 1.0
            ranges = np.transpose([actuators[n].force_range for n in own])
            excess = self.forces[own] - np.clip(self.forces[own], *ranges)
            self.slopes[own] *= _saturation(total - excess.sum(), bounds)
        for n, actuator in enumerate(actuators):
            self.slopes[n] *= _saturation(self.forces[n], actuator.force_range)
            self.forces[n] = np.clip(self.forces[n], *actuator.force_range)
        self.efforts = self.forces @ J
        for k, bounds in soft.effort_ranges if soft else ():
            on_joint = [x.is_joint and k in coordinates(x.length) for x in actuators]
            self.slopes[np.flatnonzero(on_joint)] *= _saturation(self.efforts[k], bounds)
            self.efforts[k] = np.clip(self.efforts[k], *bounds)


def gain_and_bias(actuator: Actuator, state: Scene, length: float, rate: float) -> Matrix:
    """A row for each, with its value and its derivative by the rate."""
    rows = []
    for is_gain, law in (True, actuator.gain), (False, actuator.bias):
        if isinstance(law, MuscleCurves):
            active, slope, passive = muscle_curves(law, length, rate)
            rows.append(
                -state.value(law.force) * np.array((active, slope) if is_gain else (passive, 0))
            )
        else:
            rows.append(np.array([[1, length, rate], [0, 0, 1]]) @ state.value(law))
    return np.array(rows)


def _saturation(force: float, bounds: Range) -> Matrix:
    """The slopes of clipping: of its tangent, and of its chord from the middle of the range."""
    if bounds[0] < force < bounds[1]:
        return np.ones(2)
    if bounds[0] == bounds[1] or not np.isfinite(bounds).all():
        return np.array([0.0, bounds[0] != bounds[1]])
    return np.array([0, (np.clip(force, *bounds) - np.mean(bounds)) / (force - np.mean(bounds))])


def drive_efforts(
    reference: Reference, q: Matrix, qd: Matrix, controls: Matrix, dt: float = 0.0
) -> Matrix:
    efforts = Actuation(reference, q, qd, controls, dt).efforts
    if reference.model._options.friction is None:
        efforts += reference.joint_friction(qd)
    return efforts


def added_inertias(
    reference: Reference, method: str, q: Matrix, qd: Matrix, controls: Matrix, dt: float
) -> Matrix:
    scaling, b, added = reference.damping.scaling(method), np.zeros(len(qd)), np.zeros(len(qd))
    for k, multiplier, damping, friction in scaling.joints:
        b[k] += multiplier**2 * (damping + friction / np.hypot(multiplier * qd[k], FRICTION_SPEED))
    secants, state = Actuation(reference, q, qd, controls, dt).slopes[:, 1], reference.scene(q, qd)
    terms = [(damper.length, state.value(damper.damping)) for damper in scaling.dampers]
    terms += [(actuator.length, secants[n]) for n, actuator in scaling.actuators]
    for length, damping in terms:
        b += len(coordinates(length)) * damping * measure(length, state)[1] ** 2
    for k in scaling.coordinates:
        least = reference.damping.least_inertias[k] if scaling.is_selective else 0.0
        added[k] = max(0.0, dt * b[k] / scaling.largest_rate - least)
    return added


def stage_accelerations(
    reference: Reference, method: str, *inputs: Matrix, loads: Loads = ()
) -> Matrix:
    """From q, qd, the forces, the controls and dt."""
    q, qd, forces, controls, dt = inputs
    added = added_inertias(reference, method, q, qd, controls, dt.item())
    efforts = forces + drive_efforts(reference, q, qd, controls, dt.item())
    return reference.with_added_inertia(added).forward_dynamics(q, qd, efforts, loads)


def contact_step_accelerations(
    reference: MotionReference, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, Matrix]:
    """From q, qd, the forces, the controls, the contacts' flags and dt."""
    q, qd, forces, controls, active, dt = inputs
    added = added_inertias(reference, WITH_CONTACTS, q, qd, controls, dt.item())
    efforts = forces + drive_efforts(reference, q, qd, controls, dt.item())
    heavier = reference.with_added_inertia(added)
    return contact_dynamics(heavier, q, qd, efforts, active, loads, dt.item())
