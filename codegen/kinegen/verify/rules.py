"""How each family of kernels is checked, as follows from its record in the catalog.

It is compared with the reference's function of the same name, and a derivative with differences of
that. A kernel that the reference has no function for fails.
"""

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
from kinegen_runtime.package.catalog import FAMILIES, GRADIENTS, Family, Scope
from kinegen_runtime.package.manifest import Manifest

#: Relative to the size of the results: where the reference has a formula, and where it takes finite
#: differences, as it does for the accelerations of constraints.
EXACT, DIFFERENCED = 1e-9, 1e-7
#: And where the kernel iterates on soft constraints, whose stiffness magnifies what is left.
ITERATED = 1e-6

_DYNAMIC = Topic.ORDINARY | Topic.GEOMETRY | Topic.FORCES | Topic.ZERO_LENGTH
_TOPICS = {
    Scope.NO_BRANCH: Topic.ORDINARY,
    Scope.MANIFOLD: Topic.ORDINARY | Topic.TURN,
    Scope.ASSEMBLY: Topic.ORDINARY | Topic.GEOMETRY,
    Scope.KINEMATICS: Topic.ORDINARY | Topic.GEOMETRY | Topic.FREE_GEOMETRY,
    Scope.DYNAMICS: _DYNAMIC,
    Scope.CONTACT: _DYNAMIC | Topic.TOUCH | Topic.SOFT_ROWS,
    Scope.STEP: _DYNAMIC | Topic.STEP_TURN,
}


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
    #: Whether the kernels solve for the constraints, and so need states that satisfy them.
    solves_constraints: bool = False
    #: Whether the variant is a marker's id. The reference is then given its name.
    of_marker: bool = False
    #: The value of an argument whose role is `NUMBERS`.
    numbers: tuple[float, ...] = ()
    #: Whether the reference is so slow that two ordinary states must do.
    is_slow: bool = False


def _coordinate_rates(reference: R, marker: str, q: Matrix, qd: Matrix) -> Matrix:
    return reference.marker(marker, q, qd)["coordinate_rates"]


#: The reference's functions that are not methods of it.
_FUNCTIONS: dict[str, Function] = {
    function.__name__: function
    for function in (contact_dynamics, impact, inertial_parameters, regressor, soft_dynamics)
} | {"total_mass": lambda reference: reference.mass}
#: The comparisons that are neither of values nor of derivatives by the state.
_OWN_COMPARISONS: dict[str, Comparison] = {
    "whole_body_terms": whole_body_terms,
    "integrate_derivatives": integrate_derivatives,
    "difference_derivatives": difference_derivatives,
    "step_derivatives": step_derivatives,
    "contact_dynamics_derivatives": contact_derivatives(contact_dynamics),
    "impact_derivatives": contact_derivatives(impact),
    "coordinate_rate_derivatives": state_derivatives(_coordinate_rates),
    "forward_kinematics_parameter_derivatives": pose_parameter_derivatives,
}
#: The functions that the reference takes finite differences for.
_DIFFERENCED = "coordinate_drifts", "constraint_equations", "element_matrices"
#: For the functions of rigid contacts, the place of the argument `active`.
_ACTIVE = {"contact_dynamics": 3, "impact": 2}
#: A restitution, and the weights of stiffness, damping and mass, which is the smallest.
_NUMBERS = {"impact": (0.3,), "element_matrices": (1.0, 0.7, 30.0)}


def rule_for(name: str, model: Manifest) -> Rule | None:
    """That of the family with this name, or None if there is nothing to compare it with."""
    if not (family := FAMILIES.get(name)):
        return None
    base = family.derivative_of or name
    if not (function := _FUNCTIONS.get(base) or getattr(R, base, None)):
        return None
    is_derivative, is_soft_step = base != name, bool(model.scene and base == "step")
    solves_constraints = bool(family.constrained and model.constraints) or base in _ACTIVE
    is_differenced = is_derivative or solves_constraints or base in _DIFFERENCED
    compare = _comparison(family, soft_step if is_soft_step else function, model)
    rule = Rule(
        with_contacts(compare, _ACTIVE[base]) if base in _ACTIVE else compare,
        _TOPICS[family.scope],
        DIFFERENCED if is_differenced else EXACT,
        in_kilograms=family.in_kilograms,
        in_loop_sizes=base == "constraint_equations",
        is_derivative=is_derivative,
        solves_constraints=solves_constraints,
        of_marker=base == "marker",
        numbers=_NUMBERS.get(base, ()),
        is_slow=family.feature == GRADIENTS or name == "step_derivatives",
    )
    if is_soft_step:
        rule = replace(rule, compare=unless_diverged(compare), topics=rule.topics | Topic.TOUCH)
    iterates = Topic.TOUCH in rule.topics and family.feature != GRADIENTS
    return replace(rule, tolerance=ITERATED) if iterates else rule


def _comparison(family: Family, function: Function, model: Manifest) -> Comparison:
    if family.name == "forward_dynamics" and not model.constraints:
        return needed_efforts
    if family.name == "step_derivatives" and model.scene:
        return soft_step_derivatives
    if family.name in _OWN_COMPARISONS:
        return _OWN_COMPARISONS[family.name]
    if family.feature == GRADIENTS:
        return gradient(function)
    if family.name.endswith("_parameter_derivatives"):
        return parameter_derivatives(function)
    return state_derivatives(function) if family.derivative_of else values(function)
