"""Finds the contacts of a state and packs them into the pool.

Derivatives hold the set of contacts fixed: they pass through the narrow phase of the pairs that
touch, and through neither the broad phase nor the packing.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from kinegen.derive.geometry import colliders
from kinegen.derive.soft.broad_phase import (
    BoundingSpheres,
    Near,
    boxes_are_apart,
    has_box_test,
    reach,
)
from kinegen.derive.soft.contact_pool import EMPTY, Collisions, Contact, Pool, Run, Runs
from kinegen.derive.tree.world import Poses
from kinegen.model.soft.scene import ShapeKind
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, Table, scratch, stored, zeros
from kinegen.program.linearize import Differential
from kinegen.program.operands import Index
from kinegen.program.primitives import Select
from kinegen.program.recorder import (
    as_index,
    branch,
    broadcast,
    lane_max,
    let,
    loop,
    note,
    require,
    unless,
)
from kinegen.program.routine import INDEX, In, Out, Routine, switch
from kinegen_runtime.package.abi import Status

ContactsOut = Annotated[Array, Out("slots", "contact")]


def collisions(pool: Pool, poses: Array) -> Collisions:
    found = pool.allocate()
    if pool.pairs:
        find_contacts(pool, poses, *found)
    return found


@Routine
def find_contacts(
    pool: Pool,
    poses: Poses,
    runs: Annotated[Array, Out("runs")],
    touching: Annotated[Array, Out("touching")],
    contacts: ContactsOut,
) -> None:
    """The contacts of all pairs of shapes, in a run of slots for each two bodies that touch."""
    poses = pool.carriers(poses)
    spheres, packing = BoundingSpheres(pool, poses), _Packing(pool, runs, touching, contacts)
    note("Collide the shapes that are near each other, of the bodies that are.")
    with loop(0, len(pool.kinds)) as kind:
        for bodies in spheres.near_body_pairs(kind):
            with packing.run(bodies.number):
                for shapes in spheres.near_pairs(bodies):
                    packing.add_pair(shapes, poses)
        packing.end_kind(kind)


class _Packing:
    """Fills the pool, and fails if one lane has too many contacts or all need too many slots."""

    def __init__(self, pool: Pool, runs: Array, touching: Array, contacts: Array) -> None:
        self._pool, self._touching, self._contacts = pool, touching, contacts
        self._runs = Runs(pool, runs)
        touching[0] = self._runs.firsts[0] = 0
        # These two are the same in all lanes, and the next two are each lane's own.
        self._slot_count, self._run_count = zeros("slot_count", 1), zeros("run_count", 1)
        self._contact_count, self._next_slot = zeros("contact_count", 1), scratch("next_slot", 1)

    @contextmanager
    def run(self, body_pair: Index) -> Iterator[None]:
        """The pairs that are added meanwhile share a run, if any of them touches."""
        pool = self._pool
        self._next_slot[0] = start = self._slot_count[0]
        yield
        own_stop = self._next_slot[0]
        with branch(own_stop > start):
            self._contact_count[0] = count = let(self._contact_count[0] + own_stop - start)
            fits = (count <= pool.max_contacts) & (own_stop <= pool.slot_count)
            require(fits, Status.TOO_MANY_CONTACTS)
            self._slot_count[0] = stop = lane_max(own_stop)
            slots = [as_index(slot, pool.slot_count) for slot in (start, stop)]
            number = as_index(self._run_count[0], pool.most_runs - 1)
            self._runs.write(Run(number, body_pair, *slots))
            self._run_count.add_at(0, 1)
            note("Mark the slots that are empty in some lanes.")
            with loop(*slots) as slot, unless(is_taken := let(broadcast(slot) < own_stop)):
                numbers = zip(self._contacts[slot], EMPTY.numbers, strict=True)
                self._contacts[slot].write(Select(is_taken, x, empty) for x, empty in numbers)

    def add_pair(self, pair: Near, poses: Array) -> None:
        pool, touching, count = self._pool, self._touching, scratch("count", 1)
        first_slot = stored("first_slot", [Select(pair.lanes, self._next_slot[0], -1)])
        _collide(pool, pair.number, poses, first_slot, count, self._contacts)
        with branch(touches := let(count[0] > 0)):
            require(touching[0] < pool.most_touching, Status.TOO_MANY_CONTACTS)
            entry = _entries(touching)[as_index(touching[0], pool.most_touching - 1)]
            entry.write((broadcast(pair.number), Select(touches, first_slot[0], -1)))
            touching.add_at(0, 1)
            self._next_slot.add_at(0, count[0])

    def end_kind(self, kind: Index) -> None:
        self._runs.firsts[kind + 1] = self._run_count[0]


@Routine
def update_contacts(
    pool: Pool, poses: Poses, touching: Annotated[Array, In("touching")], contacts: ContactsOut
) -> None:
    """Write the contacts of the pairs that touch again, into the slots that they have."""
    if not pool.pairs:
        return
    poses, count = pool.carriers(poses), scratch("count", 1)
    with loop(0, as_index(touching[0], pool.most_touching)) as n:
        entry = _entries(touching)[n]
        _collide(pool, as_index(entry[0], len(pool.pairs) - 1), poses, entry[1:], count, contacts)


@find_contacts.derivative
def _(
    pool: Pool, d: Differential, poses: Array, runs: Array, touching: Array, contacts: Array
) -> None:
    find_contacts(pool, poses, runs, touching, contacts)
    note("The lanes in which a slot is empty keep a tangent of zero.")
    for kind in range(len(pool.kinds)):
        for run in Runs(pool, runs).of_kind(kind):
            with loop(run.start, run.stop) as slot:
                d(contacts)[slot].clear()
    d.through(update_contacts.call(pool, poses, touching, contacts))


@find_contacts.adjoint
def _(
    pool: Pool, bar: Adjoints, poses: Array, runs: Array, touching: Array, contacts: Array
) -> None:
    bar.through(update_contacts.call(pool, poses, touching, contacts))


def _entries(touching: Array) -> Array:
    return touching[1:].reshaped(len(touching) // 2, 2)  # type: ignore[no-any-return]


def _collide(pool: Pool, pair: Index, *arrays: Array) -> None:
    """Call the narrow phase for the kinds of a pair's shapes."""
    of_pairs = [(each.first.kind, each.second.kind) for each in pool.pairs]
    numbers = {kinds: n for n, kinds in enumerate(dict.fromkeys(of_pairs))}
    table = Table("pair_collider", "Of each pair.", [numbers[x] for x in of_pairs], noun="collider")
    calls = ((n, collide.call(pool, *kinds, pair, *arrays)) for kinds, n in numbers.items())
    switch(table[pair], calls)


