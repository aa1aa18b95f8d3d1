"""Which integrator and time step a model with scene items takes."""

from __future__ import annotations

from dataclasses import replace

from kinegen.model.items.assembly import Assembly, SceneItem
from kinegen.model.items.constraints import Constraint
from kinegen.model.soft.actuators import Driving
from kinegen.model.soft.item import SoftConstraint
from kinegen.model.soft.joint_items import EffortLimit
from kinegen.model.soft.model_items import StepOptions, step_options
from kinegen.model.soft.scene import Stepping
from kinegen.model.tree.layout import Layout
from kinegen_runtime.package.integrators import COMPILED, DEFAULT_DT


def has_soft_constraints(assembly: Assembly) -> bool:
    return bool(assembly.of_type(SoftConstraint))


def stepping(assembly: Assembly, layout: Layout) -> Stepping:
    """Actuators alone change nothing. Any other scene item brings MuJoCo's defaults."""
    options = step_options(assembly)
    if not _has_mujoco_defaults(assembly):
        options = replace(options, timestep=DEFAULT_DT, method="rk4")
    if layout.flexible and not any(item.method for item in assembly.of_type(StepOptions)):
        options = replace(options, method="implicit")
    return options


def mujoco_methods(assembly: Assembly, layout: Layout) -> tuple[str, ...]:
    """See `Scene.mujoco_methods`. Without soft constraints, they need an open, rigid tree."""
    if has_soft_constraints(assembly):
        return tuple(COMPILED)
    if layout.flexible or assembly.of_type(Constraint):
        return ()
    return tuple(COMPILED) if _has_mujoco_defaults(assembly) else ("implicitfast",)


def _has_mujoco_defaults(assembly: Assembly) -> bool:
    items = assembly.of_type(SceneItem)
    return any(item.makes_scene and not isinstance(item, Driving | EffortLimit) for item in items)
