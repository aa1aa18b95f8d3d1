"""The contacts of a state in memory: a bounded pool of slots, which the SIMD lanes share.

Each body pair that touches in any lane has a run of consecutive slots, and each lane packs its own
contacts between those bodies into the first of them. So a slot's bodies are the same in all lanes,
while its pair of shapes may differ. A lane's contacts are in the order of the pairs whatever its
neighbours do, and its empty slots add zeros, so its results do not depend on them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.soft.contact_pairs import ContactPairs
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Scene
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import as_index, broadcast, loop

#: A run has its body pair, its first slot and the one past its last, and the solver's shift.
_RUN_SIZE = 6


class Contact(NamedTuple):
    """What a slot holds. In a lane in which it is empty, the pair is -1 and all else is zero."""

    pair: Scalar
    #: The distance less the margin.
    residual: Scalar
    point: Vector
    normal: Vector
    tangent: Vector

    @staticmethod
    def of(slot: Array) -> Contact:
        return Contact(slot[0], slot[1], *(Vector(slot[n : n + 3]) for n in (2, 5, 8)))

    @property
    def numbers(self) -> list[Scalar]:
        return [self.pair, self.residual, *self.point, *self.normal, *self.tangent]


EMPTY = Contact(-1, 0, Vector(), Vector(), Vector())


class Collisions(NamedTuple):
    """The arrays that collision detection fills."""

    runs: Array
    #: How many pairs touch in any lane, and then each of those with its first slot in each lane.
    touching: Array
    contacts: Array


class Pool(ContactPairs):
    """The sizes of those arrays. The collision routines are derived for it."""

    def __init__(self, tree: Tree, scene: Scene) -> None:
        super().__init__(tree, scene)
        self.most_runs = min(len(self.body_pairs), self.slot_count)
        self.most_touching = min(len(self.pairs), self.slot_count)
        self.sizes = tree.sizes | {
            "runs": len(self.kinds) + 1 + _RUN_SIZE * self.most_runs if self.pairs else 0,
            "touching": 1 + 2 * self.most_touching if self.pairs else 0,
            "max_contacts": self.max_contacts,
            "carriers": len(tree.bodies) + len(self.varying),
            "slots": self.slot_count,
            "contact": len(EMPTY.numbers),
        }

    def allocate(self) -> Collisions:
        runs, touching = (scratch(name, self.sizes[name]) for name in ("runs", "touching"))
        contacts = scratch("contacts", self.slot_count, self.sizes["contact"])
        return Collisions(runs, touching, contacts)


class Run(NamedTuple):
    number: Index
    body_pair: Index
    start: Index
    stop: Index


class Runs:
    """A view of an array of runs, which starts with the number of the first run of each kind."""

    def __init__(self, pool: Pool, array: Array) -> None:
        self._pool, head = pool, len(pool.kinds) + 1
        self.firsts = array[:head]
        self._records = array[head:].reshaped(pool.most_runs, _RUN_SIZE)

    def of_kind(self, kind: int) -> Iterator[Run]:
        """In a loop of the program: each run of the kind with this number."""
        pool, firsts = self._pool, self.firsts.indices(self._pool.most_runs)
        least, stop = pool.first_body_pair[kind : kind + 2]
        with loop(firsts[kind] if kind else 0, firsts[kind + 1]) as number:
            body_pair, *slots = self._records[number][:3]
            start_and_stop = (as_index(slot, pool.slot_count) for slot in slots)
            yield Run(number, as_index(body_pair, stop - 1, least), *start_and_stop)

    def write(self, run: Run) -> None:
        self._records[run.number][:3].write(map(broadcast, run[1:]))

    def shift(self, run: Run) -> Array:
        return self._records[run.number][3:]  # type: ignore[no-any-return]
