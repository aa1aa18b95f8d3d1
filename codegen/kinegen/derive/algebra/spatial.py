"""Spatial algebra (Featherstone, Rigid Body Dynamics Algorithms, chapter 2), angular first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from kinegen.derive.algebra.rotations import Attitude, Rotation
from kinegen.derive.algebra.vectors import CYCLE, Matrix, Vector, dot
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let


@dataclass(frozen=True)
class _Six:
    angular: Vector = field(default_factory=Vector)
    linear: Vector = field(default_factory=Vector)

    @classmethod
    def of(cls, entries: Iterable[Scalar]) -> Self:
        six = list(entries)
        return cls(Vector(six[:3]), Vector(six[3:]))

    @classmethod
    def unit(cls, axis: int) -> Self:
        return cls.of(int(i == axis) for i in range(6))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*self.angular, *self.linear))

    def __getitem__(self, axis: int) -> Scalar:
        return (*self,)[axis]

    def __add__(self, other: Self) -> Self:
        return type(self)(self.angular + other.angular, self.linear + other.linear)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.angular - other.angular, self.linear - other.linear)

    def __neg__(self) -> Self:
        return type(self)(-self.angular, -self.linear)

    def __mul__(self, scale: Scalar) -> Self:
        return type(self)(self.angular * scale, self.linear * scale)

    def with_entry(self, axis: int, value: Scalar) -> Self:
        return self.of(value if n == axis else entry for n, entry in enumerate(self))

    def bound(self) -> Self:
        return type(self)(self.angular.bound(), self.linear.bound())


class Force(_Six):
    """A wrench or a momentum, about the origin."""

    def about(self, point: Vector) -> Force:
        return Force(self.angular - point.cross(self.linear), self.linear)


class Motion(_Six):
    """A twist or its rate. The linear part is that of the point at the origin."""

    def at(self, point: Vector) -> Motion:
        return Motion(self.angular, self.linear + self.angular.cross(point))

    def dot(self, force: Force) -> Scalar:
        return dot(self, force)

    def cross(self, other: Motion) -> Motion:
        """The rate of `other` as this motion carries it along."""
        w, v = self.angular, self.linear
        return Motion(w.cross(other.angular), w.cross(other.linear) + v.cross(other.angular))

    def cross_force(self, force: Force) -> Force:
        """The rate of `force` as this motion carries it along."""
        w, v = self.angular, self.linear
        return Force(w.cross(force.angular) + v.cross(force.linear), w.cross(force.linear))


@dataclass(frozen=True)
class Inertia:
    """A body's mass, first moment (mass times centre) and inertia tensor, about the origin."""

    mass: Scalar
    moment: Vector
    tensor: Matrix

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Inertia:
        """From m, hx, hy, hz, Ixx, Ixy, Ixz, Iyy, Iyz, Izz."""
        ten = list(entries)
        return Inertia(let(ten[0]), Vector(ten[1:4]), Matrix.symmetric(ten[4:]))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((self.mass, *self.moment, *self.tensor.upper))

    def __add__(self, other: Inertia) -> Inertia:
        return Inertia(
            self.mass + other.mass, self.moment + other.moment, self.tensor + other.tensor
        )

    def __matmul__(self, motion: Motion) -> Force:
        w, v, h = motion.angular, motion.linear, self.moment
        return Force(self.tensor @ w + h.cross(v), v * self.mass - h.cross(w))

    def bound(self) -> Inertia:
        return Inertia.of(map(let, self))

    def tensor_rate(self, velocity: Motion) -> Matrix:
        """In fixed axes, as the body moves."""
        turning = Matrix.skew(velocity.angular).times(self.tensor)
        tensor = Matrix.of(lambda i, j: turning[i, j] + turning[j, i], symmetric=True)
        return tensor + _parallel_axes(velocity.linear, self.moment)


def _parallel_axes(p: Vector, k: Vector) -> Matrix:
    """2 (p·k) 1 - p kᵀ - k pᵀ"""
    entries = {(i, i): 2 * (p[j] * k[j] + p[n] * k[n]) for i, j, n in CYCLE}
    return Matrix.of(lambda i, j: entries.get((i, j), -p[i] * k[j] - k[i] * p[j]), symmetric=True)


@dataclass(frozen=True)
class Transform:
    """A child frame in its parent frame: a translation, then rotations in turn."""

    translation: Vector = field(default_factory=Vector)
    rotations: tuple[Rotation, ...] = ()

    def then(self, inner: Transform) -> Transform:
        translation = self.translation + self.to_parent(inner.translation)
        return Transform(translation.bound(), self.rotations + inner.rotations)

    def to_parent(self, v: Vector) -> Vector:
        for rotation in reversed(self.rotations):
            v = rotation.to_parent(v)
        return v

    def to_child(self, v: Vector) -> Vector:
        for rotation in self.rotations:
            v = rotation.to_child(v)
        return v

    def tensor_to_parent(self, A: Matrix, *, symmetric: bool) -> Matrix:
        for rotation in reversed(self.rotations):
            A = rotation.tensor_to_parent(A, symmetric=symmetric)
        return A

    def motion_to_child(self, motion: Motion) -> Motion:
        moved = motion.at(self.translation)
        return Motion(self.to_child(moved.angular), self.to_child(moved.linear))

    def motion_to_parent(self, motion: Motion) -> Motion:
        turned = Motion(self.to_parent(motion.angular).bound(), self.to_parent(motion.linear))
        return turned.at(-self.translation)

    def force_to_parent(self, force: Force) -> Force:
        linear = self.to_parent(force.linear)
        if any(entry != 0 for entry in self.translation):
            linear = linear.bound()
        return Force(self.to_parent(force.angular), linear).about(-self.translation)

    def inertia_to_parent(self, inertia: Inertia) -> Inertia:
        m, p = let(inertia.mass), self.translation
        h = self.to_parent(inertia.moment).bound()
        tensor = self.tensor_to_parent(inertia.tensor, symmetric=True)
        return Inertia(m, h + p * m, tensor + _parallel_axes(p, h + p * (m / 2)))


@dataclass(frozen=True)
class Pose:
    """A frame in the world."""

    R: Matrix = field(default_factory=Matrix.scaling)
    p: Vector = field(default_factory=Vector)

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Pose:
        """From the rotation, row by row, and then the position."""
        twelve = list(entries)
        return Pose(Matrix([twelve[:3], twelve[3:6], twelve[6:9]]), Vector(twelve[9:]))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*self.R, *self.p))

    @property
    def transform(self) -> Transform:
        return Transform(self.p, (Attitude(self.R),))

    def point(self, local: Vector) -> Vector:
        return (self.p + self.R @ local).bound()

    def then(self, X: Transform) -> Pose:
        """The pose of a frame that is at X in this one."""
        return Pose(Matrix(map(X.to_child, self.R.rows)).bound(), self.point(X.translation))
