"""`ContactPoint`, and what all collision routines share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.model.soft.scene import ShapeKind
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off


class ContactPoint(NamedTuple):
    """The point lies midway between the surfaces, and the normal points at the second shape."""

    distance: Scalar
    point: Vector
    normal: Vector
    tangent: Vector


class Collider(NamedTuple):
    """The narrow phase for two kinds of shape."""

    #: The most contacts that it gives within the margin.
    size: int
    #: Takes two shapes and their pair's margin. It may yield from within a loop or a branch of the
    #: program. A contact counts in the lanes where its distance is below the margin.
    contacts: Callable[[PlacedShape, PlacedShape, Scalar], Iterable[ContactPoint]]


Colliders = dict[tuple[ShapeKind, ShapeKind], Collider]


def select(test: Condition, a: Iterable[Scalar], b: Iterable[Scalar]) -> Vector:
    return Vector(let(Select(let(test), let(x), let(y))) for x, y in zip(a, b, strict=True))


def absolute(v: Vector) -> Vector:
    return Vector(let(sp.Abs(x)) for x in v.bound())


def with_sign(value: Scalar, of: Scalar) -> Scalar:
    """The value, negated if `of` is negative."""
    return let(Select(let(of) < 0, -value, value))


def normalized_or(fallback: Vector, v: Vector, scale: Scalar = 1) -> Vector:
    """v / |v|, or the fallback if |v| is round-off relative to `scale`."""
    v = v.bound()
    squared = let(v.dot(v))
    is_long = let(squared > let(round_off() * let(scale)) ** 2)
    return select(is_long, v * (1 / sp.sqrt(Select(is_long, squared, 1))), fallback)


def tangent_of(normal: Vector) -> Vector:
    """The y axis, or z for a normal within 60° of ±y, made perpendicular to the normal."""
    axis = select(normal[1] ** 2 < 0.25, Vector.unit(1), Vector.unit(2))
    along = let(axis.dot(normal))
    return Vector((axis - normal * along) * (1 / sp.sqrt(let(1 - along**2)))).bound()


def sphere_contact(centre: Vector, radius: Scalar, height: Scalar, normal: Vector) -> ContactPoint:
    """That of a sphere whose centre is at a height above the second shape."""
    distance, n = let(height - radius), normal.bound()
    return ContactPoint(distance, centre + n * (radius + distance / 2), n, tangent_of(n))


def only_if(condition: Condition, contact: ContactPoint, margin: Scalar) -> ContactPoint:
    """Otherwise its distance is put beyond the margin."""
    return contact._replace(distance=Select(condition, contact.distance, let(margin + 1)))
