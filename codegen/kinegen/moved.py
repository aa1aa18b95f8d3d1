"""Lets pickle find classes under the names that releases gave them."""

from __future__ import annotations

import sys
from importlib import import_module

#: Modules that were directly in `kinegen.model`, by the package that holds them.
_MODULES = {
    "kinegen.formats": "denavit_hartenberg",
    "kinegen.model.flexible": "cables modal_links",
    "kinegen.model.items": (
        "assembly cable_items connectors constraints flexible_markers laws markers nodes "
        "relative_markers"
    ),
}
_CLASSES = {
    "kinegen.model.assembly.KeptLoad": "kinegen.model.items.assembly.PermanentLoad",
    "kinegen.model.builder.Model": "kinegen.source.Model",
    "kinegen.model.soft.inventory.Inventory": "types.SimpleNamespace",
    "kinegen.model.soft.joint_items.Actuator": "kinegen.model.soft.actuators.Actuator",
    "kinegen.model.soft.joint_items.Servo": "kinegen.model.soft.actuators.Servo",
    "kinegen.model.soft.model_items.GivenWeights": (
        "kinegen.model.soft.model_items.GivenInverseInertias"
    ),
}


def register() -> None:
    for package, modules in _MODULES.items():
        for module in modules.split():
            sys.modules[f"kinegen.model.{module}"] = import_module(f"{package}.{module}")
    sys.modules["kinegen.model.sites"] = import_module("kinegen.model.material_points")
    sys.modules["kinegen.model.soft.inventory"] = import_module("kinegen.model.items.assembly")
    for old, new in _CLASSES.items():
        (old_module, old_name), (module, name) = old.rsplit(".", 1), new.rsplit(".", 1)
        setattr(import_module(old_module), old_name, getattr(import_module(module), name))
