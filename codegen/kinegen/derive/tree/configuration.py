"""The tree at symbolic joint positions."""

from __future__ import annotations

from collections.abc import Mapping

from kinegen.derive.algebra.spatial import Force, Motion, Pose, Transform
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar, constant
from kinegen.program.recorder import let, note
from kinegen.program.tangent import Tangent


class Configuration:
    """Joint transforms and world poses, each derived when it is first asked for.

    Positions are measured from `origin`, the first body's, which keeps their precision when the
    robot is far from the world's origin. Mocap bodies come last for that: they may be anywhere.
    """

    def __init__(self, tree: Tree, q: Array | Values) -> None:
        self.tree, self.q = tree, list(q)
        self._transforms: dict[int, Transform] = {}
        roots = [i for i, body in tree.outward if body.parent == 0]
        mocap = {tree.places[link].body for link in tree.layout.mocap}
        first = min(roots, key=mocap.__contains__, default=None)
        self.origin = Vector() if first is None else self.X(first).translation
        self._poses = {0: Pose(p=-self.origin)}

    def positions(self, i: int) -> Values:
        """The position coordinates of body i's joint."""
        joint, drive = self.tree.bodies[i].joint, self.tree.bodies[i].drive
        own = self.q[drive.position : drive.position + joint.position_count]
        return [constant(drive.multiplier) * value + constant(drive.offset) for value in own]

    def rates(self, i: int, qd: Array | Values) -> Values:
        """The part of a velocity or acceleration that belongs to body i's joint."""
        body = self.tree.bodies[i]
        return [let(constant(body.drive.multiplier) * qd[k]) for k in body.coordinates]

    def X(self, i: int) -> Transform:
        """Body i in its parent."""
        if i not in self._transforms:
            body = self.tree.bodies[i]
            self._transforms[i] = body.placement.then(body.joint.transform(self.positions(i)))
        return self._transforms[i]

    def pose(self, i: int) -> Pose:
        for j in reversed([j for j in self.tree.path(i) if j not in self._poses]):
            note(f"Place {self.tree.bodies[j].name}.")
            self._poses[j] = self._poses[self.tree.bodies[j].parent].then(self.X(j))
        return self._poses[i]

    def subspace(self, i: int) -> list[Motion]:
        """Body i's motion against its parent per unit of each coordinate, in its own frame."""
        body = self.tree.bodies[i]
        return [S * body.drive.multiplier for S in body.joint.subspace(self.positions(i))]

    def axes(self, i: int) -> list[Motion]:
        """`subspace` in world axes, still at the body's origin."""
        body = self.tree.bodies[i]
        R, q = self.pose(i).R, self.positions(i)
        if body.joint.axes_in_parent:
            R = self.pose(body.parent).then(body.placement).R
            columns = [S * body.drive.multiplier for S in body.joint.local_subspace(q)]
        else:
            columns = self.subspace(i)
        return [Motion(R @ S.angular, R @ S.linear).bound() for S in columns]

    def local_efforts(self, forces: Mapping[int, Force]) -> list[Scalar]:
        """Sᵀf along the joints' local axes, for the force that each joint passes on."""
        efforts: list[Scalar] = [0] * self.tree.nv
        for i, body in self.tree.outward:
            columns = body.joint.local_subspace(self.positions(i))
            for k, S in zip(body.coordinates, columns, strict=True):
                efforts[k] += constant(body.drive.multiplier) * S.dot(forces[i])
        return efforts

    def to_local(self, values: Array | Values) -> list[Scalar]:
        """A whole velocity or effort, along the joints' local axes."""
        return self._convert(list(values), to_local=True)

    def from_local(self, values: Values) -> list[Scalar]:
        return self._convert(list(values), to_local=False)

    def _convert(self, values: list[Scalar], *, to_local: bool) -> list[Scalar]:
        for i, body in self.tree.outward:
            part = slice(body.coordinates.start, body.coordinates.stop)
            if body.joint.velocity_count > 1 and any(value != 0 for value in values[part]):
                convert = body.joint.to_local if to_local else body.joint.from_local
                values[part] = convert(self.positions(i), values[part])
        return values

    def along(self, coordinate: int) -> Tangent:
        """Differentiates along one coordinate of the tangent space."""
        return Tangent(self.tangent([int(k == coordinate) for k in range(self.tree.nv)]))

    def tangent(self, qd: Array | Values) -> dict[Scalar, Scalar]:
        """The rate of each position symbol at a velocity, to seed a `Tangent`."""
        rates: dict[Scalar, Scalar] = {}
        for i, body in self.tree.owners:
            q = self.positions(i)
            rates.update(zip(q, body.joint.position_rates(q, self.rates(i, qd)), strict=True))
        for k in range(-self.tree.flexible_count, 0):
            rates[self.q[k]] = qd[self.tree.nv + k]
        return rates
