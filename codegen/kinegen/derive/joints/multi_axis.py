"""Joints with several axes. Their velocities are in the parent-side frame, but for a ball's."""

from __future__ import annotations

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.rotations import Attitude, Turn
from kinegen.derive.algebra.spatial import Transform
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.joints.base import Joint, Values
from kinegen.program.recorder import let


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
    #: The maps between turns and rotation vectors are those of this multiple of the vector.
    handedness = 1

    def transform(self, q: Values) -> Transform:
        return Transform(rotations=(Attitude(Quaternion.xyzw(q).matrix()),))

    def position_rates(self, q: Values, qd: Values) -> Values:
        return [*Quaternion((Vector(qd) * 0.5).bound(), 0) * Quaternion.xyzw(q)]

    def integrate(self, q: Values, step: Values) -> Values:
        return [*(Quaternion.exp(Vector(step)) * Quaternion.xyzw(q)).normalized()]

    def difference(self, start: Values, end: Values) -> Values:
        return [*(Quaternion.xyzw(end) * Quaternion.xyzw(start).conjugate()).normalized().log()]

    def inverse(self, q: Values) -> Quaternion:
        scale = let(1 / let(dot(q, q)))
        return Quaternion.xyzw(scale * entry for entry in Quaternion.xyzw(q).conjugate())

    def turn(self, change: Values, inverse: Quaternion) -> Vector:
        """The turn 2 δq q⁻¹ that a change of q makes. A change of length makes none."""
        return (Quaternion.xyzw(change) * inverse).v * 2


class Ball(Joint):
    """MuJoCo's: q = (qw, qx, qy, qz), and the angular velocity is in the child's axes.

    It is the spherical joint that takes the child to the parent.
    """

    position_count = 4
    axes = (0, 1, 2)
    handedness = -1
    _backwards = Spherical()

    def transform(self, q: Values) -> Transform:
        return self._backwards.transform([*q[1:], q[0]])

    def position_rates(self, q: Values, qd: Values) -> Values:
        return self._own(self._backwards.position_rates(self._reversed(q), [*-Vector(qd)]))

    def integrate(self, q: Values, step: Values) -> Values:
        return self._own(self._backwards.integrate(self._reversed(q), [*-Vector(step)]))

    def difference(self, start: Values, end: Values) -> Values:
        return [*-Vector(self._backwards.difference(self._reversed(start), self._reversed(end)))]

    def inverse(self, q: Values) -> Quaternion:
        return self._backwards.inverse(self._reversed(q))

    def turn(self, change: Values, inverse: Quaternion) -> Vector:
        return -self._backwards.turn(self._reversed(change), inverse)

    @staticmethod
    def _reversed(q: Values) -> Values:
        return [*-Vector(q[1:]), q[0]]

    @staticmethod
    def _own(q: Values) -> Values:
        return [q[3], *-Vector(q[:3])]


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