@Routine
def collide(
    pool: Pool,
    first: ShapeKind,
    second: ShapeKind,
    pair: Annotated[Index, INDEX],
    poses: Annotated[Array, In("carriers", 12)],
    first_slot: Annotated[Array, In(1)],
    count: Annotated[Array, Out(1)],
    contacts: ContactsOut,
) -> None:
    """Write and count the contacts of a pair. A lane whose first slot is negative has none."""
    own = [each for each in pool.pairs if (each.first.kind, each.second.kind) == (first, second)]
    a, b = (
        pool.placed(kind, pool.shapes_of[2 * pair + n], poses)
        for n, kind in enumerate((first, second))
    )
    if len(distances := {(each.margin, reach(each)) for each in own}) == 1:
        margin, within = map(let, *distances)
    else:
        summary = "Each pair's margin, and that plus its gap."
        margin, within = Table("margins", summary, [(x.margin, reach(x)) for x in pool.pairs])[pair]
    count[0], is_far = 0, let(first_slot[0] < 0)
    if has_box_test(first, second):
        is_far = let(is_far | boxes_are_apart(a, b, within))
    with unless(is_far):
        b = b._replace(is_near=let(~is_far))
        for distance, *frame in colliders.collider(own[0]).contacts(a, b, within):
            distance = let(distance)
            with branch(touches := let(~is_far & let(distance < within))):
                contact = Contact(broadcast(pair), distance - margin, *frame)
                contacts.scatter(Select(touches, first_slot[0] + count[0], -1), contact.numbers)
                count.add_at(0, Select(touches, 1, 0))
