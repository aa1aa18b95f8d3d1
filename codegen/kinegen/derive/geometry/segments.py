"""Line segments: the axis of a capsule, or an edge of a box."""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.points import select
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off
from kinegen.program.reductions import clipped


class Segment(NamedTuple):
    """The points centre + t·direction for |t| ≤ half_length. The direction is a unit vector."""

    centre: Vector
    direction: Vector
    half_length: Scalar

    def at(self, t: Scalar) -> Vector:
        return Vector(self.centre + self.direction * t).bound()

    def clamp(self, t: Scalar) -> Scalar:
        return clipped(t, -self.half_length, self.half_length)

    def nearest(self, point: Vector) -> Vector:
        return self.at(self.clamp(self.direction.dot(point - self.centre)))


def nearest_on_line(a: Segment, b: Segment) -> Scalar:
    """The t at which a's line is nearest to b's. It is zero if they are parallel."""
    across = a.direction.cross(b.direction).bound()
    sine_squared = let(across.dot(across))
    scaled = let((b.centre - a.centre).cross(b.direction).dot(across))
    return let(scaled / Select(sine_squared > round_off() ** 2, sine_squared, 1))


def nearest_points(a: Segment, b: Segment, t: Scalar) -> tuple[Vector, Vector]:
    """The point of a at t and its projection on b. If that is an end of b, it is projected back.

    They are the nearest points if t is `nearest_on_line`.
    """
    on_a = a.at(a.clamp(t))
    along_b = let(b.direction.dot(on_a - b.centre))
    on_b = b.at(b.clamp(along_b))
    return select(let(sp.Abs(along_b)) > b.half_length, a.nearest(on_b), on_a), on_b
