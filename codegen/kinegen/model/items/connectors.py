"""Connectors: forces between two markers. A positive force is a tension.

Any constant may be a `Parameter`, or a SymPy expression in those and a symbol named `time`.
Below, d is marker 1's position less marker 0's.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeAlias

from kinegen.model.item import Item
from kinegen.model.items.markers import COORDINATE, FRAME, POINT, Marker
from kinegen.model.parameters import Varying, constant_matrix, constants

#: A marker, its name, or a link's name.
MarkerLike: TypeAlias = Marker | str


@dataclass(frozen=True)
class Pair(Item):
    """An item between two markers."""

    marker0: MarkerLike
    marker1: MarkerLike

    #: What both markers must provide: one of these.
    needs: ClassVar[tuple[tuple[str, ...], ...]]
    #: What marker 1 must provide instead, if the two differ.
    second_needs: ClassVar[tuple[tuple[str, ...], ...]] = ()

    @property
    def ends(self) -> tuple[str, str]:
        """The markers' names, once the item is in a model."""
        return str(self.marker0), str(self.marker1)

    def states(self, markers: Any) -> tuple[Any, Any]:
        """What a mapping holds for the two markers."""
        return markers[self.ends[0]], markers[self.ends[1]]


@dataclass(frozen=True)
class Connector(Pair):
    pass


@dataclass(frozen=True, kw_only=True)
class SpringDamper(Connector):
    """Along d, with ℓ = |d|: stiffness (ℓ - reference_length) + damping (ℓ̇ - velocity_offset)
    + force. At zero length it gives damping ḋ, the mean of its forces just before and after.
    """

    stiffness: Varying = 0.0
    damping: Varying = 0.0
    reference_length: Varying = 0.0
    velocity_offset: Varying = 0.0
    force: Varying = 0.0

    needs = (POINT,)


@dataclass(frozen=True, kw_only=True)
class CartesianSpringDamper(Connector):
    """Along each world axis: stiffness (d - offset) + damping ḋ."""

    stiffness: Annotated[Varying, constants(3)] = 0.0
    damping: Annotated[Varying, constants(3)] = 0.0
    offset: Annotated[Varying, constants(3)] = 0.0

    needs = (POINT,)


@dataclass(frozen=True, kw_only=True)
class CoordinateSpringDamper(Connector):
    """With c the difference of two coordinates: stiffness (c - offset) + damping ċ."""

    stiffness: Varying = 0.0
    damping: Varying = 0.0
    offset: Varying = 0.0

    needs = (COORDINATE,)


@dataclass(frozen=True, kw_only=True)
class TorsionalSpringDamper(Connector):
    """About marker 0's z: stiffness (γ - offset) + damping (ω - velocity_offset) + torque.

    γ is the last angle of the relative rotation Rx Ry Rz. It counts whole turns from its value at
    `neutral()` where joints about both markers' z tell them, and otherwise wraps at ±π.
    `unwrap=True` insists on the first, and False on the second.
    """

    stiffness: Varying = 0.0
    damping: Varying = 0.0
    offset: Varying = 0.0
    velocity_offset: Varying = 0.0
    torque: Varying = 0.0
    unwrap: bool | None = None

    needs = (("orientation",),)


@dataclass(frozen=True, kw_only=True)
class RigidBodySpringDamper(Connector):
    """In marker 0's axes: (force, torque) = stiffness ((d, angles) - offset) + damping (Δv, Δω).

    As in that formula, translation comes first here. The angles are those of Rx Ry Rz, and the
    matrices are 6x6 or diagonals. No couple d x force is applied. Across revolute joints about an
    axis that both frames share, that angle counts whole turns.
    """

    stiffness: Annotated[Varying, constant_matrix(6)] = 0.0
    damping: Annotated[Varying, constant_matrix(6)] = 0.0
    offset: Annotated[Varying, constants(6)] = 0.0

    needs = (FRAME,)
