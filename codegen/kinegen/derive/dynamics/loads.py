"""The generalized forces of the loads that a caller passes: Q = Jᵀf."""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.flexible.particles import add_mass_load
from kinegen.derive.items.loads import add_coordinate_force, coordinate_targets, permanent_loads
from kinegen.derive.tree.signatures import CallerLoads, Positions, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.items.assembly import PermanentLoad
from kinegen.program.arrays import Array, Load, Loads, Table, each, scratch, stored, zeros
from kinegen.program.operands import Index
from kinegen.program.recorder import loop, note, when
from kinegen.program.routine import Routine, switch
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
