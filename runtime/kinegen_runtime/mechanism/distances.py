"""The methods that ask how near the shapes are to one another, for every kind of robot."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from kinegen_runtime.native.arguments import Given, Out, Outs, Parameters
from kinegen_runtime.native.distance import Distance

A = TypeVar("A")
#: Kernels take finite numbers, and float32 holds this one.
_FARTHEST = 1e30


class DistanceMethods(Generic[A]):
    """All are over the pairs of shapes that may touch. `mocap` is as in `advance`."""

    __slots__ = ()

    #: (kernel, arguments, mocap, parameters, out). It gives the results in their own types.
    _query: Callable[..., Any]
    _per_row: Callable[..., Any]

    def collides(
        self,
        q: ArrayLike,
        margin: ArrayLike = 0.0,
        *,
        mocap: Given = None,
        parameters: Parameters = None,
        out: Out = None,
    ) -> Any:
        """Whether any two shapes are nearer than `margin`: a boolean for each row."""
        return self._query("collides", (q, self._per_row(margin, "margin")), mocap, parameters, out)

    def distance(
        self, q: ArrayLike, *, mocap: Given = None, parameters: Parameters = None, out: Outs = None
    ) -> Distance[A]:
        """The least signed distance of two shapes, with its gradient, its pair and its points."""
        return Distance(*self._query("distance", (q,), mocap, parameters, out))

    def distances(
        self,
        q: ArrayLike,
        within: ArrayLike = math.inf,
        *,
        mocap: Given = None,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> Distance[A]:
        """As `distance`, for each of the P pairs, in an order that never changes.

        A pair that is not nearer than `within` has that distance, and a zero gradient and points.
        """
        if isinstance(within, float):
            within = min(within, _FARTHEST)
        arguments = q, self._per_row(within, "within")
        return Distance(*self._query("distances", arguments, mocap, parameters, out))
