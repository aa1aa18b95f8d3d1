"""Touch and contact sensors, from the contacts of the step's own solve."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Force, Motion
from kinegen.derive.algebra.vectors import Matrix, Vector
from kinegen.derive.sensors.rays import Ray, chord, contains
from kinegen.derive.sensors.state import FrameTable, SensedState, link_numbers
from kinegen.derive.soft.contact_forces import contact_wrenches
from kinegen.derive.soft.contact_pool import Contact
from kinegen.model.soft.sensor_layout import Entries, pair_signs, sorting_direction
from kinegen.model.soft.sensors import ContactSensor, TouchSensor
from kinegen.program.arrays import Array, Table, scratch, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, broadcast, let, loop, note, unless
from kinegen.program.reductions import root


class SensedContacts:
    """The slots of the contact pool that are in use in any lane."""

    def __init__(self, state: SensedState) -> None:
        self.state, self.pairs = state, state.solve.soft.contacts.pairs if state.solve else []

    @cached_property
    def wrenches(self) -> Array:
        """On each slot's second shape, at its point. Get it before a loop that uses it."""
        state, solve = self.state, self.state.solve
        assert solve
        wrenches = scratch("contact_wrenches", len(solve.collisions.contacts), 6)
        for slot, wrench in contact_wrenches(solve, state.z):
            wrenches[slot].write(wrench)
        return wrenches

    def __iter__(self) -> Iterator[tuple[Index, Contact]]:
        """In a loop of the program. The first such loop must not be within another."""
        solve = self.state.solve
        assert solve
        with loop(0, self._count) as slot:
            yield slot, Contact.of(solve.collisions.contacts[slot])

    @cached_property
    def _count(self) -> Index:
        solve, count = self.state.solve, zeros("slots_in_use", 1)
        assert solve
        for group in solve.soft.contacts.groups:
            for body_pair in group.body_pairs(solve.rows):
                count[0] = broadcast(body_pair.run.stop)
        return as_index(count[0], len(solve.collisions.contacts))

    @cached_property
    def links(self) -> Table:
        numbers = link_numbers(self.state.tree)
        both = [(numbers[pair.first.link], numbers[pair.second.link]) for pair in self.pairs]
        return Table("sensed_pair_links", "The two links of each pair.", both, noun="link")

    @cached_property
    def margins(self) -> Table:
        return Table("sensed_pair_margin", "Of each pair.", [pair.margin for pair in self.pairs])

    @cached_property
    def order(self) -> Table:
        numbers = {id(pair): n for n, pair in enumerate(self.state.scene.pairs)}
        own = [(numbers[id(pair)], *sorting_direction(pair)) for pair in self.pairs]
        return Table("sensed_pair_order", "Each pair's number, and its points' direction.", own)

    def relative_velocity(self, contact: Contact) -> Motion:
        """Of the second shape to the first, at the point."""
        places = self.state.tree.places
        both = [(places[x.first.link].body, places[x.second.link].body) for x in self.pairs]
        bodies = Table("sensed_pair_bodies", "The two bodies of each pair.", both, noun="body")
        velocities = self.state.world.velocities
        first, second = (Motion.of(velocities.gather(i)) for i in bodies.gather(contact.pair))
        return (second - first).bound().at(contact.point).bound()


def write_touches(
    sensed: SensedContacts, layout: Sequence[Entries[TouchSensor]], out: Array
) -> None:
    if not (layout and sensed.pairs):
        return
    tree, world, wrenches = sensed.state.tree, sensed.state.world, sensed.wrenches
    note("Touch sensors.")
    for slot, contact in sensed:
        first, second = sensed.links.gather(contact.pair)
        force = let(Force.of(wrenches[slot]).linear.dot(contact.normal))
        for kind in dict.fromkeys(x.sensor.zone.kind for x in layout):
            name, own = f"touch_{kind}", [x for x in layout if x.sensor.zone.kind == kind]
            zones = FrameTable(tree, name, [x.sensor.zone for x in own])
            sizes = Table(f"{name}_size", "Of each zone.", [x.sensor.zone.size for x in own])
            starts = Table(f"{name}_entry", "In sensordata.", [x.start for x in own], noun="entry")
            with loop(0, len(own)) as s:
                link = broadcast(zones.link[s])
                is_first, is_second = (let(let(x - link) ** 2 < 0.25) for x in (first, second))
                with unless(~(presses := let((is_first | is_second) & (force > 0)))):
                    outward = Ray(contact.point, contact.normal * Select(is_second, -1, 1))
                    meets = chord(kind, Vector(sizes[s]), outward.within(zones.pose(world, s)))
                    out.add_at(starts[s], Select(presses & meets.is_ahead, force, 0))


class _Match(NamedTuple):
    slot: Index
    contact: Contact
    #: 1 where the contact matches, -1 where it does with its shapes swapped, and else 0.
    sign: Scalar


