"""One record for each family of kernels. The compiler, the runtime and `verify` all go by it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from kinegen_runtime.errors import BuildError
from kinegen_runtime.package import optimize
from kinegen_runtime.package.integrators import COMPILED, EXPLICIT
from kinegen_runtime.package.inverse_kinematics import CLEAR_KERNEL
from kinegen_runtime.package.inverse_kinematics import KERNEL as IK_KERNEL
from kinegen_runtime.package.manifest import Manifest, kernel_name

FEATURES = "derivatives", "gradients", "identification", "planning"
DERIVATIVES, GRADIENTS, IDENTIFICATION, PLANNING = FEATURES


class Scope(enum.Enum):
    """What a kernel's results depend on, which decides the states that `verify` tries."""

    NO_BRANCH = enum.auto()
    #: The size of a rotation between two configurations.
    MANIFOLD = enum.auto()
    #: The frames of links and markers, in states that the constraints allow.
    ASSEMBLY = enum.auto()
    #: The same in any state.
    KINEMATICS = enum.auto()
    #: Forces too.
    DYNAMICS = enum.auto()
    #: Soft constraints too.
    CONTACT = enum.auto()
    #: Forces, and the rotation within a time step.
    STEP = enum.auto()


class Need(NamedTuple):
    """What a model must have for a kernel to exist."""

    is_met: Callable[[Manifest], Any]
    #: Completes 'robot "arm" has ...'.
    otherwise: str | Callable[[Manifest], str]

    def refusal(self, model: Manifest) -> ValueError:
        lack = self.otherwise if isinstance(self.otherwise, str) else self.otherwise(model)
        return ValueError(f'robot "{model.name}" has {lack}')


@dataclass(frozen=True)
class Family:
    """The kernels that are derived from one routine."""

    #: The routine's module in `kinegen.derive`, and its name, which is the family's.
    routine: str
    scope: Scope
    needs: Need | None = None
    #: Gives a model's variants, each of which is a kernel: integrators, the ids of markers, the
    #: indices of the user's functions, or tuples of those.
    variants: Callable[[Manifest], Iterable[int | str | tuple[int | str, ...]]] | None = None
    feature: str | None = None
    #: Whether it has a vector-Jacobian kernel, for JAX and PyTorch.
    gradient: bool = False
    #: The family that it gives the Jacobians or the gradient of.
    derivative_of: str | None = None
    #: Whether its results are proportional to the masses.
    in_kilograms: bool = False
    #: Whether it solves for any hard constraints, and so needs a state that satisfies them.
    constrained: bool = False
    #: Whether C, C++, Rust and Cython have a function that follows from its signature.
    is_public: bool = True
    #: Whether the runtime calls it on SIMD lanes even for one row.
    is_lanes_only: bool = False
    #: Whether the integers of its variants are the indices of the user's functions.
    runs_functions: bool = False

    @property
    def name(self) -> str:
        return self.routine.rpartition(".")[2]


class KernelSpec(NamedTuple):
    """A kernel that a model has, whether or not it has been derived."""

    family: Family
    variant: tuple[int | str, ...] = ()

    @property
    def name(self) -> str:
        return kernel_name(self.family.name, self.variant)

    @property
    def functions(self) -> list[int]:
        """The indices of the user's functions that it runs."""
        return [x for x in self.variant if isinstance(x, int) and self.family.runs_functions]


def gradient_name(family: str) -> str:
    return f"{family}_vjp"


def _methods(model: Manifest) -> Iterable[str]:
    return COMPILED if model.scene else EXPLICIT


def _is_flexible_and_soft(model: Manifest) -> bool:
    return bool(model.flexible and model.scene and model.scene.has_soft_constraints)


def _has_variable_sizes(model: Manifest) -> bool:
    return bool(model.scene and model.scene.has_contact and model.scene.has_variable_sizes)


def _has_soft_solver(model: Manifest) -> bool:
    scene = None if _has_variable_sizes(model) else model.scene
    return bool(scene and not model.flexible and (scene.follows_mujoco or not model.constraints))


def _has_stages(model: Manifest) -> bool:
    return model.has_drives and not (model.scene and model.scene.follows_mujoco)


def _markers(model: Manifest) -> Iterable[int]:
    has_state = {"position", "coordinate", "coordinates", "mass"}
    markers = list(enumerate(model.targets))[model.link_count :]
    return [i for i, marker in markers if has_state.intersection(marker.provides[:1])]


def _markers_with_rates(model: Manifest) -> Iterable[int]:
    return [i for i, target in enumerate(model.targets) if "rate" in target.provides]


def _functions(model: Manifest) -> Iterable[int]:
    return range(len(model.functions))


