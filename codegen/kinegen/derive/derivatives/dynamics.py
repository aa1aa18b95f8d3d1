"""The kernel for the derivatives of forward dynamics."""

from __future__ import annotations

from kinegen.derive.derivatives.constrained import acceleration_derivatives
from kinegen.derive.derivatives.inverse_dynamics import inverse_dynamics_derivatives
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.forward_dynamics import forward_dynamics
from kinegen.derive.dynamics.split_mass import add_to_diagonal
from kinegen.derive.rigid import factorization
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, scratch
from kinegen.program.routine import Routine


@Routine
def forward_dynamics_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    loads: CallerLoads,
    by_q: SquareOut,
    by_qd: SquareOut,
    by_forces: SquareOut,
) -> None:
    """The derivatives of forward dynamics. Each load is constant in the axes it is given in."""
    if tree.sizes["rows"]:
        acceleration_derivatives(Solver(tree, q, qd), forces, loads, by_q, by_qd, by_forces)
        return
    qdd = scratch("qdd", tree.nv)
    forward_dynamics(tree, q, qd, forces, loads, qdd)
    free_derivatives(tree, q, qd, qdd, loads, by_q, by_qd, by_forces)


@Routine
def free_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    loads: CallerLoads,
    by_q: SquareOut,
    by_qd: SquareOut,
    by_forces: SquareOut,
) -> None:
    """The derivatives of forward dynamics without constraints, given its result."""
    open_tree_derivatives(tree, (q, qd, qdd), loads, by_q, by_qd, by_forces)


def open_tree_derivatives(
    tree: Tree,
    motion: tuple[Array, Array, Array],
    loads: Loads,
    by_q: Array,
    by_qd: Array,
    by_forces: Array,
    added: Array | None = None,
) -> None:
    """`added` is a constant that adds to the diagonal of M."""
    # Inverse dynamics of the result gives the forces back, so ∂q̈ = -M⁻¹ ∂τ.
    M = scratch("M", tree.nv, tree.nv)
    # ∂τ/∂q and ∂τ/∂q̇ borrow the memory of the results that are written later.
    inverse_dynamics_derivatives(tree, *motion, loads, by_qd, by_forces, M)
    add_to_diagonal(M, added)
    factorization.factor(tree, M)
    factorization.solve_negated(tree, M, by_qd, by_q)
    factorization.solve_negated(tree, M, by_forces, by_qd)
    factorization.invert_factored(tree, M, by_forces)
