"""Forward dynamics with a diagonal Δ added to the mass matrix: (M + Δ) q̈ + Gᵀλ + bias = forces."""

from __future__ import annotations

from kinegen.derive.dynamics.constraints.sensitivity import Sensitivity
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.forward_dynamics import (
    bias_efforts,
    by_articulated_bodies,
    rigid_accelerations,
)
from kinegen.derive.dynamics.inverse_dynamics import effort_residual
from kinegen.derive.dynamics.loads import add_loads
from kinegen.derive.dynamics.mass_matrix import UNROLLED, local_entries
from kinegen.derive.dynamics.passive import add_passive_forces
from kinegen.derive.dynamics.split_mass import MassMatrix, divide_by_split_mass
from kinegen.derive.rigid import articulated, factorization, newton_euler
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.implicit import Root, copy, implicit
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let
from kinegen.program.routine import Routine


@Routine
def scaled_dynamics(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    added: Rates,
    loads: CallerLoads,
    out: RatesOut,
) -> None:
    """The accelerations, with inertia added to the coordinates that have damping."""
    if tree.sizes["rows"]:
        solver = Solver(tree, q, qd, follows_branches=True, M=MassMatrix.at(tree, q, added))
        solver.solve(bias_efforts(solver, forces, loads, out), solver.b, finds_multipliers=False)
    elif _is_unrolled(tree):
        total = scratch("total", tree.nv)
        total.copy_from(forces)
        add_passive_forces(tree, q, qd, total, sign=1)
        add_loads(tree, q, loads, total, sign=1)
        scaled_rigid_dynamics(tree, q, qd, total, added, out)
    else:
        effort_residual(tree, q, qd, zeros("steady", tree.nv), forces, loads, out)
        _oppose(tree, q, added, out)


@implicit(scaled_dynamics)
def _(
    tree: Tree, q: Array, qd: Array, forces: Array, added: Array, loads: Loads, out: Array
) -> Root:
    efforts = scratch("efforts", tree.nv)
    if not tree.sizes["rows"]:
        residual = scaled_residual.call(tree, q, qd, out, forces, added, loads, efforts)
        return Root([out], [efforts], [residual], lambda x: _oppose(tree, q, added, x))
    solver, qdd = Solver(tree, q, qd, M=MassMatrix.at(tree, q, added)), scratch("qdd", tree.nv)
    solution = Sensitivity(solver, bias_efforts(solver, forces, loads, qdd))
    residual = scaled_residual.call(tree, q, qd, qdd, forces, added, loads, efforts)
    return solution.root(efforts, [residual], copy.call(tree, tree.nv, qdd, out))


@Routine
def scaled_residual(
    tree: Tree,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    forces: Rates,
    added: Rates,
    loads: CallerLoads,
    out: RatesOut,
) -> None:
    """Inverse dynamics of the open tree with the added inertia, less the given efforts."""
    effort_residual(tree, q, qd, qdd, forces, loads, out)
    for k in tree.damping.coordinates:
        out.add_at(k, added[k] * qdd[k])


def _is_unrolled(tree: Tree) -> bool:
    """The unrolled solves work along local axes, in which Δ is diagonal for one-axis joints."""
    damped = set(tree.damping.coordinates)
    several = (body.coordinates for _, body in tree.outward if len(body.coordinates) > 1)
    if tree.flexible or not all(map(damped.isdisjoint, several)):
        return False
    return tree.path_total <= UNROLLED or articulated.applies_to(tree)


@Routine
def scaled_rigid_dynamics(
    tree: Tree, q: Positions, qd: Rates, forces: Rates, added: Rates, out: RatesOut
) -> None:
    """Rigid-body accelerations, with inertia added as armature is."""
    at = Configuration(tree, q)
    extra: list[Scalar] = [added[k] if k in tree.damping.coordinates else 0 for k in range(tree.nv)]
    needed, efforts = newton_euler.body_forces(at, qd, [0] * tree.nv), at.to_local(forces)
    if rigid_accelerations(tree) is by_articulated_bodies:
        out.write(at.from_local(articulated.solve(at, efforts, needed, extra)))
        return
    bias, M = newton_euler.local_efforts(at, needed), local_entries(at)
    for k, inertia in enumerate(extra):
        M[k][k] = let(M[k][k] + inertia)
    surplus = [effort - b for effort, b in zip(efforts, bias, strict=True)]
    out.write(at.from_local(factorization.solve_unrolled(tree, M, surplus)))


def _oppose(tree: Tree, q: Array, added: Array, x: Array) -> None:
    """Replace efforts x by -(M + Δ)⁻¹ x."""
    for k in each(tree.nv):
        x[k] = -x[k]
    if tree.cables:
        divide_by_split_mass(tree, q, x, added)
        return
    factorization.factor(tree, M := MassMatrix.at(tree, q, added).varying)
    factorization.solve_factored(tree, 1, M, x)
