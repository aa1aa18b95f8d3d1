"""Brings earlier manifests up to date. What they knew by name alone is spelled out here."""

from __future__ import annotations

import re
from typing import Any

Document = dict[str, Any]


def migrated(manifest: Document) -> Document:
    if manifest["format"] == 1:
        manifest = _from_format_1(manifest)
    return _from_format_2(manifest) if manifest["format"] <= 2 else manifest


def _from_format_2(old: Document) -> Document:
    """It had other names for the kernel of inverse kinematics, and for one of its parameters."""

    def renamed(kernel: Document) -> Document:
        own = [
            p | {"name": "alignment"} if p["name"] == "senses" else p for p in kernel["parameters"]
        ]
        return kernel | {"family": "ik_iteration", "parameters": own}

    return old | {
        "kernels": [renamed(k) if k["family"] == "search_pass" else k for k in old["kernels"]]
    }


def _from_format_1(old: Document) -> Document:
    # Gravity and the base's pose came first among the default settings.
    values, aux_count = old["settings"][15:], old.get("aux_count", 0)
    inertias = [target.get("inertia_parameters") for target in old["targets"]]
    return old | {
        "aux": values[:aux_count],
        "parameter_values": values[aux_count:],
        "moments": [names[i] for names in inertias if names for i in (4, 7, 9)],
        "constraints": [_constraint(c, old["items"]) for c in old.get("constraints", ())],
        # It has no scales. At the default rounding, a loop of a few millimetres would look rounded.
        "redundancy": {"rounding": 1e-8},
        "permanent_load_count": old.get("kept_load_count", 0),
        "flexible": [
            body | {"cable" if body["is_cable"] else "mesh": body["outline"]}
            for body in old.get("flexible", ())
        ],
        "kernels": [_kernel(kernel, "flexible" in old) for kernel in old["kernels"]],
    }


def _constraint(old: Document, items: list[Document]) -> Document:
    """Which rotations a JointGeneric locks is known only if it locks everything."""
    kind = next(item["type"] for item in items if item["name"] == old["name"])
    if kind == "JointPrismaticX" or (kind == "JointGeneric" and old["rows"] == 6):
        return old | {"parallel": [1, 2]}
    return old | {"parallel": [2] if kind == "JointRevoluteZ" else []}


def _kernel(old: Document, is_flexible: bool) -> Document:
    family, variant = old["name"], list[int | str]()
    if match := re.fullmatch(r"(.*)_(\d+)", family):
        family, variant = match[1], [int(match[2])]
    elif match := re.fullmatch(r"(step|step_derivatives)_(rk4|semi_implicit_euler)", family):
        family, variant = match[1], [match[2]]
    return old | {
        "family": family,
        "variant": variant,
        "parameters": [_parameter(*parameter) for parameter in old["parameters"]],
        "needs_result_check": is_flexible or old.get("partial", False),
    }


_ROLES = {
    "settings": "settings",
    "position": "q q0 q1 q_next q_out",
    "tangent": "qd qdd dq forces qd_next qd_out",
    "duration": "dt",
    "body": "body",
    "offset": "offset",
    "loads": "loads",
}


def _parameter(name: str, kind: str, shape: list[int]) -> Document:
    return {
        "name": name,
        "role": next((role for role, names in _ROLES.items() if name in names.split()), "numbers"),
        "shape": shape,
        "is_output": kind == "output",
        "number_type": "integer" if kind == "index" else "real",
        "advances": name.removesuffix("_next") if name.endswith("_next") else None,
    }
