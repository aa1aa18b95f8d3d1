"""A cable's numbers with a row for each kind, so that a loop over its elements vectorises."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from kinegen.derive.tree.parts import CablePart
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import loop


class Nodal:
    """The nodal coordinates e, or their rates: a row for each of a node's, and a column a node."""

    def __init__(self, part: CablePart, name: str, entry: Callable[[Index], Scalar]) -> None:
        self._rows = scratch(name, 2 * part.dimension, part.cable.elements + 1)
        with loop(0, part.cable.elements + 1) as node:
            for k, row in enumerate(self._rows):
                row[node] = entry(len(self._rows) * node + k)

    def of(self, element: Index) -> list[Scalar]:
        return [row[element + end] for end in range(2) for row in self._rows]


class NodalForces:
    """Each end of the elements has rows of its own, so that no element waits for its neighbour."""

    def __init__(self, part: CablePart) -> None:
        self._part = part
        self._ends = zeros("forces", 2, 2 * part.dimension, part.cable.elements + 1)

    def add(self, element: Index, forces: Iterable[Scalar]) -> None:
        places = ((row, element + end) for end, rows in enumerate(self._ends) for row in rows)
        for (row, node), force in zip(places, list(forces), strict=True):
            row.add_at(node, force)

    def add_to(self, efforts: Array, sign: int) -> None:
        part, (starts, ends) = self._part, self._ends
        with loop(0, part.cable.elements + 1) as node:
            for k, (start, end) in enumerate(zip(starts, ends, strict=True)):
                part.add_force(efforts, len(starts) * node + k, sign * (start[node] + end[node]))