def _functions_with_arguments(model: Manifest) -> Iterable[int]:
    return [i for i, function in enumerate(model.functions) if function.arguments]


def _why_no_contacts(model: Manifest) -> str:
    if model.flexible and model.scene and model.scene.has_soft_constraints:
        return _FLEXIBLE_AND_SOFT
    return _VARIABLE_SIZES if _has_variable_sizes(model) else "no shapes that can touch"


_FLEXIBLE_AND_SOFT = (
    "flexible bodies and soft constraints (shapes, joint limits, dry friction or equalities), "
    "which cannot act together"
)
_VARIABLE_SIZES = (
    "shapes whose size has parameters, which only collides and the distances take. To step without "
    "contact, add StepOptions(contact=False)"
)
_NO_PAIRS = (
    "no shapes that can touch. Add a Shape for each obstacle, and load a URDF with collision=True"
)
_AUX = Need(lambda model: model.aux, "no first-order states")
_CONNECTORS = Need(lambda model: any(not x.is_constraint for x in model.items), "no connectors")
_CONSTRAINTS = Need(lambda model: any(x.rows for x in model.constraints), "no constraints")
_CONTACTS = Need(lambda model: model.contacts, "no rigid contacts")
_FLEXIBLE = Need(lambda model: model.flexible, "no flexible bodies")
_PARAMETERS = Need(lambda model: model.parameters, "no run-time parameters")
_RATES = Need(_markers_with_rates, "no markers of coordinates")
_RIGID = Need(lambda model: not model.flexible, "flexible bodies, whose inertia has no regressor")
_SOFT = Need(_has_soft_solver, "no soft constraints")
_SHAPES = Need(
    lambda model: _has_soft_solver(model) and (x := model.scene) and x.shapes and x.has_contact,
    _why_no_contacts,
)
_SOFT_AND_HARD = Need(
    lambda model: _has_soft_solver(model) and any(x.rows for x in model.hard_constraints),
    "no hard constraints together with soft ones",
)
_DRIVES = Need(lambda model: model.has_drives, "no actuators or joint friction")
_STAGES = Need(_has_stages, "no steps that add actuators or joint friction to forward dynamics")
CAN_STEP = Need(
    lambda model: not _is_flexible_and_soft(model) and not _has_variable_sizes(model),
    lambda model: _VARIABLE_SIZES if _has_variable_sizes(model) else _FLEXIBLE_AND_SOFT,
)
PAIRS = Need(
    lambda model: model.scene and model.scene.shapes,
    lambda model: _FLEXIBLE_AND_SOFT if _is_flexible_and_soft(model) else _NO_PAIRS,
)
CONTACT_STEP = Need(
    lambda model: model.contacts and not (model.scene and model.scene.follows_mujoco),
    "no steps with active contacts: they need a RigidContact, and no shapes, joint limits, dry "
    "friction, equalities or other items that make a step MuJoCo's",
)
_MOVING_SHAPES = PAIRS._replace(is_met=lambda model: model.scene and model.scene.moving_shapes)
_SCENE = Need(
    lambda model: model.scene and CAN_STEP.is_met(model),
    "no actuators or soft constraints that can act",
)
_SENSORS = Need(
    lambda model: model.sensordata_size and CAN_STEP.is_met(model), "no sensors that a step reads"
)

_kinematic = partial(Family, scope=Scope.KINEMATICS, gradient=True)
_inertial = partial(_kinematic, in_kilograms=True)
_dynamic = partial(Family, scope=Scope.DYNAMICS, gradient=True)
_effort = partial(_dynamic, in_kilograms=True)
_contact_step = partial(Family, needs=CONTACT_STEP, constrained=True)
_identification = partial(Family, needs=_RIGID, feature=IDENTIFICATION)
_planning = partial(Family, scope=Scope.KINEMATICS, needs=_MOVING_SHAPES, feature=PLANNING)

