"""Joints with several axes. Their velocities are in the parent-side frame."""

from __future__ import annotations

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.rotations import Attitude, Turn
from kinegen.derive.algebra.spatial import Transform
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.joints.base import Joint, Values


class _ThreeRates(Joint):
    """A joint whose three rates turn like a vector."""

    axes_in_parent = True

    def to_local(self, q: Values, values: Values) -> Values:
        return [*self.transform(q).to_child(Vector(values))]

    def from_local(self, q: Values, values: Values) -> Values:
        return [*self.transform(q).to_parent(Vector(values))]


class Planar(_ThreeRates):
    """q = (x, y, angle about z)."""

    position_count = 3
    axes = (3, 4, 2)

    def transform(self, q: Values) -> Transform:
        return Transform(Vector((q[0], q[1], 0)).bound(), (Turn.by(2, q[2]),))


class Translation(Joint):
    """q = (x, y, z)."""

    position_count = 3
    axes = (3, 4, 5)

    def transform(self, q: Values) -> Transform:
        return Transform(Vector(q))


class Spherical(_ThreeRates):
    """q = (qx, qy, qz, qw), and the velocity is the angular velocity."""

    position_count = 4
    axes = (0, 1, 2)

    def transform(self, q: Values) -> Transform:
        return Transform(rotations=(Attitude(Quaternion.xyzw(q).matrix()),))

    def position_rates(self, q: Values, qd: Values) -> Values:
        return [*Quaternion((Vector(qd) * 0.5).bound(), 0) * Quaternion.xyzw(q)]

    def integrate(self, q: Values, step: Values) -> Values:
        return [*(Quaternion.exp(Vector(step)) * Quaternion.xyzw(q)).normalized()]

    def difference(self, start: Values, end: Values) -> Values:
        return [*(Quaternion.xyzw(end) * Quaternion.xyzw(start).conjugate()).normalized().log()]


class Free(Joint):
    """q = (x, y, z, qx, qy, qz, qw), and the velocity is angular, then that of the origin."""

    position_count = 7
    axes = (0, 1, 2, 3, 4, 5)
    axes_in_parent = True
    _ball = Spherical()

    def transform(self, q: Values) -> Transform:
        return Transform(Vector(q[:3]), self._ball.transform(q[3:]).rotations)

    def to_local(self, q: Values, values: Values) -> Values:
        return [x for part in (values[:3], values[3:]) for x in self._ball.to_local(q[3:], part)]

    def from_local(self, q: Values, values: Values) -> Values:
        return [x for part in (values[:3], values[3:]) for x in self._ball.from_local(q[3:], part)]

    def position_rates(self, q: Values, qd: Values) -> Values:
        return [*qd[3:], *self._ball.position_rates(q[3:], qd[:3])]

    def integrate(self, q: Values, step: Values) -> Values:
        return [*super().integrate(q[:3], step[3:]), *self._ball.integrate(q[3:], step[:3])]

    def difference(self, start: Values, end: Values) -> Values:
        return [*self._ball.difference(start[3:], end[3:]), *super().difference(start[:3], end[:3])]
