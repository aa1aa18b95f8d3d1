"""MuJoCo's muscle model: its three curves and its activation dynamics, in loops over tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from kinegen.derive.items.states import Coordinate
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.scene import MIN_VALUE, Activation
from kinegen.program.arrays import Table, scratch, stored
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note
from kinegen.program.reductions import clipped


def muscle_gains(
    tree: Tree, muscles: Mapping[int, MuscleCurves], lengths: Sequence[Coordinate]
) -> dict[int, tuple[Scalar, Scalar]]:
    """By actuator: -F₀ F_L F_V, and its derivative by the rate of the length."""
    rows = {
        n: (
            *_normalization(x),
            2 / (1 - x.lmin),
            2 / (x.lmax - 1),
            1 / (x.optimal_length * x.vmax),
            x.fvmax,
            1 / max(x.fvmax - 1, MIN_VALUE),
        )
        for n, x in muscles.items()
    }
    states = {n: (lengths[n].value, lengths[n].rate) for n in rows}
    found = _for_each(tree, "muscle_gain", _active_force, rows, states)
    return {
        n: (-tree.value(muscles[n].force) * F, -tree.value(muscles[n].force) * slope)
        for n, (F, slope) in found.items()
    }


def muscle_biases(
    tree: Tree, muscles: Mapping[int, MuscleCurves], lengths: Sequence[Coordinate]
) -> dict[int, tuple[Scalar, Scalar]]:
    """By actuator: -F₀ F_P, and its derivative by the rate of the length."""
    rows = {n: (*_normalization(x), 2 / (x.lmax - 1), x.fpmax) for n, x in muscles.items()}
    states = {n: (lengths[n].value,) for n in rows}
    found = _for_each(tree, "muscle_bias", _passive_force, rows, states)
    return {n: (-tree.value(muscles[n].force) * F, 0) for n, (F,) in found.items()}


def muscle_rates(
    tree: Tree, activations: Sequence[Activation], controls: Mapping[int, Scalar]
) -> dict[int, Scalar]:
    """ẇ by the index of the activation, as the controls are. Smoothed ones have their own loop."""
    found: dict[int, Sequence[Scalar]] = {}
    for name, is_smoothed in ("muscle_dynamics", False), ("smooth_muscle_dynamics", True):
        rows = {
            x.index: (*x.time_constant, *([1 / x.smoothing] if is_smoothed else []))
            for x in activations
            if bool(x.smoothing) == is_smoothed
        }
        states = {i: (controls[i], tree.settings.aux[i]) for i in rows}
        found |= _for_each(tree, name, _activation_rate, rows, states)
    return {i: rate for i, (rate,) in found.items()}


def _normalization(muscle: MuscleCurves) -> tuple[float, float]:
    """The length at which L = 1, and 1 / L₀."""
    return muscle.tendon_length + muscle.optimal_length, 1 / muscle.optimal_length


def _active_force(state: Sequence[Scalar], numbers: Sequence[Scalar]) -> list[Scalar]:
    """F_L F_V, and its derivative by l̇. F_L is half-parabolas in x, from 0 at L = 1 to 2."""
    (length, rate), (optimum, per_length, below, above, per_rate, fvmax, curvature) = state, numbers
    stretch, V = let(let(length - optimum) * per_length), let(rate * per_rate)
    x = let(stretch * Select(stretch < 0, -below, above))
    F_L = let(Select(x < 1, 1 - x**2 / 2, _positive(2 - x) ** 2 / 2))
    shortening, lengthening = _positive(V + 1), _positive(fvmax - 1 - V)
    F_V = let(Select(V <= 0, shortening**2, fvmax - curvature * lengthening**2))
    slope = let(Select(V <= 0, shortening, curvature * lengthening))
    return [F_L * F_V, 2 * per_rate * F_L * slope]


def _passive_force(state: Sequence[Scalar], numbers: Sequence[Scalar]) -> list[Scalar]:
    """F_P = fpmax x² / 2 for x = 2 (L - 1) / (lmax - 1) in (0, 1), and linear past that."""
    (length,), (optimum, per_length, above, fpmax) = state, numbers
    x = _positive(let(length - optimum) * per_length * above)
    return [fpmax * Select(x < 1, x**2 / 2, x - 0.5)]


def _activation_rate(state: Sequence[Scalar], numbers: Sequence[Scalar]) -> list[Scalar]:
    """(u - w) / τ, where τ = τₐ k while w rises and τ_d / k while it falls, for k = 0.5 + 1.5 w."""
    (control, w), (activation, deactivation, *per_width) = state, numbers
    excess, k = let(clipped(control, 0, 1) - w), let(0.5 + 1.5 * clipped(w, 0, 1))
    rising, falling = let(activation * k), let(deactivation / k)
    if not per_width:
        return [excess / let(Select(excess > 0, rising, falling))]
    x = clipped(excess * per_width[0] + 0.5, 0, 1)
    smootherstep = let(x**3 * let(10 + x * let(6 * x - 15)))
    return [excess / let(falling + let(rising - falling) * smootherstep)]


def _positive(x: Scalar) -> Scalar:
    return clipped(x, 0, math.inf)


def _for_each(
    tree: Tree,
    name: str,
    formula: Callable[[Sequence[Scalar], Sequence[Scalar]], list[Scalar]],
    numbers: Mapping[int, Sequence[float]],
    states: Mapping[int, Sequence[Scalar]],
) -> dict[int, Sequence[Scalar]]:
    """`formula(state, numbers)` of each muscle, by one loop. A name always has the same numbers."""
    if not numbers:
        return {}
    tables = tree.companions.setdefault(MuscleCurves, {})
    if name not in tables:
        tables[name] = Table(name, "The constants of each muscle.", [*numbers.values()])
    note(f"The {name.replace('_', ' ')} of each muscle.")
    given = stored(f"{name}_inputs", (x for state in states.values() for x in state))
    rows = given.reshaped(len(numbers), given.size // len(numbers))
    with loop(0, len(numbers)) as m:
        results = formula([*rows[m]], [*tables[name][m]])
        out = scratch(f"{name}_results", len(numbers), len(results))
        out[m].write(results)
    return {n: [*row] for n, row in zip(numbers, out, strict=True)}
