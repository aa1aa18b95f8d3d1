"""The generalized forces Q = Jᵀf of the loads that a caller passes, and of the model's own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.flexible.particles import add_mass_load
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Row
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.items.assembly import PermanentLoad
from kinegen.model.items.laws import StateEquation
from kinegen.model.items.markers import COORDINATE, MarkerNodeODE1Coordinate
from kinegen.program.arrays import Array, Load, Loads, Table, each, scratch, stored, zeros
from kinegen.program.operands import Index
from kinegen.program.recorder import loop, note, when
from kinegen.program.routine import In, Out, Routine, switch
from kinegen_runtime.package.abi import LoadKind

#: With these, no kind of load needs a branch.
_WEIGHTS = {
    LoadKind.RESISTING: (-1, 0, 0),
    LoadKind.BODY_FIXED: (1, 0, 0),
    LoadKind.WORLD: (0, 1, 0),
    LoadKind.MASS: (0, 0, 1),
    LoadKind.COORDINATE: (0, 0, 0),
}
_LOAD_WEIGHTS = Table(
    "load_weights",
    "For each kind of load: its sign in the target's axes, in world axes, and per unit mass.",
    [_WEIGHTS[kind] for kind in LoadKind],
)


@dataclass(frozen=True)
class AppliedLoad:
    """A load in world axes, about its point: the part that turns with the body, and the rest."""

    body: Index
    point: Vector
    turning: Force
    fixed: Force

    @staticmethod
    def of(load: Load, world: World) -> AppliedLoad:
        body = world.tree.tables.target_body[load.link_id]
        note("Where the load's target is.")
        world_T_target = world.target_pose(load.link_id)
        note(
            "Its kind says which axes its vectors are in, and whether it goes by the target's mass."
        )
        in_target, in_world, per_mass = _LOAD_WEIGHTS[load.kind]
        mass, *centre = _own_mass(world.tree, load.link_id)
        torque, force, R = Vector(load.torque), Vector(load.force), world_T_target.R
        return AppliedLoad(
            body,
            world_T_target.point(Vector(load.point) + Vector(centre) * per_mass),
            Force(R @ torque, R @ force) * in_target,
            Force(torque * in_world, force * (in_world + per_mass * mass)),
        )

    @property
    def wrench(self) -> Force:
        """The whole load, about the point that `World` measures from."""
        return (self.turning + self.fixed).bound().about(-self.point)


def _own_mass(tree: Tree, target: Index) -> Array:
    """A target's mass and its centre: from the table, unless they are parameters."""
    own: Array = tree.tables.target_mass[target]
    for name, i in tree.target_ids.items():
        if "mass" in tree.provides[name] and (link := tree.own_link(name)).variables:
            own = own if own.buffer.kind == "scratch" else stored("own_mass", own)
            with when(target, "==", i):
                own.write(tree.value(link.variables[:4]))
    return own


@Routine
def load_forces(tree: Tree, q: Positions, loads: CallerLoads, out: RatesOut) -> None:
    """The generalized forces that the loads apply."""
    world, tables = World(tree, q), tree.tables
    note("Gather the loads on each body, as one wrench about the common point.")
    wrenches = zeros("wrenches", len(tree.bodies), 6)
    with loop(0, loads.count) as i:
        load = AppliedLoad.of(loads[i], world)
        wrenches[load.body].add(load.wrench)
    world.sum_subtrees(wrenches)
    note("Each axis feels the wrench on its subtree.")
    out.clear()
    with loop(0, len(world.axes)) as j:
        out.add_at(tables.coordinate[j], world.S(j).dot(Force.of(wrenches[tables.owner[j]])))
    note("Loads along coordinates, and on the mass of flexible bodies, are no wrenches.")
    with loop(0, loads.count) as i:
        if targets := coordinate_targets(tree):
            value = stored("value", [loads[i].force[0]])
            calls = ((n, add_coordinate_force.call(tree, n, q, value, out)) for n in targets)
            switch(loads[i].link_id, calls)
        for name, target in tree.target_ids.items():
            if part := tree.own_part(name):
                with when(loads[i].link_id, "==", target), when(loads[i].kind, "==", LoadKind.MASS):
                    add_mass_load(tree, part.number, q, stored("pull", loads[i].force), out)


def add_loads(tree: Tree, q: Array, loads: Loads, efforts: Array, *, sign: int) -> None:
    """Those of the model and those of the call. A call without any pays one comparison."""
    if tree.assembly.of_type(PermanentLoad):
        permanent_loads(tree, "add" if sign > 0 else "subtract", q, efforts)
    with when(loads.count, "!=", 0):
        applied = scratch("applied", tree.nv)
        load_forces(tree, q, loads, applied)
        for k in each(tree.nv):
            efforts.add_at(k, sign * applied[k])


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
