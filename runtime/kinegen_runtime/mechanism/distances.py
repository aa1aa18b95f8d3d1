"""The methods that ask how near the shapes are to one another, for every kind of robot."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from kinegen_runtime.mechanism.spheres import Spheres
from kinegen_runtime.native.arguments import Given, Out, Outs, Parameters
from kinegen_runtime.native.distance import Distance

A = TypeVar("A")
#: Kernels take finite numbers, and float32 holds this one.
_FARTHEST = 1e30


class DistanceMethods(Generic[A]):
    """All are over the pairs of shapes that may touch. `mocap` is as in `advance`.

    `spheres` are further obstacles for every shape that moves. In a `pair`, sphere i has the id
    len(shape_names) + i.
    """

    __slots__ = ()

    #: (kernel, arguments, mocap, parameters, out). It gives the results in their own types.
    _query: Callable[..., Any]
    _per_row: Callable[..., Any]

    def _query_spheres(self, kernel: str, *given: Any) -> Any:
        """As `_query`, with a `Spheres` last."""
        raise TypeError(
            "spheres= is only for a Robot on NumPy's arrays, whose distance gives the gradient. "
            "For a few spheres, add Shapes whose xyz and size are parameters"
        )

    def _ask(self, *given: Any, spheres: Spheres | None) -> Any:
        return self._query(*given) if spheres is None else self._query_spheres(*given, spheres)

    def collides(
        self,
        q: ArrayLike,
        margin: ArrayLike = 0.0,
        *,
        to: Given = None,
        spheres: Spheres | None = None,
        mocap: Given = None,
        parameters: Parameters = None,
        out: Out = None,
    ) -> Any:
        """Whether any two shapes are nearer than `margin`: a boolean for each row.

        With `to`, it is whether that happens anywhere on the straight motion from q to there.
        """
        margin = self._per_row(margin, "margin")
        query = ("collides", (q, margin)) if to is None else ("motion_collides", (q, to, margin))
        return self._ask(*query, mocap, parameters, out, spheres=spheres)

    def distance(
        self,
        q: ArrayLike,
        *,
        spheres: Spheres | None = None,
        mocap: Given = None,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> Distance[A]:
        """The least signed distance of two shapes, with its gradient, its pair and its points."""
        return Distance(*self._ask("distance", (q,), mocap, parameters, out, spheres=spheres))

    def distances(
        self,
        q: ArrayLike,
        within: ArrayLike = math.inf,
        *,
        spheres: Spheres | None = None,
        mocap: Given = None,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> Distance[A]:
        """As `distance`, for each of the P pairs, in an order that never changes.

        A pair that is not nearer than `within` has that distance, and a zero gradient and points.
        With `spheres`, each shape that moves has a further row, for its nearest sphere.
        """
        if isinstance(within, float):
            within = min(within, _FARTHEST)
        arguments = q, self._per_row(within, "within")
        return Distance(*self._ask("distances", arguments, mocap, parameters, out, spheres=spheres))
