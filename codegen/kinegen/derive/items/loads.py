"""Loads that act through markers' own Jacobians: permanent ones, and coordinate forces."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.flexible.particles import add_mass_load
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Row
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.assembly import PermanentLoad
from kinegen.model.items.laws import StateEquation
from kinegen.model.items.markers import COORDINATE, MarkerNodeODE1Coordinate
from kinegen.program.arrays import Array, stored
from kinegen.program.recorder import loop, when
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import LoadKind


def permanent_forces(markers: Markers) -> Row:
    loads = markers.tree.assembly.of_type(PermanentLoad)
    return Row.sum(_generalized(load, markers) for load in loads)


def _generalized(load: PermanentLoad, markers: Markers) -> Row:
    force, torque = map(Vector, markers.tree.value((load.force, load.torque)))
    state = markers[load.target]
    if load.kind == LoadKind.COORDINATE:
        return Row.sum([state.J * force[0]])
    if load.kind == LoadKind.MASS:
        return markers.mass_weighted(load.target).T(force)
    if load.kind != LoadKind.WORLD:
        sign = -1 if load.kind == LoadKind.RESISTING else 1
        force, torque = (state.R @ force) * sign, (state.R @ torque) * sign
    lever = state.R @ Vector(load.point)
    return Row.sum([state.Jp.T(force), state.Jr.T(torque + lever.cross(force))])


@Routine
def permanent_loads(tree: Tree, operation: str, q: Positions, efforts: RatesOut) -> None:
    """Add or subtract the generalized forces of the model's permanent loads."""
    sign = {"add": 1, "subtract": -1}[operation]
    (permanent_forces(Markers(tree, q)) * sign).add_to(efforts)
    for load in tree.assembly.of_type(PermanentLoad):
        if load.kind == LoadKind.MASS and (part := tree.own_part(load.target)):
            acceleration = stored("acceleration", Vector(tree.value(load.force)) * sign)
            add_mass_load(tree, part.number, q, acceleration, efforts)


def coordinate_targets(tree: Tree) -> list[int]:
    return [tree.target_ids[name] for name in tree.targets if tree.provides[name] == COORDINATE]


@Routine
def add_coordinate_force(
    tree: Tree, target: int, q: Positions, value: Annotated[Array, In(1)], efforts: RatesOut
) -> None:
    """Add the generalized force of a force along one coordinate marker."""
    (Markers(tree, q).coordinates_of(target)[0].J * value[0]).add_to(efforts)


@Routine
def aux_rates(
    tree: Tree, q: Positions, qd: Rates, loads: CallerLoads, out: Annotated[Array, Out("aux")]
) -> None:
    """The time derivatives of the first-order states."""
    markers = Markers(tree, q, qd)
    entry = {
        name: tree.scope.aux_range(marker.node)[marker.coordinate]
        for name, marker in tree.assembly.markers.items()
        if isinstance(marker, MarkerNodeODE1Coordinate)
    }
    out.clear()
    for equation in tree.assembly.of_type(StateEquation):
        out.add_at(entry[str(equation.marker)], markers.evaluated(equation.rate, equation.inputs))
    for load in tree.assembly.of_type(PermanentLoad):
        if load.target in entry:
            out.add_at(entry[load.target], tree.value(load.force[0]))
    with loop(0, loads.count) as i:
        for name, index in entry.items():
            with when(loads[i].link_id, "==", tree.target_ids[name]):
                out.add_at(index, loads[i].force[0])
