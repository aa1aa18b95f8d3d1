"""The constraints, as rows of the search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations, constraint_equations
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.search.flags import HUGE, choose, is_positive
from kinegen.derive.search.normal_equations import NormalEquations
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.items.constraints import FrameJoint
from kinegen.program.arrays import Array, Table, chain, scratch, stored, zeros
from kinegen.program.iteration import iterate
from kinegen.program.operands import Entry, Scalar, constant
from kinegen.program.recorder import Recorder, let, loop, note, unless
from kinegen.program.reductions import largest, total
from kinegen.program.statements import Program
from kinegen_runtime.package.abi import Status

#: Above one, a flipped joint is a maximum of its misalignment and its equations together.
_ALIGNING_WEIGHT = 2.0
#: From this cosine on, a joint's own equations finish drawing its axes together.
_ALIGNED = 0.9


class Gap(NamedTuple):
    #: The sum of the squared residuals, scaled and in their own units.
    cost: Scalar
    squares: Scalar
    #: The largest scaled residual that has to vanish.
    largest: Scalar


class _Axis(NamedTuple):
    """One that the two markers of a joint keep parallel."""

    ends: tuple[str, ...]
    number: int

    def cosine(self, at: Configuration) -> Scalar:
        places = (at.tree.targets[end] for end in self.ends)
        frames = (at.pose(p.body).then(Pose.of(flat_pose(p)).transform) for p in places)
        first, second = (frame.R.column(self.number) for frame in frames)
        return let(first.dot(second))


def add_constraints(
    world: World, q: Array, senses: Array, units: Array, equations: NormalEquations
) -> Gap:
    """`senses` has the cosine that each parallel axis should have, or zero for either."""
    tree, count = world.tree, world.tree.sizes["rows"]
    rows = scratch("rows", count + 3 * len(senses), tree.nv)
    errors, scale = scratch("errors", len(rows)), tree.tables.equation_scale
    constraints, failure = _evaluate(tree, q)
    with loop(0, count) as i:
        per_scale = let(1 / scale[i])
        errors[i] = -constraints.residual[i] * per_scale
        with loop(0, tree.nv) as k:
            rows[i][k] = constraints.gradient[i][k] * per_scale * units[k]
    missed = rank.scaled_error(tree, constraints.residual)
    _drop_redundant(tree, constraints.gradient, missed, rows[:count], errors[:count])
    squares = total(count, lambda i: let(errors[i] * scale[i]) ** 2)
    if len(senses):
        _align(world, senses, units, rows[count:], errors[count:])
    equations.add_rows(rows, errors)
    gap = largest(len(errors), lambda i: sp.Abs(errors[i], evaluate=False))
    gap = choose(missed - rank.negligible_weight(tree), missed + gap, gap)
    cost = total(len(errors), lambda i: errors[i] ** 2)
    is_defined = choose(failure, 0, is_positive(1 + cost))
    return Gap(*(choose(is_defined, value, HUGE) for value in (cost, squares, gap)))


def meant_senses(tree: Tree, q0: Array) -> list[Scalar]:
    """Axes are meant to agree. Those that are opposed in the model's reference stay as in q0."""
    axes, recorder = list(_parallel_axes(tree)), Recorder(Program("reference"))
    for setting in tree.settings.layout:
        for index, value in enumerate(setting.defaults, start=setting.start):
            recorder.given[Entry(tree.settings.all.buffer, index)] = constant(value)
    with recorder.active():
        reference = Configuration(tree, list(map(constant, tree.layout.neutral)))
        cosines = [float(axis.cosine(reference)) for axis in axes]
    opposed, start = 2 * tree.redundancy.farthest_start**2 - 1, Configuration(tree, q0)
    return [
        choose(axis.cosine(start), 1, -1) if cosine < opposed else 1
        for axis, cosine in zip(axes, cosines, strict=True)
    ]


def sense_count(tree: Tree) -> int:
    return len(list(_parallel_axes(tree)))


def _parallel_axes(tree: Tree) -> Iterator[_Axis]:
    for item in tree.constraints:
        if isinstance(item, FrameJoint):
            yield from (_Axis(tuple(item.ends), number) for number in item.parallel_axes)


def _evaluate(tree: Tree, q: Array) -> tuple[Equations, Scalar]:
    """With a status, so that a lane in which the equations are not defined stops no other."""
    constraints, rest = Equations(tree), zeros("rest", tree.nv)
    if not constraint_equations.program(tree).can_fail:
        constraints.evaluate(q, rest)
        return constraints, 0
    status = scratch("failure", 1)
    for array in constraints.residual, constraints.gradient:
        array.clear()
    with iterate(1, Status.OK, status=status):
        constraints.evaluate(q, rest)
    return constraints, status[0]


def _drop_redundant(tree: Tree, G: Array, missed: Scalar, rows: Array, errors: Array) -> None:
    """To close those directions, the search would slide along the mechanism to wherever its
    rounding happens to cancel.
    """
    note("Near the constraints, leave out their redundant directions.")
    is_near = is_positive(tree.redundancy.farthest_start - missed)
    with unless(1 - is_near):
        partition, part = Partition(tree), scratch("part", len(rows))
        partition.factor(G, rank.resolution(tree, missed))
        for matrix in rows, errors.reshaped(len(rows), 1):
            with loop(0, matrix.shape[1]) as k:
                with loop(0, len(rows)) as i:
                    part[i] = matrix[i][k]
                partition.keep_redundant_part(part)
                with loop(0, len(rows)) as i:
                    matrix[i].add_at(k, choose(is_near, -part[i], 0))


def _align(world: World, senses: Array, units: Array, rows: Array, errors: Array) -> None:
    note("A joint's equations also hold half a turn out, so draw its axes together.")
    tree, tables, axes = world.tree, world.tree.tables, list(_parallel_axes(world.tree))
    places = [(tree.targets[end], axis.number) for axis in axes for end in axis.ends]
    bodies = Table(
        "parallel_body",
        "The two bodies of each axis that a joint keeps parallel.",
        [place.body for place, _ in places],
        noun="body",
    )
    directions = Table(
        "parallel_direction",
        "That axis in each of them.",
        [place.offset[:3, number] for place, number in places],
    )
    rows.clear()
    with loop(0, len(senses)) as n:
        u, v = (world.pose(bodies[2 * n + i]).R @ Vector(directions[2 * n + i]) for i in (0, 1))
        u, v = u.bound(), (v * senses[n]).bound()
        weight = choose(_ALIGNED - u.dot(v), _ALIGNING_WEIGHT * senses[n] ** 2, 0)
        ends = stored("ends", [*(u * -weight), *(v * weight)]).reshaped(2, 3)
        errors.reshaped(len(senses), 3)[n].write((u - v) * weight)
        with (
            loop(0, 2) as end,
            chain(tables.last_column[bodies[2 * n + end]], tables.previous) as j,
        ):
            k = tables.coordinate[j]
            for axis, rate in enumerate(world.S(j).angular.cross(Vector(ends[end])) * units[k]):
                rows[3 * n + axis].add_at(k, rate)