_FUNCTIONS = [
    Family("tree.manifold.integrate", Scope.MANIFOLD, gradient=True),
    Family("tree.manifold.difference", Scope.MANIFOLD, gradient=True),
    Family("tree.manifold.position_rates", Scope.NO_BRANCH),
    _kinematic("rigid.kinematics.forward_kinematics"),
    _kinematic("rigid.kinematics.forward_kinematics_all"),
    _kinematic("rigid.kinematics.forward_kinematics_list", is_public=False),
    _kinematic("rigid.kinematics.forward_velocity_kinematics"),
    _kinematic("rigid.kinematics.forward_acceleration_kinematics"),
    _kinematic("rigid.kinematics.jacobian"),
    _kinematic("rigid.kinematics.jacobian_derivative"),
    _kinematic("kernels.programs.marker", variants=_markers),
    _kinematic("items.sensing.coordinate_drifts", needs=_RATES, gradient=False),
    _kinematic("distances.kernels.collides", needs=PAIRS, gradient=False),
    _kinematic("distances.kernels.distance", needs=PAIRS),
    _kinematic("distances.kernels.distances", needs=PAIRS),
    _kinematic("dynamics.centroidal.center_of_mass"),
    _kinematic("dynamics.centroidal.center_of_mass_jacobian"),
    Family("dynamics.centroidal.total_mass", Scope.NO_BRANCH, in_kilograms=True),
    _inertial("dynamics.centroidal.centroidal_momentum_matrix"),
    _inertial("dynamics.mass_matrix.mass_matrix"),
    _inertial("dynamics.coriolis.coriolis_matrix"),
    _inertial("dynamics.inverse_dynamics.velocity_product_forces"),
    _inertial("dynamics.inverse_dynamics.gravity"),
    _inertial("dynamics.energy.kinetic_energy"),
    _effort("dynamics.energy.potential_energy"),
    _effort("dynamics.passive.passive_forces"),
    _effort("items.sensing.connector_forces", needs=_CONNECTORS, gradient=False),
    _effort("dynamics.inverse_dynamics.inverse_dynamics"),
    _dynamic("dynamics.forward_dynamics.forward_dynamics", constrained=True),
    _dynamic("dynamics.whole_body.control_terms"),
    _dynamic("dynamics.whole_body.whole_body_terms"),
    _dynamic("kernels.programs.aux_rates", needs=_AUX),
    _dynamic("kernels.programs.accelerations", needs=CAN_STEP, constrained=True),
    Family(
        "kernels.programs.step", Scope.STEP, CAN_STEP, _methods, gradient=True, constrained=True
    ),
    Family(
        "sensors.steps.sensed_step", Scope.STEP, _SENSORS, _methods, gradient=True, constrained=True
    ),
    _effort("dynamics.drives.drive_efforts", needs=_DRIVES, gradient=False, is_public=False),
    Family(
        "dynamics.drives.stage_accelerations",
        Scope.DYNAMICS,
        _STAGES,
        lambda _: EXPLICIT,
        constrained=True,
        is_public=False,
    ),
    Family("soft.contact_forces.soft_dynamics", Scope.CONTACT, _SOFT, constrained=True),
    Family("kernels.programs.shape_contacts", Scope.CONTACT, _SHAPES, constrained=True),
    Family(
        "soft.reactions.soft_constraint_forces",
        Scope.CONTACT,
        _SOFT_AND_HARD,
        in_kilograms=True,
        constrained=True,
    ),
    Family("soft.efforts.scene_efforts", Scope.CONTACT, _SCENE, is_public=False),
    _kinematic("dynamics.constraints.equations.constraint_equations", needs=_CONSTRAINTS),
    Family(
        "dynamics.constraints.projection.project_state",
        Scope.ASSEMBLY,
        _CONSTRAINTS,
        constrained=True,
    ),
    _effort(
        "dynamics.forward_dynamics.constraint_forces",
        needs=_CONSTRAINTS,
        gradient=False,
        constrained=True,
    ),
    _dynamic("dynamics.contact.contact_dynamics", needs=_CONTACTS, constrained=True),
    _dynamic("dynamics.contact.impact", needs=_CONTACTS, constrained=True),
    _contact_step("dynamics.contact_steps.contact_step", Scope.STEP, gradient=True),
    _contact_step("dynamics.contact_steps.contact_step_accelerations", Scope.DYNAMICS),
    Family("dynamics.inverse_dynamics.inelastic_efforts", Scope.DYNAMICS, _FLEXIBLE),
    Family("flexible.elements.element_matrices", Scope.NO_BRANCH, _FLEXIBLE),
    _identification("dynamics.regressor.regressor", Scope.KINEMATICS),
    _identification("dynamics.regressor.inertial_parameters", Scope.NO_BRANCH),
    Family(
        "functions.kernels.function",
        Scope.NO_BRANCH,
        None,
        _functions,
        gradient=True,
        runs_functions=True,
    ),
    Family(f"kernels.programs.{IK_KERNEL}", Scope.ASSEMBLY, is_public=False, is_lanes_only=True),
    _planning(f"kernels.planning.{CLEAR_KERNEL}", is_public=False, is_lanes_only=True),
    _planning("kernels.planning.motion_collides", needs=PAIRS),
    *(
        _planning(f"kernels.planning.{query}_with_spheres", is_public=False)
        for query in ("collides", "motion_collides", "distance", "distances")
    ),
]
#: What an export has in place of `ik_iteration`. Templates give its public function.
EXPORTED_IK = Family("kernels.programs.solve_ik", Scope.ASSEMBLY, is_public=False)
#: What an export has in place of the methods of `Pose`, by name.
EXPORTED_POSES = {
    name: Family(f"functions.poses.{name}", Scope.NO_BRANCH)
    for name in ("pose_error", "pose_error_jacobian")
}
#: Their variants are the formulations of `Robot.optimize`, which are too many to list.
_OPTIMIZER = [
    Family(
        f"optimal_control.kernels.{name}",
        Scope.STEP,
        is_public=False,
        is_lanes_only=name != optimize.RICCATI,
        runs_functions=True,
    )
    for name in optimize.FAMILIES
]
EXPORTED_CLEAR_IK = _planning("kernels.planning.solve_clear_ik", is_public=False)


