"""The mass matrix, by the composite-rigid-body algorithm (Featherstone, chapter 6)."""

from __future__ import annotations

from kinegen.derive.algebra.spatial import Force, Inertia
from kinegen.derive.flexible.particles import add_particle_mass
from kinegen.derive.rigid import factorization
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions, RatesOut, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, chain, scratch
from kinegen.program.linearize import Differential
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, when
from kinegen.program.routine import Routine

#: Up to this `Tree.path_total`, the matrix is unrolled in body frames.
UNROLLED = 500


@Routine
def mass_matrix(tree: Tree, q: Positions, out: SquareOut) -> None:
    """The joint-space inertia matrix, both triangles."""
    if tree.path_total > UNROLLED or tree.flexible:
        fill_with_bodies(tree, q, out)
        if tree.flexible:
            add_particle_mass(tree, q, out)
        return
    out.clear()
    for i, row in enumerate(entries(Configuration(tree, q))):
        for j, entry in enumerate(row):
            if entry != 0:
                out[i][j] = entry


@Routine
def divide_by_mass(tree: Tree, q: Positions, x: RatesOut) -> None:
    """Replace efforts by the accelerations that the mass matrix turns into them."""
    mass_matrix(tree, q, M := scratch("M", tree.nv, tree.nv))
    factorization.factor(tree, M)
    factorization.solve_factored(tree, 1, M, x)


@divide_by_mass.derivative
def _(tree: Tree, d: Differential, q: Array, x: Array) -> None:
    """From M x = b follows M dx = db - dM x, so the factorization needs no derivative."""
    M, inboard = scratch("M", tree.nv, tree.nv), tree.tables.inboard_coordinate
    d.through(mass_matrix.call(tree, q, M))
    factorization.factor(tree, M)
    factorization.solve_factored(tree, 1, M, x)
    note("Subtract dM x from db, and solve again.")
    with loop(0, tree.nv) as k:
        d(x).add_at(k, -d(M)[k][k] * x[k])
        with chain(inboard[k], inboard) as i:
            coupling = d(M)[k][i]
            d(x).add_at(k, -coupling * x[i])
            d(x).add_at(i, -coupling * x[k])
    factorization.solve_factored(tree, 1, M, d(x))


def entries(at: Configuration) -> list[list[Scalar]]:
    """M, in the model's coordinates."""
    half = [at.from_local(row) for row in local_entries(at)]
    M = [at.from_local(column) for column in zip(*half, strict=True)]
    return [[M[max(i, j)][min(i, j)] for j in range(len(M))] for i in range(len(M))]


def local_entries(at: Configuration) -> list[list[Scalar]]:
    """M, along the joints' local axes."""
    tree = at.tree
    M = [
        [let(rotor if i == j else 0) for j in range(tree.nv)]
        for i, rotor in enumerate(tree.armature)
    ]
    composite = {i: tree.regrouped_inertia(i) for i in range(len(tree.bodies))}
    S = {
        i: [
            (k, column * body.drive.multiplier)
            for k, column in zip(
                body.coordinates, body.joint.local_subspace(at.positions(i)), strict=True
            )
        ]
        for i, body in tree.outward
    }
    for i, body in tree.inward:
        note(f"F = I S for the subtree of {body.name}, and Sᵀ F at each joint inboard.")
        for count, (row, S_row) in enumerate(S[i]):
            F = (composite[i] @ S_row).bound()
            M[row][row] = let(M[row][row] + S_row.dot(F))
            for j in tree.path(i):
                for column, S_column in S[j][:count] if j == i else S[j]:
                    entry = (2 if row == column else 1) * S_column.dot(F)
                    M[row][column] = M[column][row] = let(M[row][column] + entry)
                F = at.X(j).force_to_parent(F).bound()
        carried = at.X(i).inertia_to_parent(composite[i])
        composite[body.parent] = (composite[body.parent] + carried).bound()
    return M


def fill_with_bodies(tree: Tree, q: Array, M: Array) -> None:
    """M of the rigid bodies and the rotors, in loops."""
    world, tables = World(tree, q), tree.tables
    composite = world.sum_subtrees(world.inertias())
    note("Entry (i, j) is S_i' I S_j, with the inertia of the outer axis's subtree.")
    M.clear()
    with loop(0, len(world.axes)) as i:
        F = (Inertia.of(composite[tables.owner[i]]) @ world.S(i)).bound()
        add_axis_inertia(world, i, F, M)
    add_rotors(tree, M)


def add_axis_inertia(world: World, i: Index, F: Force, M: Array) -> None:
    """The entries between column i, which gives its subtree the momentum F, and those inboard."""
    tree, tables = world.tree, world.tree.tables
    row, previous = tables.coordinate[i], tables.previous

    def couple(column: Index, entry: Scalar) -> None:
        M[row].add_at(column, entry)
        M[column].add_at(row, entry)

    M[row].add_at(row, world.S(i).dot(F))
    if world.floats:
        note("The axes of a floating base pick out the entries of the momentum.")
        previous = tables.previous_in_limb
        with when(tables.owner[i], "!=", 1):
            for column, entry in zip(tree.bodies[1].coordinates, F, strict=True):
                couple(column, entry)
    with chain(previous[i], previous) as j:
        couple(tables.coordinate[j], world.S(j).dot(F))


def add_rotors(tree: Tree, M: Array) -> None:
    for k, rotor in enumerate(tree.armature):
        if rotor:
            M[k].add_at(k, rotor)
