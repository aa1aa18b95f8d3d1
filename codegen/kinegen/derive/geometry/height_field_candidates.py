"""Each lane's list of a shape's contacts with a height field, without duplicates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.convex_points import LocalContact
from kinegen.derive.geometry.height_field_prisms import Triangle
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import (
    as_index,
    branch,
    broadcast,
    lane_max,
    let,
    loop,
    note,
    round_off,
)
from kinegen.program.routine import In, Out, Routine, Subject

#: Of more contacts, MuJoCo keeps this many.
MOST_CONTACTS = 50
#: A list of this length is thinned before it grows further.
_CAPACITY = 512
#: A row has a contact's distance, point and normal, and then the triangle that gave it.
CONTACT_SIZE, TRIANGLE_SIZE = 7, 3
#: Duplicates are within this fraction of the shape's radius, and their normals within this cosine.
_SAME_POINT, _SAME_NORMAL = 1e-3, 0.99
#: Lengths that differ by less than this fraction of the shape's radius, or round-off, are equal.
_EQUAL = 1e-10


def numbers(contact: LocalContact) -> list[Scalar]:
    return [contact.distance, *contact.point, *contact.normal]


def up_to(count: Scalar, most: int) -> Iterator[tuple[Index, Condition]]:
    """Yields once, within a loop to the greatest count, and says which lanes have that entry."""
    with loop(0, as_index(lane_max(count), most)) as k:
        yield k, let(broadcast(k) < count)


class Candidates:
    def __init__(self, subject: Subject, radius: Scalar) -> None:
        self._subject, self._radius = subject, radius
        self.tie = let((_EQUAL + round_off() / 4) * radius)
        self.rows = scratch("candidates", _CAPACITY, CONTACT_SIZE + TRIANGLE_SIZE)
        self.count = zeros("candidate_count", 1)

    def add(self, contact: LocalContact, triangle: Triangle, where: Condition) -> None:
        """Of two duplicates the deeper stays, in the place of the first."""
        self._thin(where & (self.count[0] >= _CAPACITY))
        count, radius = self.count[0], self._radius
        place = stored("place", [Select(where, count, -1)])
        for k, is_used in up_to(Select(where, count, 0), _CAPACITY):
            old = LocalContact.of(self.rows[k][:CONTACT_SIZE])
            offset = (old.point - contact.point).bound()
            is_near = let(offset.dot(offset)) < let(_SAME_POINT * radius) ** 2
            is_same = is_near & (let(old.normal.dot(contact.normal)) > _SAME_NORMAL)
            is_deeper = contact.distance < old.distance - self.tie
            is_first = is_used & is_same & ((so_far := place[0]) >= count)
            place[0] = Select(is_first, Select(is_deeper, broadcast(k), -1), so_far)
        with branch((own := place[0]) >= 0):
            self.rows.scatter(own, [*numbers(contact), *triangle])
            self.count.add_at(0, Select(own >= count, 1, 0))

    def finish(self) -> None:
        self._thin(self.count[0] > MOST_CONTACTS)

    def _thin(self, where: Condition) -> None:
        with branch(where):
            tie = stored("tie", [self.tie])
            thin_contacts.per_lane(where, self._subject, tie, self.rows, self.count)


@Routine
def thin_contacts(
    subject: Subject,
    tie: Annotated[Array, In(1)],
    rows: Annotated[Array, Out(_CAPACITY, CONTACT_SIZE + TRIANGLE_SIZE)],
    count: Annotated[Array, Out(1)],
) -> None:
    """Farthest-point sampling of the contacts, from the deepest."""
    size = as_index(count[0], _CAPACITY)
    # At first a contact's score is its depth, and then its distance from the nearest kept one.
    scores, is_kept = scratch("scores", _CAPACITY), scratch("is_kept", _CAPACITY).booleans
    with loop(0, size) as k:
        scores[k], is_kept[k] = -rows[k][0], False
    with loop(0, MOST_CONTACTS) as n:
        best = as_index(_first_greatest(scores, size, tie[0]), _CAPACITY - 1)
        is_kept[best], point = True, Vector(rows[best][1:4])
        with loop(0, size) as k:
            offset = (Vector(rows[k][1:4]) - point).bound()
            gap, so_far = let(sp.sqrt(let(offset.dot(offset)))), scores[k]
            gap = Select((broadcast(n) > 0) & (so_far < gap), so_far, gap)
            scores[k] = Select(is_kept[k], -2 * tie[0], gap)
    note("Pack them in their order.")
    count[0] = 0
    with loop(0, size) as k, branch(is_kept[k]):
        rows[as_index(count[0], MOST_CONTACTS - 1)].write(list(rows[k]))
        count.add_at(0, 1)


def _first_greatest(values: Array, size: Index, tie: Scalar) -> Scalar:
    greatest, place = stored("greatest", [values[0]]), stored("place", [0])
    with loop(1, size) as k:
        greatest[0] = sp.Max(greatest[0], values[k])
    with loop(0, size, reverse=True) as k:
        place[0] = Select(values[k] >= greatest[0] - tie, broadcast(k), place[0])
    return place[0]
