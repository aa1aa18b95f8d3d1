"""What a marker gives an item (values and Jacobians), and the item's force or equations."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Matrix, Vector, dot
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.tangent import Tangent


class TreeState:
    """A tree at symbolic positions and velocities."""

    def __init__(self, tree: Tree, q: Array | Values, qd: Array | Values | None = None) -> None:
        self.tree, self.at = tree, Configuration(tree, q)
        self.qd = [0] * tree.nv if qd is None else list(qd)
        #: The state as it was given, for loops to index.
        self.arrays = q, qd

    def by_time(self) -> Tangent:
        """∂/∂t, at a fixed state."""
        return Tangent(dict.fromkeys(self.tree.settings.time, 1))


@dataclass(frozen=True)
class Row:
    """A generalized force or a row of a Jacobian: the entries that are not zero, by coordinate."""

    entries: Mapping[int, Scalar] = field(default_factory=dict)

    @staticmethod
    def sum(rows: Iterable[Row]) -> Row:
        return sum(rows, Row())

    def __add__(self, other: Row) -> Row:
        keys = sorted({*self.entries, *other.entries})
        return Row({k: let(self.entries.get(k, 0) + other.entries.get(k, 0)) for k in keys})

    def __neg__(self) -> Row:
        return Row({k: -entry for k, entry in self.entries.items()})

    def __sub__(self, other: Row) -> Row:
        return self + -other

    def __mul__(self, scale: Scalar) -> Row:
        return Row({k: let(entry) * let(scale) for k, entry in self.entries.items()})

    def __matmul__(self, qd: Values) -> Scalar:
        return let(dot(self.entries.values(), [qd[k] for k in self.entries]))

    def add_to(self, out: Array) -> None:
        for k, entry in self.entries.items():
            out.add_at(k, entry)


@dataclass(frozen=True)
class Jacobian:
    """A matrix of three rows: the columns that are not zero, by coordinate."""

    columns: Mapping[int, Vector]

    def __matmul__(self, qd: Values) -> Vector:
        return Vector(self.T(Vector.unit(axis)) @ qd for axis in range(3))

    def T(self, force: Vector) -> Row:
        """The generalized force Jᵀf."""
        return Row({k: column.dot(force) for k, column in self.columns.items()})


@dataclass(frozen=True)
class Point:
    """In world axes. The position is measured from `Configuration.origin`."""

    p: Vector
    Jp: Jacobian
    qd: Values

    @cached_property
    def v(self) -> Vector:
        return self.Jp @ self.qd


@dataclass(frozen=True)
class MarkerFrame(Point):
    R: Matrix
    Jr: Jacobian

    @cached_property
    def w(self) -> Vector:
        return self.Jr @ self.qd


@dataclass(frozen=True)
class Coordinate:
    value: Scalar
    J: Row
    qd: Values
    #: Whether `rate` is the derivative of `value`. For two of the rotation markers it is not.
    is_exact: bool = True

    @cached_property
    def rate(self) -> Scalar:
        return self.J @ self.qd


@dataclass(frozen=True)
class Action:
    Q: Row
    #: Derived only when it is asked for, since it may call a quadrature.
    energy: Callable[[], Scalar]
    #: What acts on marker 0, there and in world axes. Between coordinates it is the force's x.
    tension: Force
    #: Adds the rest of Q, for a force whose place on a cable is known only at run time.
    add_sliding: Callable[[Array], None] = lambda efforts: None


def pull(a: Point, b: Point, f: Vector) -> Row:
    """The generalized force of a tension between two points."""
    return a.Jp.T(f) - b.Jp.T(f)


def twist(a: MarkerFrame, b: MarkerFrame, torque: Vector) -> Row:
    return a.Jr.T(torque) - b.Jr.T(torque)


@dataclass(frozen=True)
class SlidingTerms:
    """The part of a row of G that acts on a cable, at a place that is known only at run time."""

    #: Its product with q̇.
    speed: Scalar = 0
    #: The time derivatives of the values that were selected at run time.
    rates: Mapping[Scalar, Scalar] = field(default_factory=dict)
    add_to: Callable[[Array], None] = lambda row: None


@dataclass(frozen=True)
class Equation:
    value: Scalar
    G: Row
    #: The part of G that acts on marker 1, as a wrench there in world axes.
    direction: Force = field(default_factory=Force)
    #: The true ∂g/∂q, where that is not G.
    gradient: Row | None = None
    #: G q̇ is held at this.
    speed: Scalar = 0
    sliding: SlidingTerms = field(default_factory=SlidingTerms)


def xyz_angles(R: Matrix, sign: Scalar = 1) -> Vector:
    """The angles of R = Rx(a) Ry(b) Rz(c). Of the two solutions, that whose cos b has this sign."""
    R = R.bound()
    cosine = let(sp.sqrt(let(R[1, 2] ** 2 + R[2, 2] ** 2)))
    x, y = (R[2, 2], cosine, R[0, 0]), (-R[1, 2] * sign, R[0, 2], -R[0, 1] * sign)
    return Vector(map(angle, Vector(x) * sign, y))


def length_and_direction(d: Vector) -> tuple[Scalar, Vector]:
    """|d| and d / |d|. At d = 0 both are zero, and so are their derivatives."""
    squared = let(d.dot(d))
    is_long = let(squared > 0)
    safe = let(sp.sqrt(Select(is_long, squared, 1)))
    return let(Select(is_long, safe, 0)), (d * Select(is_long, 1 / safe, 0)).bound()


def angle(x: Scalar, y: Scalar) -> Scalar:
    x, y = let(x), let(y)
    return sp.S.Zero if x == y == 0 else let(sp.atan2(y, x, evaluate=False))


def unwrapped(angle: Scalar, near: Scalar) -> Scalar:
    """The angle plus the whole turns that bring it nearest to another."""
    # A little over a half, so that round-off does not decide for a base that is turned by π.
    turns = sp.floor(let((near - angle) / math.tau + 0.50001), evaluate=False)
    return let(angle + math.tau * let(turns))
