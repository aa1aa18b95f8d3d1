"""The derivatives of the projection of a state on to its constraints."""

from __future__ import annotations

from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.gauss import least_constrained
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.constraints.projection import project_state
from kinegen.derive.dynamics.mass_matrix import mass_matrix
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import scratch, zeros
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Routine


@Routine
def projection_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    q_by_q: SquareOut,
    qd_by_q: SquareOut,
    qd_by_qd: SquareOut,
) -> None:
    """Those of project_state, along tangents. The positions that it finds do not depend on qd."""
    nv, q_out = tree.nv, scratch("q_out", len(q))
    projection = Linearization(tree, project_state, q, qd, q_out, scratch("qd_out", nv))
    tangent = Linearization(tree, manifold.difference, q_out, q_out, scratch("nothing", nv))
    for j in projection.columns(zeros("direction", nv), q):
        tangent.rates["q1"].copy_from(projection.rates["q_out"])
        tangent.run()
        write_column(q_by_q, j, tangent.rates["out"])
        write_column(qd_by_q, j, projection.rates["qd_out"])

    note("The change of qd is linear in its error, to which each coordinate adds its column of G.")
    equations, partition, M = Equations(tree), Partition(tree), scratch("M", nv, nv)
    mass_matrix(tree, q, M)
    equations.evaluate(q_out, qd)
    G, change = equations.G, scratch("change", nv)
    partition.factor(G, rank.resolution(tree, rank.scaled_error(tree, equations.residual)))
    no_efforts, undone = zeros("no_efforts", nv), scratch("undone", len(G))
    with loop(0, nv) as j:
        with loop(0, len(G)) as i:
            undone[i] = -G[i][j]
        least_constrained(partition, M, no_efforts, undone, change)
        change.add_at(j, 1)
        write_column(qd_by_qd, j, change)
