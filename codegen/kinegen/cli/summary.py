"""A model as text, for `kinegen info`."""

from __future__ import annotations

from collections.abc import Iterator

from kinegen.model.builder import BaseModel
from kinegen.model.items.assembly import Assembly
from kinegen.model.items.tendons import Tendon
from kinegen.model.limits import PositionLimits, position_limits
from kinegen.model.records import GROUND, Ground, Joint
from kinegen.model.soft.actuators import Driving
from kinegen.model.soft.item import coefficients
from kinegen.model.soft.model_items import Keyframe
from kinegen.model.soft.pairs import select
from kinegen.model.soft.stepping import stepping
from kinegen.model.soft.transmissions import AtMarker
from kinegen.model.tree.layout import Layout
from kinegen.model.values import shown

_DEEPEST_INDENT = 30


def summary(model: BaseModel) -> str:
    layout = model._layout()
    mass = sum(link.mass for link in model.links) + sum(b.mass for b in layout.flexible.values())
    lines = [
        f"{shown(model.name)}: {len(model.links)} links, {mass:g} kg, "
        f"{layout.position_count} positions, {layout.velocity_count} velocities",
        "",
        "Tree:",
        *_tree(layout),
        "",
        "Coordinates:",
        *_columns(_coordinates(layout, position_limits(model._assembly, model._scope()))),
    ]
    if model._assembly.makes_scene:
        lines += _scene(model._assembly, layout)
    warnings = *model._warnings(layout), *model._scene_warnings(layout)
    lines += [f"\nWarning: {shown(message)}" for message in warnings]
    return "\n".join(lines)


def _tree(layout: Layout) -> Iterator[str]:
    depth: dict[str | Ground, int] = {GROUND: 0}
    if (root := layout.fixed_root) is not None:
        depth[root] = 1
        yield f"  {shown(root)} ({layout.links[root].mass:g} kg), fixed in the world"
    for joint in layout.joints:
        depth[joint.child] = level = depth[joint.parent] + 1
        link = f"{shown(joint.child)} ({layout.links[joint.child].mass:g} kg)"
        yield f"{'  ' * min(level, _DEEPEST_INDENT)}{link}, {_attachment(layout, joint)}"
    for name, body in layout.flexible.items():
        yield f"  {shown(name)} ({body.mass:g} kg), flexible: a {type(body).__name__}"


def _attachment(layout: Layout, joint: Joint) -> str:
    text = f"{joint.type} joint {shown(joint.name)}" if joint.name else "floating base"
    if joint.type != "fixed" and joint.child in layout.held:
        return f"{text}, held at {' '.join(f'{x:g}' for x in layout.held[joint.child])}"
    if joint.mimic and joint.child in layout.drives and joint not in layout.independent:
        mimic = joint.mimic
        return f"{text} = {mimic.multiplier:g} * {shown(mimic.leader)} {mimic.offset:+g}"
    return text


def _coordinates(layout: Layout, positions: PositionLimits) -> Iterator[tuple[str, ...]]:
    yield "q", "qd", "joint", "type", "lower", "upper", "velocity", "effort"
    for joint in layout.independent:
        drive = layout.drives[joint.child]
        spans = (drive.position, joint.position_count), (drive.velocity, joint.velocity_count)
        indices = (f"{i}-{i + count - 1}" if count > 1 else str(i) for i, count in spans)
        ends = positions.ranges[drive.position]
        limits = (f"{x:g}" for x in (*ends, joint.velocity_limit, joint.effort_limit))
        yield *indices, shown(joint.name) or "(base)", joint.type, *limits


def _scene(assembly: Assembly, layout: Layout) -> Iterator[str]:
    options, pairs = stepping(assembly, layout), select(assembly, layout)
    yield f"\nSteps: {options.method}, {options.timestep:g} s, {options.cone} cones"
    if keyframes := [shown(str(key.name)) for key in assembly.of_type(Keyframe)]:
        yield f"\nKeyframes: {', '.join(keyframes)}"
    if actuators := assembly.of_type(Driving):
        yield "\nControls:"
        yield from _columns(_controls(actuators))
    if pairs:
        yield f"\nPairs of shapes that may touch ({len(pairs)}):"
        yield from (f"  {shown(str(pair))}" for pair in pairs)


def _controls(actuators: list[Driving]) -> Iterator[tuple[str, ...]]:
    yield "index", "actuator", "joint", "lower", "upper"
    for index, actuator in enumerate(actuators):
        joints = ", ".join(shown(name) for name, _ in coefficients(actuator.on_joints))
        if isinstance(actuator.joint, Tendon):
            joints = shown(actuator.joint.title)
        if isinstance(actuator.joint, AtMarker):
            joints = shown(actuator.joint.name or actuator.joint.frame.title)
        limits = (f"{x:g}" for x in actuator.control_range)
        yield str(index), shown(str(actuator.name)), joints, *limits


def _columns(cells: Iterator[tuple[str, ...]]) -> Iterator[str]:
    rows = list(cells)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
