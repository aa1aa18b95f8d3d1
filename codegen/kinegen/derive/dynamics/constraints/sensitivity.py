"""The derivative of a KKT solution, for rows of any rank.

With the equations' scales S, the solution (x, λ) is a root of

    M x + Gᵀλ + f = 0,    G x + b - S² e = 0,    Gᵀe = 0,    G μ - λ = 0.

The third says that conflicting rows are met in the sense of least squares, and the fourth that λ
has the least norm. They give the two further terms in the derivative of a pseudo-inverse (Golub and
Pereyra, 1973), which vanish for independent rows.

Constraints have priority over contacts, so with both there is an e for each, with its own Gᵀe = 0.
S² e counts only in the rows of its own priority. In the constraints' rows, the contacts' e holds
the multipliers that keep the least-squares problem of the contacts on the constraints.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from kinegen.derive.algebra.dense import add_scaled, inner, vector
from kinegen.derive.dynamics.constraints.gauss import least_multipliers
from kinegen.derive.dynamics.constraints.solver import Solver, as_matrix
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.implicit import Root
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, note, unless
from kinegen.program.reductions import total
from kinegen.program.routine import In, Out, Routine
from kinegen.program.statements import Call

Rows = Annotated[Array, In("{kind}")]
RowsOut = Annotated[Array, Out("{kind}")]


class Sensitivity:
    """Solves for x and λ, in place of f, and keeps what their derivatives need.

    Only with contacts is the derivative of λ itself wanted.
    """

    def __init__(self, solver: Solver, f: Array, b: Array | None = None) -> None:
        self.solver, self.x, self.b = solver, f, solver.b if b is None else b
        self.multipliers = scratch("multipliers", solver.count)
        self.multipliers.copy_from(self.b)
        solver.solve(self.x, self.multipliers)
        self._has_multipliers = solver.active is not None
        self._scale = solver.tree.tables.equation_scale
        if not self._has_multipliers:
            self._keep_independent_part(self.multipliers)
        self._priorities = solver.partition.priorities
        #: Both are zero in the regular lanes. e has a row for each priority.
        self.mu, self.e = zeros("mu", len(f)), zeros("e", len(self._priorities), solver.count)
        with solver.if_irregular():
            self._add_if_irregular(self.mu, 1, solver.partition.solve(self.multipliers))
            for e, rows in zip(self.e, self._priorities, strict=True):
                with loop(rows.start, rows.stop) as r:
                    miss = self.b[r] + inner(solver.G[r], self.x)
                    e[r] = Select(solver.is_regular, 0, miss / self._scale[r] ** 2)
                if rows.start:
                    e.copy_from(self._idle_part(e))

    def root(self, efforts: Array, calls: Sequence[Call], results: Call) -> Root:
        """The calls write M x + f to the efforts, and compute b if it is not the solver's."""
        solver, nv, count = self.solver, len(self.x), self.solver.count
        G_e = scratch("G_e", len(self.e), nv)
        residuals = efforts, scratch("errors", count), G_e, scratch("G_mu", count)
        given = solver.regular, solver.G, self.b, self.x, self.multipliers, self.e, self.mu
        last = kkt_residual.call(solver.tree, solver.kind, len(self.e), *given, *residuals)
        calls = [*solver.calls, *calls, last]
        unknowns = (self.x, self.multipliers) if self._has_multipliers else (self.x,)
        return Root(unknowns, residuals, calls, self.solve, self._solve_transposed, results)

    def solve(self, efforts: Array, errors: Array, G_e: Array, G_mu: Array) -> None:
        """From the four residuals' tangents, or columns of them: dx and dλ, in the first two."""
        solver, errors, G_mu = self.solver, as_matrix(errors), as_matrix(G_mu)
        with solver.if_irregular():
            for own, rows in zip(G_e, self._priorities, strict=True):
                self._add_changed_misses(as_matrix(own), rows, errors)
        solver.solve(efforts, errors, finds_multipliers=self._has_multipliers)
        if self._has_multipliers:
            with solver.if_irregular(), loop(0, errors.shape[1]) as j:
                note("dλ gains the part of dG μ that is in the null space of Gᵀ.")
                gain = self._null_part(vector("G_mu", solver.count, lambda r: G_mu[r][j]))
                with loop(0, solver.count) as r:
                    errors[r].add_at(j, gain[r])

    def _add_changed_misses(self, G_e: Array, rows: range, errors: Array) -> None:
        solver = self.solver
        with loop(0, errors.shape[1]) as j:
            note("Gᵀ de = -dGᵀ e.")
            de = least_multipliers(solver.partition, vector("G_e", len(G_e), lambda k: G_e[k][j]))
            if rows.stop < solver.count:  # It must be zero in the rows of a lower priority.
                self._keep_independent_part(de)
            with loop(rows.start, rows.stop) as r:
                errors[r].add_at(j, Select(solver.is_regular, 0, de[r] * self._scale[r] ** 2))

    def _solve_transposed(self, efforts: Array, errors: Array, G_e: Array, G_mu: Array) -> None:
        solver = self.solver
        if self._has_multipliers:
            with solver.if_irregular():
                G_mu.copy_from(self._null_part(errors))
                add_scaled(errors, -1, G_mu)
        solver.solve(efforts, errors)
        self._keep_independent_part(errors)
        with solver.if_irregular():
            for own, rows in zip(G_e, self._priorities, strict=True):
                scaled = zeros("scaled", len(errors))
                with loop(rows.start, rows.stop) as r:
                    scaled[r] = errors[r] * self._scale[r] ** 2
                self._add_if_irregular(own, 1, solver.partition.solve(scaled))

    def _null_part(self, v: Array) -> Array:
        """The projection of v on to the null space of Gᵀ."""
        solver, G = self.solver, self.solver.G
        efforts = vector("efforts", G.shape[1], lambda k: total(len(G), lambda r: G[r][k] * v[r]))
        within = least_multipliers(solver.partition, efforts)
        return vector("null", len(v), lambda r: Select(solver.is_regular, 0, v[r] - within[r]))

    def _keep_independent_part(self, multipliers: Array) -> None:
        """Leave no multiplier on the combinations of scaled equations that count as redundant.

        On the constraints they exert nothing. Off them some do, as in Bricard's loop.
        """
        with self.solver.if_irregular():
            self._add_if_irregular(multipliers, -1, self._idle_part(multipliers))

    def _idle_part(self, multipliers: Array) -> Array:
        """(1 - G G⁺)ᵀ λ, for the generalized inverse G⁺ of the partition. It is zero if regular."""
        scale, count, is_regular = self._scale, len(multipliers), self.solver.is_regular
        scaled = vector("scaled", count, lambda r: multipliers[r] * scale[r])
        self.solver.partition.keep_idle_part(scaled)
        return vector("idle", count, lambda r: Select(is_regular, 0, scaled[r] / scale[r]))

    def _add_if_irregular(self, out: Array, sign: int, x: Array) -> None:
        with loop(0, len(out)) as n:
            out.add_at(n, Select(self.solver.is_regular, 0, sign * x[n]))


