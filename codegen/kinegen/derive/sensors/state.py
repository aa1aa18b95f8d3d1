"""What sensors read from: a state, its accelerations, and the solve that gave them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kinegen.derive.algebra.spatial import Motion, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.activations import force_inputs
from kinegen.derive.dynamics.actuators import Actuation
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.soft.accelerations import ConstraintSolve
from kinegen.derive.soft.newton import compute_z
from kinegen.derive.soft.system import CONSTRAINTS
from kinegen.derive.tree import frames
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.items.tendons import Attachment
from kinegen.model.records import GROUND, Ground
from kinegen.model.soft.lengths import length
from kinegen.model.soft.scene import Geom, Scene
from kinegen.model.soft.sensors import Frame, JointSensor, LimitSensor
from kinegen.program.arrays import Array, Loads, Table, scratch, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import unless

Placed = Frame | Geom | Attachment


class FrameState(NamedTuple):
    """A pose, measured from `World.origin`, and the velocity of the frame's origin."""

    pose: Pose
    velocity: Motion


def link_numbers(tree: Tree) -> dict[str | Ground, int]:
    """The ground has 0, and each link comes after its parent."""
    root = [] if tree.layout.fixed_root is None else [tree.layout.fixed_root]
    links: list[str | Ground] = [GROUND, *root, *(joint.child for joint in tree.layout.joints)]
    return {link: n for n, link in enumerate(links)}


class FrameTable:
    """Frames that a loop goes through: each one's link, its body and its pose in that."""

    def __init__(self, tree: Tree, name: str, placed: Sequence[Placed]) -> None:
        fixed, numbers = [tree.fixed_in(x.link, x.placement) for x in placed], link_numbers(tree)
        self.link = Table(
            f"{name}_link", "Of each.", [numbers[x.link] for x in placed], noun="link"
        )
        self.body = Table(f"{name}_body", "Of each.", [x.body for x in fixed], noun="body")
        self._offset = Table(f"{name}_offset", "Each pose in its body.", [*map(flat_pose, fixed)])

    def pose(self, world: World, n: Index) -> Pose:
        return world.pose(self.body[n]).then(Pose.of(self._offset[n]).transform)


@dataclass(frozen=True)
class SensedState:
    """Each property is recorded on first use, which must not be within a loop or a branch."""

    tree: Tree
    q: Array
    qd: Array
    qdd: Array
    controls: Array
    dt: Array
    loads: Loads
    #: None if the model steps without the soft solver.
    solve: ConstraintSolve | None = None

    @property
    def scene(self) -> Scene:
        assert self.tree.scene
        return self.tree.scene

    @cached_property
    def world(self) -> World:
        return World(self.tree, self.q, self.qd)

    @cached_property
    def accelerations(self) -> Array:
        """Each body's spatial acceleration, less gravity."""
        return self.world.accelerations(self.qd, self.qdd)

    @cached_property
    def lengths(self) -> Lengths:
        """Of the joints and tendons that have sensors."""
        tree, of_type = self.tree, self.tree.assembly.of_type
        on_joints = [sensor.joint for sensor in of_type(JointSensor) + of_type(LimitSensor)]
        measured = [length(tree.scope, joint)[0] for joint in on_joints]
        return Lengths(tree, "sensor", measured, self.q, self.qd)

    @cached_property
    def actuation(self) -> Actuation:
        inputs = force_inputs(self.tree, self.controls, self.dt[0])
        return Actuation(self.tree, self.q, self.qd, inputs)

    @cached_property
    def z(self) -> Array:
        """J a - a_ref of each row. Unlike the solver's own, it can be differentiated."""
        solve = self.solve
        assert solve
        z = scratch("z", solve.soft.problems[CONSTRAINTS].row_count)
        compute_z(solve.soft, CONSTRAINTS, solve.world.axes, solve.rows, self.qdd, z)
        return z

    def row_forces(self, item: object) -> list[Scalar]:
        """Those of the rows of one of the scene's limits, dry frictions or welds."""
        solve, z = self.solve, self.z
        assert solve
        rows = [*solve.soft.problems[CONSTRAINTS].constraints_of(item, solve.rows)]
        forces = zeros("row_forces", len(rows))
        for n, row in enumerate(rows):
            with unless(row.is_inactive) if row.kind.may_be_inactive else nullcontext():
                forces[n] = row.stiffness * row.force([*row.part_of(z)])[0]
        return [*forces]

    def pose(self, frame: Placed) -> Pose:
        fixed = self.tree.fixed_in(frame.link, frame.placement)
        return self.world.pose(fixed.body).then(frames.exact(fixed.offset))

    def frame(self, frame: Frame) -> FrameState:
        pose, body = self.pose(frame), self.tree.places[frame.link].body
        return FrameState(pose, self.world.velocity(body).at(pose.p).bound())

    def acceleration(self, frame: Frame) -> Motion:
        """The angular acceleration, and the classical one of the frame's origin, less gravity."""
        pose, v = self.frame(frame)
        spatial = Motion.of(self.accelerations[self.tree.places[frame.link].body]).at(pose.p)
        return spatial + Motion(Vector(), v.angular.cross(v.linear))
