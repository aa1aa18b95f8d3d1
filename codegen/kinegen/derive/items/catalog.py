"""Which function derives each type of connector and constraint."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from kinegen.derive.items import cable_contact, connectors, constraints, rolling, sliding
from kinegen.derive.items.connectors import Action
from kinegen.derive.items.constraints import Equation
from kinegen.derive.items.markers import Markers
from kinegen.model.items import connectors as connector_records
from kinegen.model.items import constraints as constraint_records
from kinegen.model.items.cable_items import ContactCircleCable2D, Sliding
from kinegen.model.items.laws import ForceLaw

T = TypeVar("T")

#: Each function takes the item, the states of its two markers, and all `Markers`.
_CONNECTORS: dict[type, Callable[..., Action]] = {
    connector_records.SpringDamper: connectors.spring_damper,
    connector_records.CartesianSpringDamper: connectors.cartesian_spring_damper,
    connector_records.CoordinateSpringDamper: connectors.coordinate_spring_damper,
    connector_records.TorsionalSpringDamper: connectors.torsional_spring_damper,
    connector_records.RigidBodySpringDamper: connectors.rigid_body_spring_damper,
    ForceLaw: connectors.force_law,
    ContactCircleCable2D: cable_contact.circle_on_cable,
}
_CONSTRAINTS: dict[type, Callable[..., Iterator[Equation]]] = {
    constraint_records.JointSpherical: constraints.joint_spherical,
    constraint_records.FrameJoint: constraints.frame_joint,
    constraint_records.ConnectorDistance: constraints.connector_distance,
    constraint_records.ConnectorCoordinate: constraints.connector_coordinate,
    constraint_records.ConnectorCoordinateVector: constraints.connector_coordinate_vector,
    constraint_records.JointRollingDisc: rolling.rolling_disc,
    Sliding: sliding.point_on_cable,
}


def actions(markers: Markers) -> list[Action]:
    items = markers.tree.assembly.of_type(connector_records.Connector)
    return [_find(_CONNECTORS, x)(x, *map(markers.with_turns, x.ends), markers) for x in items]


def all_equations(markers: Markers) -> list[Equation]:
    items = markers.tree.assembly.of_type(constraint_records.Constraint)
    return [row for x in items for row in equations(x, *x.states(markers), markers)]


def equations(item: constraint_records.Constraint, *arguments: object) -> Iterator[Equation]:
    return _find(_CONSTRAINTS, item)(item, *arguments)


def _find(functions: Mapping[type, T], item: object) -> T:
    """The function of the item's class, or else of its nearest base."""
    for base in type(item).__mro__:
        if base in functions:
            return functions[base]
    raise TypeError(f"nothing derives a {type(item).__name__}")
