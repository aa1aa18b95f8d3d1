"""Where each sensor is in `sensordata`, which ones a model lacks, and what each one refers to."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from kinegen.model.items.assembly import Assembly, PermanentLoad
from kinegen.model.items.connectors import Pair
from kinegen.model.items.tendons import Tendon
from kinegen.model.records import GROUND, ZERO, Ground, Triple
from kinegen.model.soft.joint_items import SoftCoupling
from kinegen.model.soft.model_items import GravityCompensation
from kinegen.model.soft.scene import BallLimit, ContactPair, Geom, Limit, Scene
from kinegen.model.soft.sensors import (
    ContactSensor,
    EnergySensor,
    LimitSensor,
    Sensor,
    ShapeFilter,
    SubtreeSensor,
    UnsupportedSensor,
    WrenchSensor,
)
from kinegen.model.tree.scope import Scope
from kinegen_runtime.errors import listing

S = TypeVar("S", bound=Sensor)


class Entries(NamedTuple, Generic[S]):
    sensor: S
    start: int
    #: Why they stay zero, if they do.
    unsupported: str

    @property
    def slice(self) -> slice:
        return slice(self.start, self.start + self.sensor.size)


def sensor_layout(assembly: Assembly, scope: Scope) -> Iterator[Entries[Sensor]]:
    start = 0
    for sensor in assembly.of_type(Sensor):
        yield Entries(sensor, start, _unsupported(sensor, assembly, scope))
        start += sensor.size


def _unsupported(sensor: Sensor, assembly: Assembly, scope: Scope) -> str:
    """An item that was added to the file's model may be one that a sensor cannot count."""
    if isinstance(sensor, UnsupportedSensor):
        return sensor.reason
    if isinstance(sensor, SubtreeSensor | WrenchSensor) and scope.layout.flexible:
        return "it cannot count the mass of flexible bodies"
    is_potential = isinstance(sensor, EnergySensor) and sensor.quantity == "potential"
    if is_potential and assembly.of_type(GravityCompensation):
        return "the potential energy counts gravcomp here, and MuJoCo's does not"
    if isinstance(sensor, WrenchSensor):
        inside = [subtree(scope, sensor.frame.link)]
        for title, links in _uncounted_forces(assembly, scope):
            if crosses(links, inside):
                return f"it cannot count the force of {title}"
    return ""


def _uncounted_forces(assembly: Assembly, scope: Scope) -> Iterator[tuple[str, set[object]]]:
    """The items whose Cartesian forces a `WrenchSensor` lacks, with the links that they act on."""

    def links(*targets: str) -> set[object]:
        """A marker of coordinates has none, since its force acts within a joint."""
        markers = [assembly.markers[name] for name in targets if name in assembly.markers]
        placed = (x for x in markers if {"position", "mass"} & {*x.provides})
        return {*targets} & {*scope.layout.links} | {x.anchor(scope) for x in placed}

    for item in assembly.items.values():
        if isinstance(item, Pair):
            yield item.title, links(*item.ends)
        elif isinstance(item, PermanentLoad):
            yield f'the load on "{item.target}"', {GROUND, *links(item.target)}
        elif isinstance(item, SoftCoupling):
            for tendon in (x for x in (item.first, item.second) if isinstance(x, Tendon)):
                yield f'the equality "{item.name}"', {*tendon.compiled(scope).links}


def crosses(links: Collection[object], subtrees: Iterable[set[str | Ground]]) -> bool:
    """Whether some of the links are inside one of the subtrees, and others outside it."""
    return any(inside.intersection(links) and not inside.issuperset(links) for inside in subtrees)


def sensed_subtrees(assembly: Assembly, scope: Scope) -> list[set[str | Ground]]:
    """Those of the sensors of force and torque."""
    return [subtree(scope, sensor.frame.link) for sensor in assembly.of_type(WrenchSensor)]


def sensor_warnings(assembly: Assembly, scope: Scope) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for sensor, _, reason in sensor_layout(assembly, scope):
        names.setdefault(reason, []).append(str(sensor.name))
    for reason in filter(None, names):
        yield f"sensordata has zeros for the sensor {listing(names[reason])}: {reason}"


def subtree(scope: Scope, root: str | Ground) -> set[str | Ground]:
    """A link and its descendants."""
    links: set[str | Ground] = {root, *scope.layout.links} if root is GROUND else {root}
    for joint in scope.layout.joints:
        if joint.parent in links:
            links.add(joint.child)
    return links


def limits_of(sensor: LimitSensor, scene: Scene) -> list[Limit | BallLimit]:
    """Its limit, unless that is disabled or its joint is locked."""
    limits: list[Limit | BallLimit] = [*scene.limits, *scene.ball_limits]
    return [limit for limit in limits if limit.joints == (sensor.joint,)][sensor.number :][:1]


def sorting_direction(pair: ContactPair) -> Triple:
    """A contact sensor lists a pair's points along this direction, which is no special one.

    The ends of a capsule on a plane keep their order, which is MuJoCo's.
    """
    is_ordered = (pair.first.kind, pair.second.kind) == ("plane", "capsule")
    return ZERO if is_ordered else (1.0, math.e, math.pi**2)


def pair_signs(sensor: ContactSensor, pairs: list[ContactPair], scope: Scope) -> list[int]:
    """For each pair: 1 if it matches, -1 if it does with its shapes swapped, and else 0."""
    sides = sensor.first, sensor.second
    links = {x: subtree(scope, x.name) for x in sides if x and x.kind == "subtree"}

    def admits(side: ShapeFilter | None, geom: Geom) -> bool:
        if side and side.kind == "geom":
            return geom.name == side.name
        return not side or geom.link in links.get(side, {side.name})

    def matches(*geoms: Geom) -> bool:
        return all(map(admits, sides, geoms))

    return [1 if matches(x.first, x.second) else -matches(x.second, x.first) for x in pairs]
