"""How each family of kernels is checked, as follows from its record in the catalog.

It is compared with the reference's function of the same name, and a derivative with differences of
that. A kernel that the reference has no function for fails.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from kinegen.model.functions import Trace
from kinegen.model.records import Matrix
from kinegen.reference.contacts import contact_dynamics, impact
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.functions import function as user_function
from kinegen.reference.regressor import inertial_parameters, regressor
from kinegen.reference.soft.activations import aux_rates
from kinegen.reference.soft.distances import collides, distance, distances
from kinegen.reference.soft.drives import (
    contact_step_accelerations,
    drive_efforts,
    stage_accelerations,
)
from kinegen.reference.soft.efforts import scene_efforts, scene_efforts_derivatives
from kinegen.reference.soft.motions import motion_collides
from kinegen.reference.soft.sensors import sensed_step
from kinegen.reference.soft.steps import (
    accelerations,
    contact_step,
    shape_contacts,
    soft_constraint_forces,
    soft_dynamics,
    step,
)
from kinegen.verify import comparisons, functions
from kinegen.verify.cases import Topic
from kinegen.verify.contact_lists import contact_list
from kinegen.verify.distances import derivative, each_pair, nearest
from kinegen.verify.gradients import gradient
from kinegen_runtime.package.catalog import FAMILIES, GRADIENTS, Family, Scope
from kinegen_runtime.package.manifest import Manifest

#: Relative to the size of the results: where the reference has a formula, and where it takes finite
#: differences, as it does for the accelerations of constraints.
EXACT, DIFFERENCED = 1e-9, 1e-7
#: And where the kernel iterates on soft constraints, whose stiffness magnifies what is left.
ITERATED = 1e-6

_DYNAMIC = Topic.ORDINARY | Topic.GEOMETRY | Topic.FORCES | Topic.ZERO_LENGTH
_OF_SOFT_STEPS = Topic.TOUCH | Topic.FEATURES
_TOPICS = {
    Scope.NO_BRANCH: Topic.ORDINARY,
    Scope.MANIFOLD: Topic.ORDINARY | Topic.TURN,
    Scope.ASSEMBLY: Topic.ORDINARY | Topic.GEOMETRY,
    Scope.KINEMATICS: Topic.ORDINARY | Topic.GEOMETRY | Topic.FREE_GEOMETRY,
    Scope.DYNAMICS: _DYNAMIC,
    Scope.CONTACT: _DYNAMIC | Topic.TOUCH | Topic.SOFT_ROWS | Topic.FEATURES,
    Scope.STEP: _DYNAMIC | Topic.STEP_TURN,
}
#: The kernels in which MJCF's equalities are soft.
_OF_STEPS = Scope.STEP, Scope.CONTACT


def _coordinate_rates(reference: FlexibleReference, marker: str, q: Matrix, qd: Matrix) -> Matrix:
    return reference.marker(marker, q, qd)["coordinate_rates"]


def reference_function(name: str) -> comparisons.Function:
    """For the family of this name. It raises `AttributeError` if there is none."""
    return _FUNCTIONS.get(name) or getattr(FlexibleReference, name)


#: The reference's functions that are not methods of it.
_FUNCTIONS: dict[str, comparisons.Function] = {
    function.__name__: function
    for function in (
        contact_dynamics,
        impact,
        contact_step,
        contact_step_accelerations,
        inertial_parameters,
        regressor,
        soft_dynamics,
        shape_contacts,
        step,
        sensed_step,
        accelerations,
        stage_accelerations,
        drive_efforts,
        aux_rates,
        collides,
        distance,
        distances,
        motion_collides,
    )
} | {
    "function": partial(user_function, reference_function),
    "scene_efforts": scene_efforts,
    "scene_efforts_derivatives": scene_efforts_derivatives,
    "soft_constraint_forces": soft_constraint_forces,
    "total_mass": lambda reference: reference.mass,
    "coordinate_rate_derivatives": _coordinate_rates,
}
#: The comparisons that are neither of values nor of derivatives by the state.
_COMPARISONS: dict[str, comparisons.Comparison] = {
    "whole_body_terms": comparisons.whole_body_terms,
    "shape_contacts": contact_list,
    "distance": nearest,
    "distances": each_pair,
    "distance_vjp": derivative,
    "distances_vjp": derivative,
    "function_derivatives": functions.derivatives,
    "integrate_derivatives": comparisons.integrate_derivatives,
    "difference_derivatives": comparisons.difference_derivatives,
    "step_derivatives": comparisons.step_derivatives,
    "contact_step_derivatives": comparisons.step_derivatives,
    "contact_dynamics_derivatives": comparisons.contact_derivatives,
    "impact_derivatives": comparisons.contact_derivatives,
    "inverse_dynamics_parameter_derivatives": comparisons.parameter_derivatives,
    "forward_dynamics_parameter_derivatives": comparisons.parameter_derivatives,
    "forward_kinematics_parameter_derivatives": comparisons.pose_parameter_derivatives,
}
#: The functions that the reference takes finite differences for.
_DIFFERENCED = "coordinate_drifts", "constraint_equations", "element_matrices"
#: Those in which both find the points of curved shapes by Newton's method.
_SEARCHED = "distance", "distances"


class Rule:
    def __init__(
        self,
        family: Family,
        function: comparisons.Function,
        model: Manifest,
        inner: Iterable[Rule] = (),
    ) -> None:
        """`inner` are the rules of the kernels that it calls through the user's functions."""
        self.family, self.function = family, function
        #: The family itself, or the one that it is the derivative of.
        self.base = base = family.derivative_of or family.name
        is_step = base in ("step", "sensed_step")
        self.is_soft_step = is_step and bool(model.scene and model.scene.follows_mujoco)
        self.compare = _comparison(family, model)
        #: What the kernels depend on, which picks their cases.
        self.topics = _TOPICS[family.scope] | (_OF_SOFT_STEPS if self.is_soft_step else Topic(0))
        if base == "accelerations" and model.scene and model.scene.has_soft_constraints:
            self.topics |= Topic.TOUCH
        if family.scope == Scope.CONTACT and not family.derivative_of:
            self.topics |= Topic.SINGULAR_CONTACT
        if base in ("stage_accelerations", "contact_step_accelerations"):
            self.topics |= Topic.STIFF
        self.has_contacts = base.startswith(("contact_dynamics", "contact_step", "impact"))
        #: Whether the kernels solve for the constraints, and so need states that satisfy them.
        held = (
            model.hard_constraints
            if family.scope in _OF_STEPS or base == "accelerations"
            else model.constraints
        )
        self.solves_constraints = self.has_contacts or bool(family.constrained and held)
        #: Whether the reference is so slow that two ordinary states must do.
        self.is_slow = family.feature == GRADIENTS or family.name.endswith("step_derivatives")
        self.tolerance = self._own_tolerance()
        for rule in inner:
            self.solves_constraints |= rule.solves_constraints
            self.tolerance = max(self.tolerance, rule.tolerance)

    def _own_tolerance(self) -> float:
        if Topic.TOUCH in self.topics and self.family.feature != GRADIENTS:
            return ITERATED
        if self.base in _SEARCHED:
            return ITERATED
        if self.family.derivative_of or self.solves_constraints or self.base in _DIFFERENCED:
            return DIFFERENCED
        return EXACT


def rule_for(name: str, model: Manifest, traces: Iterable[Trace] = ()) -> Rule | None:
    """That of the family with this name, or None if there is nothing to compare it with.

    `traces` are the user's functions that the kernel runs.
    """
    if not (family := FAMILIES.get(name)):
        return None
    base = family.derivative_of or name
    function = _FUNCTIONS.get(name) or _FUNCTIONS.get(base, getattr(FlexibleReference, base, None))
    inner = (rule_for(query.family, model) for trace in traces for query in trace.queries)
    return Rule(family, function, model, filter(None, inner)) if function else None


def _comparison(family: Family, model: Manifest) -> comparisons.Comparison:
    if family.name == "forward_dynamics" and not model.constraints:
        return comparisons.needed_efforts
    if family.name in ("accelerations", "stage_accelerations") and not model.hard_constraints:
        return comparisons.inertial_efforts
    if family.feature == GRADIENTS:
        return _COMPARISONS.get(family.name, gradient)
    usual = comparisons.state_derivatives if family.derivative_of else comparisons.values
    return _COMPARISONS.get(family.name, usual)
