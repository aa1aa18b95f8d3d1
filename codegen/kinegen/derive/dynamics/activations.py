"""Actuators with state: the control u drives an activation w, which is among the settings' aux."""

from __future__ import annotations

import math
from typing import Annotated

import sympy as sp

from kinegen.derive.dynamics.loads import aux_rates
from kinegen.derive.dynamics.muscles import muscle_rates
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.tree.signatures import CallerLoads, Controls, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Activation, Actuator
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped
from kinegen.program.routine import Out, Routine

AuxOut = Annotated[Array, Out("aux")]


def stateful(tree: Tree) -> list[tuple[int, Actuator, Activation]]:
    """The actuators with state, each with its index among the controls."""
    actuators = tree.scene.actuators if tree.scene else ()
    return [(n, x, x.activation) for n, x in enumerate(actuators) if x.activation]


def nearest(setpoint: Scalar, near: Scalar, period: float | None) -> Scalar:
    """The setpoint, plus the whole periods that bring it nearest to another value."""
    if not period:
        return setpoint
    turns = let(sp.floor(let(let(setpoint - near) / period + 0.5), evaluate=False))
    return let(setpoint - period * turns)


def activation_rates(tree: Tree, controls: Array) -> list[Scalar]:
    """ẇ of each activation."""
    own, aux = stateful(tree), tree.settings.aux
    u = {w.index: clipped(controls[n], *x.control_range) for n, x, w in own}
    rates = muscle_rates(tree, [w for _, _, w in own if w.dynamics == "muscle"], u)
    for _, actuator, w in own:
        i = w.index
        if w.dynamics == "integrator":
            rates[i] = u[i]
        elif w.dynamics != "muscle":
            error = let(nearest(u[i], aux[i], actuator.period) - aux[i])
            is_frozen = w.time_constant == math.inf
            rates[i] = let(0 if is_frozen else error / let(tree.value(w.time_constant)))
    return [rates[w.index] for _, _, w in own]


def exact_fraction(tree: Tree, w: Activation, h: Scalar) -> Scalar:
    """An exact filter's step over Euler's: (1 - exp(-x)) / x, for x = h / τ. It is 1 for others."""
    if w.dynamics != "filterexact" or w.time_constant == math.inf:
        return 1
    half = clipped(h / let(2 * tree.value(w.time_constant)), 1e-12, math.inf)
    tanh = let(sp.tanh(half))  # Unlike 1 - exp(-x), it does not cancel for a short step.
    return let(tanh / let(half * let(1 + tanh)))


def force_inputs(tree: Tree, controls: Array, h: Scalar) -> list[Scalar]:
    """What each gain multiplies: the control or the activation, an early one after a step of h."""
    inputs, own = _clipped_controls(tree, controls), stateful(tree)
    rates = activation_rates(tree, controls) if any(w.is_early for _, _, w in own) else []
    for n, _, w in own:
        inputs[n] = tree.settings.aux[w.index]
        if w.is_early:
            change = let(h * exact_fraction(tree, w, h)) * rates[w.index]
            inputs[n] = clipped(inputs[n] + change, *w.range)
    return inputs


def steady_inputs(tree: Tree, controls: Array) -> list[Scalar]:
    """As `force_inputs`, once each filter and muscle has reached its control."""
    inputs = _clipped_controls(tree, controls)
    for n, _, w in stateful(tree):
        if w.dynamics == "integrator" or w.time_constant == math.inf:
            inputs[n] = tree.settings.aux[w.index]
        elif w.dynamics == "muscle":
            inputs[n] = clipped(inputs[n], 0, 1)
        inputs[n] = clipped(inputs[n], *w.range)
    return inputs


def _clipped_controls(tree: Tree, controls: Array) -> list[Scalar]:
    assert tree.scene
    actuators = zip(tree.scene.actuators, controls, strict=True)
    return [clipped(control, *actuator.control_range) for actuator, control in actuators]


@Routine
def stage_aux_rates(
    tree: Tree, q: Positions, qd: Rates, controls: Controls, loads: CallerLoads, out: AuxOut
) -> None:
    """The time derivatives of the activations, and of any other first-order states."""
    count = len(stateful(tree))
    if count < len(out):
        aux_rates(tree, q, qd, loads, out)
    out[:count].write(activation_rates(tree, controls))


@Routine
def scene_aux_rates(
    tree: Tree, q: Positions, qd: Rates, controls: Controls, loads: CallerLoads, out: AuxOut
) -> None:
    """The time derivatives of the first-order states. An activation stops at its range's ends."""
    stage_aux_rates(tree, q, qd, controls, loads, out)
    for _, _, w in stateful(tree):
        for sign, end in zip((-1, 1), w.range, strict=True):
            if math.isfinite(end):
                rate, is_at_end = out[w.index], sign * tree.settings.aux[w.index] >= sign * end
                out[w.index] = Select(is_at_end & (sign * rate > 0), 0, rate)


def limit_activations(tree: Tree, q: Array, aux: Array) -> None:
    """Clip those after a step from q. One that is an angle is taken nearest to the length at q."""
    own = stateful(tree)
    if not own:
        return
    lengths = Lengths(tree, "periodic", (x.length for _, x, _ in own if x.period), q)
    for _, actuator, w in own:
        if actuator.period:
            length = lengths[actuator.length].value
            aux[w.index] = nearest(clipped(aux[w.index], *w.range), length, actuator.period)
        elif any(map(math.isfinite, w.range)):
            aux[w.index] = clipped(aux[w.index], *w.range)
