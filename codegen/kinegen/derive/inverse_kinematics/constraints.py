"""The constraints' residuals, as further rows of the least-squares problem."""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations, constraint_equations
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.inverse_kinematics.normal_equations import NormalEquations
from kinegen.derive.inverse_kinematics.ranges import HUGE
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.frames import exact
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.items.constraints import FrameJoint
from kinegen.program.arrays import Array, Table, chain, scratch, stored, zeros
from kinegen.program.iteration import iterate
from kinegen.program.operands import Condition, Entry, Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import Recorder, let, loop, note, unless
from kinegen.program.reductions import largest, total
from kinegen.program.statements import Program
from kinegen_runtime.package.abi import Status

#: The weight w of the residual w (u - v) between a joint's axes. For w > 1, a joint that is half a
#: turn out is a maximum of the cost, though its own equations hold there.
_ALIGNING_WEIGHT = 2.0
#: Above this cosine between the axes, that residual is left out: the joint's own equations suffice.
_ALIGNED = 0.9


class _Axis(NamedTuple):
    """An axis that the two markers of a joint keep parallel."""

    ends: tuple[str, ...]
    number: int

    def cosine(self, at: Configuration) -> Scalar:
        places = (at.tree.targets[end] for end in self.ends)
        frames = (at.pose(p.body).then(exact(p.offset)) for p in places)
        first, second = (frame.R.column(self.number) for frame in frames)
        return let(first.dot(second))


def add_constraints(
    world: World, q: Array, alignment: Array, units: Array, equations: NormalEquations
) -> list[Scalar]:
    """`alignment` has the cosine, 1 or -1, that each parallel axis should have, or 0 for either.

    Returns the sum of the squared residuals, scaled and in their own units, and the violation: the
    largest scaled residual that has to vanish.
    """
    tree, count = world.tree, world.tree.sizes["rows"]
    rows = scratch("rows", count + 3 * len(alignment), tree.nv)
    errors, scale = scratch("errors", len(rows)), tree.tables.equation_scale
    constraints, is_defined = _evaluate(tree, q)
    with loop(0, count) as i:
        per_scale = let(1 / scale[i])
        errors[i] = -constraints.residual[i] * per_scale
        with loop(0, tree.nv) as k:
            rows[i][k] = constraints.gradient[i][k] * per_scale * units[k]
    residual = rank.scaled_error(tree, constraints.residual)
    _drop_redundant(constraints, residual, rows[:count], errors[:count])
    squares = total(count, lambda i: let(errors[i] * scale[i]) ** 2)
    if len(alignment):
        _align(world, alignment, units, rows[count:], errors[count:])
    equations.add_rows(rows, errors)
    violation = largest(len(errors), lambda i: sp.Abs(errors[i], evaluate=False))
    is_inconsistent = residual > rank.negligible_singular_value(tree)
    violation = Select(is_inconsistent, residual + violation, violation)
    cost = total(len(errors), lambda i: errors[i] ** 2)
    is_defined &= cost >= 0  # False for NaN.
    return [let(Select(is_defined, x, HUGE)) for x in (cost, squares, violation)]


def intended_alignment(tree: Tree, q0: Array) -> list[Scalar]:
    """1 for each parallel axis, except that those opposed in the neutral position stay as in q0."""
    axes, recorder = parallel_axes(tree), Recorder(Program("reference"))
    for index, value in enumerate(tree.settings.layout.defaults):
        recorder.given[Entry(tree.settings.all.buffer, index)] = constant(value)
    with recorder.active():
        reference = Configuration(tree, list(map(constant, tree.layout.neutral)))
        cosines = [float(axis.cosine(reference)) for axis in axes]
    opposed, start = 2 * tree.redundancy.farthest_start**2 - 1, Configuration(tree, q0)
    return [
        Select(axis.cosine(start) > 0, 1, -1) if cosine < opposed else 1
        for axis, cosine in zip(axes, cosines, strict=True)
    ]


def parallel_axes(tree: Tree) -> list[_Axis]:
    joints = (item for item in tree.constraints if isinstance(item, FrameJoint))
    return [_Axis(tuple(joint.ends), number) for joint in joints for number in joint.parallel_axes]


def _evaluate(tree: Tree, q: Array) -> tuple[Equations, Condition]:
    """The equations, and whether they are defined. A lane in which they are not stops no other."""
    constraints, rest = Equations(tree), zeros("rest", tree.nv)
    if not constraint_equations.program(tree).can_fail:
        constraints.evaluate(q, rest)
        return constraints, sp.true
    status = scratch("failure", 1)
    for array in constraints.residual, constraints.gradient:
        array.clear()
    with iterate(1, Status.OK, status=status):
        constraints.evaluate(q, rest)
    return constraints, ~status.booleans[0]


def _drop_redundant(constraints: Equations, residual: Scalar, rows: Array, errors: Array) -> None:
    """Project the rows on to the independent equations. Reducing the residuals that rounding leaves
    in the others would drag q along the mechanism, to wherever they happen to cancel.
    """
    note("Near the constraints, leave out their redundant directions.")
    is_near = let(residual < constraints.tree.redundancy.farthest_start)
    with unless(~is_near):
        partition = Partition(constraints.tree)
        partition.factor(constraints.gradient, rank.tolerance_at(constraints))
        for matrix in rows, errors.reshaped(len(rows), 1):
            partition.remove_redundant_part(matrix, is_near, is_scaled=True)


def _align(world: World, alignment: Array, units: Array, rows: Array, errors: Array) -> None:
    note(
        "A joint's equations also hold half a turn out, so add the residuals w (u - v) of its axes."
    )
    tree, tables, axes = world.tree, world.tree.tables, parallel_axes(world.tree)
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
    with loop(0, len(alignment)) as n:
        u, v = (world.pose(bodies[2 * n + i]).R @ Vector(directions[2 * n + i]) for i in (0, 1))
        u, v = u.bound(), (v * alignment[n]).bound()
        weight = let(Select(u.dot(v) < _ALIGNED, _ALIGNING_WEIGHT * alignment[n] ** 2, 0))
        ends = stored("ends", [*(u * -weight), *(v * weight)]).reshaped(2, 3)
        errors.reshaped(len(alignment), 3)[n].write((u - v) * weight)
        with (
            loop(0, 2) as end,
            chain(tables.last_column[bodies[2 * n + end]], tables.previous) as j,
        ):
            k = tables.coordinate[j]
            for axis, rate in enumerate(world.S(j).angular.cross(Vector(ends[end])) * units[k]):
                rows[3 * n + axis].add_at(k, rate)
