"""Random settings, and random states that satisfy a model's constraints."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinegen.model.flexible.cables import Cable
from kinegen.model.records import Matrix
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.least_constraint import ScaledJacobian
from kinegen.reference.markers import Scene
from kinegen.reference.material_points import deformation
from kinegen.reference.soft.collision import PairContacts, touching
from kinegen_runtime import Pose

#: How far from neutral a joint is drawn, in radians or metres. Limits do not bind the kernels.
_RANGE = 1.5
#: The same for a closed chain, which is tried from each in turn until it assembles.
_RANGES_IF_CLOSED = (0.5, 0.2, 0.05, 1.5, 3.0)
#: Times are drawn up to this, in seconds.
_LATEST = 1.0
#: The scaled residual of an assembled state, and the one at which assembly stops.
_ASSEMBLED, _ROUND_OFF = 1e-10, 1e-14
#: The step of a forward difference, in radians or metres.
_NUDGE = 1e-7


@dataclass(frozen=True, eq=False)
class State:
    #: It holds the settings, and so the first-order states.
    reference: FlexibleReference
    q: Matrix
    qd: Matrix

    @cached_property
    def scene(self) -> Scene:
        return self.reference.scene(self.q, self.qd)

    @cached_property
    def touching(self) -> list[PairContacts]:
        soft = self.reference.soft
        return list(touching(soft.pairs, self.scene.links)) if soft else []

    @cached_property
    def mass_matrix(self) -> Matrix:
        return self.reference.mass_matrix(self.q)

    @cached_property
    def settings(self) -> dict[str, Matrix]:
        reference = self.reference
        return {
            "gravity": reference.g,
            "base_rotation": reference.base[:3, :3].ravel(),
            "base_translation": reference.base[:3, 3],
            "aux": reference.aux,
            "parameters": np.array(list(reference.parameters.values())),
            "time": np.array([reference.time] if reference.model._assembly.has_time else []),
            "mocap": reference.mocap,
        }

    @cached_property
    def rows(self) -> ScaledJacobian:
        return self.reference.rows(self.reference.equations(self.q)[1])

    @cached_property
    def is_assembled(self) -> bool:
        """Up to the model's rounding, where its equations are redundant."""
        g, G, _, speed = self.reference.equations(self.q)
        slip = (G @ self.qd - speed) / np.abs(self.qd).max(initial=1.0)
        reachable, whole = np.max([self.rows.misses(g), self.rows.misses(slip)], axis=0)
        return bool(reachable <= _ASSEMBLED and whole <= self.reference.redundancy.negligible)

    def moved(self, change: Matrix) -> State:
        """By a change of the configuration, the velocities and the first-order states."""
        reference = self.reference
        dq, dqd, daux = np.split(change, [reference.dof, 2 * reference.dof])
        q = reference.integrate(self.q, dq)
        return State(reference.with_aux(reference.aux + daux), q, self.qd + dqd)

    def assembled(self) -> State:
        """A state nearby that satisfies the constraints, or comes as close as was found."""
        if self.is_assembled:
            return self
        q = _close_loops(self.reference, self.q)
        _, G, _, speed = self.reference.equations(q)
        qd = self.qd - self.reference.rows(G).inverse @ (G @ self.qd - speed)
        return replace(self, q=q, qd=qd)


def random_settings(
    reference: FlexibleReference, rng: np.random.Generator, moves_base: bool
) -> FlexibleReference:
    if moves_base:
        reference = reference.with_base(Pose(rng.normal(size=3), rng.normal(size=4)).matrix)
    if reference.model._assembly.has_time:
        reference = reference.with_time(rng.uniform(0, _LATEST))
    # Parameters change by little, so that inertias stay possible and loops still close.
    nominal = np.array(list(reference.parameters.values()))
    numbers = nominal * rng.uniform(1, 1.02, len(nominal)) + rng.uniform(0, 1e-4, len(nominal))
    aux = reference.aux + rng.uniform(0, 0.1, len(reference.aux))
    reference = reference.with_parameters(numbers).with_aux(aux)
    if count := len(reference.mocap):
        reference = reference.with_mocap(reference.mocap + rng.uniform(0, 1e-3, count))
    return reference.with_gravity(reference.g + rng.normal(size=3))


