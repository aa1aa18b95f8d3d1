"""Affine actuators, and the damping that a step takes implicitly."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.soft.columns import columns_to
from kinegen.derive.soft.joint_rows import EQUALITY, Rows
from kinegen.derive.soft.rows import Source
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Damper, Range, Scene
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
        if rate and _is_along_one_branch(tree, rate):
            scale = rate[0][1] or 1
            parts[tuple((k, c / scale) for k, c in rate)].append((scale**2, origin))
    for row, origins in parts.items():
        yield Source(EQUALITY, [tuple(k for k, _ in row)], partial(_damping, row, origins))


def _damping(row: Rate, origins: list[tuple[float, Damper | int]], at: Damped, rows: Rows) -> None:
    damping = sum(
        factor * (at.dampings[origin] if isinstance(origin, int) else at.tree.value(origin.damping))
        for factor, origin in origins
    )
    J = [coefficient for _, coefficient in row]
    rows(0).write([J], [-dot(J, [at.a[k] for k, _ in row])], at.dt * let(damping))


def _is_along_one_branch(tree: Tree, rate: Rate) -> bool:
    """MuJoCo leaves damping explicit if it would couple coordinates that M does not."""
    coordinates, coordinate = {k for k, _ in rate}, tree.tables.coordinate
    paths = (columns_to(tree, j) for j in range(tree.sizes["columns"]))
    return any(coordinates <= {coordinate[j] for j in path} for path in paths)
