"""Dynamics under constraints: M q̈ + Gᵀλ = Q and G q̈ + Ġ q̇ = 0. G may lack rank."""

from __future__ import annotations

import math
from collections.abc import Iterator

import sympy as sp

from kinegen.derive.dynamics.constraints import semidefinite
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.mass_matrix import factored_mass
from kinegen.derive.rigid import factorization
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, PositionsOut, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.constraints import ConnectorCoordinate
from kinegen.program.arrays import Array, each, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note, require, round_off
from kinegen.program.routine import Routine
from kinegen_runtime.package.abi import Status

_NEWTON_STEPS = 12
#: The norm of the residuals, in metres and radians, that counts as assembled: this much, and for
#: the sake of single precision this many times the round-off.
_RESIDUAL, _RESIDUAL_ROUND_OFFS = 5e-10, 1000


class Projector:
    """Finds the change x that is least in the norm of M and takes an error e out of G x."""

    def __init__(self, tree: Tree, factored_mass: Array, G: Array) -> None:
        self.tree, rows = tree, len(G)
        self.response = scratch("response", tree.nv, rows)
        floor = zeros("floor", 1)
        with loop(0, tree.nv) as k:
            # Rows of G that are all round-off have nothing larger to be measured against.
            floor.add_at(
                0, let(64 * round_off()) ** 2 * sp.Abs(factored_mass[k][k], evaluate=False)
            )
            with loop(0, rows) as i:
                self.response[k][i] = G[i][k]
        factorization.solve_factored(tree, rows, factored_mass, self.response)
        A = zeros("A", rows, rows)
        with loop(0, rows) as i, loop(0, tree.nv) as k, loop(0, rows) as j:
            A[i].add_at(j, G[i][k] * self.response[k][j])
        self.L, self.N = scratch("L", rows, rows), scratch("N", rows, rows)
        semidefinite.reveal_rank(tree, floor, A, self.L, self.N)

    def remove(self, error: Array, x: Array) -> Array:
        """x -= M⁻¹ Gᵀ λ for the least λ with G M⁻¹ Gᵀ λ = error. Returns λ."""
        multipliers = scratch("lambda", len(error))
        semidefinite.least_norm(self.tree, self.L, self.N, error, multipliers)
        with loop(0, self.tree.nv) as k, loop(0, len(error)) as i:
            x.add_at(k, -self.response[k][i] * multipliers[i])
        return multipliers


def constrain(tree: Tree, q: Array, qd: Array, qdd: Array) -> tuple[Array, Equations]:
    """Turn free accelerations into constrained ones, by Gauss's principle. Returns λ too."""
    equations = Equations(tree)
    equations.evaluate(q, qd)
    error = equations.bias
    with loop(0, len(error)) as i, loop(0, tree.nv) as k:
        error.add_at(i, equations.G[i][k] * qdd[k])
    return Projector(tree, factored_mass(tree, q), equations.G).remove(error, qdd), equations


@Routine
def project_state(
    tree: Tree, q: Positions, qd: Rates, q_out: PositionsOut, qd_out: RatesOut
) -> None:
    """The nearby state that satisfies the constraints: Newton's method for q, one solve for qd."""
    equations, M = Equations(tree), factored_mass(tree, q)
    q_out.copy_from(q)
    equations.evaluate(q_out, qd)
    for row, jump in _jumps(tree):
        require(let(jump / 2) ** 2 - equations.residual[row] ** 2, Status.NOT_ASSEMBLED)
    allowed = let(_RESIDUAL + _RESIDUAL_ROUND_OFFS * round_off())
    note("Newton's method. Its last step starts from a tiny error, which makes its rate right too.")
    with iterate(_NEWTON_STEPS, Status.OK, exact_derivatives=1):
        error = _squared(equations.residual)
        step, moved = zeros("step", tree.nv), scratch("moved", len(q))
        Projector(tree, M, equations.gradient).remove(equations.residual, step)
        manifold.integrate(tree, q_out, step, moved)
        q_out.copy_from(moved)
        equations.evaluate(q_out, qd)
        until(allowed**2 - error)
    require(allowed**2 - _squared(equations.residual), Status.NOT_ASSEMBLED)
    qd_out.copy_from(qd)
    Projector(tree, M, equations.G).remove(equations.velocity_residual, qd_out)


def _jumps(tree: Tree) -> Iterator[tuple[int, Scalar]]:
    """The equations that jump when an angle wraps, and by how much.

    Newton's method would take that for drift, and spin the mechanism to another state.
    """
    row, markers = 0, tree.assembly.markers
    for name, count in tree.constraint_rows.items():
        item = tree.assembly.items[name]
        if isinstance(item, ConnectorCoordinate) and not item.velocity_level:
            for end, factor in zip(item.ends, (1, tree.value(item.factor1)), strict=True):
                if factor != 0 and markers[end].wraps:
                    yield row, 2 * math.pi * sp.Abs(factor, evaluate=False)
        row += count


def _squared(vector: Array) -> Scalar:
    total = stored("total", [0])
    for i in each(len(vector)):
        total.add_at(0, vector[i] ** 2)
    return total[0]
