"""Why a package lacks a kernel."""

from __future__ import annotations

from kinegen_runtime.errors import BuildError
from kinegen_runtime.package.manifest import Manifest

#: For each kernel that only some packages have: its feature, and what the model needs for it.
_OPTIONAL: dict[str, tuple[str | None, str | None]] = {
    "constraint_equations": (None, "constraints"),
    "constraint_forces": (None, "constraints"),
    "contact_dynamics": (None, "rigid contacts"),
    "impact": (None, "rigid contacts"),
    "contact_dynamics_derivatives": ("derivatives", "rigid contacts"),
    "impact_derivatives": ("derivatives", "rigid contacts"),
    "aux_rates": (None, "first-order states"),
    "inverse_dynamics_derivatives": ("derivatives", None),
    "forward_dynamics_derivatives": ("derivatives", None),
    "forward_velocity_derivatives": ("derivatives", None),
    "integrate_derivatives": ("derivatives", None),
    "difference_derivatives": ("derivatives", None),
    "step_derivatives_rk4": ("derivatives", None),
    "step_derivatives_semi_implicit_euler": ("derivatives", None),
    "inverse_dynamics_parameter_derivatives": ("derivatives", "run-time parameters"),
    "forward_dynamics_parameter_derivatives": ("derivatives", "run-time parameters"),
    "forward_kinematics_parameter_derivatives": ("derivatives", "run-time parameters"),
    "regressor": ("identification", None),
    "inertial_parameters": ("identification", None),
}


def absent_kernel(manifest: Manifest, name: str) -> Exception:
    feature, needs = _OPTIONAL.get(name, (None, None))
    if feature and feature not in manifest.features:
        return BuildError(
            f'this needs a feature that was not built: pass features=["{feature}"] to '
            f"kinegen.build or kinegen.generate, or --feature {feature} to the command"
        )
    if needs:
        return ValueError(f'robot "{manifest.name}" has no {needs}')
    return BuildError(
        f'the package of robot "{manifest.name}" has no {name}: an earlier kinegen made it. '
        "Generate it again"
    )
