"""The kernel for the derivatives of inverse dynamics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from kinegen.derive.derivatives.directional import Linearization
from kinegen.derive.derivatives.rigid import rigid_derivatives
from kinegen.derive.dynamics.fluid import fluid_forces
from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.dynamics.loads import coordinate_targets, permanent_forces
from kinegen.derive.dynamics.mass_matrix import mass_matrix
from kinegen.derive.dynamics.passive import has_passive_forces, passive
from kinegen.derive.items.markers import Markers
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.assembly import PermanentLoad
from kinegen.model.soft.fluid import fluid_of
from kinegen.program.arrays import Array, each, scratch, stored
from kinegen.program.operands import Scalar
from kinegen.program.recorder import loop
from kinegen.program.routine import In, Routine, switch
from kinegen.program.tangent import Tangent


@Routine
def subtract_item_derivatives(
    tree: Tree, q: Positions, qd: Rates, by_q: SquareOut, by_qd: SquareOut
) -> None:
    """Subtract the derivatives of the forces of connectors, friction and the model's loads."""
    markers = Markers(tree, q, qd)
    permanent = permanent_forces(markers).entries
    forces = [force + permanent.get(k, 0) for k, force in enumerate(passive(markers))]
    for k in range(tree.nv):
        _subtract(markers.at.along(k), forces, by_q, k)
        _subtract(Tangent({qd[k]: 1}), forces, by_qd, k)


@Routine
def subtract_coordinate_derivatives(
    tree: Tree, target: int, q: Positions, value: Annotated[Array, In(1)], by_q: SquareOut
) -> None:
    """Subtract the derivative of a force along one coordinate marker."""
    markers = Markers(tree, q)
    Q = (markers.coordinates_of(target)[0].J * value[0]).entries
    for k in range(tree.nv):
        _subtract(markers.at.along(k), [Q.get(row, 0) for row in range(tree.nv)], by_q, k)


def _subtract_fluid_derivatives(tree: Tree, q: Array, qd: Array, by_q: Array, by_qd: Array) -> None:
    """A call for each column, since straight code would have every link's terms in each."""
    of_q, of_qd = (scratch(name, tree.nv, tree.nv) for name in ("drag_by_q", "drag_by_qd"))
    drag = Linearization(tree, fluid_forces, q, qd, scratch("drag", tree.nv))
    drag.write_jacobians("out", q, of_q, qd=of_qd)
    for n in each(by_q.size):
        by_q.add_at(n, -of_q.flat[n])
        by_qd.add_at(n, -of_qd.flat[n])


def _subtract(tangent: Tangent, forces: Sequence[Scalar], out: Array, column: int) -> None:
    for row, force in enumerate(forces):
        out[row].add_at(column, -tangent(force))


@Routine
def inverse_dynamics_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    loads: CallerLoads,
    by_q: SquareOut,
    by_qd: SquareOut,
    by_qdd: SquareOut,
) -> None:
    """The derivatives of inverse dynamics. Each load is constant in the axes it is given in."""
    if tree.flexible:
        dynamics = Linearization(tree, inverse_dynamics, q, qd, qdd, loads, scratch("tau", tree.nv))
        dynamics.write_jacobians("out", q, by_q, qd=by_qd)
        mass_matrix(tree, q, by_qdd)
        return
    rigid_derivatives(tree, q, qd, qdd, loads, by_q, by_qd, by_qdd)
    if has_passive_forces(tree) or tree.assembly.of_type(PermanentLoad):
        subtract_item_derivatives(tree, q, qd, by_q, by_qd)
    if fluid_of(tree.assembly):
        _subtract_fluid_derivatives(tree, q, qd, by_q, by_qd)
    if targets := coordinate_targets(tree):
        with loop(0, loads.count) as i:
            value = stored("value", [loads[i].force[0]])
            calls = (subtract_coordinate_derivatives.call(tree, n, q, value, by_q) for n in targets)
            switch(loads[i].link_id, zip(targets, calls, strict=True))