@Routine
def kkt_residual(
    tree: Tree,
    kind: str,
    priorities: int,
    regular: Annotated[Array, In(1)],
    G: Annotated[Array, In("{kind}", "nv")],
    b: Rows,
    x: Rates,
    multipliers: Rows,
    e: Annotated[Array, In("priorities", "{kind}")],
    mu: Rates,
    efforts: RatesOut,
    errors: RowsOut,
    G_e: Annotated[Array, Out("priorities", "nv")],
    G_mu: RowsOut,
) -> None:
    """The terms in G and b: add Gᵀλ to the efforts, and write G x + b, Gᵀe and G μ."""
    errors.copy_from(b)
    G_e.clear()
    G_mu.clear()

    def add_products(by_row: Array, by_column: Array, transposed: Array, product: Array) -> None:
        with loop(0, len(G)) as r, loop(0, tree.nv) as k:
            transposed.add_at(k, G[r][k] * by_row[r])
            product.add_at(r, G[r][k] * by_column[k])

    add_products(multipliers, x, efforts, errors)
    with unless(regular.booleans[0], is_rare=True):
        add_products(e[0], mu, G_e[0], G_mu)
        for n in range(1, priorities):
            with loop(0, len(G)) as r:
                add_scaled(G_e[n], e[n][r], G[r])
