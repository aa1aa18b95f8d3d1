"""Actuators: force = gain(l, l̇) w + bias(l, l̇), for a length l and a control or activation w."""

from __future__ import annotations

import math

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.dynamics.activations import nearest
from kinegen.derive.dynamics.muscles import muscle_biases, muscle_gains
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.items.states import Coordinate
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.scene import ForceLaw, Range, coordinates
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


class Actuation:
    """The actuators at one state. `inputs` has each one's w, as `force_inputs` gives it."""

    def __init__(
        self, tree: Tree, q: Array, qd: Array, inputs: list[Scalar], *, secant: bool = False
    ) -> None:
        assert tree.scene
        actuators, saturated = tree.scene.actuators, _secant if secant else _tangent
        lengths = Lengths(tree, "actuator", (actuator.length for actuator in actuators), q, qd)
        self.lengths = [lengths[actuator.length] for actuator in actuators]
        self.forces: list[Scalar] = []
        self.efforts: list[Scalar] = [0] * tree.nv
        #: Each one's -∂force/∂l̇, which is zero where it saturates. With `secant`, it is there the
        #: slope of the chord from the middle of the force's range.
        self.dampings: list[Scalar] = []
        gains = muscle_gains(tree, _muscles([x.gain for x in actuators]), self.lengths)
        biases = muscle_biases(tree, _muscles([x.bias for x in actuators]), self.lengths)
        for n, (actuator, length) in enumerate(zip(actuators, self.lengths, strict=True)):
            w = nearest(inputs[n], length.value, actuator.period)
            gain, gain_slope = gains.get(n) or _affine(tree, actuator.gain, length)
            bias, bias_slope = biases.get(n) or _affine(tree, actuator.bias, length)
            self.forces.append(let(let(gain) * w + bias))
            self.dampings.append(let(-bias_slope - gain_slope * w))
        for sharing, bounds in tree.scene.shared_force_ranges:
            total = let(sum(self.forces[n] for n in sharing))
            factor, left = _clipping_factor(total, bounds), clipped(total, *bounds)
            for n in sharing:
                self.forces[n] = force = let(factor * self.forces[n])
                left = let(left + let(clipped(force, *actuators[n].force_range) - force))
            # As in MuJoCo, they saturate by the sum that is left after each one's own range.
            for n in sharing:
                self.dampings[n] = saturated(left, bounds, self.dampings[n])
        for n, (actuator, length) in enumerate(zip(actuators, self.lengths, strict=True)):
            self.dampings[n] = saturated(self.forces[n], actuator.force_range, self.dampings[n])
            self.forces[n] = clipped(self.forces[n], *actuator.force_range)
            for k, entry in length.J.entries.items():
                self.efforts[k] += entry * self.forces[n]
        for k, bounds in tree.scene.effort_ranges:
            for n, actuator in enumerate(actuators):
                if actuator.is_joint and k in coordinates(actuator.length):
                    self.dampings[n] = saturated(let(self.efforts[k]), bounds, self.dampings[n])
            self.efforts[k] = clipped(self.efforts[k], *bounds)


def _muscles(laws: list[ForceLaw]) -> dict[int, MuscleCurves]:
    return {n: law for n, law in enumerate(laws) if isinstance(law, MuscleCurves)}


def _affine(tree: Tree, law: ForceLaw, length: Coordinate) -> tuple[Scalar, Scalar]:
    """law · (1, l, l̇), and its derivative by l̇."""
    factors = tree.value(law)
    return dot(factors, (1, length.value, length.rate)), factors[2]


def _clipping_factor(force: Scalar, bounds: Range) -> Scalar:
    """The clipped force over the given one, for bounds about zero."""
    is_outside = let((force < bounds[0]) | (force > bounds[1]))
    return let(Select(is_outside, clipped(force, *bounds) / let(Select(is_outside, force, 1)), 1))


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
