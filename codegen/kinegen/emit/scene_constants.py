"""A model's step, controls and keyframes, as the constants of an interface."""

from __future__ import annotations

from typing import Any

from kinegen.derive.tree.tree import Tree
from kinegen.emit import names, scenes
from kinegen.emit.c_spelling import literal


def scene_constants(tree: Tree, *, float32: bool) -> dict[str, Any]:
    """For the template of any language. Numbers are spelled as in C."""
    scene, keyframes = scenes.scene(tree), scenes.keyframes(tree)
    controls = scene.controls if scene else ()
    words = names.identifiers(control.name for control in controls)
    arrays = {
        f"KEYFRAME_{part}_{word}": [literal(x, float32=float32) for x in values]
        for key, word in zip(keyframes, names.identifiers(k.name for k in keyframes), strict=True)
        for part, values in (("Q", key.q), ("QD", key.qd), ("CONTROLS", key.controls))
        if values
    }
    return {
        "scene": scene,
        "timestep": scene and literal(scene.timestep, float32=float32),
        "controls": {f"CONTROL_{word}": c for word, c in zip(words, controls, strict=True)},
        "keyframes": arrays,
    }
