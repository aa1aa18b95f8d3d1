"""Kernels for what sensors record, and no other kernel gives."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.items.catalog import actions
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Coordinate
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, write_sparse
from kinegen.program.routine import Out, Routine
from kinegen.program.tangent import Tangent


@Routine
def connector_forces(
    tree: Tree, q: Positions, qd: Rates, out: Annotated[Array, Out("connectors", 6)]
) -> None:
    """Each connector's torque and force on its marker 0, there and in world axes.

    Between coordinates, the tension is the first entry of the force.
    """
    write_sparse(
        out.reshaped(out.size), (x for a in actions(Markers(tree, q, qd)) for x in a.tension)
    )


@Routine
def coordinate_drifts(
    tree: Tree, q: Positions, qd: Rates, out: Annotated[Array, Out("marker_rates")]
) -> None:
    """J̇ q̇ for the coordinates of each marker that has a rate, in order."""
    markers = Markers(tree, q, qd)
    rate = Tangent(markers.at.tangent(qd))
    states = (markers[name] for name in tree.assembly.with_rates)
    coordinates = (c for s in states for c in ([s] if isinstance(s, Coordinate) else s))
    write_sparse(out, (rate(coordinate.rate) for coordinate in coordinates))
