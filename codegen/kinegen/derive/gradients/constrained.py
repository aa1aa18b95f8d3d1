"""The adjoints of motion under constraints and contacts.

A change of the inputs leaves errors in M x + Gᵀλ + f = 0 and G x + b = 0, which dx and dλ cancel.
That system is symmetric, so cancelling the adjoints of x and λ gives those of the errors. This is
the transpose of `derivatives.constrained`.
"""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.derive.derivatives.constrained import keep_independent_part
from kinegen.derive.dynamics import contact
from kinegen.derive.dynamics.constraints.equations import constraint_equations
from kinegen.derive.dynamics.constraints.gauss import least_multipliers
from kinegen.derive.dynamics.constraints.saddle import Saddle
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.inverse_dynamics import (
    inverse_dynamics,
    missing_efforts,
    rigid_efforts,
)
from kinegen.derive.items.contacts import contact_equations, row_owners
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note
from kinegen.program.reductions import total
from kinegen.program.routine import Routine


@dataclass(frozen=True)
class Solution:
    saddle: Saddle
    b: Array
    x: Array
    multipliers: Array

    def pull_back(self, bar: Adjoints, x_bar: Array, multipliers_bar: Array | None = None) -> Array:
        """Add to the adjoint of G, and replace that of x by that of f. Returns that of b."""
        saddle, x, multipliers = self.saddle, self.x, self.multipliers
        if multipliers_bar is None:
            keep_independent_part(saddle, multipliers)
            b_bar = zeros("errors_bar", saddle.count)
        else:
            self._turn_multipliers(bar, b_bar := multipliers_bar)
        saddle.cancel(x_bar, b_bar)
        keep_independent_part(saddle, b_bar)
        self._turn_conflicts(bar, b_bar)
        note("G meets the multipliers in the first error, and the motion in the second.")
        with loop(0, saddle.count) as r, loop(0, len(x)) as k:
            bar(saddle.G)[r].add_at(k, multipliers[r] * x_bar[k] + b_bar[r] * x[k])
        return b_bar

    def _turn_multipliers(self, bar: Adjoints, multipliers_bar: Array) -> None:
        """The least λ is some G μ. Across the range of G it changes only as that range turns."""
        saddle, G = self.saddle, self.saddle.G
        with saddle.if_irregular():
            pushed, within = scratch("pushed", len(self.x)), scratch("within", saddle.count)
            with loop(0, len(pushed)) as k:
                pushed[k] = total(saddle.count, lambda r: G[r][k] * multipliers_bar[r])
            least_multipliers(saddle.partition, pushed, within)
            mu = self._motion_for(self.multipliers)
            with loop(0, saddle.count) as r:
                across = let(multipliers_bar[r] - within[r])
                multipliers_bar.add_at(r, Select(saddle.is_regular, 0, -across))
                with loop(0, len(mu)) as k:
                    bar(G)[r].add_at(k, Select(saddle.is_regular, 0, across * mu[k]))

    def _turn_conflicts(self, bar: Adjoints, b_bar: Array) -> None:
        """Rows that conflict leave a miss e, and Gᵀe has to stay zero."""
        saddle, G, scale = self.saddle, self.saddle.G, self.saddle.tree.tables.equation_scale
        with saddle.if_irregular():
            weighted = scratch("weighted", saddle.count)
            with loop(0, saddle.count) as r:
                weighted[r] = b_bar[r] * scale[r] ** 2
            z = self._motion_for(weighted)
            with loop(0, saddle.count) as r:
                miss = let(self.b[r] + total(len(z), lambda k: G[r][k] * self.x[k])) / scale[r] ** 2
                with loop(0, len(z)) as k:
                    bar(G)[r].add_at(k, Select(saddle.is_regular, 0, miss * z[k]))

    def _motion_for(self, rows: Array) -> Array:
        """Some z with G z = rows."""
        z, partition = zeros("motion", len(self.x)), self.saddle.partition
        partition.complete(z, partition.targets(rows))
        return z


