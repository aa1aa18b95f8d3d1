"""Affine actuators, and the damping that a step takes implicitly."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.soft.columns import columns_to, own_columns
from kinegen.derive.soft.joint_rows import EQUALITY, Rows
from kinegen.derive.soft.rows import Source
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Damper, Drive, Scene
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped

#: A sum of velocities: each coordinate with its coefficient.
Rate = tuple[tuple[int, float], ...]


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
        dampings.append(_within(wanted, drive, let(-bias[2] - gain[2] * control)))
    for k, bounds in scene.effort_ranges:
        efforts[k] = clipped(efforts[k], *bounds)
    return efforts, dampings


def _within(force: Scalar, drive: Drive, value: Scalar) -> Scalar:
    """The value, or zero for an actuator at the end of its range."""
    for sign, bound in zip((1, -1), drive.force_range, strict=True):
        if math.isfinite(bound):
            value = let(Select(sign * (force - bound), value, 0))
    return value


@dataclass(frozen=True)
class Damped:
    """What the rows of implicit damping are made from."""

    tree: Tree
    dt: Scalar
    #: The explicit accelerations, and each actuator's damping.
    a: Array
    dampings: Array


def damping_sources(tree: Tree, scene: Scene, method: str) -> Iterator[Source[Damped]]:
    """(M + h D) a' = M a, as rows of stiffness h D on the change a' - a."""
    is_fast = method == "implicitfast"
    parts: dict[Rate, list[tuple[float, Damper | int]]] = defaultdict(list)
    dampers = [d for d in scene.dampers if is_fast or (d.is_joint and scene.eulerdamp)]
    rates: list[tuple[Rate, Damper | int]] = [(damper.rate, damper) for damper in dampers]
    for n, drive in enumerate(scene.drives if is_fast else ()):
        if drive.gain[2] != 0 or drive.bias[2] != 0:
            rates.append((tuple((term.velocity, term.coefficient) for term in drive.length), n))
    for rate, origin in rates:
        for row, factor in _within_branches(tree, rate).items():
            parts[row].append((factor, origin))
    for row, origins in parts.items():
        yield Source(EQUALITY, [tuple(k for k, _ in row)], partial(_damping, row, origins))


def _damping(row: Rate, origins: list[tuple[float, Damper | int]], at: Damped, rows: Rows) -> None:
    damping = sum(
        factor * (at.dampings[origin] if isinstance(origin, int) else at.tree.value(origin.damping))
        for factor, origin in origins
    )
    J = [coefficient for _, coefficient in row]
    rows(0).write([J], [-dot(J, [at.a[k] for k, _ in row])], at.dt * let(damping))


def _within_branches(tree: Tree, rate: Rate) -> dict[Rate, float]:
    """MuJoCo keeps only the entries of c cᵀ that M has. They are a sum of squares along branches:
    for each coordinate, that of its path less that of its path without it.
    """
    column = {tree.tables.coordinate[j]: j for j in own_columns(tree)}
    squares: dict[Rate, float] = defaultdict(float)
    for k, _ in rate:
        inboard = set(columns_to(tree, column[k]))
        path = tuple(term for term in rate if column[term[0]] in inboard)
        for row, sign in (path, 1), (tuple(term for term in path if term[0] != k), -1):
            if row:
                scale = row[0][1]
                squares[tuple((i, c / scale) for i, c in row)] += sign * scale**2
    return {row: factor for row, factor in squares.items() if factor}
