"""What every type of joint provides."""

from __future__ import annotations

from collections.abc import Sequence

from kinegen.derive.algebra.spatial import Motion, Transform
from kinegen.program.operands import Scalar

Values = Sequence[Scalar]


class Joint:
    """A joint, by default one whose coordinates simply add.

    Its motion subspace is S = local_subspace · to_local, in the child's frame. The second factor is
    orthogonal, so solvers work on the sparse first factor and convert at the end.
    """

    position_count = 0
    #: The entries of a spatial vector in the child's frame that the joint leaves free.
    axes: tuple[int, ...] = ()
    #: Whether S, turned into the parent-side frame, is just `local_subspace`.
    axes_in_parent = False

    @property
    def velocity_count(self) -> int:
        return len(self.axes)

    def transform(self, q: Values) -> Transform:
        """The child's frame in the joint's parent-side frame."""
        return Transform()

    def local_subspace(self, q: Values) -> list[Motion]:
        return [Motion.unit(axis) for axis in self.axes]

    def to_local(self, q: Values, values: Values) -> Values:
        return values

    def from_local(self, q: Values, values: Values) -> Values:
        return values

    def motion(self, q: Values, rates: Values) -> Motion:
        """S q̇"""
        columns = zip(self.local_subspace(q), self.to_local(q, rates), strict=True)
        return sum((column * rate for column, rate in columns), Motion())

    def subspace(self, q: Values) -> list[Motion]:
        """The columns of S."""
        count = self.velocity_count
        return [self.motion(q, [int(i == j) for i in range(count)]) for j in range(count)]

    def acceleration(self, q: Values, qd: Values, qdd: Values) -> Motion:
        """The child's angular acceleration and that of its origin, as the parent sees them.

        This classical form needs no Ṡq̇ term while the joint's axes are fixed in the parent.
        """
        return self.motion(q, qdd)

    def position_rates(self, q: Values, qd: Values) -> Values:
        """The tangent map: how the position coordinates change at a velocity."""
        return qd

    def integrate(self, q: Values, step: Values) -> Values:
        return [a + b for a, b in zip(q, step, strict=True)]

    def difference(self, start: Values, end: Values) -> Values:
        return [b - a for a, b in zip(start, end, strict=True)]
