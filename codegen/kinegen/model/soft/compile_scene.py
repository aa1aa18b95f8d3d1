"""Compiles a model's items into a `Scene`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from kinegen.model.items.assembly import Assembly
from kinegen.model.soft import effort_limits, scene
from kinegen.model.soft.actuators import Driving, SharedForceLimit
from kinegen.model.soft.compile_actuators import compile_actuators
from kinegen.model.soft.fluid import fluid_of
from kinegen.model.soft.inverse_inertias import InverseInertias
from kinegen.model.soft.joint_items import (
    DryFriction,
    EffortLimit,
    JointLimit,
    JointSpringDamper,
    SoftCoupling,
)
from kinegen.model.soft.lengths import axis_lengths, length
from kinegen.model.soft.mixing import mixed
from kinegen.model.soft.model_items import SoftWeld, step_options
from kinegen.model.soft.pairs import moving_shapes, select
from kinegen.model.soft.scene import UNBOUNDED, Scene, coordinates
from kinegen.model.soft.shapes import Shape
from kinegen.model.soft.stepping import has_soft_constraints, mujoco_methods, stepping
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError


def compile_scene(assembly: Assembly, scope: Scope, *, has_damping: bool) -> Scene:
    """`has_damping` says whether the joints' own damping acts. What cannot move has no rows.

    Nor has a model with flexible bodies, for which `has_soft_constraints` refuses every step.
    """
    made = _Compiler(assembly, scope)
    smooth = Scene(
        **vars(stepping(assembly, scope.layout)),
        actuators=tuple(compile_actuators(assembly.of_type(Driving), scope)),
        effort_ranges=tuple(made.effort_ranges()),
        shared_force_ranges=tuple(made.shared_force_ranges()),
        dampers=tuple(made.dampers(has_damping)),
        mujoco_methods=mujoco_methods(assembly, scope.layout),
        has_soft_constraints=has_soft_constraints(assembly),
    )
    if scope.layout.flexible:
        if fluid_of(assembly):
            raise ModelError("fluid forces (density and viscosity) cannot act on flexible bodies")
        return smooth
    pairs = tuple(made.pairs())
    compiled = replace(
        smooth,
        pairs=pairs if smooth.contact else (),
        query_pairs=pairs,
        moving_shapes=tuple(made.geom(x.name) for x in moving_shapes(assembly, scope.layout)),
        limits=tuple(made.limits()),
        ball_limits=tuple(made.ball_limits()),
        frictions=tuple(made.frictions()),
        couplings=tuple(made.couplings()),
        welds=tuple(made.welds()),
    )
    return InverseInertias(assembly, scope).filled(compiled)


class _Compiler:
    def __init__(self, assembly: Assembly, scope: Scope) -> None:
        self.assembly, self.scope, self.layout = assembly, scope, scope.layout
        shapes = {shape.name: shape for shape in assembly.of_type(Shape)}
        self.geom = cache(lambda name: shapes[name].geom)

    def pairs(self) -> Iterator[scene.ContactPair]:
        options = step_options(self.assembly)
        for first, second, given in select(self.assembly, self.layout):
            a, b = self.geom(first.name), self.geom(second.name)
            numbers = mixed(first, second, given, options)
            if len(a.faces) == len(b.faces) == 2 and numbers["margin"] <= 0:
                raise ModelError(
                    f'the hulls "{a.name}" and "{b.name}" are both flat, and would pass through '
                    "each other, since a contact needs depth. Give one a thickness or a margin, "
                    "or exclude the pair with NoContact"
                )
            yield scene.ContactPair(a, b, **numbers, multiccd=options.multiccd)

    def limits(self) -> Iterator[scene.Limit]:
        for item in self.assembly.of_type(JointLimit):
            lower, upper = item.range or UNBOUNDED
            if self._is_ball(item) or (lower, upper) == UNBOUNDED:
                continue
            terms, offset = length(self.scope, item.joint)
            if coordinates(terms):
                ends = lower - offset, upper - offset
                yield scene.Limit(terms, ends, item.margin, item.softness, joints=(item.joint,))

    def ball_limits(self) -> Iterator[scene.BallLimit]:
        for item in filter(self._is_ball, self.assembly.of_type(JointLimit)):
            drive = self.layout.drives.get(self.scope.joints[str(item.joint)].child)
            if drive and (angle := max(item.range or UNBOUNDED)) < math.inf:
                numbers = angle, item.margin, item.softness
                yield scene.BallLimit(
                    drive.position, drive.velocity, *numbers, joints=(item.joint,)
                )

    def _is_ball(self, item: JointLimit) -> bool:
        return isinstance(item.joint, str) and self.scope.joints[item.joint].type == "ball"

    def frictions(self) -> Iterator[scene.Friction]:
        for item in self.assembly.of_type(DryFriction):
            for axis in axis_lengths(self.scope, item.joint) if item.loss else ():
                name, joints = str(item.name), (item.joint,)
                yield scene.Friction(axis, item.loss, item.softness, name=name, joints=joints)

    def couplings(self) -> Iterator[scene.Coupling]:
        for item in self.assembly.of_type(SoftCoupling):
            first, offset0 = length(self.scope, item.first)
            second, offset1 = length(self.scope, item.second or ())
            references = item.references[0] - offset0, item.references[1] - offset1
            if coordinates(first) or coordinates(second):
                numbers = references, item.polynomial, item.softness
                joints = tuple(filter(None, (item.first, item.second)))
                yield scene.Coupling(first, second, *numbers, joints=joints)

    def welds(self) -> Iterator[scene.Weld]:
        for item in self.assembly.of_type(SoftWeld):
            yield scene.Weld(item.links, item.placements, item.torque_scale, item.softness)

    def effort_ranges(self) -> Iterator[tuple[int, scene.Range]]:
        for item in self.assembly.of_type(EffortLimit):
            if drive := self.layout.drives.get(self.scope.joints[item.joint].child):
                yield drive.velocity, item.range
        yield from effort_limits.shared_ranges(self.assembly.of_type(Driving), self.scope)

    def shared_force_ranges(self) -> Iterator[tuple[tuple[int, ...], scene.Range]]:
        names = [item.name for item in self.assembly.of_type(Driving)]
        for item in self.assembly.of_type(SharedForceLimit):
            yield tuple(map(names.index, item.actuators)), item.range

    def dampers(self, has_damping: bool) -> Iterator[scene.Damper]:
        moving = (joint for joint in self.layout.joints if joint.child in self.layout.drives)
        own = [(joint.name, joint.damping, None) for joint in moving if has_damping]
        added = [
            (x.joint, x.damping, (x.stiffness, x.cord_length) if x.cord_length else None)
            for x in self.assembly.of_type(JointSpringDamper)
        ]
        for joints, damping, cord in *own, *added:
            for axis in axis_lengths(self.scope, joints) if damping else ():
                yield scene.Damper(axis, damping, isinstance(joints, str), cord)