class _Matches:
    """The contacts that one sensor reports. Iterating over it is a loop of the program."""

    def __init__(self, sensed: SensedContacts, entries: Entries[ContactSensor]) -> None:
        self.sensed, self.sensor, state = sensed, (sensor := entries.sensor), sensed.state
        self.signs = pair_signs(sensor, sensed.pairs, state.tree.scope)
        self._table = Table(f"sensor_{entries.start}_sign", "How each pair matches.", self.signs)
        self.origin, self._zone = state.world.origin, sensor.zone and state.pose(sensor.zone)
        has_forces = "force" in sensor.reduce or {"force", "torque"} & {*sensor.data}
        self._wrenches = sensed.wrenches if has_forces and any(self.signs) else None

    def __iter__(self) -> Iterator[_Match]:
        for slot, contact in self.sensed:
            sign = self._table.gather(contact.pair)
            if self.sensor.zone and self._zone:
                sign = let(Select(contains(self.sensor.zone, self._zone, contact.point), sign, 0))
            with unless(sign**2 < 0.25):
                yield _Match(slot, contact, sign)

    def wrench(self, match: _Match) -> Force:
        """On the sensor's second side."""
        assert self._wrenches is not None
        return Force.of(let(x * match.sign) for x in self._wrenches[match.slot])

    def distance(self, match: _Match) -> Scalar:
        return let(match.contact.residual + self.sensed.margins.gather(match.contact.pair))

    def rank(self, match: _Match) -> Scalar:
        """How many matches come before it. Ties go by the scene's order of pairs, then by point."""
        own, rank = self._keys(match), zeros("rank", 1)
        for other in self:
            is_earlier = sp.false
            for a, b in reversed([*zip(self._keys(other), own, strict=True)]):
                is_earlier = let((a < b) | ((a <= b) & is_earlier))
            rank.add_at(0, Select(is_earlier, other.sign**2, 0))
        return rank[0]

    def _keys(self, match: _Match) -> list[Scalar]:
        number, *direction = self.sensed.order.gather(match.contact.pair)
        ties = [number, let(match.contact.point.dot(Vector(direction))), broadcast(match.slot)]
        return ties if self.sensor.reduce == "none" else [self._key(match), *ties]

    def _key(self, match: _Match) -> Scalar:
        if self.sensor.reduce == "mindist":
            return self.distance(match)
        force = self.wrench(match).linear
        return let(-force.dot(force))

    def datum(self, match: _Match, name: str) -> Iterable[Scalar]:
        contact, sign = match.contact, match.sign
        normal, tangent = ((axis * sign).bound() for axis in (contact.normal, contact.tangent))
        if name in ("force", "torque"):
            vector = getattr(self.wrench(match), "linear" if name == "force" else "angular")
        elif name in ("linvel", "angvel"):
            velocity = self.sensed.relative_velocity(contact) * sign
            vector = velocity.linear if name == "linvel" else velocity.angular
        elif name == "dist":
            return [self.distance(match)]
        else:
            point = contact.point + self.origin
            return {"found": [0], "pos": [*point], "normal": [*normal], "tangent": [*tangent]}[name]
        return Matrix((normal, tangent, normal.cross(tangent))) @ Vector(vector)


def write_contacts(
    sensed: SensedContacts, layout: Sequence[Entries[ContactSensor]], out: Array
) -> None:
    for entries in layout if sensed.pairs else ():
        sensor, matches = entries.sensor, _Matches(sensed, entries)
        if not any(matches.signs):
            continue
        note(f"Sensor {sensor.name}.")
        slots = out[entries.slice].reshaped(sensor.size // sensor.slot_size, sensor.slot_size)
        if sensor.reduce == "netforce":
            _write_net_force(matches, slots[0])
            continue
        count = zeros("match_count", 1)
        for match in matches:
            if sensor.data != ("found",):
                place = matches.rank(match)
                data = [x for name in sensor.data for x in matches.datum(match, name)]
                slots.scatter(Select(match.sign**2 > 0.25, place, -1), data)
            count.add_at(0, match.sign**2)
        if "found" in sensor.data:
            with loop(0, len(slots)) as n:
                slots[n][0] = Select(broadcast(n) < count[0], count[0], 0)


def _write_net_force(matches: _Matches, out: Array) -> None:
    """The total wrench in world axes, at the mean of the points weighted by |force|."""
    counts, moment, total = zeros("counts", 2), zeros("moment", 3), zeros("net_wrench", 6)
    for match in matches:
        wrench, point = matches.wrench(match), match.contact.point
        weight = root(wrench.linear.dot(wrench.linear))
        counts.add((match.sign**2, weight))
        moment.add(point * weight)
        total.add(wrench.about(-point))
    count, weight = counts
    centre = (Vector(moment) * (1 / Select(weight > 0, weight, 1))).bound()
    net, exists = Force.of(total).about(centre), let(Select(count > 0, 1, 0))
    data: dict[str, Iterable[Scalar]] = {
        "found": [count],
        "force": net.linear,
        "torque": net.angular,
        "dist": [0],
        "pos": (centre + matches.origin) * Select(weight > 0, 1, 0),
        "normal": (exists, 0, 0),
        "tangent": (0, exists, 0),
    }
    out.write(x for name in matches.sensor.data for x in data[name])