def _derivative(routine: str, of: str, feature: str | None = DERIVATIVES, **changes: Any) -> Family:
    """The family of a derivative. It inherits the `needs` and `scope` of the function."""
    (function,) = (family for family in _FUNCTIONS if family.name == of)
    derived = replace(function, routine=routine, feature=feature, gradient=False, derivative_of=of)
    return replace(derived, **changes)


def _jacobians(module: str, *functions: str, kind: str = "", **changes: Any) -> list[Family]:
    routines = {f"{module}.{name}{kind}_derivatives": name for name in functions}
    return [_derivative(routine, name, **changes) for routine, name in routines.items()]


_DERIVATIVES = [
    *_jacobians("derivatives.manifold", "integrate", "difference"),
    *_jacobians("derivatives.inverse_dynamics", "inverse_dynamics"),
    *_jacobians("derivatives.dynamics", "forward_dynamics"),
    *_jacobians("derivatives.constrained", "contact_dynamics", "impact"),
    *_jacobians("kernels.programs", "step"),
    *_jacobians("derivatives.contact_steps", "contact_step"),
    *_jacobians("functions.kernels", "function", feature=None, variants=_functions_with_arguments),
    # Equilibrium and frequencies need this one, so it belongs to no feature.
    *_jacobians("derivatives.scene_efforts", "scene_efforts", feature=None),
    *_jacobians(
        "derivatives.parameters",
        *("inverse_dynamics", "forward_dynamics", "forward_kinematics"),
        kind="_parameter",
        needs=_PARAMETERS,
    ),
    _derivative(
        "derivatives.velocities.forward_velocity_derivatives", "forward_velocity_kinematics"
    ),
    _derivative(
        "derivatives.velocities.coordinate_rate_derivatives", "marker", variants=_markers_with_rates
    ),
    *(
        _derivative(gradient_name(family.routine), family.name, GRADIENTS, is_public=False)
        for family in _FUNCTIONS
        if family.gradient
    ),
]
FAMILIES = dict(sorted((family.name, family) for family in _FUNCTIONS + _DERIVATIVES))


def kernels(model: Manifest, features: Collection[str] = FEATURES) -> list[KernelSpec]:
    """A model's kernels: those that belong to no feature, and those of `features`."""
    return [
        KernelSpec(family, variant if isinstance(variant, tuple) else (variant,))
        for family in FAMILIES.values()
        if family.feature in (None, *features) and (not family.needs or family.needs.is_met(model))
        for variant in (family.variants(model) if family.variants else [()])
    ]


def optimizer_kernels(model: Manifest, formulation: optimize.Formulation) -> list[KernelSpec]:
    """Refuses a formulation that cannot be compiled."""
    if not (need := CONTACT_STEP if formulation.has_contacts else CAN_STEP).is_met(model):
        raise need.refusal(model)
    formulation.check(model)
    return [KernelSpec(family, formulation.variant) for family in _OPTIMIZER]


def absent_kernel(package: Manifest, name: str) -> Exception:
    """Why a robot cannot give the kernel of this name."""
    if formulation := optimize.formulation_of(name):
        return BuildError(
            f'the package of robot "{package.name}" was not generated for this problem: add '
            f'"{formulation.request(package)}" to functions='
        )
    starts = (family for family in FAMILIES if f"{name}_".startswith(f"{family}_"))
    family = FAMILIES[max(starts, key=len)]
    if family.needs and not family.needs.is_met(package):
        return family.needs.refusal(package)
    if (feature := family.feature) and feature not in package.features:
        return BuildError(
            f'{name} belongs to a feature that this package lacks: pass features=["{feature}"] to '
            f"kinegen.generate, or --feature {feature} to the command"
        )
    return BuildError(
        f'the package of robot "{package.name}" has no {name}: functions= left it out, or an '
        "earlier kinegen made it. Generate it again"
    )
