"""Decides what to make of constraint equations of little weight.

Such an equation is one of three things. It repeats the others, up to round-off or the model's
rounding, and is dropped. Or the mechanism is passing a singular position, where two of its branches
cross, and the equation's rate takes its place. Or it stays light along the motion, and the model
has to say whether that is rounding.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.dynamics.constraints.equations import Equations, PerRow, RowsOut
from kinegen.derive.dynamics.constraints.generic_rank import generic_rank
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, require, round_off, unless
from kinegen.program.reductions import largest, root, total
from kinegen.program.routine import In, Routine
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.redundancy import BENT

#: Weights, in round-offs: what an exact redundancy leaves, and the least that can be relied on.
_EXACT, _RELIABLE = 30, 100
#: Some loops, such as Bricard's, are redundant only on their constraints. Off them, a redundant
#: equation weighs up to this many times the scaled error.
_CURVATURE = 10
#: A velocity that misses the constraints by more than this part of itself follows no branch.
_MOST_SLIP = 1e-2
#: The scaled displacement over which rates are differenced: this part of a negligible weight, and
#: for the sake of single precision this many round-offs.
_AHEAD, _AHEAD_ROUND_OFFS = 0.1, 500
#: A change of G that is smaller than this part of the displacement is noise.
_STILL = 1e-5
#: What an equation weighs when its rate, at the largest there is, takes its place.
_RATE_WEIGHT = 0.3


def negligible_weight(tree: Tree) -> Scalar:
    return let(tree.redundancy.negligible + _RELIABLE * round_off())


def scaled_error(tree: Tree, residual: Array) -> Scalar:
    """The largest entry of a residual, each beside its equation's scale."""
    scale = tree.tables.equation_scale
    return largest(len(residual), lambda i: sp.Abs(residual[i] / scale[i], evaluate=False))


def scaled_length(tree: Tree, motion: Array) -> Scalar:
    scale = tree.tables.coordinate_scale
    return root(total(tree.nv, lambda k: let(motion[k] / scale[k]) ** 2))


def resolution(tree: Tree, error: Scalar) -> Scalar:
    """The least weight that counts, in a state that misses its constraints by a scaled error."""
    unsure = let(negligible_weight(tree) + _CURVATURE * error)
    return let(sp.Min(unsure, tree.redundancy.distinct, evaluate=False))


def settle(tree: Tree, q: Array, qd: Array, equations: Equations, partition: Partition) -> Scalar:
    """Partition G q̈ + bias = 0, after mending both at a singular position.

    Returns the least weight that counted.
    """
    partition.factor(equations.G, tree.redundancy.distinct)
    has_light_rows = let(partition.remainder - _EXACT * round_off())
    note("Exactly at a singular position, an equation weighs nothing, and only the rank tells.")
    has_light_rows = let(Select(generic_rank(tree) - 0.5 - partition.rank(), 1, has_light_rows))
    least = stored("least", [negligible_weight(tree)])
    with unless(-has_light_rows, is_rare=True):
        found = _LightRows(tree, q, equations, partition).settle(qd, has_light_rows)
        least[0] = Select(has_light_rows, found, least[0])
        straighten(q, qd, equations.G, equations.bias, partition, least[0])
    return least[0]


def straighten(
    q: Array, qd: Array, G: Array, error: Array, partition: Partition, least: Scalar
) -> None:
    """Keep a rounded loop on its branch beside a singular position, and partition G again.

    Least squares would leave the branch there, to lessen what rounding leaves of the redundant
    equations. So those are told by the light rows' rates, and are taken out of G and the error.
    """
    tree, (bent, is_needed) = partition.tree, _bending(partition)
    with unless(Select(is_needed, 0, 1), is_rare=True):
        drop_rounding(tree, q, qd, stored("limits", [is_needed, bent, least]), G, error)
        partition.factor(G, least)


def _bending(partition: Partition) -> tuple[Scalar, Scalar]:
    """The weight below which rounding bends the motion, and a positive number if a row has less."""
    limit = partition.tree.redundancy.negligible
    rounding = let(sp.Min(partition.remainder, limit, evaluate=False))
    bent = let(BENT * root(rounding))
    excess = let(bent * largest(partition.count, partition.inverse_weight) - 1)
    return bent, let(Select(rounding - _EXACT * round_off(), excess, 0))


@Routine
def drop_rounding(
    tree: Tree,
    q: Positions,
    qd: Rates,
    limits: Annotated[Array, In(3)],
    G: RowsOut,
    error: PerRow,
) -> None:
    """Take out of some equations what neither they nor their rates account for."""
    (is_needed, bent, least), tables = limits, tree.tables
    equations, partition = Equations(tree), Partition(tree)
    equations.evaluate(q, qd)
    partition.factor(G, bent)
    rates, _ = _LightRows(tree, q, equations, partition).light_rates(qd, 1, is_needed)
    with loop(0, len(G)) as i:
        partition.substitute(rates[i], zeros("no_targets", partition.count))
        with loop(0, tree.nv) as k:
            rates[i].add_at(k, G[i][k])
    partition.factor(rates, least)
    part = scratch("part", len(G))
    for matrix in G, error.reshaped(len(G), 1):
        with loop(0, matrix.shape[1]) as k:
            with loop(0, len(G)) as i:
                part[i] = matrix[i][k] / tables.equation_scale[i]
            partition.keep_redundant_part(part)
            with loop(0, len(G)) as i:
                matrix[i].add_at(k, Select(is_needed, -part[i] * tables.equation_scale[i], 0))


