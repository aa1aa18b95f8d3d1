"""The kernel for the accelerations that efforts cause, by the cheapest method for the robot."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Annotated

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations, PerRow
from kinegen.derive.dynamics.constraints.gauss import least_multipliers
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.inverse_dynamics import missing_efforts, rigid_efforts
from kinegen.derive.dynamics.loads import add_loads
from kinegen.derive.dynamics.mass_matrix import UNROLLED, divide_by_mass, local_entries
from kinegen.derive.dynamics.passive import add_passive_forces, has_passive_forces
from kinegen.derive.dynamics.split_mass import divide_by_split_mass
from kinegen.derive.rigid import articulated, factorization, newton_euler
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.assembly import PermanentLoad
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.count import operation_count
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, note, unless, when
from kinegen.program.routine import Out, Routine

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
    note("What is left of the efforts after bias and gravity accelerates the robot.")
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


@Routine
def constrained_accelerations(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    loads: CallerLoads,
    out: RatesOut,
    multipliers: PerRow,
    is_regular: Annotated[Array, Out(1)],
) -> None:
    """The multipliers come with them only if the equations are plainly independent."""
    solver = Solver(tree, q, qd, follows_branches=True)
    missing_efforts(tree, (q, qd, zeros("steady", tree.nv)), forces, loads, out)
    solver.cancel(out, solver.bias, finds_multipliers=False)
    multipliers.copy_from(solver.bias)
    is_regular[0] = solver.is_regular


@Routine
def forward_dynamics(
    tree: Tree, q: Positions, qd: Rates, forces: Rates, loads: CallerLoads, out: RatesOut
) -> None:
    """The accelerations that the efforts cause."""
    if tree.sizes["rows"]:
        unused = scratch("multipliers", tree.sizes["rows"]), scratch("is_regular", 1)
        constrained_accelerations(tree, q, qd, forces, loads, out, *unused)
    else:
        free_accelerations(tree, q, qd, forces, loads, out)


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
    """The least multipliers in M qdd + G' lambda = Q, and each constraint's wrench on marker 1."""
    qdd, is_regular = scratch("qdd", tree.nv), scratch("is_regular", 1)
    constrained_accelerations(tree, q, qd, forces, loads, qdd, multipliers, is_regular)
    equations = Equations(tree)
    equations.evaluate(q, qd)
    with unless(is_regular[0]):
        note("Share what the constraints carry among redundant equations.")
        partition, carried = Partition(tree), scratch("carried", tree.nv)
        error = rank.scaled_error(tree, equations.residual)
        partition.factor(equations.G, rank.resolution(tree, error))
        missing_efforts(tree, (q, qd, qdd), forces, loads, carried)
        least_multipliers(partition, carried, least := scratch("least", len(multipliers)))
        with loop(0, len(least)) as i:
            multipliers[i] = Select(is_regular[0], multipliers[i], -least[i])
    note("A constraint's wrench sums its equations' directions, each times its multiplier.")
    reactions.clear()
    bounds = pairwise(accumulate(tree.constraint_rows.values(), initial=0))
    for reaction, (start, stop) in zip(reactions, bounds, strict=True):
        with loop(start, stop) as i:
            reaction.add(-Force.of(equations.directions[i]) * multipliers[i])
