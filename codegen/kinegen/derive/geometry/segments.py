"""Line segments: the axis of a capsule, or an edge of a box."""

from __future__ import annotations

from typing import NamedTuple

from kinegen.derive.algebra.vectors import Vector
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


class Segment(NamedTuple):
    """The points centre + t·direction for |t| ≤ half_length. The direction is a unit vector."""

    centre: Vector
    direction: Vector
    half_length: Scalar

    def at(self, t: Scalar) -> Vector:
        return (self.centre + self.direction * t).bound()

    @property
    def ends(self) -> tuple[Vector, Vector]:
        return self.at(self.half_length), self.at(-self.half_length)

    def clamp(self, t: Scalar) -> Scalar:
        return clipped(t, -self.half_length, self.half_length)

    def nearest(self, point: Vector) -> Vector:
        return self.at(self.clamp(self.direction.dot(point - self.centre)))


def nearest_points(a: Segment, b: Segment) -> tuple[Vector, Vector]:
    """Those of the two lines, clamped to a, then projected on b, and then projected on a."""
    across = a.direction.cross(b.direction).bound()
    sine_squared = let(across.dot(across))
    t = let((b.centre - a.centre).cross(b.direction).dot(across))
    on_b = b.nearest(a.at(a.clamp(t / Select(sine_squared > 0, sine_squared, 1))))
    return a.nearest(on_b), on_b
