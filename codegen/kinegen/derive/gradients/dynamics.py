"""The adjoint of forward dynamics, by that of inverse dynamics and one solve."""

from __future__ import annotations

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.dynamics.forward_dynamics import by_articulated_bodies, rigid_accelerations
from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.dynamics.mass_matrix import UNROLLED, divide_by_mass, local_entries
from kinegen.derive.dynamics.split_mass import divide_by_split_mass
from kinegen.derive.gradients.constrained import Motion
from kinegen.derive.rigid import articulated, factorization
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, Loads, each, scratch
from kinegen.program.recorder import note
from kinegen.program.routine import Routine


def forward_dynamics_adjoint(
    tree: Tree, bar: Adjoints, q: Array, qd: Array, forces: Array, loads: Loads, qdd: Array
) -> None:
    """Inverse dynamics of the result gives the forces back, so M dq̈ = d(forces) - dτ."""
    if tree.sizes["rows"]:
        Motion(tree, (q, qd, forces, loads)).pull_back(bar, bar(qdd))
        return
    note("M is symmetric, so its inverse is its own adjoint.")
    respond(tree, q, bar(qdd))
    needed = scratch("needed", tree.nv)
    for k in each(tree.nv):
        share = bar(qdd)[k]
        bar(forces).add_at(k, share)
        bar(needed)[k], bar(qdd)[k] = -share, 0
    bar.through(inverse_dynamics.call(tree, q, qd, qdd, loads, needed), holding=[qdd])


@Routine
def respond(tree: Tree, q: Positions, x: RatesOut) -> None:
    """Replace efforts by the accelerations that they add, in the way of forward dynamics."""
    is_articulated = rigid_accelerations(tree) is by_articulated_bodies
    if not is_articulated and (tree.path_total > UNROLLED or tree.flexible):
        (divide_by_split_mass if tree.cables else divide_by_mass)(tree, q, x)
        return
    at = Configuration(tree, q)
    efforts = at.to_local(x)
    if is_articulated:
        local = articulated.solve(at, efforts, dict.fromkeys(range(len(tree.bodies)), Force()))
    else:
        local = factorization.solve_unrolled(tree, local_entries(at), efforts)
    x.write(at.from_local(local))
