"""The markers that only flexible bodies have."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.flexible import meshes
from kinegen.model.flexible.cables import Span
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.items.markers import COORDINATES, FRAME, POINT, Marker
from kinegen.model.material_points import MeshPoint
from kinegen.model.records import ZERO, Placement
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Count, Numbers, Vector
from kinegen_runtime import ModelError

#: What a marker provides for contact with a circle, and for the two sliding joints.
POLYLINE, PLANAR_CURVE, SPACE_CURVE = ("polyline",), ("planar curve",), ("space curve",)

#: Nodes coincide if their distance is below this fraction of their coordinates.
_COINCIDENT = 1e-14


@dataclass(frozen=True)
class _OnMesh(Marker):
    body: str
    nodes: Annotated[ArrayLike, meshes.node_numbers]
    weights: Numbers | None = None

    attached_to = "mesh nodes of a modal link"

    def attachment(self, scope: Scope) -> tuple[MeshPoint, Placement]:
        return self.site(scope.modal_link(self.body)), Placement()

    def site(self, link: ModalLink) -> MeshPoint:
        if not (nodes := meshes.node_numbers(self.nodes, "nodes", len(link.positions))):
            raise ModelError("nodes is empty")
        equal = np.full(len(nodes), 1 / len(nodes))
        weights = equal if self.weights is None else np.asarray(self.weights, dtype=float)
        if weights.shape != equal.shape:
            raise ModelError(f"there are {len(nodes)} nodes and {weights.size} weights")
        if abs(weights.sum() - 1) > values.PRINTED:
            raise ModelError(f"the weights must sum to one, not {weights.sum():.12g}")
        return MeshPoint(self.body, nodes, tuple(weights.tolist()))


@dataclass(frozen=True)
class MarkerSuperElementPosition(_OnMesh):
    """The mean of some mesh nodes. The `weights` sum to one, and are equal by default."""

    provides = POINT


@dataclass(frozen=True)
class MarkerSuperElementRigid(_OnMesh):
    """The mean position and rotation of some mesh nodes, which are not in a line.

    `offset` is in the link's axes, and does not turn with the nodes. A joint may name this marker
    as its parent.
    """

    _: KW_ONLY
    offset: Vector = ZERO

    provides = FRAME

    def site(self, link: ModalLink) -> MeshPoint:
        mean = super().site(link)
        x, weights = link.positions[list(mean.nodes)], np.array(mean.weights)
        arms = x - weights @ x
        spread = np.linalg.eigvalsh(arms.T * weights @ arms)
        noise = values.ROUNDING * spread[2] + (_COINCIDENT * np.abs(x).max()) ** 2
        if spread[0] + spread[1] <= noise:
            raise ModelError(
                "the nodes are collinear, so they define no rotation. Add one off their line, "
                "or use MarkerSuperElementPosition"
            )
        return replace(mean, offset=values.triple(self.offset, "offset"), turns=True)


@dataclass(frozen=True)
class OnSpan(Marker):
    """On a whole cable, or on one `cable.element(i)`."""

    body: str

    dimension: ClassVar[int] = 2
    attached_to = "a 2D cable, or an element of one"

    def span(self, scope: Scope) -> Span:
        span = scope.span(self.body)
        if span is None or span.cable.dimension != self.dimension:
            raise ModelError(f'"{self.body}" is not a Cable{self.dimension}D or an element of one')
        return span

    def size(self, scope: Scope) -> int:
        return len(self.span(scope).entries)


@dataclass(frozen=True, kw_only=True)
class MarkerBodyCable2DShape(OnSpan):
    """A polyline with `segments` in each element, `offset` to the left of the cable's axis.

    Its coordinates are x and y of each corner in turn.
    """

    segments: Count = 3
    offset: float = 0.0

    provides = (*COORDINATES, *POLYLINE)

    def size(self, scope: Scope) -> int:
        return 2 * (len(self.span(scope).elements) * self.segments + 1)


@dataclass(frozen=True)
class MarkerBodyCable2DCoordinates(OnSpan):
    """The position and slope of each node, clamped ones too: eight numbers for one element."""

    provides = (*COORDINATES, *PLANAR_CURVE)


@dataclass(frozen=True)
class MarkerBodyBeamShape(OnSpan):
    """The position and slope of each node of a cable in space: twelve numbers for one element."""

    dimension = 3
    provides = (*COORDINATES, *SPACE_CURVE)
    attached_to = "a 3D cable, or an element of one"
