"""The feature "gradients": a vector-Jacobian kernel beside each kernel of some families."""

from __future__ import annotations

GRADIENTS = "gradients"
WITH_GRADIENTS = (
    "integrate",
    "difference",
    "forward_kinematics",
    "forward_kinematics_all",
    "forward_velocity_kinematics",
    "forward_acceleration_kinematics",
    "jacobian",
    "jacobian_derivative",
    "marker",
    "mass_matrix",
    "coriolis_matrix",
    "velocity_product_forces",
    "gravity",
    "passive_forces",
    "inverse_dynamics",
    "forward_dynamics",
    "control_terms",
    "whole_body_terms",
    "center_of_mass",
    "center_of_mass_jacobian",
    "centroidal_momentum_matrix",
    "kinetic_energy",
    "potential_energy",
    "aux_rates",
    "constraint_equations",
    "contact_dynamics",
    "impact",
    "step",
)


def gradient_family(family: str) -> str:
    return f"{family}_vjp"
