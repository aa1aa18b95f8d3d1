"""The wrenches that spatial tendons apply to the links on their paths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.dynamics.passive import spring_tension
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.items.tendons import segment_lines
from kinegen.derive.sensors.rays import FAR
from kinegen.derive.sensors.state import SensedState
from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.records import Ground
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.sensor_layout import crosses, sensed_subtrees
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


def tendon_wrenches(state: SensedState) -> Iterator[tuple[str | Ground, Force]]:
    """A force f along a length applies ±f w to the ends of each straight piece, whose line is w.

    A segment that is wholly inside or outside each sensor's subtree adds nothing to its reading.
    """
    tree = state.tree
    subtrees = sensed_subtrees(tree.assembly, tree.scope)
    for path, force in _Forces(state, subtrees):
        for segment in (x for x in path.segments if crosses(x.links, subtrees)):
            scale = let(constant(path.gear * segment.weight) * force)
            for n, line in enumerate(segment_lines(state.world, segment)):
                wrench = (line * scale).bound()
                yield segment.links[n], -wrench
                yield segment.links[n + 1], wrench


class _Forces:
    """Iterating gives each force that lengthens a tendon which leaves one of some subtrees."""

    def __init__(self, state: SensedState, subtrees: list[set[str | Ground]]) -> None:
        self._state, tree, scene = state, state.tree, state.scene

        def leaves(length: object) -> bool:
            return isinstance(length, TendonPath) and crosses(length.links, subtrees)

        springs = tree.assembly.of_type(JointSpringDamper)
        paths = [(x, x.joint.compiled(tree.scope)) for x in springs if isinstance(x.joint, Tendon)]
        self._springs = [(spring, path) for spring, path in paths if leaves(path)]
        self._actuators = [(n, x) for n, x in enumerate(scene.actuators) if leaves(x.length)]
        self._frictions = [x for x in scene.frictions if leaves(x.length)]
        self._limits = [x for x in scene.limits if leaves(x.length)]
        measured = [*(path for _, path in self._springs), *(x.length for x in self._limits)]
        self._lengths = Lengths(tree, "sensed_tendon", measured, state.q, state.qd)

    def __iter__(self) -> Iterator[tuple[Any, Scalar]]:
        state, tree = self._state, self._state.tree
        for spring, path in self._springs:
            length, rest = self._lengths[path], tree.value(spring.rest_in(tree.scope))
            stretch = let(length.value - clipped(length.value, *rest))
            yield path, -spring_tension(tree, spring, stretch, length.rate)
        for n, actuator in self._actuators:
            yield actuator.length, state.actuation.forces[n]
        for friction in self._frictions:
            yield friction.length, state.row_forces(friction)[0]
        for limit in self._limits:
            first, *second = state.row_forces(limit)
            middle = min(max(sum(limit.range) / 2, -FAR), FAR)
            is_upper = self._lengths[limit.length].value > middle
            yield limit.length, first - second[0] if second else Select(is_upper, -first, first)
