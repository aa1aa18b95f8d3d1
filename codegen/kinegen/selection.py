"""Which kernels `features=` and `functions=` ask for, in `build`, `generate` and `export` alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kinegen.emit.function_names import function_names, is_users
from kinegen_runtime import BuildError, Robot
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.package import catalog, inverse_kinematics
from kinegen_runtime.package.catalog import (
    FEATURES,
    GRADIENTS,
    IDENTIFICATION,
    PLANNING,
    KernelSpec,
)
from kinegen_runtime.package.manifest import Manifest
from kinegen_runtime.package.optimize import Formulation
from kinegen_runtime.package.own_step import advance_kernels

_IK = inverse_kinematics.KERNEL, "forward_kinematics"
#: What an implicit step calls in place of a kernel of its own.
_IMPLICIT_STEP = (
    *("integrate", "inverse_dynamics", "inelastic_efforts", "element_matrices", "mass_matrix"),
    *("constraint_equations", "aux_rates", "forward_dynamics", "drive_efforts"),
)
#: The families that a method of `Robot` calls, other than its own. A solver gets all usual ones.
_CALLED_BY = {
    "constraints": ("constraint_equations",),
    "forward_kinematics": ("forward_kinematics_list",),
    "marker": ("forward_kinematics", "forward_velocity_kinematics", "jacobian"),
    "forward_velocity_derivatives": ("coordinate_rate_derivatives",),
    "step": ("contact_step",),
    "step_derivatives": ("contact_step_derivatives",),
    "solve_ik": _IK,
    "inverse_kinematics": _IK,
}
#: By family, those that its `to=`, `spheres=` and `clearance=` call.
_PLANNING = {
    "collides": ("motion_collides", "collides_with_spheres", "motion_collides_with_spheres"),
    "distance": ("distance_with_spheres",),
    "distances": ("distances_with_spheres",),
    inverse_kinematics.KERNEL: (inverse_kinematics.CLEAR_KERNEL,),
    catalog.EXPORTED_IK.name: (catalog.EXPORTED_CLEAR_IK.name,),
}


class Selection(NamedTuple):
    features: tuple[str, ...] = ()
    functions: tuple[str, ...] | None = None

    @staticmethod
    def of(features: Iterable[str], functions: Iterable[str] | None) -> Selection:
        """From a caller's arguments, each of which may be one name."""
        features = sorted(_names(features))
        if unknown := [feature for feature in features if feature not in FEATURES]:
            raise ValueError(f"unknown feature {listing(unknown)}; choose from {listing(FEATURES)}")
        if functions is not None and not (functions := _names(functions)):
            raise ValueError("functions is empty: name at least one, or leave it out")
        return Selection(tuple(features), functions)

    def of_robot(self, model: Manifest) -> list[KernelSpec]:
        """A function may be any method of `Robot`, and stands for the kernels that it calls."""
        offered = catalog.kernels(model)
        methods = {name: _called_by(name, model) for name in self.functions or ()}
        return self.among(offered, model, {name: x for name, x in methods.items() if x})

    def among(
        self, offered: Sequence[KernelSpec], model: Manifest, methods: dict[str, Sequence[str]]
    ) -> list[KernelSpec]:
        """A function names a kernel as exports do, a whole family, or one of the `methods`.

        The name of a user's function stands for its derivatives too.
        """
        if IDENTIFICATION in self.features and model.flexible:
            raise BuildError(
                f'"{IDENTIFICATION}" cannot be built for a model with flexible bodies: '
                "their inertia is not ten numbers for each link"
            )
        if self.functions is None:
            return [kernel for kernel in offered if kernel.family.feature in (None, *self.features)]
        names = function_names(offered, model)
        owners = {k: model.functions[k.functions[0]].name for k in offered if is_users(k)}
        chosen: list[KernelSpec] = []
        optimizers: dict[KernelSpec, None] = {}
        for function in self.functions:
            if formulation := Formulation.requested(function, model):
                optimizers |= dict.fromkeys(catalog.optimizer_kernels(model, formulation))
                continue
            families = function, *methods.get(function, ())
            found = [k for k in offered if {names[k], k.family.name} & set(families)]
            found += (kernel for kernel, owner in owners.items() if owner == function)
            if not found:
                public = [name for kernel, name in names.items() if kernel.family.is_public]
                raise ValueError(
                    f'this robot has no function "{function}".{suggestion(function, public)} '
                    f"It has {', '.join(public)}."
                )
            chosen += found
        wanted = {(kernel.family.name, kernel.variant) for kernel in chosen}
        if PLANNING in self.features:
            wanted |= {(name, ()) for family, _ in wanted for name in _PLANNING.get(family, ())}
        if GRADIENTS in self.features:
            wanted |= {(catalog.gradient_name(family), variant) for family, variant in wanted}
        return [*(x for x in offered if (x.family.name, x.variant) in wanted), *optimizers]


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


def _called_by(method: str, model: Manifest) -> Sequence[str]:
    if method in ("step", "advance") and model.flexible:
        return _IMPLICIT_STEP
    if method == "advance":
        return advance_kernels(model)
    if method == "accelerations" and not model.has_drives:
        return ("forward_dynamics",)
    if method in _CALLED_BY or method in catalog.FAMILIES or not hasattr(Robot, method):
        return _CALLED_BY.get(method, ())
    features = [IDENTIFICATION] if method in ("identify", "base_parameters") else []
    return [kernel.family.name for kernel in catalog.kernels(model, features)]