@Routine
def require_one_branch(tree: Tree, q: Positions, qd: Rates) -> None:
    """Refuse a state in which an equation has too little weight left to say anything."""
    equations, partition = Equations(tree), Partition(tree)
    equations.evaluate(q, qd)
    partition.factor(equations.G, resolution(tree, scaled_error(tree, equations.residual)))
    own_rank, (_, is_bent) = partition.rank(), _bending(partition)
    settle(tree, q, qd, equations, partition)
    require(Select(is_bent, 0, 0.5 + own_rank - partition.rank()), Status.SINGULAR_POSITION)


class _LightRows:
    def __init__(self, tree: Tree, q: Array, equations: Equations, partition: Partition) -> None:
        self.tree, self.q, self.equations, self.partition = tree, q, equations, partition
        self.G, self.ahead = scratch("continued_G", *equations.G.shape), Equations(tree)
        self.G.copy_from(equations.G)

    def settle(self, qd: Array, is_needed: Scalar) -> Scalar:
        tree, equations, partition = self.tree, self.equations, self.partition
        speed = scaled_length(tree, qd)
        slip = let(scaled_error(tree, equations.velocity_residual) / let(Select(speed, speed, 1)))
        least = resolution(tree, let(scaled_error(tree, equations.residual) + slip))
        self._follow_branch(qd, let(Select(is_needed, _MOST_SLIP - slip, 0)))
        partition.factor(self.G, tree.redundancy.distinct)
        is_doubtful = let(partition.remainder - least)
        with unless(-is_doubtful):
            rank_nearby = self._rank_nearby(is_doubtful)
            partition.factor(self.G, least)
            lost = let(partition.rank() - rank_nearby)
            require(Select(is_doubtful, 0.5 - lost, 1), Status.NEARLY_REDUNDANT)
        equations.G.flat.copy_from(self.G)
        return least

    def _follow_branch(self, qd: Array, is_wanted: Scalar) -> None:
        """Where a row of G passes through zero, G q̈ + bias = 0 no longer says which way to go.

        Its time derivative does: with the third derivative C of g along q̇, it is 3 Ġ q̈ + C = 0
        there. That leaves out the row times the jerk, which is small and on a straight branch zero.
        """
        note("At a singular position, an equation's rate takes its place.")
        partition, scale, bias = (
            self.partition,
            self.tree.tables.equation_scale,
            self.equations.bias,
        )
        rates, gain = self.light_rates(qd, 1, is_wanted)
        targets, bias_rates = partition.targets(bias), scratch("bias_rates", len(bias))
        with loop(0, len(bias)) as i:
            bias_rates[i] = gain * let(self.ahead.bias[i] - bias[i]) / scale[i]
        partition.keep_redundant_part(bias_rates)
        with loop(0, len(bias)) as i:
            # Without the other equations in it, the rate of a lasting redundancy stays light.
            known = partition.substitute(rates[i], targets)
            bias.add_at(i, bias_rates[i] * scale[i] / 3 - known)
            with loop(0, self.tree.nv) as k:
                self.G[i].add_at(k, rates[i][k])

    def _rank_nearby(self, is_wanted: Scalar) -> Scalar:
        """The rank a little way along some motion that the mechanism has."""
        note("Does the equation gain weight along a motion in no special direction?")
        motion = scratch("motion", self.tree.nv)
        with loop(0, self.tree.nv) as k:
            motion[k] = self.tree.tables.generic_motion[k]
        self.partition.complete(motion)
        G, _ = self.light_rates(motion, 0, is_wanted)
        with loop(0, G.size) as n:
            G.flat.add_at(n, self.G.flat[n])
        self.partition.factor(G, self.tree.redundancy.distinct)
        return self.partition.rank()

    def light_rates(self, velocity: Array, pace: int, is_wanted: Scalar) -> tuple[Array, Scalar]:
        """How G's light rows change just ahead, magnified, and by how much that is.

        The pace is the rate of the time along the way.
        """
        tree, tables = self.tree, self.tree.tables
        distance = let(_AHEAD * tree.redundancy.negligible + _AHEAD_ROUND_OFFS * round_off())
        speed = scaled_length(tree, velocity)
        interval = let(Select(speed, distance / let(Select(speed, speed, 1)), 0))
        displacement, q_ahead = scratch("displacement", tree.nv), scratch("q_ahead", len(self.q))
        with loop(0, tree.nv) as k:
            displacement[k] = interval * velocity[k]
        manifold.integrate(tree, self.q, displacement, q_ahead)
        settings = tree.settings
        if pace and settings.time.size:
            settings = settings.copy("settings_ahead")
            settings.time[0] = tree.settings.time[0] + pace * interval
        self.ahead.evaluate(q_ahead, velocity, using=settings)

        changes, G = scratch("changes", tree.nv, len(self.G)), scratch("rates", *self.G.shape)
        with loop(0, len(G)) as i, loop(0, tree.nv) as k:
            change = let(self.ahead.G[i][k] - self.equations.G[i][k])
            changes[k][i] = change * tables.coordinate_scale[k] / tables.equation_scale[i]
        most = largest(changes.size, lambda n: sp.Abs(changes.flat[n], evaluate=False))
        is_moving = let(Select(is_wanted, most - _STILL * distance, 0))
        gain = let(Select(is_moving, _RATE_WEIGHT / let(Select(is_moving, most, 1)), 0))
        with loop(0, tree.nv) as k:
            self.partition.keep_redundant_part(changes[k])
            with loop(0, len(G)) as i:
                units = tables.equation_scale[i] / tables.coordinate_scale[k]
                G[i][k] = gain * changes[k][i] * let(units)
        return G, gain
