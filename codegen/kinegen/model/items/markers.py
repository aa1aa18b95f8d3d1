"""Markers: the interface between what has coordinates and what acts on it.

An item asks a marker for what it `provides`, and never knows what it is attached to. A `node` is a
joint's name, a link's for the joint that carries it, `cable.node(i)`, or GROUND.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.item import Item
from kinegen.model.items import turns
from kinegen.model.records import GROUND, ZERO, Ground, Placement
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Index, Numbers, Vector
from kinegen_runtime import ModelError

POINT = ("position",)
FRAME = ("position", "orientation")
COORDINATE = ("coordinate", "rate")
COORDINATES = ("coordinates", "rate")
#: A link serves wherever a marker with these does.
LINK = (*FRAME, "mass")

Anchor = turns.Anchor


@dataclass(frozen=True)
class Marker(Item):
    #: Whether to draw it.
    show: bool = field(default=True, kw_only=True)

    provides: ClassVar[tuple[str, ...]]
    attached_to: ClassVar[str]

    @property
    def wraps(self) -> bool:
        """Whether its coordinate is an angle that jumps at ±π."""
        return False

    def winding(self, scope: Scope) -> turns.Winding | None:
        """The joints from which connectors and laws count the whole turns of its angle."""
        return None

    def attachment(self, scope: Scope) -> tuple[Anchor, Placement] | None:
        """The link that it is fixed in and its frame there, if it is such a marker."""
        return None

    def anchor(self, scope: Scope) -> Anchor:
        """The link or material point whose frame it reads."""
        return (self.attachment(scope) or (GROUND,))[0]

    def size(self, scope: Scope) -> int:
        """How many coordinates it gives. Asking also checks what it names."""
        self.attachment(scope)
        return 0


@dataclass(frozen=True)
class MarkerBodyMass(Marker):
    """A link's or a cable's own mass, for a load that is proportional to it."""

    body: str

    provides = ("mass",)
    attached_to = "a link or a cable"

    def attachment(self, scope: Scope) -> tuple[Anchor, Placement]:
        if self.body in scope.cables:
            return GROUND, Placement()
        if scope.link(self.body) is GROUND:
            raise ModelError("the ground has no mass")
        return self.body, Placement()


@dataclass(frozen=True)
class MarkerBodyPosition(Marker):
    """The point at `xyz` in a link, or in the world for GROUND.

    On a cable or an element, x is the unstretched distance along it, and in 2D y is to its left.
    """

    body: str | Ground
    xyz: Vector = ZERO

    provides = POINT
    attached_to = "a link or a cable"

    def attachment(self, scope: Scope) -> tuple[Anchor, Placement]:
        anchor, xyz = _in_body(scope, self.body, self.xyz, is_oriented=False)
        return anchor, values.placement(xyz, None, None)


@dataclass(frozen=True)
class MarkerBodyRigid(Marker):
    """The frame at `xyz` in a link, turned by `rpy` or `quat_xyzw` as in URDF."""

    body: str | Ground
    xyz: Vector = ZERO
    rpy: Numbers | None = None
    _: KW_ONLY
    quat_xyzw: Numbers | None = None

    provides = FRAME
    attached_to = "a link or a 2D cable"

    def attachment(self, scope: Scope) -> tuple[Anchor, Placement]:
        anchor, xyz = _in_body(scope, self.body, self.xyz, is_oriented=True)
        return anchor, values.placement(xyz, self.rpy, self.quat_xyzw)


@dataclass(frozen=True)
class MarkerKinematicTreeRigid(MarkerBodyRigid):
    """The same as `MarkerBodyRigid`, since every link is in the tree."""


@dataclass(frozen=True)
class MarkerNodePosition(Marker):
    """The origin of a joint's child link, or a point mass."""

    node: str | Ground

    provides = POINT
    attached_to = "a node"

    def attachment(self, scope: Scope) -> tuple[Anchor, Placement]:
        return scope.node_link(self.node), Placement()


