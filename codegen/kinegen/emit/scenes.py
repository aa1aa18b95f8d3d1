"""What the manifest says of a model's steps, controls and keyframes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from kinegen.derive.tree.tree import Tree
from kinegen.model.parameters import Parameter
from kinegen.model.records import GROUND
from kinegen.model.soft.actuators import Driving
from kinegen.model.soft.friction_sources import link_pairs
from kinegen.model.soft.model_items import Keyframe
from kinegen.model.soft.scene import Scene
from kinegen.model.soft.sensor_layout import sensor_layout
from kinegen.model.soft.shapes import Shape
from kinegen_runtime.package import manifest as described
from kinegen_runtime.package.sensors import Sensor
from kinegen_runtime.package.terrain import Terrain


def scene(tree: Tree) -> described.Scene | None:
    if not (own := tree.scene):
        return None
    controls = tuple(map(_control, tree.assembly.of_type(Driving)))
    variables = [x for shape in tree.assembly.of_type(Shape) if (x := shape.variables)]
    sizes = (x for own in variables for x in own.size if isinstance(x, Parameter))
    return described.Scene(
        own.timestep,
        own.method,
        controls,
        has_soft_constraints=own.has_soft_constraints,
        follows_mujoco="rk4" in own.mujoco_methods,
        length=_length(tree, own),
        dry_frictions=tuple(friction.name for friction in own.frictions),
        touching=tuple(link_pairs(own).values()),
        terrains=tuple(_terrains(tree)),
        shapes=tuple(
            dict.fromkeys(x.name for pair in own.query_pairs for x in (pair.first, pair.second))
        ),
        moving_shapes=tuple(geom.name for geom in own.moving_shapes),
        has_contact=own.contact,
        has_variable_sizes=any(x.size for x in variables),
        size_parameters=tuple(sorted({size.name for size in sizes})),
        sensors=tuple(
            Sensor(str(sensor.name), start, sensor.size, unsupported)
            for sensor, start, unsupported in sensor_layout(tree.assembly, tree.scope)
        ),
    )


def _control(item: Driving) -> described.Control:
    lower, upper = (x if math.isfinite(x) else None for x in item.control_range)
    return described.Control(str(item.name), lower, upper, item.dynamics)


def _terrains(tree: Tree) -> Iterator[Terrain]:
    for geom in (x.geom for x in tree.assembly.of_type(Shape) if x.kind == "height_field"):
        assert geom.heights
        link = None if geom.link is GROUND else geom.link
        yield Terrain.of(geom.name, link, geom.placement.matrix, geom.size[:2], geom.heights.array)


def _length(tree: Tree, scene: Scene) -> float:
    """The farthest that a shape, centre of mass or joint of a moving link is from its origin."""
    links, joints = tree.layout.links, tree.layout.joints
    geoms = {geom.name: geom for pair in scene.pairs for geom in (pair.first, pair.second)}
    distances = [
        *((geom.link, math.hypot(*geom.placement.xyz) + geom.radius) for geom in geoms.values()),
        *((name, math.hypot(*link.com)) for name, link in links.items()),
        *((joint.parent, math.hypot(*joint.origin.xyz)) for joint in joints),
    ]
    last_column = tree.tables.last_column
    moving = (x for link, x in distances if last_column[tree.places[link].body] >= 0)
    return float(f"{max(moving, default=0.0):.3g}") or 1.0


def keyframes(tree: Tree) -> tuple[described.Keyframe, ...]:
    """What a keyframe leaves out is at rest in its reference position."""
    joints = tree.layout.independent
    q = {joint.name: joint.neutral for joint in joints}
    qd = {joint.name: (0.0,) * joint.velocity_count for joint in joints}
    controls = {str(item.name): (0.0,) for item in tree.assembly.of_type(Driving)}
    activations = {str(x.name): (0.0,) for x in tree.assembly.of_type(Driving) if x.has_activation}
    return tuple(
        described.Keyframe(
            str(key.name),
            _filled(q, key.q),
            _filled(qd, key.qd),
            _filled(controls, key.controls),
            aux=(*_filled(activations, key.aux), *tree.scope.aux[len(activations) :]),
            mocap=_filled(tree.layout.mocap, key.mocap),
        )
        for key in tree.assembly.of_type(Keyframe)
    )


def _filled(defaults: dict[str, Any], given: Any) -> tuple[float, ...]:
    values = dict(given)
    return tuple(x for name, default in defaults.items() for x in values.get(name, default))
