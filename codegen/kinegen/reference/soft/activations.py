"""The activations of actuators with state, and the curves of muscles."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.scene import Activation, Actuator
from kinegen.reference.markers import Scene
from kinegen.reference.mechanics import Loads, Reference
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.rows import measure


def normalized_state(muscle: MuscleCurves, length: float, rate: float) -> tuple[float, float]:
    """L and V."""
    optimal = muscle.optimal_length
    return (length - muscle.tendon_length) / optimal, rate / (optimal * muscle.vmax)


def muscle_curves(muscle: MuscleCurves, length: float, rate: float) -> tuple[float, float, float]:
    """F_L F_V, its derivative by the rate, and F_P."""
    L, V = normalized_state(muscle, length, rate)
    x = float(np.interp(L, [muscle.lmin, 1, muscle.lmax], [0, 1, 0]))
    F_L = 2 * x**2 if x < 0.5 else 1 - 2 * (1 - x) ** 2
    if V <= 0:
        F_V, slope = max(V + 1, 0) ** 2, 2 * max(V + 1, 0)
    elif (y := muscle.fvmax - 1) > V:
        F_V, slope = 1 + 2 * V - V**2 / y, 2 - 2 * V / y
    else:
        F_V, slope = muscle.fvmax, 0.0
    x = max(L - 1, 0) / (muscle.lmax - 1)
    F_P = muscle.fpmax * (2 * x**2 if x < 0.5 else 2 * x - 0.5)
    return F_L * F_V, F_L * slope / (muscle.optimal_length * muscle.vmax), F_P


def nearest(setpoint: float, near: float, period: float | None) -> float:
    return setpoint - period * round((setpoint - near) / period) if period else setpoint


def rate(actuator: Actuator, state: Scene, control: float) -> float:
    """That of its activation."""
    own = actuator.activation
    assert own
    u, w = float(np.clip(control, *actuator.control_range)), state.aux[own.index]
    if own.dynamics == "integrator":
        return u
    if own.dynamics != "muscle":
        return float((nearest(u, w, actuator.period) - w) / state.value(own.time_constant))
    excess, k = np.clip(u, 0, 1) - w, np.interp(w, [0, 1], [0.5, 2])
    x = np.clip(0.5 + excess / own.smoothing, 0, 1) if own.smoothing else float(excess > 0)
    rising = np.polyval([6, -15, 10, 0, 0, 0], x)
    return float(excess / np.dot(own.time_constant, [rising * k, (1 - rising) / k]))


def exact_fraction(own: Activation, state: Scene, dt: float) -> float:
    """Its step over Euler's."""
    x = dt / state.value(own.time_constant) if own.dynamics == "filterexact" else 0.0
    return float(-np.expm1(-x) / x) if x else 1.0


def force_input(actuator: Actuator, state: Scene, control: float, dt: float | None) -> float:
    """What its gain multiplies in a step of dt, or without dt in the steady state."""
    u = float(np.clip(control, *actuator.control_range))
    if not (own := actuator.activation):
        return u
    w = float(state.aux[own.index])
    if dt is not None:
        if not own.is_early:
            return w
        w += dt * exact_fraction(own, state, dt) * rate(actuator, state, control)
    elif own.dynamics == "muscle":
        w = min(max(u, 0), 1)
    elif own.dynamics != "integrator" and own.time_constant != np.inf:
        w = u
    return float(np.clip(w, *own.range))


def _stateful(reference: Reference) -> list[tuple[int, Actuator, Activation]]:
    actuators = reference.soft.actuators if reference.soft else ()
    return [(n, x, x.activation) for n, x in enumerate(actuators) if x.activation]


def stage_aux_rates(
    reference: MotionReference, q: Matrix, qd: Matrix, controls: Matrix, loads: Loads = ()
) -> Matrix:
    rates, state = reference.aux_rates(q, qd, loads), reference.scene(q, qd)
    for n, actuator, own in _stateful(reference):
        rates[own.index] = rate(actuator, state, controls[n])
    return rates


def aux_rates(reference: MotionReference, *inputs: Matrix, loads: Loads = ()) -> Matrix:
    """From q and qd, and with activations the controls. None leaves its range."""
    q, qd, *given = inputs
    rates = stage_aux_rates(reference, q, qd, given[0] if given else np.zeros(0), loads)
    for _, _, own in _stateful(reference):
        w, (lower, upper) = reference.aux[own.index], own.range
        bounds = 0 if w <= lower else -np.inf, 0 if w >= upper else np.inf
        rates[own.index] = np.clip(rates[own.index], *bounds)
    return rates


def exact_fractions(reference: Reference, q: Matrix, dt: float) -> Matrix:
    """For each first-order state, its step over Euler's."""
    fractions, state = np.ones(len(reference.aux)), reference.scene(q)
    for _, _, own in _stateful(reference):
        fractions[own.index] = exact_fraction(own, state, dt)
    return fractions


def exact_filters(reference: Reference) -> list[int]:
    return [own.index for _, _, own in _stateful(reference) if own.dynamics == "filterexact"]


def limited(reference: Reference, q: Matrix, aux: Matrix) -> Matrix:
    """The first-order states after a step from q, with the activations in their ranges."""
    aux, state = aux.copy(), reference.scene(q)
    for _, actuator, own in _stateful(reference):
        length = measure(actuator.length, state)[0] if actuator.period else 0.0
        aux[own.index] = nearest(np.clip(aux[own.index], *own.range), length, actuator.period)
    return aux
