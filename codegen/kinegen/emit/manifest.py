"""What the runtime needs to know about a package. docs/packages.md describes the format."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kinegen.derive.tables import flat_pose
from kinegen.derive.tree import Tree
from kinegen.emit.c_function import Unit
from kinegen.model.records import Joint
from kinegen.program.statements import Program
from kinegen_runtime.loader import FORMAT


def manifest(
    tree: Tree, features: Sequence[str], kernels: Sequence[Program], units: Mapping[str, Unit]
) -> dict[str, Any]:
    layout = tree.layout
    return {
        "format": FORMAT,
        "name": tree.model.name,
        "fingerprint": tree.model.fingerprint,
        "features": list(features),
        "has_base_frame": layout.fixed_root is not None,
        "settings": tree.settings.defaults,
        "joints": [joint_record(joint) for joint in layout.independent],
        "link_count": len(layout.links),
        "targets": [
            {
                "name": name,
                "provides": tree.provides[name],
                "body": frame.body,
                "offset": flat_pose(frame),
            }
            for name, frame in tree.targets.items()
        ],
        "kernels": [_kernel(program, units[program.name]) for program in kernels],
    }


def quaternion_starts(tree: Tree) -> list[int]:
    joints, drives = tree.layout.independent, tree.layout.drives
    return [drives[j.child].position + j.position_count - 4 for j in joints if j.has_quaternion]


def joint_record(joint: Joint) -> dict[str, Any]:
    limits = (*joint.limits, joint.velocity_limit, joint.effort_limit)
    return {
        "name": joint.name,
        "type": joint.type,
        "neutral": joint.neutral,
        "velocity_count": joint.velocity_count,
        # JSON has no infinity.
        "limits": [limit if math.isfinite(limit) else None for limit in limits],
    }


def _kernel(program: Program, unit: Unit) -> dict[str, Any]:
    return {
        "name": program.name,
        "parameters": [[p.name, p.kind, p.shape] for p in program.parameters],
        "work": unit.work,
        "operations": unit.operations,
    }
