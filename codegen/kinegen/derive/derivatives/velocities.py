"""Kernels for the derivatives of markers' velocities."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Motion, Pose
from kinegen.derive.derivatives.columns import Disturbances
from kinegen.derive.derivatives.directional import Linearization
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.sensing import coordinate_marker
from kinegen.derive.rigid import kinematics
from kinegen.derive.tree.signatures import BodyIndex, JacobianOut, Offset, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, chain, scratch, zeros
from kinegen.program.recorder import note
from kinegen.program.routine import Out, Routine

PerCoordinate = Annotated[Array, Out("coordinates_{target}", "nv")]


@Routine
def forward_velocity_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    body: BodyIndex,
    offset: Offset,
    by_q: JacobianOut,
    by_qd: JacobianOut,
) -> None:
    """The derivatives of the target's angular and linear velocity. The second is its Jacobian."""
    if tree.flexible:
        arguments = q, qd, body, offset, scratch("velocity", 6)
        velocity = Linearization(tree, kinematics.forward_velocity_kinematics, *arguments)
        velocity.write_jacobians("out", q, by_q, qd=by_qd)
        return
    world, tables = World(tree, q, qd), tree.tables
    disturbances = Disturbances(world, q, qd, zeros("steady", tree.nv))
    p, v = world.pose(body).point(Pose.of(offset).p), world.velocity(body)
    by_q.clear()
    by_qd.clear()
    note("∂v/∂q = S × v + ψ̇, and the target's own displacement adds ω × ∂p/∂q.")
    with chain(tables.last_column[body], tables.previous) as j:
        S = world.S(j)
        column = (S.cross(v) + disturbances[j].psi_dot).at(p)
        column += Motion(linear=v.angular.cross(S.at(p).linear))
        kinematics.add_column(by_q, tables.coordinate[j], [*column])
        kinematics.add_column(by_qd, tables.coordinate[j], [*S.at(p)])


@Routine
def coordinate_rate_derivatives(
    tree: Tree, target: int, q: Positions, qd: Rates, by_q: PerCoordinate, by_qd: PerCoordinate
) -> None:
    """The derivatives of the rates of a marker's coordinates."""
    if tree.flexible:
        values = scratch("values", len(by_q)), scratch("rates", len(by_q))
        marker = Linearization(tree, coordinate_marker, target, q, qd, *values, by_qd)
        marker.write_jacobians("coordinate_rates", q, by_q)
        return
    markers = Markers(tree, q, qd)
    state = markers.coordinates_of(target)
    tangents = [markers.at.along(k) for k in range(tree.nv)]
    by_q.clear()
    by_qd.clear()
    for i, coordinate in enumerate(state):
        by_q[i].add(tangent(coordinate.rate) for tangent in tangents)
        coordinate.J.add_to(by_qd[i])
