"""Cables in absolute nodal coordinates: each node holds a world position r and a slope r′."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinegen.model import values
from kinegen.model.item import Item
from kinegen.model.material_points import CablePoint
from kinegen.model.records import GROUND, ZERO, Joint, Matrix
from kinegen.model.values import Amount, Count, Index, Name, Numbers, Positive
from kinegen_runtime import ModelError

MAX_ELEMENTS = 1000


class NodalMap(NamedTuple):
    """Nodal coordinate k is constant[k] + weight[k] * own[source[k]], for the cable's part of q."""

    constant: Matrix
    weight: Matrix
    source: NDArray[np.intp]


@dataclass(frozen=True)
class Cable(Item):
    name: Name = field()
    _: KW_ONLY
    start: Numbers
    end: Numbers
    elements: Count
    mass_per_length: Positive
    bending_stiffness: Amount
    axial_stiffness: Positive
    clamp_start: bool = False
    clamp_end: bool = False
    reference_strain: float = 0.0
    axial_damping: Amount = 0.0
    bending_damping: Amount = 0.0
    reduced_integration: Index = 0

    dimension: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        with values.about(self.title):
            for end in "start", "end":
                values.array(getattr(self, end), end, (self.dimension,))
            if not self.length:
                raise ModelError("start and end are the same point")
            if self.elements > MAX_ELEMENTS:
                raise ModelError(f"a cable is limited to {MAX_ELEMENTS} elements")
            if self.reduced_integration > 2:
                raise ModelError("reduced_integration must be 0, 1 or 2")

    @property
    def length(self) -> float:
        return math.hypot(*np.subtract(self.end, self.start))

    @property
    def element_length(self) -> float:
        return self.length / self.elements

    @property
    def direction(self) -> Matrix:
        return np.asarray(np.subtract(self.end, self.start) / self.length)

    @property
    def axes(self) -> Matrix:
        """As columns: two normals of the straight cable, and its direction."""
        along = values.triple(np.pad(self.direction, (0, 3 - self.dimension)), "the direction")
        return Joint("", "prismatic", GROUND, "", axis=along).basis

    @property
    def rest_curvature(self) -> tuple[float, float, float]:
        return ZERO

    @property
    def mass(self) -> float:
        return self.mass_per_length * self.length

    @property
    def coordinates_name(self) -> str:
        return self.name

    @cached_property
    def straight(self) -> Matrix:
        """The reference configuration, as (node, position or slope, axis)."""
        positions = np.linspace(np.array(self.start), np.array(self.end), self.elements + 1)
        return np.stack(np.broadcast_arrays(positions, self.direction), axis=1)

    @cached_property
    def nodal_map(self) -> NodalMap:
        """A clamp holds a node's position and direction, which leaves the length of its slope."""
        constant, weight = np.zeros_like(self.straight), np.ones_like(self.straight)
        is_new = np.ones(weight.shape, dtype=int)
        for node, is_clamped in (0, self.clamp_start), (-1, self.clamp_end):
            if is_clamped:
                constant[node, 0] = self.straight[node, 0]
                weight[node, 0], weight[node, 1] = 0, self.direction
                is_new[node] = 0
                is_new[node, 0, 0] = 1
        return NodalMap(constant.ravel(), weight.ravel(), np.cumsum(is_new) - 1)

    @property
    def neutral(self) -> tuple[float, ...]:
        _, weight, index = self.nodal_map
        return tuple(np.bincount(index, weight * self.straight.ravel()).tolist())

    def entries(self, first_node: int, last_node: int) -> range:
        """The nodal coordinates of these nodes and those between."""
        return range(2 * self.dimension * first_node, 2 * self.dimension * (last_node + 1))

    def node_point(self, node: int) -> CablePoint:
        element = min(node, self.elements - 1)
        return CablePoint(self.name, element, float(node - element))


@dataclass(frozen=True)
class Cable2D(Cable):
    """A cable in the world's xy plane, which starts out straight from `start` to `end`.

    Its energy per length is (EA (ε - reference_strain)² + EI (κ - reference_curvature)²) / 2, with
    EA `axial_stiffness` and EI `bending_stiffness`. The dampings multiply the rates of ε and κ. A
    clamp holds an end's position and direction in the world. `reduced_integration` of 1 or 2 takes
    the energy at fewer points, which keeps a coarse mesh from being too stiff as it bends.
    """

    reference_curvature: float = field(default=0.0, kw_only=True)

    dimension = 2

    @property
    def rest_curvature(self) -> tuple[float, float, float]:
        return 0.0, 0.0, self.reference_curvature


@dataclass(frozen=True)
class Cable3D(Cable):
    """As `Cable2D`, in space. It is straight at rest, bends alike all round, and has no torsion."""

    dimension = 3


class CableName(str):
    """What `Model.add` returns for a cable: its name, which also gives the names of its parts."""

    __slots__ = ("_elements",)
    _elements: int

    @staticmethod
    def of(cable: Cable) -> CableName:
        name = CableName(cable.name)
        name._elements = cable.elements
        return name

    def node(self, number: int) -> str:
        """From 0 at the start to `elements` at the end. A negative number counts from the end."""
        return self._part("node", number, self._elements + 1)

    def element(self, number: int) -> str:
        """The element between that node and the next."""
        return self._part("element", number, self._elements)

    def _part(self, kind: str, number: int, count: int) -> str:
        if not isinstance(number, int | np.integer) or not -count <= number < count:
            raise ModelError(f'the cable "{self}" has {kind}s 0 to {count - 1}, not {number!r}')
        return f"{self}.{kind}{number % count}"


@dataclass(frozen=True)
class Span:
    """A run of a cable's elements."""

    cable: Cable
    elements: range

    @property
    def entries(self) -> range:
        return self.cable.entries(self.elements.start, self.elements.stop)

    def point(self, distance: float) -> CablePoint:
        """At an unstretched distance from the span's start."""
        along, count = distance / self.cable.element_length, len(self.elements)
        if not -values.ROUNDING <= along <= count * (1 + values.ROUNDING):
            length = count * self.cable.element_length
            raise ModelError(f"x is {distance:g}, but on this cable it runs from 0 to {length:g}")
        element = min(int(along), count - 1)
        return CablePoint(self.cable.name, self.elements[element], along - element)
