"""Kernels for what sensors record: the state of each marker, and the connectors' forces."""

from __future__ import annotations

from typing import Annotated, Any

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.flexible.particles import add_mass_jacobian
from kinegen.derive.items.connectors import actions
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Jacobian
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, write_sparse
from kinegen.program.routine import Out, Routine
from kinegen.program.tangent import Tangent

Three = Annotated[Array, Out(3)]
Rows = Annotated[Array, Out(3, "nv")]
#: An entry for each of the marker's coordinates.
Several = Annotated[Array, Out("coordinates_{target}")]


@Routine
def connector_forces(
    tree: Tree, q: Positions, qd: Rates, out: Annotated[Array, Out("connectors", 6)]
) -> None:
    """Each connector's torque and force on its marker 0, there and in world axes.

    Between coordinates, the tension is the first entry of the force.
    """
    write_sparse(out.flat, (x for action in actions(Markers(tree, q, qd)) for x in action.tension))


@Routine
def coordinate_drifts(
    tree: Tree, q: Positions, qd: Rates, out: Annotated[Array, Out("marker_rates")]
) -> None:
    """J̇ q̇ for the coordinates of each marker that has a rate, in order."""
    markers = Markers(tree, q, qd)
    rate = Tangent(markers.at.tangent(qd))
    states = (markers.coordinates_of(tree.target_ids[name]) for name in tree.assembly.with_rates)
    write_sparse(out, (rate(coordinate.rate) for state in states for coordinate in state))


@Routine
def point_marker(
    tree: Tree,
    target: int,
    q: Positions,
    qd: Rates,
    position: Three,
    velocity: Three,
    position_jacobian: Rows,
) -> None:
    """A marker's position, velocity and Jacobian, in world axes."""
    _write_point(Markers(tree, q, qd), target, position, velocity, position_jacobian)


@Routine
def frame_marker(
    tree: Tree,
    target: int,
    q: Positions,
    qd: Rates,
    position: Three,
    velocity: Three,
    position_jacobian: Rows,
    rotation: Annotated[Array, Out(3, 3)],
    angular_velocity: Three,
    angular_velocity_local: Three,
    rotation_jacobian: Rows,
) -> None:
    """A marker's pose, velocities and Jacobians, in world axes unless they say local."""
    frame = _write_point(Markers(tree, q, qd), target, position, velocity, position_jacobian)
    rotation.write(frame.R)
    angular_velocity.write(frame.w)
    angular_velocity_local.write(frame.R.T @ frame.w)
    _write_jacobian(frame.Jr, rotation_jacobian)


@Routine
def coordinate_marker(
    tree: Tree,
    target: int,
    q: Positions,
    qd: Rates,
    coordinates: Several,
    coordinate_rates: Several,
    coordinate_jacobian: Annotated[Array, Out("coordinates_{target}", "nv")],
) -> None:
    """A marker's coordinates, their rates and their Jacobian."""
    state = Markers(tree, q, qd).coordinates_of(target)
    coordinate_jacobian.clear()
    for i, coordinate in enumerate(state):
        coordinates[i], coordinate_rates[i] = coordinate.value, coordinate.rate
        coordinate.J.add_to(coordinate_jacobian[i])


@Routine
def state_marker(tree: Tree, target: int, q: Positions, qd: Rates, coordinates: Several) -> None:
    """A marker's first-order state."""
    coordinates[0] = Markers(tree, q, qd).coordinates_of(target)[0].value


@Routine
def mass_marker(tree: Tree, target: int, q: Positions, qd: Rates, mass_jacobian: Rows) -> None:
    """The Jacobian of a link's centre of mass, times its mass."""
    name = list(tree.targets)[target]
    _write_jacobian(Markers(tree, q).mass_weighted(name), mass_jacobian)
    if part := tree.own_part(name):
        add_mass_jacobian(tree, part, q, mass_jacobian)


def _write_point(markers: Markers, target: int, position: Array, velocity: Array, J: Array) -> Any:
    """Returns the marker's state."""
    point = markers[list(markers.tree.targets)[target]]
    position.write(point.p + markers.at.origin)
    velocity.write(point.v)
    _write_jacobian(point.Jp, J)
    return point


def _write_jacobian(J: Jacobian, out: Array) -> None:
    out.clear()
    for axis in range(3):
        J.T(Vector.unit(axis)).add_to(out[axis])
