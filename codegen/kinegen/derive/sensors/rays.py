"""Where a ray p + t u meets a shape, in the shape's own frame. u is a unit vector."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.model.soft.scene import Geom, ShapeKind
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off
from kinegen.program.reductions import clipped, root

#: Stands for an infinite t. It is finite in float32, and so is its square.
FAR = 1e18


class Ray(NamedTuple):
    p: Vector
    u: Vector

    def within(self, pose: Pose) -> Ray:
        return Ray((pose.R.T @ (self.p - pose.p).bound()).bound(), (pose.R.T @ self.u).bound())

    def at(self, t: Scalar) -> Vector:
        return Vector(self.p + self.u * t).bound()


class Chord(NamedTuple):
    """The range of t in which a ray's line is inside a convex set. It is empty if start > end."""

    start: Scalar
    end: Scalar

    @staticmethod
    def only_if(condition: Condition, start: Scalar, end: Scalar) -> Chord:
        condition = let(condition)
        return Chord(let(Select(condition, start, FAR)), let(Select(condition, end, -FAR)))

    def __and__(self, other: Chord) -> Chord:
        return Chord(clipped(self.start, other.start, math.inf), least(self.end, other.end))

    @property
    def is_ahead(self) -> Condition:
        """Whether it has a point with t ≥ 0."""
        return let((self.start <= self.end) & (self.end >= 0))

    @property
    def first_hit(self) -> Scalar:
        """The least t ≥ 0 on the surface, or FAR."""
        return let(Select(self.is_ahead, Select(self.start >= 0, self.start, self.end), FAR))


def least(a: Scalar, b: Scalar) -> Scalar:
    return clipped(a, -math.inf, b)


def slab(p: Scalar, u: Scalar, half_width: Scalar) -> Chord:
    """|p + t u| ≤ half_width."""
    p, u = let(p), let(u)
    crosses = let(let(sp.Abs(u)) > round_off() ** 2)
    inverse = let(1 / Select(crosses, u, 1))
    middle = let(Select(crosses, -p * inverse, 0))
    half = let(Select(crosses, half_width * let(sp.Abs(inverse)), FAR))
    return Chord.only_if(crosses | (let(sp.Abs(p)) <= half_width), middle - half, middle + half)


def box_chord(ray: Ray, size: Iterable[Scalar]) -> Chord:
    return reduce(Chord.__and__, map(slab, ray.p, ray.u, size))


def _ball(p: Vector, u: Vector, radius: Scalar) -> Chord:
    """|p + t u| ≤ radius, for any u. Measuring from the nearest point avoids cancellation."""
    p, u = p.bound(), u.bound()
    moves = let(let(u.dot(u)) > round_off() ** 2)
    inverse = let(1 / Select(moves, let(u.dot(u)), 1))
    middle = let(Select(moves, -let(p.dot(u)) * inverse, 0))
    nearest = (p + u * middle).bound()
    room = let(radius**2 - nearest.dot(nearest))
    half = let(Select(moves, root(room * inverse), FAR))
    return Chord.only_if(room >= 0, middle - half, middle + half)


def chord(kind: ShapeKind, size: Vector, ray: Ray) -> Chord:
    """For a sphere, a capsule, an ellipsoid, a cylinder or a box."""
    if kind == "box":
        return box_chord(ray, size)
    if kind == "sphere":
        return _ball(*ray, size[0])
    if kind == "ellipsoid":
        scales = [let(size[0] / radius) for radius in size]
        p, u = (Vector(x * scale for x, scale in zip(v, scales, strict=True)) for v in ray)
        return _ball(p, u, size[0])
    p, u = (Vector((v[0], v[1], 0)) for v in ray)
    body = _ball(p, u, size[0]) & slab(ray.p[2], ray.u[2], size[1])
    if kind == "cylinder":
        return body
    start, end = Chord.only_if(body.start <= body.end, *body)
    for sign in 1, -1:
        cap = _ball(ray.p + Vector((0, 0, sign * size[1])), ray.u, size[0])
        start, end = least(start, cap.start), clipped(end, cap.end, math.inf)
    return Chord(start, end)


def contains(zone: Geom, pose: Pose, point: Vector) -> Condition:
    upward = Ray(Ray(point, Vector()).within(pose).p, Vector.unit(2))
    inside = chord(zone.kind, Vector(zone.size), upward)
    return let((inside.start < 0) & (inside.end > 0))
