"""Finds the contacts of a state and packs them into the pool.

Derivatives hold the set of contacts fixed: they pass through the narrow phase of the pairs that
touch, and through neither the broad phase nor the packing.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.geometry import colliders
from kinegen.derive.soft.broad_phase import BoundingSpheres, boxes_are_apart, has_box_test, reach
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
    spheres, listed = BoundingSpheres(pool, poses), Runs(pool, runs)
    # The slots and the runs that are taken, and each lane's own number of contacts.
    slot_count, run_count, own_count = (zeros(x, 1) for x in ("slots", "run_count", "own_count"))
    next_slot, count = scratch("next_slot", 1), scratch("count", 1)
    touching[0] = listed.firsts[0] = 0
    note("Collide the shapes that are near each other, of the bodies that are.")
    with loop(0, len(pool.kinds)) as kind:
        for bodies in spheres.near_body_pairs(kind):
            next_slot[0] = start = slot_count[0]
            for pair, is_near, _ in spheres.near_pairs(bodies):
                first_slot = stored("first_slot", [Select(is_near, next_slot[0], -1)])
                _collide(pool, pair, poses, first_slot, count, contacts)
                with branch(count[0] > 0):
                    require(touching[0] < pool.most_touching, Status.TOO_MANY_CONTACTS)
                    entry = _entries(touching)[as_index(touching[0], pool.most_touching - 1)]
                    entry.write((broadcast(pair), Select(count[0] > 0, first_slot[0], -1)))
                    touching.add_at(0, 1)
                    next_slot.add_at(0, count[0])
            with branch((own_stop := next_slot[0]) > start):
                own_count.add_at(0, own_stop - start)
                fits = (own_count[0] <= pool.max_contacts) & (own_stop <= pool.slot_count)
                require(fits, Status.TOO_MANY_CONTACTS)
                slot_count[0] = stop = lane_max(own_stop)
                slots = [as_index(slot, pool.slot_count) for slot in (start, stop)]
                listed.write(Run(as_index(run_count[0], pool.most_runs - 1), bodies.number, *slots))
                run_count.add_at(0, 1)
                with loop(*slots) as slot, unless(is_taken := let(broadcast(slot) < own_stop)):
                    numbers = zip(contacts[slot], EMPTY.numbers, strict=True)
                    contacts[slot].write(Select(is_taken, x, empty) for x, empty in numbers)
        listed.firsts[kind + 1] = run_count[0]


@Routine
def update_contacts(
    pool: Pool, poses: Poses, touching: Annotated[Array, In("touching")], contacts: ContactsOut
) -> None:
    """Write the contacts of the pairs that touch again, into the slots that they have."""
    if not pool.pairs:
        return
    count = scratch("count", 1)
    with loop(0, as_index(touching[0], pool.most_touching)) as n:
        entry = _entries(touching)[n]
        _collide(pool, as_index(entry[0], len(pool.pairs) - 1), poses, entry[1:], count, contacts)


@find_contacts.derivative
def _(
    pool: Pool, d: Differential, poses: Array, runs: Array, touching: Array, contacts: Array
) -> None:
    find_contacts(pool, poses, runs, touching, contacts)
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
    poses: Poses,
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
