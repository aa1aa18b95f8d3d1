"""The kernel for the accelerations that efforts cause, by the cheapest method for the robot."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Annotated

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import PerRow
from kinegen.derive.dynamics.constraints.gauss import least_multipliers
from kinegen.derive.dynamics.constraints.sensitivity import Sensitivity
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.inverse_dynamics import effort_residual, rigid_efforts
from kinegen.derive.dynamics.loads import add_loads
from kinegen.derive.dynamics.mass_matrix import UNROLLED, divide_by_mass, local_entries
from kinegen.derive.dynamics.passive import add_passive_forces, has_passive_forces
from kinegen.derive.dynamics.split_mass import divide_by_split_mass
from kinegen.derive.rigid import articulated, factorization, newton_euler
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.assembly import PermanentLoad
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.count import operation_count
from kinegen.program.implicit import Root, copy, implicit
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, note, when
from kinegen.program.routine import Out, Routine
from kinegen.program.statements import Call

#: Past this mean depth, articulated bodies always cost less, so nothing else is tried.
_SHALLOW = 7


@Routine
def by_articulated_bodies(
    tree: Tree, q: Positions, qd: Rates, forces: Rates, out: RatesOut
) -> None:
    """Rigid-body accelerations, by the articulated-body algorithm."""
    at = Configuration(tree, q)
    needed = newton_euler.body_forces(at, qd, [0] * tree.nv)
    out.write(at.from_local(articulated.solve(at, at.to_local(forces), needed)))


@Routine
def by_factorization(tree: Tree, q: Positions, qd: Rates, forces: Rates, out: RatesOut) -> None:
    """Rigid-body accelerations, by factoring the mass matrix."""
    if tree.path_total <= UNROLLED and not tree.flexible:
        at = Configuration(tree, q)
        bias = newton_euler.local_efforts(at, newton_euler.body_forces(at, qd, [0] * tree.nv))
        surplus = [force - b for force, b in zip(at.to_local(forces), bias, strict=True)]
        out.write(at.from_local(factorization.solve_unrolled(tree, local_entries(at), surplus)))
        return
    note("Solve M qdd = forces - bias, where the bias is inverse dynamics at zero qdd.")
    rigid_efforts(tree, q, qd, zeros("steady", tree.nv), out)
    for k in each(tree.nv):
        out[k] = forces[k] - out[k]
    (divide_by_split_mass if tree.cables else divide_by_mass)(tree, q, out)


def rigid_accelerations(tree: Tree) -> Routine:
    if not articulated.applies_to(tree):
        return by_factorization
    if tree.path_total > min(UNROLLED, _SHALLOW * len(tree.bodies)):
        return by_articulated_bodies
    methods = (by_factorization, by_articulated_bodies)
    return min(methods, key=lambda method: operation_count(method.program(tree)))


def free_accelerations(
    tree: Tree, q: Array, qd: Array, forces: Array, loads: Loads, out: Array
) -> None:
    """Those of a tree without constraints."""

    def with_all_forces() -> None:
        note("Add passive forces and loads to the efforts.")
        total = scratch("total", tree.nv)
        total.copy_from(forces)
        add_passive_forces(tree, q, qd, total, sign=1)
        add_loads(tree, q, loads, total, sign=1)
        rigid_accelerations(tree)(tree, q, qd, total, out)

    if has_passive_forces(tree) or tree.assembly.of_type(PermanentLoad):
        with_all_forces()
        return
    with when(loads.count, "==", 0):
        rigid_accelerations(tree)(tree, q, qd, forces, out)
    with when(loads.count, "!=", 0):
        with_all_forces()


def bias_efforts(solver: Solver, forces: Array, loads: Loads, out: Array) -> Array:
    """The f in M q̈ + Gᵀλ + f = 0."""
    steady = zeros("steady", len(out))
    effort_residual(solver.tree, solver.q, solver.qd, steady, forces, loads, out)
    return out


@Routine
def constrained_accelerations(
    tree: Tree, q: Positions, qd: Rates, forces: Rates, loads: CallerLoads, out: RatesOut
) -> None:
    """The accelerations under the constraints."""
    solver = Solver(tree, q, qd, follows_branches=True)
    solver.solve(bias_efforts(solver, forces, loads, out), solver.b, finds_multipliers=False)


@implicit(constrained_accelerations)
def _(tree: Tree, q: Array, qd: Array, forces: Array, loads: Loads, out: Array) -> Root:
    solver = Solver(tree, q, qd)
    return acceleration_root(solver, forces, loads, lambda x, _: copy.call(tree, tree.nv, x, out))


def acceleration_root(
    solver: Solver, forces: Array, loads: Loads, results: Callable[[Array, Array], Call]
) -> Root:
    """Of τ(q, q̇, q̈) - forces + Gᵀλ = 0 and G q̈ + bias = 0. `results` is given q̈ and λ."""
    tree = solver.tree
    qdd, efforts = scratch("qdd", tree.nv), scratch("efforts", tree.nv)
    solution = Sensitivity(solver, bias_efforts(solver, forces, loads, qdd))
    calls = [effort_residual.call(tree, solver.q, solver.qd, qdd, forces, loads, efforts)]
    return solution.root(efforts, calls, results(qdd, solution.multipliers))


@Routine
def forward_dynamics(
    tree: Tree, q: Positions, qd: Rates, forces: Rates, loads: CallerLoads, out: RatesOut
) -> None:
    """The accelerations that the efforts cause."""
    if tree.sizes["rows"]:
        constrained_accelerations(tree, q, qd, forces, loads, out)
    else:
        free_accelerations(tree, q, qd, forces, loads, out)


@forward_dynamics.adjoint
def _(
    tree: Tree, bar: Adjoints, q: Array, qd: Array, forces: Array, loads: Loads, qdd: Array
) -> None:
    """By the residual τ(q, q̇, q̈) - forces. In forward mode, a rule would cost more than none."""
    if tree.sizes["rows"]:
        bar.through(constrained_accelerations.call(tree, q, qd, forces, loads, qdd))
        return
    efforts = scratch("efforts", tree.nv)
    residual = effort_residual.call(tree, q, qd, qdd, forces, loads, efforts)
    Root([qdd], [efforts], [residual], lambda x: opposing_accelerations(tree, q, x)).pull_back(bar)


@Routine
def opposing_accelerations(tree: Tree, q: Positions, x: RatesOut) -> None:
    """Replace efforts x by -M⁻¹ x, by the method that forward dynamics uses."""
    is_articulated = rigid_accelerations(tree) is by_articulated_bodies
    if not is_articulated and (tree.path_total > UNROLLED or tree.flexible):
        for k in each(tree.nv):
            x[k] = -x[k]
        (divide_by_split_mass if tree.cables else divide_by_mass)(tree, q, x)
        return
    at = Configuration(tree, q)
    efforts = at.to_local([-effort for effort in x])
    if is_articulated:
        local = articulated.solve(at, efforts, dict.fromkeys(range(len(tree.bodies)), Force()))
    else:
        local = factorization.solve_unrolled(tree, local_entries(at), efforts)
    x.write(at.from_local(local))


@Routine
def constraint_forces(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    loads: CallerLoads,
    multipliers: PerRow,
    reactions: Annotated[Array, Out("constraints", 6)],
) -> None:
    """The λ of least norm in M q̈ + Gᵀλ = Q, and each constraint's wrench on marker 1."""
    solver, qdd = Solver(tree, q, qd, follows_branches=True), scratch("qdd", tree.nv)
    equations = solver.equations
    multipliers.copy_from(solver.b)
    solver.solve(bias_efforts(solver, forces, loads, qdd), multipliers, finds_multipliers=False)
    with solver.if_irregular():
        note("Share the load among redundant equations, with the G of the equations themselves.")
        equations.evaluate(q, qd)
        solver.partition.factor(equations.G, rank.tolerance_at(equations))
        effort_residual(tree, q, qd, qdd, forces, loads, efforts := scratch("efforts", tree.nv))
        least = least_multipliers(solver.partition, efforts)
        with loop(0, len(least)) as i:
            multipliers[i] = Select(solver.is_regular, multipliers[i], -least[i])
    note("A constraint's wrench sums its equations' directions, each times its multiplier.")
    reactions.clear()
    bounds = pairwise(accumulate(tree.constraint_rows.values(), initial=0))
    for reaction, (start, stop) in zip(reactions, bounds, strict=True):
        with loop(start, stop) as i:
            reaction.add(-Force.of(equations.directions[i]) * multipliers[i])
