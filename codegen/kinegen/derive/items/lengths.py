"""A joint, a tendon or a transmission is a length with a Jacobian."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import cast

from kinegen.derive.items.states import Coordinate, Row
from kinegen.derive.items.tendons import TendonTables, measure_tendons
from kinegen.derive.items.transmissions import frame_transmission
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.tendons import TendonPath
from kinegen.model.soft.scene import Length, Term
from kinegen.model.soft.transmissions import FrameTransmission
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import constant
from kinegen.program.recorder import let


def joint_sum(terms: tuple[Term, ...], q: Array | Values, qd: Values) -> Coordinate:
    value = sum(constant(term.coefficient) * q[term.position] for term in terms)
    return Coordinate(let(value), Row({x.velocity: constant(x.coefficient) for x in terms}), qd)


class Lengths:
    """Some lengths at one state. Making this records one call for all their spatial tendons.

    `label` names the tables of that call, so a label must always come with the same lengths.
    A `Tangent` cannot see into the call: `Markers.length` is the form for that.
    """

    def __init__(
        self, tree: Tree, label: str, lengths: Iterable[Length], q: Array, qd: Array | None = None
    ) -> None:
        self._tree, self._q, self._qd = tree, q, [0] * tree.nv if qd is None else cast(Values, qd)
        paths = [*dict.fromkeys(_ungeared(x) for x in lengths if isinstance(x, TendonPath))]
        self._numbers = {path: n for n, path in enumerate(paths)}
        if paths:
            by_label = tree.companions.setdefault(TendonTables, {})
            if label not in by_label:
                by_label[label] = TendonTables(tree, label, paths)
            self._tables: TendonTables = by_label[label]
            assert self._tables.paths == paths
            self._lengths = scratch("tendon_lengths", len(paths))
            self._J = scratch("tendon_jacobians", self._tables.row_starts[-1])
            measure_tendons(self._tables, label, q, self._lengths, self._J)

    @cached_property
    def _at(self) -> Configuration:
        return Configuration(self._tree, self._q)

    def __getitem__(self, length: Length) -> Coordinate:
        if isinstance(length, FrameTransmission):
            return Coordinate(*frame_transmission(self._at, length), self._qd, is_exact=False)
        if not isinstance(length, TendonPath):
            return joint_sum(length, self._q, self._qd)
        n, gear = self._numbers[_ungeared(length)], constant(length.gear)
        J = Row({k: let(gear * self._J[self._tables.entry(n, k)]) for k in length.coordinates})
        return Coordinate(let(gear * self._lengths[n]), J, self._qd)


def _ungeared(path: TendonPath) -> TendonPath:
    return replace(path, gear=1.0)
