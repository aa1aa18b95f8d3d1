"""The errors e of frames relative to their goals, and the Jacobian J = -∂e/∂q."""

from __future__ import annotations

import itertools
import operator
from typing import NamedTuple

import numpy as np
import sympy as sp

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Matrix, Vector, dot
from kinegen.derive.inverse_kinematics.normal_equations import NormalEquations
from kinegen.derive.inverse_kinematics.ranges import HUGE
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, Targets, chain, scratch, stored, zeros
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, round_off
from kinegen_runtime.package.inverse_kinematics import Goal

#: The coefficients of x / sin x in powers of 1 - cos x. The error is below 1e-10 up to x = π/4.
_SERIES = list(itertools.accumulate((n / (2 * n + 1) for n in range(1, 12)), operator.mul))


class Errors(NamedTuple):
    #: The sum of the squared errors, with their weights and without.
    cost: Scalar
    squares: Scalar
    #: Whether all are within their tolerances.
    is_met: Condition


def largest_weight(targets: Targets, goals: Array) -> Scalar:
    largest = stored("largest", [1 / HUGE])
    with loop(0, targets.count) as n, loop(0, 6) as axis:
        largest[0] = sp.Max(goals[n][Goal.WEIGHTS + axis], largest[0], evaluate=False)
    return largest[0]


def add_goals(
    world: World,
    targets: Targets,
    goals: Array,
    weight_scale: Scalar,
    tolerances: tuple[Scalar, Scalar],
    units: Array,
    equations: NormalEquations,
) -> Errors:
    """Add six rows for each goal. `units` scales J's columns. The angle's tolerance is first."""
    tables, sums, is_met = world.tree.tables, zeros("sums", 2), stored("is_met", [1])
    columns = (zeros if world.tree.flexible else scratch)("columns", len(units), 6)
    with loop(0, targets.count) as n:
        goal, body = goals[n], tables.target_body[targets[n]]
        note("The goal's error, along the axes of its weights.")
        here = world.pose(body).then(Pose.of(goal[Goal.OFFSET :][:12]).transform)
        rows = [list(row) for row in goal[Goal.DESIRED :][:12].reshaped(3, 4)]
        R, p = Matrix(row[:3] for row in rows), Vector(row[3] for row in rows)
        turn, turn_jacobian = rotation_error(R.times(here.R.T).bound())
        shift = (p - world.origin).bound() - here.p
        in_goal_axes = goal.booleans[Goal.IN_GOAL_AXES]
        axes = Matrix.of(lambda i, j: let(Select(in_goal_axes, R[j, i], int(i == j))))
        errors = [*(axes @ turn).bound(), *(axes @ shift).bound()]
        weights = [let(weight_scale * weight) for weight in goal[Goal.WEIGHTS :][:6]]
        weighted = [let(w * error) for w, error in zip(weights, errors, strict=True)]

        given = goal[Goal.WEIGHTS :][:6].booleans
        counted = [let(Select(given[axis], error, 0)) for axis, error in enumerate(errors)]
        squares = [let(dot(part, part)) for part in (counted[:3], counted[3:])]
        noise = (
            round_off() ** 2,
            round_off() ** 2 * let(chain_length(world.tree) ** 2 + p.dot(p)) / 4,
        )
        for square, tolerance, least in zip(squares, tolerances, noise, strict=True):
            is_met[0] = Select((square < tolerance**2) | (square < least), is_met[0], 0)
        sums.add([dot(weighted, weighted), sum(squares)])

        note("The weighted Jacobian, with a column for each coordinate that moves the frame.")
        by_turn = _scaled_rows(axes.times(turn_jacobian), weights[:3])
        by_shift = _scaled_rows(axes, weights[3:])
        for k in equations.moving(body):
            columns[k].clear()
        with chain(tables.last_column[body], tables.previous) as j:
            k = tables.coordinate[j]
            S = world.S(j).at(here.p) * units[k]
            columns[k].add([*(by_turn @ S.angular), *(by_shift @ S.linear)])
        equations.add_frame(body, columns, weighted)
    return Errors(sums[0], sums[1], is_met.booleans[0])


def rotation_error(R: Matrix) -> tuple[Vector, Matrix]:
    """The rotation vector e of R, and the Jacobian E in log(R·exp(-δ)) ≈ e - E δ.

    With R's quaternion (v, w), e is 2 s v, where s is the half angle over its sine. A series gives
    that, since the C library would take an arc tangent one lane at a time.
    """
    turn = Quaternion.of_matrix(R)
    v, w = turn.v, turn.w
    cosine = let(sp.sqrt(let((1 + w) / 2)))
    terms, power = [1, *_SERIES], let(1 - cosine)
    while len(terms) > 1:  # Estrin's scheme, in which few products wait for one another.
        pairs = itertools.zip_longest(terms[::2], terms[1::2], fillvalue=0)
        terms, power = [let(low + power * high) for low, high in pairs], let(power**2)
    s = let(terms[0] * let(1 / cosine))
    along = let(let(1 - s * w) * let(1 / let(v.dot(v) + round_off() ** 2)))
    half = (v * s).bound()
    outer = Matrix((v * let(along * entry)) for entry in v)
    return (half * 2).bound(), (Matrix.scaling(s * w) + Matrix.skew(half) + outer).bound()


def chain_length(tree: Tree) -> float:
    """The length of the longest chain. The round-off in a position is proportional to it."""
    lengths = [0.0]
    for _, body in tree.outward:
        lengths.append(lengths[body.parent] + float(np.linalg.norm(body.origin[:3, 3])))
    return float(f"{max(lengths):.2g}")


def _scaled_rows(matrix: Matrix, scales: list[Scalar]) -> Matrix:
    return Matrix(row * scale for row, scale in zip(matrix.rows, scales, strict=True)).bound()
