"""Affine actuators: force = gain · (1, l, l̇) u + bias · (1, l, l̇), for length l and control u."""

from __future__ import annotations

import math

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Range, Scene, coordinates
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


def actuation(
    tree: Tree, scene: Scene, q: Array, qd: Array, controls: Array, *, secant: bool = False
) -> tuple[list[Scalar], list[Scalar]]:
    """The efforts, and each actuator's damping -∂force/∂l̇, which is zero where it saturates.

    With `secant`, it is there the slope of the chord from the middle of the force's range.
    """
    saturated = _secant if secant else _tangent
    efforts: list[Scalar] = [0] * tree.nv
    dampings = []
    lengths = Lengths(tree, "actuator", (actuator.length for actuator in scene.actuators), q, qd)
    for actuator, given in zip(scene.actuators, controls, strict=True):
        length = lengths[actuator.length]
        gain, bias = tree.value(actuator.gain), tree.value(actuator.bias)
        control, state = clipped(given, *actuator.control_range), (1, length.value, length.rate)
        wanted = let(let(dot(gain, state)) * control + dot(bias, state))
        force = clipped(wanted, *actuator.force_range)
        for k, entry in length.J.entries.items():
            efforts[k] += entry * force
        dampings.append(saturated(wanted, actuator.force_range, let(-bias[2] - gain[2] * control)))
    for k, bounds in scene.effort_ranges:
        for n, actuator in enumerate(scene.actuators):
            if actuator.is_joint and k in coordinates(actuator.length):
                dampings[n] = saturated(let(efforts[k]), bounds, dampings[n])
        efforts[k] = clipped(efforts[k], *bounds)
    return efforts, dampings


def _tangent(force: Scalar, bounds: Range, slope: Scalar) -> Scalar:
    """The slope while the force is strictly within its bounds, and else zero."""
    for sign, bound in zip((1, -1), bounds, strict=True):
        if math.isfinite(bound):
            slope = let(Select(sign * force > sign * bound, slope, 0))
    return slope


def _secant(force: Scalar, bounds: Range, slope: Scalar) -> Scalar:
    """slope · w / max(w, |force - middle|), for a range of half-width w."""
    half = (bounds[1] - bounds[0]) / 2
    if not 0 < half < math.inf:
        return slope if half else 0
    offset = let(force - (bounds[0] + half))
    distance = clipped(Select(offset < 0, -offset, offset), half, math.inf)
    return let(slope * let(half / distance))
