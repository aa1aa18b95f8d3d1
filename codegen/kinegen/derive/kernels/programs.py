"""Derives the kernels that the catalog lists. Here too are the families with several routines."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable

from kinegen.derive.tree.tree import Tree
from kinegen.model.items import markers
from kinegen.program.routine import Routine
from kinegen.program.statements import Program
from kinegen_runtime.package.catalog import FAMILIES, GRADIENTS, KernelSpec
from kinegen_runtime.package.signature import Parameter, Role

#: The routine of a marker's state, by the first two quantities that it provides.
_MARKERS: dict[tuple[str, ...], str] = {
    markers.POINT: "point_marker",
    markers.FRAME: "frame_marker",
    markers.COORDINATE: "coordinate_marker",
    markers.COORDINATES: "coordinate_marker",
    ("coordinate",): "state_marker",
    ("mass",): "mass_marker",
}


def program(tree: Tree, kernel: KernelSpec) -> Program:
    family = kernel.family
    if family.feature == GRADIENTS:
        function = program(tree, kernel._replace(family=FAMILIES[str(family.derivative_of)]))
        return _gradient(tree, function)
    return _derivation(family.routine)(tree, *kernel.variant)


def signature(tree: Tree, kernel: KernelSpec) -> tuple[Parameter, ...]:
    """The parameters after the settings. A family with one routine is not derived for this."""
    if isinstance(found := _imported(kernel.family.routine), Routine):
        return found.signature(tree, *kernel.variant)
    return program(tree, kernel).parameters[1:]


def _gradient(tree: Tree, function: Program) -> Program:
    """By every input, and by the settings if a call can give any of those."""
    from kinegen.program.vjp import vector_jacobian

    own, constant = tree.settings, {Role.BODY, Role.OFFSET, Role.TARGETS, Role.FLAGS}
    if not (own.aux.size or own.parameters.size or own.time.size):
        constant.add(Role.SETTINGS)
    by = [p.name for p in function.parameters if not p.is_output and p.role not in constant]
    return vector_jacobian(tree, function, by)


def _derivation(name: str) -> Callable[..., Program]:
    return found.program if isinstance(found := _imported(name), Routine) else found


def _imported(name: str) -> Routine | Callable[..., Program]:
    """It is imported on use, so that a kernel does not wait for the others' modules."""
    found: Routine = pkgutil.resolve_name("kinegen.derive.{}:{}".format(*name.rsplit(".", 1)))
    return found


def marker(tree: Tree, target: int) -> Program:
    provides = tree.provides[list(tree.targets)[target]]
    return _derivation(f"items.sensing.{_MARKERS[provides[:2]]}")(tree, target)


def accelerations(tree: Tree) -> Program:
    """Like a step, it takes controls only if the model has a scene."""
    if tree.scene:
        return _derivation("soft.accelerations.scene_accelerations")(tree)
    return _derivation("dynamics.drives.accelerations")(tree)


def aux_rates(tree: Tree) -> Program:
    """It takes controls only if the model has activations."""
    if tree.scene and any(actuator.activation for actuator in tree.scene.actuators):
        return _derivation("dynamics.activations.scene_aux_rates")(tree)
    return _derivation("dynamics.loads.aux_rates")(tree)


def step(tree: Tree, method: str) -> Program:
    routine = "soft.steps.scene_step" if tree.scene else "dynamics.steps.step"
    return _derivation(routine)(tree, method)


def step_derivatives(tree: Tree, method: str) -> Program:
    routine = "soft.scene_step_derivatives" if tree.scene else "steps.step_derivatives"
    return _derivation(f"derivatives.{routine}")(tree, method)


def shape_contacts(tree: Tree) -> Program:
    from kinegen.derive.soft.system import SoftSystem

    return _derivation("soft.contact_forces.shape_contacts")(SoftSystem.of(tree))


def ik_iteration(tree: Tree) -> Program:
    from kinegen.derive.inverse_kinematics.levenberg_marquardt import ik_iteration, sizes

    return ik_iteration.program(tree, *sizes(tree))


def solve_ik(tree: Tree) -> Program:
    from kinegen.derive.inverse_kinematics import levenberg_marquardt, restarts

    return restarts.solve_ik.program(tree, *levenberg_marquardt.sizes(tree))
