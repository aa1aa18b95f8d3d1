"""How each family of kernels is checked. A kernel whose family is not here fails."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kinegen.model.records import Matrix
from kinegen.reference.contacts import contact_dynamics, impact
from kinegen.reference.flexible import FlexibleReference as R
from kinegen.reference.regressor import inertial_parameters, regressor
from kinegen.reference.soft.steps import soft_dynamics, soft_step
from kinegen.verify.cases import Topic
from kinegen.verify.comparisons import (
    Comparison,
    Function,
    contact_derivatives,
    difference_derivatives,
    integrate_derivatives,
    needed_efforts,
    parameter_derivatives,
    pose_parameter_derivatives,
    soft_step_derivatives,
    state_derivatives,
    step_derivatives,
    unless_diverged,
    values,
    whole_body_terms,
    with_contacts,
)
from kinegen.verify.gradients import gradient
from kinegen_runtime.package.gradients import WITH_GRADIENTS, gradient_family

#: Relative to the size of the results: where the reference has a formula, and where it takes finite
#: differences, as it does for the accelerations of constraints.
EXACT, DIFFERENCED = 1e-9, 1e-7
#: And where the kernel iterates on soft constraints, whose stiffness magnifies what is left.
ITERATED = 1e-6

_KINEMATIC = Topic.ORDINARY | Topic.GEOMETRY | Topic.FREE_GEOMETRY
_DYNAMIC = Topic.ORDINARY | Topic.GEOMETRY | Topic.FORCES | Topic.ZERO_LENGTH


@dataclass(frozen=True)
class Rule:
    compare: Comparison
    #: What the kernels depend on, which picks their cases.
    topics: Topic
    tolerance: float = EXACT
    #: Whether the results grow with the masses, which then set the size of a vanishing one.
    in_kilograms: bool = False
    #: The same for results that grow with the size of a loop.
    in_loop_sizes: bool = False
    #: Whether the kernels need a derivative to exist.
    is_derivative: bool = False
    #: The rule for a model with constraints, if it is another.
    if_constrained: Rule | None = None
    #: The same for one with soft constraints.
    if_soft: Rule | None = None
    #: Whether the kernels solve for the constraints, and so need states that satisfy them.
    solves_constraints: bool = False
    #: Whether the variant is a marker's id. The reference is then given its name.
    of_marker: bool = False
    #: The value of an argument whose role is `NUMBERS`.
    numbers: tuple[float, ...] = ()
    #: Whether the reference is so slow that two ordinary states must do.
    is_slow: bool = False


def _effort(compare: Comparison, topics: Topic = _DYNAMIC) -> Rule:
    return Rule(compare, topics, in_kilograms=True)


def _derivative(compare: Comparison, topics: Topic, in_kilograms: bool = False) -> Rule:
    return Rule(compare, topics, DIFFERENCED, in_kilograms, is_derivative=True)


def _motion(rule: Rule, compare: Comparison | None = None) -> Rule:
    """Of a kernel that constraints take part in."""
    closed = replace(
        rule, compare=compare or rule.compare, tolerance=DIFFERENCED, solves_constraints=True
    )
    return replace(rule, if_constrained=closed)


def _stepping(rule: Rule, soft: Comparison) -> Rule:
    touching = replace(rule, topics=rule.topics | Topic.TOUCH, tolerance=ITERATED)
    return replace(_motion(rule), if_soft=replace(touching, compare=unless_diverged(soft)))


def _contact(compare: Comparison, place: int, is_derivative: bool = False) -> Rule:
    """Of a kernel that takes `active` as its argument at this place, and perhaps a restitution."""
    return Rule(
        with_contacts(compare, place),
        _DYNAMIC,
        DIFFERENCED,
        is_derivative=is_derivative,
        solves_constraints=True,
        numbers=(0.3,),
    )


def _coordinate_rates(reference: R, marker: str, q: Matrix, qd: Matrix) -> Matrix:
    return reference.marker(marker, q, qd)["coordinate_rates"]


RULES = {
    "integrate": Rule(values(R.integrate), Topic.ORDINARY | Topic.TURN),
    "difference": Rule(values(R.difference), Topic.ORDINARY | Topic.TURN),
    "position_rates": Rule(values(R.position_rates), Topic.ORDINARY),
    "forward_kinematics": Rule(values(R.forward_kinematics), _KINEMATIC),
    "forward_kinematics_all": Rule(values(R.forward_kinematics_all), _KINEMATIC),
    "forward_velocity_kinematics": Rule(values(R.forward_velocity_kinematics), _KINEMATIC),
    "forward_acceleration_kinematics": Rule(values(R.forward_acceleration_kinematics), _KINEMATIC),
    "jacobian": Rule(values(R.jacobian), _KINEMATIC),
    "jacobian_derivative": Rule(values(R.jacobian_derivative), _KINEMATIC),
    "marker": Rule(values(R.marker), _KINEMATIC, of_marker=True),
    "coordinate_drifts": Rule(values(R.coordinate_drifts), _KINEMATIC, DIFFERENCED),
    "total_mass": _effort(values(lambda reference: reference.mass), Topic.ORDINARY),
    "center_of_mass": Rule(values(R.center_of_mass), _KINEMATIC),
    "center_of_mass_jacobian": Rule(values(R.center_of_mass_jacobian), _KINEMATIC),
    "centroidal_momentum_matrix": _effort(values(R.centroidal_momentum_matrix), _KINEMATIC),
    "mass_matrix": _effort(values(R.mass_matrix), _KINEMATIC),
    "coriolis_matrix": _effort(values(R.coriolis_matrix), _KINEMATIC),
    "velocity_product_forces": _effort(values(R.velocity_product_forces), _KINEMATIC),
    "gravity": _effort(values(R.gravity), _KINEMATIC),
    "kinetic_energy": _effort(values(R.kinetic_energy), _KINEMATIC),
    "potential_energy": _effort(values(R.potential_energy)),
    "passive_forces": _effort(values(R.passive_forces)),
    "connector_forces": _effort(values(R.connector_forces)),
    "inverse_dynamics": _effort(values(R.inverse_dynamics)),
    "inelastic_efforts": Rule(values(R.inelastic_efforts), _DYNAMIC),
    "control_terms": Rule(values(R.control_terms), _DYNAMIC),
    "whole_body_terms": Rule(whole_body_terms, _DYNAMIC),
    "aux_rates": Rule(values(R.aux_rates), _DYNAMIC),
    "forward_dynamics": _motion(Rule(needed_efforts, _DYNAMIC), values(R.forward_dynamics)),
    "step": _stepping(Rule(values(R.step), _DYNAMIC | Topic.STEP_TURN), values(soft_step)),
    "soft_dynamics": Rule(values(soft_dynamics), _DYNAMIC | Topic.TOUCH, ITERATED),
    "constraint_forces": _motion(_effort(values(R.constraint_forces))),
    "contact_dynamics": _contact(values(contact_dynamics), 3),
    "impact": _contact(values(impact), 2),
    "contact_dynamics_derivatives": _contact(contact_derivatives(contact_dynamics), 3, True),
    "impact_derivatives": _contact(contact_derivatives(impact), 2, True),
    "constraint_equations": Rule(
        values(R.constraint_equations), _KINEMATIC, DIFFERENCED, in_loop_sizes=True
    ),
    "project_state": _motion(Rule(values(R.project_state), Topic.ORDINARY | Topic.GEOMETRY)),
    # The weights are those of stiffness, damping and mass, which is the smallest.
    "element_matrices": Rule(
        values(R.element_matrices), Topic.ORDINARY, DIFFERENCED, numbers=(1.0, 0.7, 30.0)
    ),
    "regressor": Rule(values(regressor), _KINEMATIC),
    "inertial_parameters": Rule(values(inertial_parameters), Topic.ORDINARY),
    "inverse_dynamics_derivatives": _derivative(
        state_derivatives(R.inverse_dynamics), _DYNAMIC, in_kilograms=True
    ),
    "forward_dynamics_derivatives": _motion(
        _derivative(state_derivatives(R.forward_dynamics), _DYNAMIC)
    ),
    "forward_velocity_derivatives": _derivative(
        state_derivatives(R.forward_velocity_kinematics), _KINEMATIC
    ),
    "coordinate_rate_derivatives": replace(
        _derivative(state_derivatives(_coordinate_rates), _KINEMATIC),
        of_marker=True,
    ),
    "integrate_derivatives": _derivative(integrate_derivatives, Topic.ORDINARY | Topic.TURN),
    "difference_derivatives": _derivative(difference_derivatives, Topic.ORDINARY | Topic.TURN),
    "step_derivatives": _stepping(
        replace(_derivative(step_derivatives, _DYNAMIC | Topic.STEP_TURN), is_slow=True),
        soft_step_derivatives,
    ),
    "inverse_dynamics_parameter_derivatives": _derivative(
        parameter_derivatives(R.inverse_dynamics), _DYNAMIC, in_kilograms=True
    ),
    "forward_dynamics_parameter_derivatives": _motion(
        _derivative(parameter_derivatives(R.forward_dynamics), _DYNAMIC)
    ),
    "forward_kinematics_parameter_derivatives": _derivative(pose_parameter_derivatives, _KINEMATIC),
}


def _gradient(rule: Rule, function: Function, active: int | None = None) -> Rule:
    """Of the vector-Jacobian kernel of a function with this rule."""
    compare = gradient(function) if active is None else with_contacts(gradient(function), active)
    closed = rule.if_constrained and _gradient(rule.if_constrained, function)
    soft = rule.if_soft and _gradient(rule.if_soft, soft_step)
    soft = soft and replace(soft, compare=unless_diverged(soft.compare))
    rule = replace(rule, tolerance=DIFFERENCED, is_derivative=True, is_slow=True)
    return replace(rule, compare=compare, if_constrained=closed, if_soft=soft)


#: Those that are not methods of the reference, with the place of their argument `active`.
_OF_CONTACTS = {"contact_dynamics": (contact_dynamics, 3), "impact": (impact, 2)}
RULES |= {
    gradient_family(family): _gradient(
        RULES[family], *_OF_CONTACTS.get(family) or [getattr(R, family)]
    )
    for family in WITH_GRADIENTS
}