class Motion:
    """Solves for the accelerations again, and keeps the factors."""

    def __init__(
        self, tree: Tree, inputs: tuple[Array, Array, Array, Loads], active: Array | None = None
    ) -> None:
        self.tree, self.inputs = tree, inputs
        q, qd, forces, loads = inputs
        self.solver = solver = Solver(tree, q, qd, active)
        self.qdd, self.multipliers = scratch("qdd", tree.nv), scratch("multipliers", solver.count)
        missing_efforts(tree, (q, qd, zeros("steady", tree.nv)), forces, loads, self.qdd)
        self.multipliers.copy_from(solver.bias)
        solver.cancel(self.qdd, self.multipliers)

    def pull_back(
        self, bar: Adjoints, qdd_bar: Array, multipliers_bar: Array | None = None
    ) -> None:
        tree, solver, (q, qd, forces, loads) = self.tree, self.solver, self.inputs
        solution = Solution(solver, solver.bias, self.qdd, self.multipliers)
        bar(solver.bias).copy_from(solution.pull_back(bar, qdd_bar, multipliers_bar))
        needed = scratch("needed", tree.nv)
        for k in each(tree.nv):
            share = qdd_bar[k]
            bar(forces).add_at(k, -share)
            bar(needed)[k], qdd_bar[k] = share, 0
        bar.through(inverse_dynamics.call(tree, q, qd, self.qdd, loads, needed))
        _through_rows(solver, bar)


def contact_dynamics_adjoint(
    tree: Tree,
    bar: Adjoints,
    q: Array,
    qd: Array,
    forces: Array,
    active: Array,
    loads: Loads,
    qdd: Array,
    wrenches: Array,
) -> None:
    contact.require_flags(active)
    motion = Motion(tree, (q, qd, forces, loads), active)
    motion.pull_back(bar, bar(qdd), _of_multipliers(tree, bar(wrenches)))


def impact_adjoint(
    tree: Tree,
    bar: Adjoints,
    q: Array,
    qd: Array,
    active: Array,
    restitution: Array,
    qd_after: Array,
    impulses: Array,
) -> None:
    solver, jump, multipliers = contact.strike(tree, q, qd, active, restitution)
    errors, needed = solver.velocity_residual, scratch("needed", tree.nv)
    for k in each(tree.nv):
        bar(qd).add_at(k, share := bar(qd_after)[k])
        bar(needed)[k], bar(qd_after)[k] = share, 0
    solution = Solution(solver, errors, jump, multipliers)
    errors_bar = solution.pull_back(bar, bar(needed), _of_multipliers(tree, bar(impulses)))
    note("Each error is a velocity times its gain.")
    for r, gain in enumerate(contact.rebound_gains(tree, restitution)):
        bar(errors)[r] = gain * errors_bar[r]
        if gain != 1:
            bar(restitution).add_at(0, errors_bar[r] * errors[r] / gain)
    bar.through(momentum.call(tree, q, jump, needed))
    _through_rows(solver, bar)


@Routine
def momentum(tree: Tree, q: Positions, x: Rates, out: RatesOut) -> None:
    """M x, which is the effort for an acceleration x at rest and without gravity."""
    weightless = tree.settings.copy("weightless")
    weightless.gravity.clear()
    rigid_efforts(tree, q, zeros("rest", tree.nv), x, out, using=weightless)


def _through_rows(solver: Solver, bar: Adjoints) -> None:
    tree, q, qd, first = solver.tree, solver.q, solver.qd, solver.tree.sizes["rows"]
    if first:
        bar.through(constraint_equations.call(tree, q, qd, *solver.equations.outputs))
    if solver.active is not None:
        outputs = solver.velocity_residual[first:], solver.G[first:], solver.bias[first:]
        bar.through(contact_equations.call(tree, q, qd, solver.active, *outputs))


def _of_multipliers(tree: Tree, wrenches_bar: Array) -> Array:
    """The adjoint of `contact.write_wrenches`."""
    multipliers_bar = zeros("multipliers_bar", tree.sizes["all_rows"])
    multipliers_bar[tree.sizes["rows"] :].write(wrenches_bar[n][k] for n, k in row_owners(tree))
    wrenches_bar.clear()
    return multipliers_bar
