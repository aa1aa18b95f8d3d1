"""Affine actuators: force = gain · (1, l, l̇) u + bias · (1, l, l̇), for length l and control u."""

from __future__ import annotations

import math

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Range, Scene
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


def actuation(
    tree: Tree, scene: Scene, q: Array, qd: Array, controls: Array
) -> tuple[list[Scalar], list[Scalar]]:
    """The efforts, and how much each actuator's force falls per unit of its own velocity."""
    efforts: list[Scalar] = [0] * tree.nv
    dampings = []
    for drive, given in zip(scene.drives, controls, strict=True):
        length = sum(term.coefficient * q[term.position] for term in drive.length)
        rate = sum(term.coefficient * qd[term.velocity] for term in drive.length)
        gain, bias = tree.value(drive.gain), tree.value(drive.bias)
        control, state = clipped(given, *drive.control_range), (1, length, rate)
        wanted = let(let(dot(gain, state)) * control + dot(bias, state))
        force = clipped(wanted, *drive.force_range)
        for term in drive.length:
            efforts[term.velocity] += term.coefficient * force
        dampings.append(_within(wanted, drive.force_range, let(-bias[2] - gain[2] * control)))
    for k, bounds in scene.effort_ranges:
        for n, drive in enumerate(scene.drives):
            if drive.is_joint and any(term.velocity == k for term in drive.length):
                dampings[n] = _within(let(efforts[k]), bounds, dampings[n])
        efforts[k] = clipped(efforts[k], *bounds)
    return efforts, dampings


def _within(force: Scalar, bounds: Range, value: Scalar) -> Scalar:
    """The value, or zero for a force at the end of its range."""
    for sign, bound in zip((1, -1), bounds, strict=True):
        if math.isfinite(bound):
            value = let(Select(sign * (force - bound), value, 0))
    return value