def random_position(
    reference: FlexibleReference, rng: np.random.Generator, reach: float = _RANGE
) -> Matrix:
    change = rng.uniform(-reach, reach, reference.dof) * spread(reference)
    return reference.integrate(np.array(reference.layout.neutral), change)


def random_state(reference: FlexibleReference, rng: np.random.Generator) -> State:
    qd = rng.normal(size=reference.dof)
    free = State(reference, random_position(reference, rng), qd)
    if free.is_assembled:
        return free
    for reach in _RANGES_IF_CLOSED:
        state = State(reference, random_position(reference, rng, reach), qd).assembled()
        if state.is_assembled and not state.rows.is_nearly_singular:
            return state
        if state.is_assembled:
            free = state
    return free


def spread(reference: FlexibleReference) -> Matrix:
    """By coordinate, the size of an ordinary change relative to that of a joint."""
    layout, sizes = reference.layout, np.ones(reference.dof)
    for name, body in layout.flexible.items():
        if isinstance(body, Cable):
            size = np.array(0.1 * min(1.0, body.element_length))
        else:
            size = 0.05 * np.ptp(body.positions, axis=0).max() / np.abs(body.modes).max(axis=0)
        sizes[deformation(layout, name, np.array(layout.neutral))[1].any(axis=0)] = size
    return sizes


def time_step(state: State) -> float:
    """At most a millisecond, in which unit efforts change no velocity by more than about 0.01."""
    try:
        Z = state.rows.motions
        inverse = Z @ np.linalg.solve(state.rows.reduced_mass(state.mass_matrix), Z.T)
    except np.linalg.LinAlgError:
        return 1e-3
    return min(1e-3, 0.01 / np.abs(inverse).max(initial=1.0), _stable_step(state, inverse))


def _stable_step(state: State, inverse_mass: Matrix) -> float:
    """A hundredth of the flexible bodies' shortest time constant, probed by a zigzag."""
    reference, q = state.reference, state.q
    if not reference.layout.flexible:
        return np.inf
    wave, rest = 1e-3 * spread(reference) * (-1) ** np.arange(reference.dof), 0 * state.qd
    present = reference.internal_forces(q, rest)
    elastic = reference.internal_forces(reference.integrate(q, wave), rest) - present
    viscous = reference.internal_forces(q, wave) - present
    stiffness, tension, damping = (
        np.abs(inverse_mass @ force).max() / np.abs(wave).max()
        for force in (elastic, 1e-3 * present, viscous)
    )
    return float(0.01 / (np.sqrt(max(stiffness, tension)) + damping))


def _close_loops(reference: FlexibleReference, q: Matrix) -> Matrix:
    """The Gauss-Newton method, with each step halved until it lowers the residual."""
    scale = spread(reference) * np.maximum(1, reference.redundancy.coordinate_scales)

    def length(g: Matrix) -> float:
        return float(np.linalg.norm(g / reference.redundancy.equation_scales))

    def residual(change: Matrix) -> Matrix:
        return reference.equations(reference.integrate(q, change))[0]

    for _ in range(40):
        g, gradient, *_ = reference.equations(q)
        if (error := length(g)) < _ROUND_OFF:
            break
        if reference.has_inexact_rows:
            nudged = [residual(nudge) - g for nudge in _NUDGE * np.eye(reference.dof)]
            gradient = np.transpose(nudged) / _NUDGE
        step = -reference.rows(gradient).inverse @ g
        step /= max(1.0, np.abs(step / scale).max(initial=0.0))
        halved = (step / 2**k for k in range(8))
        if (taken := next((s for s in halved if length(residual(s)) < error), None)) is None:
            break
        q = reference.integrate(q, taken)
    return q
