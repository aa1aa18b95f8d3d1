"""What the manifest says of a model's steps, controls and keyframes."""

from __future__ import annotations

import math
from typing import Any

from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.joint_items import Driving
from kinegen.model.soft.model_items import Keyframe
from kinegen_runtime.package import manifest as described


def scene(tree: Tree) -> described.Scene | None:
    if not (own := tree.scene):
        return None
    controls = tuple(
        described.Control(
            str(item.name), *(x if math.isfinite(x) else None for x in item.control_range)
        )
        for item in tree.assembly.of_type(Driving)
    )
    return described.Scene(options.timestep, options.method, controls)


def keyframes(tree: Tree) -> tuple[described.Keyframe, ...]:
    """What a keyframe leaves out is at rest in its reference position."""
    joints = tree.layout.independent
    q = {joint.name: joint.neutral for joint in joints}
    qd = {joint.name: (0.0,) * joint.velocity_count for joint in joints}
    controls = {str(item.name): (0.0,) for item in tree.assembly.of_type(Driving)}
    return tuple(
        described.Keyframe(
            str(key.name), _filled(q, key.q), _filled(qd, key.qd), _filled(controls, key.controls)
        )
        for key in tree.assembly.of_type(Keyframe)
    )


def _filled(defaults: dict[str, Any], given: Any) -> tuple[float, ...]:
    values = dict(given)
    return tuple(x for name, default in defaults.items() for x in values.get(name, default))
