"""Decides what a small singular value of the scaled G means.

It is one of three things. An equation is redundant, up to round-off or the model's rounding, and is
dropped. Or the mechanism is passing a singular position, where two of its branches cross, and the
equation's time derivative takes its place. Or the singular value stays small along the motion, and
the model has to say whether that is rounding.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
import sympy as sp

from kinegen.derive.algebra.dense import add_scaled, inverse_if, vector
from kinegen.derive.dynamics.constraints.equations import Equations, PerRow, RowsOut
from kinegen.derive.dynamics.constraints.partition import Partition, scaled_jacobian
from kinegen.derive.items.constraints import all_equations
from kinegen.derive.items.markers import Markers
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.operands import Condition, Entry, Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import Recorder, let, loop, note, require, round_off, unless
from kinegen.program.reductions import largest, root, total
from kinegen.program.routine import In, Routine
from kinegen.program.statements import Program
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.redundancy import BENT, RESIDUAL_GAIN

#: Singular values, in round-offs: the most that an exact redundancy leaves, and the least that can
#: be relied on.
_EXACT, _RELIABLE = 30, 100
#: The largest ratio of the scaled velocity residual to the scaled speed at which q̇ picks a branch.
_MOST_SLIP = 1e-2
#: The scaled step of the forward difference for Ġ: a fraction of the negligible singular value, and
#: for float32 a number of round-offs.
_STEP, _STEP_ROUND_OFFS = 0.1, 500
#: A change of the scaled G below this fraction of that step is noise.
_NOISE = 1e-5
#: The rows of Ġ that replace vanishing ones are scaled so that their largest entry is this.
_REPLACEMENT_SIZE = 0.3


def negligible_singular_value(tree: Tree) -> Scalar:
    return let(tree.redundancy.negligible + _RELIABLE * round_off())


def scaled_error(tree: Tree, residual: Array) -> Scalar:
    """The maximum norm of a residual, with each equation divided by its scale."""
    scale = tree.tables.equation_scale
    return largest(len(residual), lambda i: sp.Abs(residual[i] / scale[i], evaluate=False))


def scaled_length(tree: Tree, motion: Array) -> Scalar:
    scale = tree.tables.coordinate_scale
    return root(total(tree.nv, lambda k: let(motion[k] / scale[k]) ** 2))


def tolerance_at(equations: Equations, slip: Scalar = 0) -> Scalar:
    """The least singular value that counts towards the rank. It grows with the residual."""
    tree, error = equations.tree, scaled_error(equations.tree, equations.residual)
    uncertain = let(negligible_singular_value(tree) + RESIDUAL_GAIN * let(error + slip))
    return let(sp.Min(uncertain, tree.redundancy.distinct, evaluate=False))


def resolve_rank_deficiency(
    q: Array, qd: Array, equations: Equations, partition: Partition
) -> Scalar:
    """Factor G, after mending G and the bias at a singular position. Returns the tolerance used."""
    tree = partition.tree
    partition.factor(equations.G, tree.redundancy.distinct)
    note("Exactly at a singular position the remainder is zero, and only the rank tells.")
    has_remainder = partition.remainder > _EXACT * round_off()
    is_near_singular = let(has_remainder | (partition.rank() < _generic_rank(tree)))
    tolerance = stored("tolerance", [negligible_singular_value(tree)])
    with unless(~is_near_singular, is_rare=True):
        found = NearSingularRows(q, equations, partition).resolve(qd, is_near_singular)
        tolerance[0] = Select(is_near_singular, found, tolerance[0])
        remove_rounding(q, qd, equations.G, equations.bias, partition, tolerance[0])
    return tolerance[0]


def remove_rounding(
    q: Array, qd: Array, G: Array, b: Array, partition: Partition, tolerance: Scalar
) -> None:
    """Keep a rounded loop on its branch near a singular position, and factor G again.

    Least squares would leave the branch there, to reduce the residual that rounding leaves in the
    redundant equations. So those are found with the help of Ġ, and projected out of G and b.
    """
    threshold, is_needed = _rounding_bends_motion(partition)
    with unless(~is_needed, is_rare=True):
        limits = stored("limits", [Select(is_needed, 1, 0), threshold, tolerance])
        project_out_redundant(partition.tree, q, qd, limits, G, b)
        partition.factor(G, tolerance)


def _rounding_bends_motion(partition: Partition) -> tuple[Scalar, Condition]:
    """The singular value BENT √ε below which a rounding ε does so, and whether one is below it."""
    negligible = partition.tree.redundancy.negligible
    rounding = let(sp.Min(partition.remainder, negligible, evaluate=False))
    threshold = let(BENT * root(rounding))
    is_below = threshold * largest(partition.count, partition.inverse_sigma) > 1
    return threshold, let((rounding > _EXACT * round_off()) & is_below)


@Routine
def project_out_redundant(
    tree: Tree, q: Positions, qd: Rates, limits: Annotated[Array, In(3)], G: RowsOut, b: PerRow
) -> None:
    """Project G and b on to the range of G together with the Ġ of its near-singular rows."""
    is_needed, threshold, tolerance = limits.booleans[0], limits[1], limits[2]
    equations, partition = Equations(tree), Partition(tree)
    equations.evaluate(q, qd)
    partition.factor(G, threshold)
    G_dot, _ = NearSingularRows(q, equations, partition).change_along(qd, is_needed)
    with loop(0, len(G)) as i:
        partition.substitute(G_dot[i], zeros("no_right_side", partition.count))
        add_scaled(G_dot[i], 1, G[i])
    partition.factor(G_dot, tolerance)
    for matrix in G, b.reshaped(len(G), 1):
        partition.remove_redundant_part(matrix, is_needed)


@Routine
def require_one_branch(tree: Tree, q: Positions, qd: Rates) -> None:
    """Refuse a singular position: one at which Ġ adds to the rank, or rounding bends the motion."""
    equations, partition = Equations(tree), Partition(tree)
    equations.evaluate(q, qd)
    partition.factor(equations.G, tolerance_at(equations))
    own_rank, (_, is_bent) = partition.rank(), _rounding_bends_motion(partition)
    resolve_rank_deficiency(q, qd, equations, partition)
    require(~is_bent & (partition.rank() <= own_rank), Status.SINGULAR_POSITION)


class NearSingularRows:
    """The combinations of equations that the partition has dropped."""

    def __init__(self, q: Array, equations: Equations, partition: Partition) -> None:
        self.tree, self.q, self.equations, self.partition = partition.tree, q, equations, partition
        self.G, self.ahead = scratch("continued_G", *equations.G.shape), Equations(self.tree)
        self.G.copy_from(equations.G)

    def resolve(self, qd: Array, is_needed: Condition) -> Scalar:
        """Mend G and the bias, or refuse nearly redundant equations. Returns the tolerance."""
        tree, equations, partition = self.tree, self.equations, self.partition
        speed = scaled_length(tree, qd)
        slip = let(scaled_error(tree, equations.velocity_residual) / Select(speed > 0, speed, 1))
        tolerance = tolerance_at(equations, slip)
        self._follow_branch(qd, let(is_needed & (slip < _MOST_SLIP)))
        partition.factor(self.G, tree.redundancy.distinct)
        is_doubtful = let(partition.remainder > tolerance)
        with unless(~is_doubtful):
            rank_nearby = self._rank_nearby(is_doubtful)
            partition.factor(self.G, tolerance)
            require(~is_doubtful | (partition.rank() <= rank_nearby), Status.NEARLY_REDUNDANT)
        equations.G.flat.copy_from(self.G)
        return tolerance

    def _follow_branch(self, qd: Array, is_wanted: Condition) -> None:
        """Where a row of G passes through zero, G q̈ + bias = 0 no longer says which way to go.

        Its time derivative does: with the third derivative C of g along q̇, it is 3 Ġ q̈ + C = 0
        there. That leaves out the row times the jerk, which is small and on a straight branch zero.
        """
        note("At a singular position, an equation's time derivative takes its place.")
        partition, bias, ahead = self.partition, self.equations.bias, self.ahead.bias
        G_dot, gain = self.change_along(qd, is_wanted)
        c, scale = partition.right_side(bias), self.tree.tables.equation_scale
        C = vector("bias_change", len(bias), lambda i: gain * let(ahead[i] - bias[i]) / scale[i])
        partition.keep_redundant_part(C)
        with loop(0, len(bias)) as i:
            # With the dependent coordinates eliminated, the Ġ of a lasting redundancy is small too.
            known = partition.substitute(G_dot[i], c)
            bias.add_at(i, C[i] * scale[i] / 3 - known)
        note("The gain must not make an equation of what is left, if that is only round-off.")
        left = scaled_jacobian(self.tree, G_dot).flat
        most = largest(left.size, lambda n: sp.Abs(left[n], evaluate=False))
        add_scaled(self.G.flat, Select(most > gain * round_off(), 1, 0), G_dot.flat)

    def _rank_nearby(self, is_wanted: Condition) -> Scalar:
        note("The rank a little way along a generic motion that the constraints allow.")
        motion = vector("motion", self.tree.nv, self.tree.tables.generic_motion.__getitem__)
        self.partition.back_substitute(motion)
        G, _ = self.change_along(motion, is_wanted, advances_time=False)
        add_scaled(G.flat, 1, self.G.flat)
        self.partition.factor(G, self.tree.redundancy.distinct)
        return self.partition.rank()

    def change_along(
        self, velocity: Array, is_wanted: Condition, *, advances_time: bool = True
    ) -> tuple[Array, Scalar]:
        """The forward difference of these rows along a velocity, times a gain; and that gain."""
        tree, tables, settings = self.tree, self.tree.tables, self.tree.settings
        step = let(_STEP * tree.redundancy.negligible + _STEP_ROUND_OFFS * round_off())
        speed = scaled_length(tree, velocity)
        interval = let(step * inverse_if(speed > 0, speed))
        displacement = vector("displacement", tree.nv, lambda k: interval * velocity[k])
        manifold.integrate(tree, self.q, displacement, q_ahead := scratch("q_ahead", len(self.q)))
        if advances_time and settings.time.size:
            settings = settings.copy("settings_ahead")
            settings.time[0] = tree.settings.time[0] + interval
        self.ahead.evaluate(q_ahead, velocity, using=settings)

        changes, G = scratch("changes", tree.nv, len(self.G)), scratch("G_dot", *self.G.shape)
        with loop(0, len(G)) as i, loop(0, tree.nv) as k:
            change = let(self.ahead.G[i][k] - self.equations.G[i][k])
            changes[k][i] = change * tables.coordinate_scale[k] / tables.equation_scale[i]
        most = largest(changes.size, lambda n: sp.Abs(changes.flat[n], evaluate=False))
        gain = let(_REPLACEMENT_SIZE * inverse_if(is_wanted & (most > _NOISE * step), most))
        with loop(0, tree.nv) as k:
            self.partition.keep_redundant_part(changes[k])
            with loop(0, len(G)) as i:
                units = tables.equation_scale[i] / tables.coordinate_scale[k]
                G[i][k] = gain * changes[k][i] * let(units)
        return G, gain


def _generic_rank(tree: Tree) -> int:
    """The rank of G at a random position and the default settings, found while deriving.

    Rows that vary in time do not count, and with flexible bodies, which need loops, it is zero.
    """
    if tree.flexible:
        return 0
    scales, settings = tree.redundancy, tree.settings
    q = np.random.default_rng(0).uniform(0.2, 0.8, tree.sizes["nq"])
    for _, body in tree.owners:
        if body.joint.position_count == body.joint.velocity_count:
            own = slice(body.drive.position, body.drive.position + body.joint.position_count)
            q[own] *= [scales.coordinate_scales[k] for k in body.coordinates]
    # Numbers stand for the inputs, so the derivation folds into numbers.
    recorder = Recorder(Program("generic_rank"))
    defaults = enumerate(settings.layout.defaults[: settings.layout.time.start])
    recorder.given = {Entry(settings.all.buffer, i): constant(value) for i, value in defaults}
    with recorder.active():
        equations = all_equations(Markers(tree, [*map(constant, q)], [constant(0)] * tree.nv))
        G = [[let(equation.G.entries.get(k, 0)) for k in range(tree.nv)] for equation in equations]
    G = [row if all(entry.is_Number for entry in row) else [0] * tree.nv for row in G]
    scaled = np.array(G, float) * scales.coordinate_scales / np.c_[[*scales.equation_scales]]
    return int(np.linalg.matrix_rank(scaled, tol=scales.distinct))
