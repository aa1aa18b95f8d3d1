"""A kernel for each marker, whose outputs are what that marker provides."""

from __future__ import annotations

from typing import Annotated, Any

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.flexible.particles import add_mass_jacobian
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Coordinate, Jacobian, MarkerFrame, Point
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.routine import Out, Routine

Three = Annotated[Array, Out(3)]
Rows = Annotated[Array, Out(3, "nv")]
#: An entry for each of the marker's coordinates.
Several = Annotated[Array, Out("coordinates_{target}")]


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
    markers, point = _state(tree, target, q, qd)
    _write_point(markers, point, position, velocity, position_jacobian)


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
    markers, frame = _state(tree, target, q, qd)
    _write_point(markers, frame, position, velocity, position_jacobian)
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
    _, state = _state(tree, target, q, qd)
    coordinate_jacobian.clear()
    for i, coordinate in enumerate([state] if isinstance(state, Coordinate) else state):
        coordinates[i], coordinate_rates[i] = coordinate.value, coordinate.rate
        coordinate.J.add_to(coordinate_jacobian[i])


@Routine
def state_marker(tree: Tree, target: int, q: Positions, qd: Rates, coordinates: Several) -> None:
    """A marker's first-order state."""
    coordinates[0] = _state(tree, target, q, qd)[1].value


@Routine
def mass_marker(tree: Tree, target: int, q: Positions, qd: Rates, mass_jacobian: Rows) -> None:
    """The Jacobian of a link's centre of mass, times its mass."""
    _write_jacobian(mass_weighted(Markers(tree, q), list(tree.targets)[target]), mass_jacobian)
    if part := tree.own_part(list(tree.targets)[target]):
        add_mass_jacobian(tree, part, q, mass_jacobian)


def mass_weighted(markers: Markers, name: str) -> Jacobian:
    frame: MarkerFrame = markers[name]
    mass, moment = markers.tree.own_mass(name)
    h = frame.R @ moment
    Jp, Jr = frame.Jp.columns, frame.Jr.columns
    return Jacobian({k: (Jp[k] * mass + Jr[k].cross(h)).bound() for k in Jp})


def _state(tree: Tree, target: int, q: Array, qd: Array) -> tuple[Markers, Any]:
    markers = Markers(tree, q, qd)
    return markers, markers[list(tree.targets)[target]]


def _write_point(
    markers: Markers, point: Point, position: Array, velocity: Array, J: Array
) -> None:
    position.write(point.p + markers.at.origin)
    velocity.write(point.v)
    _write_jacobian(point.Jp, J)


def _write_jacobian(J: Jacobian, out: Array) -> None:
    out.clear()
    for axis in range(3):
        J.T(Vector.unit(axis)).add_to(out[axis])
