"""Derives the kernels that the catalog lists. Here too are the families with several routines."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable

from kinegen.derive.tree.tree import Tree
from kinegen.model.items import markers
from kinegen.program.routine import Routine
from kinegen.program.statements import Program
from kinegen_runtime.package.catalog import FAMILIES, GRADIENTS, KernelSpec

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
        return _derivation("gradients.kernels.gradient")(tree, function)
    return _derivation(family.routine)(tree, *kernel.variant)


def _derivation(name: str) -> Callable[..., Program]:
    """It is imported on use, so that a kernel does not wait for the others' modules."""
    found = pkgutil.resolve_name("kinegen.derive.{}:{}".format(*name.rsplit(".", 1)))
    return found.program if isinstance(found, Routine) else found


def marker(tree: Tree, target: int) -> Program:
    provides = tree.provides[list(tree.targets)[target]]
    return _derivation(f"items.marker_kernels.{_MARKERS[provides[:2]]}")(tree, target)


def step(tree: Tree, method: str) -> Program:
    if tree.scene:
        return _derivation("soft.steps.soft_step")(tree, method)
    return _derivation(f"dynamics.steps.step_{method}")(tree)


def step_derivatives(tree: Tree, method: str) -> Program:
    routine = "soft.soft_step_derivatives" if tree.scene else "steps.step_derivatives"
    return _derivation(f"derivatives.{routine}")(tree, method)


def ik_iteration(tree: Tree) -> Program:
    from kinegen.derive.inverse_kinematics.levenberg_marquardt import ik_iteration, sizes

    return ik_iteration.program(tree, *sizes(tree))


def solve_ik(tree: Tree) -> Program:
    from kinegen.derive.inverse_kinematics import levenberg_marquardt, restarts

    return restarts.solve_ik.program(tree, *levenberg_marquardt.sizes(tree))
