"""Sensors that sum over a subtree of links: its momentum, and the wrench that carries it.

Links that are fixed to each other are one body of the tree, so these sums go by link.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kinegen.derive.algebra.spatial import Force, Inertia, Motion, Pose
from kinegen.derive.algebra.vectors import UPPER, Vector
from kinegen.derive.dynamics.loads import AppliedLoad
from kinegen.derive.sensors.contacts import SensedContacts
from kinegen.derive.sensors.state import FrameTable, SensedState, link_numbers
from kinegen.derive.sensors.tendon_forces import tendon_wrenches
from kinegen.derive.soft.weld_rows import weld_wrenches
from kinegen.model.items.tendons import Attachment
from kinegen.model.records import GROUND, Link, Placement
from kinegen.model.soft.sensor_layout import Entries
from kinegen.model.soft.sensors import SubtreeSensor, WrenchSensor
from kinegen.program.arrays import Array, Table, scratch, zeros
from kinegen.program.operands import Index
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note


def _centroidal(link: Link) -> tuple[float, ...]:
    """In the order of `Link.variables`."""
    return link.mass, *link.com, *(link.inertia[i][j] for i, j in UPPER)


def _inertias(state: SensedState) -> Iterator[tuple[Index, Index, Inertia]]:
    """In a loop of the program: each link's number, its body, and its inertia in world axes."""
    tree, world, numbers = state.tree, state.world, link_numbers(state.tree)
    links = [Link("ground") if name is GROUND else tree.layout.links[name] for name in numbers]
    placed = FrameTable(tree, "link", [Attachment(name, Placement()) for name in numbers])
    summary = "Each link's mass, its centre, and its inertia about that."
    own = Table("link_inertia", summary, [*map(_centroidal, links)])
    masses: Array | Table = own
    if any(link.variables for link in links):
        masses = scratch("link_inertias", len(links), 10)
        with loop(0, len(links)) as i:
            masses[i].write(own[i])
        for n, link in enumerate(links):
            if link.variables:
                masses[n].write(tree.value(link.variables))
    with loop(1, len(links)) as i:
        mass, x, y, z, *tensor = masses[i]
        pose = placed.pose(world, i)
        centre = Pose(pose.R, pose.point(Vector((x, y, z)))).transform
        inertia = centre.inertia_to_parent(Inertia.of((mass, 0, 0, 0, *tensor)))
        yield i, placed.body[i], inertia.bound()


def _sum_subtrees(state: SensedState, per_link: Array) -> None:
    tree, numbers = state.tree, link_numbers(state.tree)
    parents = {joint.child: numbers[joint.parent] for joint in tree.layout.joints}
    own = [parents.get(str(name), 0) for name in numbers]
    parent = Table("link_parent", "Each link's parent.", own, noun="inboard_link")
    with loop(1, len(per_link), reverse=True) as i:
        per_link[parent[i]].add(per_link[i])


def write_subtrees(
    state: SensedState, layout: Sequence[Entries[SubtreeSensor]], out: Array
) -> None:
    if not layout:
        return
    note("The mass, first moment and momentum of each subtree.")
    world, numbers = state.world, link_numbers(state.tree)
    sums = zeros("subtree_sums", len(numbers), 10)
    for i, body, inertia in _inertias(state):
        sums[i].write((inertia.mass, *inertia.moment, *inertia @ world.velocity(body)))
    _sum_subtrees(state, sums)
    for entries in layout:
        sensor = entries.sensor
        own = sums[numbers[sensor.link]]
        mass, momentum = own[0], Force.of(own[4:])
        inverse = let(1 / Select(mass > 0, mass, 1))
        origin = state.pose(Attachment(sensor.link, Placement())).p
        centre = (Vector(own[1:4]) * inverse + origin * Select(mass > 0, 0, 1)).bound()
        values = {
            "com": centre + world.origin,
            "linvel": momentum.linear * inverse,
            "angmom": momentum.about(centre).angular,
        }
        out[entries.slice].write(values[sensor.quantity])


def write_wrenches(
    sensed: SensedContacts, layout: Sequence[Entries[WrenchSensor]], out: Array
) -> None:
    """Newton-Euler: a link's parent applies Σ (I a + v × I v - external) over its subtree."""
    if not layout:
        return
    note("The wrench that carries each subtree.")
    state = sensed.state
    world, accelerations, numbers = state.world, state.accelerations, link_numbers(state.tree)
    needed = zeros("needed_wrenches", len(numbers), 6)
    for i, body, inertia in _inertias(state):
        v, a = world.velocity(body), Motion.of(accelerations[body])
        needed[i].write(inertia @ a + v.cross_force((inertia @ v).bound()))
    _subtract_external(sensed, needed)
    _sum_subtrees(state, needed)
    for entries in layout:
        pose, link = state.pose(entries.sensor.frame), numbers[entries.sensor.frame.link]
        wrench = Force.of(needed[link]).about(pose.p)
        vector = wrench.linear if entries.sensor.quantity == "force" else wrench.angular
        out[entries.slice].write(pose.R.T @ vector)


def _subtract_external(sensed: SensedContacts, per_link: Array) -> None:
    """The call's loads, the contacts, the welds and connects, and the spatial tendons."""
    state = sensed.state
    tree, numbers = state.tree, link_numbers(state.tree)
    own = [numbers[link] for link in tree.target_links.values()]
    link_of = Table("target_link", "The link that each target is fixed in.", own, noun="link")
    with loop(0, state.loads.count) as n:
        load = state.loads[n]
        per_link[link_of[load.link_id]].add(-AppliedLoad.of(load, state.world).wrench)
    if sensed.pairs:
        wrenches = sensed.wrenches
        for slot, contact in sensed:
            wrench = Force.of(wrenches[slot]).about(-contact.point).bound()
            for link, sign in zip(sensed.links.gather(contact.pair), (1, -1), strict=True):
                per_link.scatter(link, [*wrench * sign], accumulate=True)
    for weld in state.scene.welds:
        forces = state.row_forces(weld)
        for end, wrench in zip(weld.links, weld_wrenches(state.world, weld, forces), strict=True):
            per_link[numbers[end]].add(-wrench)
    for end, wrench in tendon_wrenches(state):
        per_link[numbers[end]].add(-wrench)
