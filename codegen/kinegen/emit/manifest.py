"""What the runtime needs to know about a package. docs/packages.md describes the format."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from kinegen.derive.kernels.catalog import Kernel
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.emit.c_function import Unit
from kinegen.emit.c_library import CLibrary
from kinegen.emit.outlines import outline
from kinegen.model.items.assembly import PermanentLoad
from kinegen.model.items.connectors import Pair
from kinegen.model.items.constraints import Constraint
from kinegen.model.parameters import within
from kinegen.model.records import GROUND, Joint, Link
from kinegen.program.statements import Program
from kinegen_runtime.package.signature import Parameter, Role


def manifest(library: CLibrary, features: Sequence[str]) -> dict[str, Any]:
    tree = library.tree
    layout = tree.layout
    return {
        "format": 1,
        "name": tree.model.name,
        "fingerprint": tree.model.fingerprint,
        "features": list(features),
        "has_base_frame": layout.fixed_root is not None,
        "settings": tree.settings.layout.defaults,
        "joints": [joint_record(joint) | _drive(tree, joint) for joint in layout.independent],
        "moving_links": layout.moving_links,
        "aux_count": tree.sizes["aux"],
        "parameters": list(tree.parameters),
        **_masses(layout.links.values()),
        "constraints": [
            {"name": name, "rows": rows} for name, rows in tree.constraint_rows.items()
        ],
        "items": [
            {
                "name": item.name,
                "type": type(item).__name__,
                "ends": item.ends,
                "is_constraint": isinstance(item, Constraint),
            }
            for item in tree.assembly.of_type(Pair)
        ],
        **_flexible(tree),
        "link_count": len(layout.links),
        "targets": [
            {
                "name": name,
                "provides": tree.provides[name],
                "body": frame.body,
                "offset": flat_pose(frame),
                **_appearance(tree, name),
                **_inertia_parameters(layout.links.get(name)),
            }
            for name, frame in tree.targets.items()
        ],
        "kernels": [_kernel(tree, k, p, library.code.units[p]) for k, p in library.kernels.items()],
    }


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


def _flexible(tree: Tree) -> dict[str, Any]:
    records = [
        {
            "name": name,
            "is_cable": name in tree.layout.cables,
            "blocks": part.blocks,
            "outline": outline(tree.layout.flexible[name], part.drive.position),
        }
        for name, part in tree.flexible.items()
    ]
    kept_loads = len(tree.assembly.of_type(PermanentLoad))
    return {"flexible": records, "kept_load_count": kept_loads} if records else {}


def _masses(links: Iterable[Link]) -> dict[str, Any]:
    """The parameters that must not be negative."""
    names = {parameter.name for link in links for parameter in within(link.variables[:1])}
    return {"masses": sorted(names)} if names else {}


def _inertia_parameters(link: Link | None) -> dict[str, Any]:
    """For a link that can take a payload: one whose ten numbers are all parameters."""
    names = [parameter.name for parameter in within(link.variables)] if link else []
    return {"inertia_parameters": names} if len(set(names)) == 10 else {}


def _appearance(tree: Tree, target: str) -> dict[str, Any]:
    """What drawing needs: the link that a target hangs on, or None for the ground."""
    extra: dict[str, Any]
    if marker := tree.assembly.markers.get(target):
        parent, extra = (
            tree.target_links[target],
            {"type": type(marker).__name__, "show": marker.show},
        )
    else:
        joint = tree.scope.inboard(target)
        is_free = joint is None or joint.type in ("floating", "translation")
        parent = joint.parent if joint else GROUND
        extra = {
            "attached": not is_free,
            "moves": joint is not None and target in tree.layout.drives,
            "com": tree.layout.links[target].com,
        }
    return {"parent": None if parent is GROUND else parent, **extra}


def _drive(tree: Tree, joint: Joint) -> dict[str, float]:
    """What identification starts from: the friction and armature that the kernels include."""
    has_friction = tree.model._options.friction
    return {
        "damping": joint.damping * has_friction,
        "friction": joint.friction * has_friction,
        "armature": joint.armature,
    }


def _kind(parameter: Parameter) -> str:
    kinds = {Role.BODY: "index", Role.LOADS: "loads"}
    return kinds.get(parameter.role, "output" if parameter.is_output else "input")


def _kernel(tree: Tree, kernel: Kernel, program: Program, unit: Unit) -> dict[str, Any]:
    return {
        "name": "_".join(map(str, (kernel.family, *kernel.variant))),
        "parameters": [[p.name, _kind(p), p.shape] for p in program.parameters],
        "work": unit.work,
        "operations": unit.operations,
        # Items bring square roots and users' formulas, and parameters can be anything.
        "partial": bool(tree.assembly.items or tree.parameters or tree.flexible),
    }