@dataclass(frozen=True)
class MarkerNodeRigid(Marker):
    """The frame of a joint's child link, turned by `rpy` or `quat_xyzw`."""

    node: str | Ground
    _: KW_ONLY
    rpy: Numbers | None = None
    quat_xyzw: Numbers | None = None

    provides = FRAME
    attached_to = "a node with an orientation"

    def attachment(self, scope: Scope) -> tuple[Anchor, Placement]:
        return scope.oriented_link(self.node), values.placement(ZERO, self.rpy, self.quat_xyzw)


@dataclass(frozen=True)
class MarkerNodeCoordinate(Marker):
    """One position coordinate of a node, less its reference value. On GROUND it reads zero."""

    node: str | Ground
    coordinate: Index = 0

    provides = COORDINATE
    attached_to = "a node"

    def size(self, scope: Scope) -> int:
        count = 1 if self.node is GROUND else scope.node_size(self.node)
        return _one_of(self.coordinate, count)


@dataclass(frozen=True)
class MarkerNodeCoordinates(Marker):
    """All the position coordinates of a node, reference values included. GROUND has none."""

    node: str | Ground

    provides = COORDINATES
    attached_to = "a node"

    def size(self, scope: Scope) -> int:
        return 0 if self.node is GROUND else scope.node_size(self.node)


@dataclass(frozen=True)
class MarkerNodeODE1Coordinate(Marker):
    """One first-order state, less its reference value. A force on it adds to its rate."""

    node: str
    coordinate: Index = 0

    provides = ("coordinate",)
    attached_to = "a first-order node"

    def size(self, scope: Scope) -> int:
        return _one_of(self.coordinate, len(scope.aux_range(self.node)))


@dataclass(frozen=True)
class MarkerNodeRotationCoordinate(Marker):
    """One angle of a node's attitude Rx(a) Ry(b) Rz(c) in the world, which wraps at ±π.

    Its rate is that component of the world angular velocity: the derivative of the angle only in
    special cases, such as planar motion. Connectors count its whole turns if only revolute joints
    about that axis turn the node.
    """

    node: str | Ground
    coordinate: Index

    provides = COORDINATE
    attached_to = "a node with an orientation"

    @property
    def wraps(self) -> bool:
        return True

    def winding(self, scope: Scope) -> turns.Winding | None:
        frames = (GROUND, Placement()), (self.anchor(scope), Placement())
        return turns.if_possible(lambda: turns.about_axis(scope, self.coordinate, *frames))

    def anchor(self, scope: Scope) -> Anchor:
        return scope.oriented_link(self.node)

    def size(self, scope: Scope) -> int:
        self.anchor(scope)
        return _one_of(self.coordinate, 3)


@dataclass(frozen=True)
class MarkerObjectODE2Coordinates(Marker):
    """The position coordinates of a link's joint and its modes, of a cable or an element, or with
    no body all of q. References included.
    """

    body: str | None = None

    provides = COORDINATES
    attached_to = "a link, a cable, or the whole model"

    def joints(self, scope: Scope) -> list[str]:
        if self.body is None:
            return scope.independent
        joint = scope.inboard(scope.link(self.body))
        modal = scope.modal_links.get(self.body)
        return ([joint.name] if joint else []) + ([modal.coordinates_name] if modal else [])

    def size(self, scope: Scope) -> int:
        if span := scope.span(self.body):
            return len(span.entries)
        return sum(scope.joints[name].position_count for name in self.joints(scope))


def _in_body(
    scope: Scope, body: str | Ground, xyz: ArrayLike, *, is_oriented: bool
) -> tuple[Anchor, ArrayLike]:
    if not (span := scope.span(body)):
        return scope.link(body), xyz
    along, *across = values.triple(xyz, "xyz")
    if span.cable.dimension == 3 and (is_oriented or any(across)):
        raise ModelError("a Cable3D has no cross-section axes: use a position with xyz=(s, 0, 0)")
    return span.point(along), (0.0, *across)


def _one_of(coordinate: int, count: int) -> int:
    if coordinate >= count:
        raise ModelError(f"coordinate {coordinate} is out of range: the node has {count}")
    return 1
