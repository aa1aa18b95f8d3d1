"""The rows of connects and welds, on the coordinates that move either body."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.spatial import Force, Motion, Pose
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.soft.columns import column_of, columns_to
from kinegen.derive.soft.joint_rows import EQUALITY
from kinegen.derive.soft.rows import Rows, Source
from kinegen.derive.soft.softness import RowInputs
from kinegen.derive.tree import frames
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.soft.scene import Scene, Weld
from kinegen.program.arrays import zeros
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note
from kinegen.program.reductions import root


def sources(tree: Tree, scene: Scene) -> Iterator[Source[RowInputs]]:
    for weld in scene.welds:
        if coordinates := _coordinates(tree, weld):
            count = 3 if weld.torque_scale is None else 6
            yield Source(EQUALITY, [coordinates] * count, partial(_weld, weld), weld)


def _coordinates(tree: Tree, weld: Weld) -> tuple[int, ...]:
    columns = (j for link in weld.links for j in columns_to(tree, column_of(tree, link)))
    return tuple(sorted({tree.tables.coordinate[j] for j in columns}))


@dataclass(frozen=True)
class _Residual:
    """r = (p₀ - p₁, scale · vec(e)), with e the quaternion of the first frame in the second."""

    poses: list[Pose]
    e: Quaternion
    scale: float

    @staticmethod
    def of(weld: Weld, world: World) -> _Residual:
        fixed = map(world.tree.fixed_in, weld.links, weld.placements)
        poses = [world.pose(x.body).then(frames.exact(x.offset)) for x in fixed]
        relative = Quaternion.of_matrix(poses[1].R.T.times(poses[0].R).bound())
        return _Residual(poses, relative, weld.torque_scale or 0)

    @property
    def values(self) -> list[Scalar]:
        return [*(self.poses[0].p - self.poses[1].p), *self.e.v * self.scale]

    def e_dot(self, angular: Vector, e: Quaternion | None = None) -> Quaternion:
        """ė = ½ ω e, for a relative angular velocity in world axes."""
        return Quaternion((self.poses[1].R.T @ angular * 0.5).bound(), 0) * (e or self.e)

    def velocities(self, first: Motion, second: Motion) -> list[Scalar]:
        """ṙ, for these motions of the two bodies."""
        linear = first.at(self.poses[0].p).linear - second.at(self.poses[1].p).linear
        return [*linear, *self.e_dot(first.angular - second.angular).v * self.scale]

    def drifts(self, velocities: list[Motion], accelerations: list[Motion]) -> list[Scalar]:
        """J̇ q̇, from the bodies' accelerations when q̈ is zero."""
        carried = [
            v.angular.cross(v.at(pose.p).linear)
            for v, pose in zip(velocities, self.poses, strict=True)
        ]
        omega = (velocities[0].angular - velocities[1].angular).bound()
        angular = self.e_dot(omega, self.e_dot(omega)).v
        angular -= self.e_dot(velocities[1].angular.cross(omega)).v
        products = *(carried[0] - carried[1]), *angular * self.scale
        return [a + b for a, b in zip(self.velocities(*accelerations), products, strict=True)]


def weld_wrenches(world: World, weld: Weld, forces: list[Scalar]) -> list[Force]:
    """Jᵀf on each of its two links, about the point that `World` measures from."""
    residual, units = _Residual.of(weld, world), [*map(Motion.unit, range(6))]
    motions = [(unit, Motion()) for unit in units], [(Motion(), unit) for unit in units]
    return [
        Force.of(dot(residual.velocities(*two)[: len(forces)], forces) for two in own)
        for own in motions
    ]


def _weld(weld: Weld, at: RowInputs, rows: Rows) -> None:
    note(f"A weld or connect between {weld.links[0]} and {weld.links[1]}.")
    tree, places = at.tree, [at.tree.places[link] for link in weld.links]
    world = World(tree, at.q, at.qd)
    accelerations = world.accelerations(at.qd, zeros("steady", tree.nv))
    residual = _Residual.of(weld, world)
    velocities = [world.velocity(place.body).bound() for place in places]
    drifts = residual.drifts(velocities, [Motion.of(accelerations[place.body]) for place in places])
    r, r_dot = list(map(let, residual.values)), residual.velocities(*velocities)

    coordinate, J = tree.tables.coordinate, []
    for k in _coordinates(tree, weld):
        paths = (columns_to(tree, column_of(tree, link)) for link in weld.links)
        axes = ([world.S(j) for j in path if coordinate[j] == k] for path in paths)
        J.append(residual.velocities(*(sum(own, Motion()) for own in axes)))
    spring = at.spring(weld.softness, root(sum(x**2 for x in r)))
    for n in range(3 if weld.torque_scale is None else 6):
        reference = spring.reference(r[n], r_dot[n]) - drifts[n]
        inverse, row = at.inverse_inertias.of_weld(weld)[n // 3], [column[n] for column in J]
        rows(n).write([row], [reference], spring.stiffness(inverse), inverse_inertia=inverse)
