"""Makes a `Scene` of a model's items."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from kinegen.model.records import GROUND, ZERO, Ground, Placement
from kinegen.model.soft import scene
from kinegen.model.soft.inventory import Inventory
from kinegen.model.soft.joint_items import (
    Actuator,
    Driving,
    DryFriction,
    EffortLimit,
    JointLimit,
    JointSpringDamper,
    Servo,
    SoftCoupling,
)
from kinegen.model.soft.lengths import geared, length, rates
from kinegen.model.soft.mixing import combined, mixed
from kinegen.model.soft.model_items import GivenWeights, SoftWeld
from kinegen.model.soft.pairs import select
from kinegen.model.soft.scene import UNBOUNDED, Scene
from kinegen.model.soft.shapes import Shape
from kinegen.model.soft.weights import Weights
from kinegen.model.tree.scope import Scope

#: It stands for none, in rows that nothing can move.
_LEAST_WEIGHT = 1e-15


def settle(inventory: Inventory, scope: Scope, *, has_damping: bool) -> Scene:
    """`has_damping` says whether the joints' own damping acts. What cannot move has no rows."""
    options, made = inventory.options, _Settling(inventory, scope)
    return Scene(
        options.timestep,
        options.method,
        options.cone,
        options.impratio,
        options.eulerdamp,
        options.refsafe,
        pairs=tuple(made.pairs()),
        limits=tuple(made.limits()),
        ball_limits=tuple(made.ball_limits()),
        frictions=tuple(made.frictions()),
        couplings=tuple(made.couplings()),
        welds=tuple(made.welds()),
        drives=tuple(map(made.drive, inventory.of_type(Driving))),
        effort_ranges=tuple(made.effort_ranges()),
        dampers=tuple(made.dampers(has_damping)),
    )


class _Settling:
    def __init__(self, inventory: Inventory, scope: Scope) -> None:
        self.inventory, self.scope, self.layout = inventory, scope, scope.layout
        self.weights = Weights(scope, next(iter(inventory.of_type(GivenWeights)), GivenWeights()))

    def pairs(self) -> Iterator[scene.Pair]:
        shapes = {shape.name: shape for shape in self.inventory.of_type(Shape)}
        geom, options = cache(lambda name: shapes[name].geom), self.inventory.options
        for first, second, given in select(self.inventory, self.layout).kept:
            a, b = geom(first.name), geom(second.name)
            ends = (self._arm(x.link, x.placement, _radius(x)) for x in (a, b))
            weight = max(self.weights.between(*ends)[0], _LEAST_WEIGHT)
            yield scene.Pair(a, b, *mixed(first, second, given, options), weight)

    def _arm(
        self, link: str | Ground, placement: Placement, further: float = 0.0
    ) -> tuple[str | Ground, float]:
        com = ZERO if link is GROUND else self.layout.links[link].com
        return link, math.dist(placement.xyz, com) + further

    def limits(self) -> Iterator[scene.Limit]:
        for item in self.inventory.of_type(JointLimit):
            lower, upper = item.range or UNBOUNDED
            if self._is_ball(item) or (lower, upper) == UNBOUNDED:
                continue
            terms, offset = length(self.scope, item.joint)
            if terms:
                weight, ends = self.weights.of_joints(item.joint), (lower - offset, upper - offset)
                yield scene.Limit(terms, ends, item.margin, item.softness, weight)

    def ball_limits(self) -> Iterator[scene.BallLimit]:
        for item in filter(self._is_ball, self.inventory.of_type(JointLimit)):
            drive = self.layout.drives.get(self.scope.joints[str(item.joint)].child)
            if drive and (angle := max(item.range or UNBOUNDED)) < math.inf:
                numbers = angle, item.margin, item.softness, self.weights.of_joints(item.joint)
                yield scene.BallLimit(drive.position, drive.velocity, *numbers)

    def _is_ball(self, item: JointLimit) -> bool:
        return isinstance(item.joint, str) and self.scope.joints[item.joint].type == "ball"

    def frictions(self) -> Iterator[scene.Friction]:
        for item in self.inventory.of_type(DryFriction):
            for rate in rates(self.scope, item.joint) if item.loss else ():
                weight = self.weights.of_joints(item.joint)
                yield scene.Friction(rate, item.loss, item.softness, weight)

    def couplings(self) -> Iterator[scene.Coupling]:
        for item in self.inventory.of_type(SoftCoupling):
            first, offset0 = length(self.scope, item.first)
            second, offset1 = length(self.scope, item.second or ())
            references = item.references[0] - offset0, item.references[1] - offset1
            weight = sum(map(self.weights.of_joints, filter(None, (item.first, item.second))))
            if first or second:
                numbers = references, item.polynomial, item.softness, weight
                yield scene.Coupling(first, second, *numbers)

    def welds(self) -> Iterator[scene.Weld]:
        for item in self.inventory.of_type(SoftWeld):
            moving, turning = self.weights.between(*map(self._arm, item.links, item.placements))
            if moving or turning:
                weights = max(moving, _LEAST_WEIGHT), max(turning, _LEAST_WEIGHT)
                numbers = item.torque_scale, item.softness, weights
                yield scene.Weld(item.links, item.placements, *numbers)

    def drive(self, item: Driving) -> scene.Drive:
        terms, offset = geared(self.scope, item.joint, np.ravel(item.gear).tolist())
        gain, bias = (_measured_from(offset, law) for law in _law(item))
        ranges, is_joint = (item.control_range, item.force_range), isinstance(item.joint, str)
        return scene.Drive(str(item.name), terms, gain, bias, *ranges, is_joint)

    def effort_ranges(self) -> Iterator[tuple[int, scene.Range]]:
        for item in self.inventory.of_type(EffortLimit):
            if drive := self.layout.drives.get(self.scope.joints[item.joint].child):
                yield drive.velocity, item.range

    def dampers(self, has_damping: bool) -> Iterator[scene.Damper]:
        moving = (joint for joint in self.layout.joints if joint.child in self.layout.drives)
        own = [(joint.name, joint.damping) for joint in moving if has_damping]
        added = [(item.joint, item.damping) for item in self.inventory.of_type(JointSpringDamper)]
        for joints, damping in *own, *added:
            for rate in rates(self.scope, joints) if damping else ():
                yield scene.Damper(rate, damping, is_joint=isinstance(joints, str))


def _radius(geom: scene.Geom) -> float:
    return max(math.hypot(*point) for point in (geom.size, *geom.vertices))


def _law(item: Driving) -> tuple[Any, Any]:
    """The gain and the bias."""
    if isinstance(item, Actuator):
        return item.gain, item.bias
    assert isinstance(item, Servo)
    return (item.kp, 0.0, 0.0), (0.0, *(combined(lambda x: -x, k) for k in (item.kp, item.kv)))


def _measured_from(offset: float, law: Any) -> Any:
    """The same law, for a length that lacks a constant."""
    if not offset:
        return law
    return combined(lambda constant, factor: constant + factor * offset, *law[:2]), *law[1:]
