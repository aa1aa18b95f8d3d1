"""The states of markers that give a cable's coordinates or its outline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from kinegen.derive.algebra.hermite import interpolate, shape
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.states import Coordinate, Row, TreeState
from kinegen.derive.tree.parts import CablePart
from kinegen.program.arrays import Array
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let


def nodal_coordinates(state: TreeState, cable: str, entries: Iterable[int]) -> list[Coordinate]:
    layout = state.tree.layout
    drive, (constant, weight, index) = layout.drives[cable], layout.cables[cable].nodal_map
    return [
        Coordinate(
            let(let(constant[k]) + let(weight[k]) * state.at.q[drive.position + index[k]]),
            Row({drive.velocity + int(index[k]): let(weight[k])}),
            state.qd,
        )
        for k in entries
    ]


@dataclass(frozen=True)
class Curve:
    """Some elements of a cable, for an item to loop over. It is also a list of coordinates."""

    state: TreeState
    part: CablePart
    elements: range

    def element(self, number: Index) -> tuple[list[Scalar], list[Scalar]]:
        """e and ė."""
        q, qd = self.state.arrays
        assert isinstance(q, Array) and (qd is None or isinstance(qd, Array))
        return self.part.positions(q, number), self.part.rates(qd, number)

    def __iter__(self) -> Iterator[Coordinate]:
        return iter(self._coordinates)

    def __len__(self) -> int:
        return len(self._coordinates)

    @cached_property
    def _coordinates(self) -> list[Coordinate]:
        return self._nodal(self.elements.start, self.elements.stop)

    def _nodal(self, first_node: int, last_node: int) -> list[Coordinate]:
        cable = self.part.cable
        return nodal_coordinates(self.state, cable.name, cable.entries(first_node, last_node))


@dataclass(frozen=True)
class Polyline(Curve):
    segments: int
    offset: float

    def corner(self, fraction: Scalar, e: list[Scalar]) -> Vector:
        """r + offset ν, for the unit normal ν."""
        L = self.part.cable.element_length
        r, slope = (interpolate(shape(fraction, L, order), e) for order in (0, 1))
        if not self.offset:
            return r
        scale = self.offset / sp.sqrt(let(slope.dot(slope)))
        return Vector(r + Vector.unit(2).cross(slope) * scale).bound()

    def corner_jacobian(self, fraction: Scalar, e: list[Scalar]) -> list[Vector]:
        """∂corner/∂e, by columns. The unit normal changes by dν = -r′ (ν·dr′) / |r′|²."""
        N, N_prime = (shape(fraction, self.part.cable.element_length, order) for order in (0, 1))
        units = [[int(i == k) for i in range(len(e))] for k in range(len(e))]
        if not self.offset:
            return [interpolate(N, unit) for unit in units]
        slope = interpolate(N_prime, e).bound()
        across, squared = Vector.unit(2).cross(slope), let(slope.dot(slope))
        gain = let(-self.offset / let(sp.sqrt(squared)) / squared)
        turns = (let(gain * let(across.dot(interpolate(N_prime, unit)))) for unit in units)
        return [
            (interpolate(N, unit) + slope * turn).bound()
            for unit, turn in zip(units, turns, strict=True)
        ]

    @cached_property
    def _coordinates(self) -> list[Coordinate]:
        result = []
        for element in self.elements:
            nodal = self._nodal(element, element + 1)
            e = [coordinate.value for coordinate in nodal]
            first = 0 if element == self.elements.start else 1  # Neighbours share a corner.
            for k in range(first, self.segments + 1):
                corner = self.corner(k / self.segments, e)
                columns = self.corner_jacobian(k / self.segments, e)
                for a in range(2):
                    J = Row.sum(c.J * column[a] for c, column in zip(nodal, columns, strict=True))
                    result.append(Coordinate(corner[a], J, self.state.qd))
        return result
