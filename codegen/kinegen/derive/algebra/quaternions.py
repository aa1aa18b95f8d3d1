"""Quaternions, and the maps between them and rotation vectors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import sympy as sp

from kinegen.derive.algebra.vectors import CYCLE, Matrix, Vector, dot
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let

#: Below this squared angle, a series replaces a formula that is 0/0 at zero. Three terms of it are
#: exact to round-off there.
_SMALL = 1e-6
#: The same, in rad², for formulas that cancel sooner. Four terms are exact to round-off there.
_SMALL_IF_CANCELLING = 1e-3


def angular_velocity(theta: Vector, rate: Vector) -> Vector:
    """That of the rotation exp(θ), in the parent's axes: T(θ) θ̇."""
    squared = let(theta.dot(theta))
    is_large = squared > _SMALL_IF_CANCELLING
    angle = let(sp.sqrt(Select(is_large, squared, 1)))
    first = 1 / 2 - squared / 24 + squared**2 / 720 - squared**3 / 40320
    second = 1 / 6 - squared / 120 + squared**2 / 5040 - squared**3 / 362880
    first = Select(is_large, let(1 - sp.cos(angle)) / angle**2, first)
    second = Select(is_large, let(angle - sp.sin(angle)) / angle**3, second)
    across = theta.cross(rate).bound()
    return (rate + across * first + theta.cross(across) * second).bound()


def rotation_vector_rate(theta: Vector, omega: Vector) -> Vector:
    """The inverse of `angular_velocity`: θ̇ = T(θ)⁻¹ ω, which is finite short of a whole turn."""
    squared = let(theta.dot(theta))
    is_large = squared > _SMALL_IF_CANCELLING
    half = let(sp.sqrt(Select(is_large, squared, 1)) / 2)
    series = 1 / 12 + squared / 720 + squared**2 / 30240 + squared**3 / 1209600
    second = Select(is_large, let(1 - half * sp.cos(half) / sp.sin(half)) / (4 * half**2), series)
    across = theta.cross(omega).bound()
    return (omega - across * 0.5 + theta.cross(across) * second).bound()


@dataclass(frozen=True)
class Quaternion:
    v: Vector
    w: Scalar

    @staticmethod
    def xyzw(entries: Iterable[Scalar]) -> Quaternion:
        x, y, z, w = map(let, entries)
        return Quaternion(Vector((x, y, z)), w)

    @staticmethod
    def of_matrix(R: Matrix) -> Quaternion:
        """Shepperd's method: from the row of 4 q qᵀ with the largest diagonal entry. w ≥ 0."""
        trace = let(R[0, 0] + R[1, 1] + R[2, 2])
        best = [*(let(R[k, j] - R[j, k]) for _, j, k in CYCLE), let(1 + trace)]
        skew, pivot = best[:3], best[3]
        for i in range(3):
            own = let(1 + 2 * R[i, i] - trace)
            row = [*(own if j == i else R[i, j] + R[j, i] for j in range(3)), skew[i]]
            pairs = zip([*row, own], [*best, pivot], strict=True)
            *best, pivot = (let(Select(own > pivot, new, old)) for new, old in pairs)
        scale = let(Select(best[3] < 0, -1, 1) / sp.sqrt(4 * pivot))
        return Quaternion.xyzw(scale * entry for entry in best)

    @staticmethod
    def exp(rotation_vector: Vector) -> Quaternion:
        squared = let(rotation_vector.dot(rotation_vector))
        is_large = squared > _SMALL
        angle = let(sp.sqrt(Select(is_large, squared, 1)))
        scale = Select(is_large, sp.sin(angle / 2) / angle, 0.5 - squared / 48 + squared**2 / 3840)
        w = Select(is_large, sp.cos(angle / 2), 1 - squared / 8 + squared**2 / 384)
        return Quaternion.xyzw((*(rotation_vector * scale), w))

    def log(self) -> Vector:
        """The shortest rotation vector, for a unit quaternion."""
        sign = let(Select(self.w < 0, -1, 1))
        squared = let(self.v.dot(self.v))
        is_large = squared > _SMALL
        sine = let(sp.sqrt(Select(is_large, squared, 1)))
        half_angle = sp.atan2(sine, let(sign * self.w), evaluate=False)
        scale = Select(is_large, half_angle / sine, 1 + squared / 6 + 3 * squared**2 / 40)
        return Vector(self.v * (2 * sign * let(scale)))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*self.v, self.w))

    def __mul__(self, other: Quaternion) -> Quaternion:
        v = other.v * self.w + self.v * other.w + self.v.cross(other.v)
        return Quaternion.xyzw((*v, self.w * other.w - self.v.dot(other.v)))

    def conjugate(self) -> Quaternion:
        return Quaternion(-self.v, self.w)

    def normalized(self) -> Quaternion:
        scale = let(1 / sp.sqrt(let(dot(self, self))))
        return Quaternion.xyzw(scale * entry for entry in self)

    def matrix(self) -> Matrix:
        """The rotation, whatever the quaternion's length."""
        v, scaled = self.v, (self.v * (2 / let(dot(self, self)))).bound()
        entries = {}
        for i, j, k in CYCLE:
            entries[i, i] = 1 - scaled[j] * v[j] - scaled[k] * v[k]
            shared = let(scaled[j] * v[k])
            entries[j, k], entries[k, j] = shared - scaled[i] * self.w, shared + scaled[i] * self.w
        return Matrix.of(lambda i, j: entries[i, j]).bound()
