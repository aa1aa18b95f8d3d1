"""Lists the kernels of a model. A routine that is named here reaches every language."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from kinegen.derive.derivatives import constrained, parameters, velocities
from kinegen.derive.derivatives.dynamics import forward_dynamics_derivatives
from kinegen.derive.derivatives.inverse_dynamics import inverse_dynamics_derivatives
from kinegen.derive.derivatives.manifold import difference_derivatives, integrate_derivatives
from kinegen.derive.derivatives.soft import soft_step_derivatives
from kinegen.derive.derivatives.steps import step_derivatives
from kinegen.derive.dynamics import (
    centroidal,
    contact,
    control,
    coriolis,
    energy,
    forward_dynamics,
    inverse_dynamics,
    mass_matrix,
    passive,
    regressor,
    steps,
    whole_body,
)
from kinegen.derive.dynamics.constraints import equations, projection
from kinegen.derive.flexible import elements
from kinegen.derive.gradients.kernels import Gradient
from kinegen.derive.items import loads, marker_kernels, sensing
from kinegen.derive.rigid import kinematics
from kinegen.derive.search import attempt, restarts
from kinegen.derive.soft.accelerations import soft_dynamics
from kinegen.derive.soft.steps import soft_step
from kinegen.derive.tree import manifold
from kinegen.derive.tree.tree import Tree
from kinegen.model.items import markers
from kinegen.program.routine import Routine
from kinegen.program.statements import Program
from kinegen_runtime import BuildError
from kinegen_runtime.package.gradients import GRADIENTS, WITH_GRADIENTS, gradient_family
from kinegen_runtime.package.integrators import WITH_CONTACT


@dataclass(frozen=True)
class Kernel:
    """A routine that users can call."""

    family: str
    routine: Routine | Gradient
    #: What tells it from the rest of its family: the name of a method, or the id of a marker.
    variant: tuple[int | str, ...] = ()
    #: The values of the routine's fixed parameters.
    fixed: tuple[int | str, ...] = ()
    #: The optional feature that it belongs to.
    feature: str | None = None
    #: Whether it has a public function that follows from its signature.
    is_public: bool = True
    #: Whether the runtime calls it on SIMD lanes even for one row.
    is_lanes_only: bool = False

    @staticmethod
    def of(routine: Routine, *fixed: int | str, feature: str | None = None) -> Kernel:
        """Named after its routine, with a variant for what is fixed."""
        return Kernel(routine.name, routine, fixed, fixed, feature)

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.family, *self.variant)))

    def program(self, tree: Tree) -> Program:
        return self.routine.program(tree, *self.fixed)


_ALWAYS = (
    manifold.integrate,
    manifold.difference,
    manifold.position_rates,
    kinematics.forward_kinematics,
    kinematics.forward_kinematics_all,
    kinematics.forward_velocity_kinematics,
    kinematics.forward_acceleration_kinematics,
    kinematics.jacobian,
    kinematics.jacobian_derivative,
    mass_matrix.mass_matrix,
    coriolis.coriolis_matrix,
    inverse_dynamics.gravity,
    inverse_dynamics.velocity_product_forces,
    inverse_dynamics.inverse_dynamics,
    forward_dynamics.forward_dynamics,
    passive.passive_forces,
    control.control_terms,
    whole_body.whole_body_terms,
    centroidal.total_mass,
    centroidal.center_of_mass,
    centroidal.center_of_mass_jacobian,
    centroidal.centroidal_momentum_matrix,
    energy.kinetic_energy,
    energy.potential_energy,
)
_WITH_CONSTRAINTS = (
    equations.constraint_equations,
    projection.project_state,
    forward_dynamics.constraint_forces,
)
_WITH_CONTACTS = (contact.contact_dynamics, contact.impact)
_CONTACT_DERIVATIVES = (constrained.contact_dynamics_derivatives, constrained.impact_derivatives)
_WITH_FLEXIBLE_BODIES = (elements.element_matrices, inverse_dynamics.inelastic_efforts)
_DERIVATIVES = (
    inverse_dynamics_derivatives,
    forward_dynamics_derivatives,
    velocities.forward_velocity_derivatives,
    integrate_derivatives,
    difference_derivatives,
)
_PARAMETER_DERIVATIVES = (
    parameters.inverse_dynamics_parameter_derivatives,
    parameters.forward_dynamics_parameter_derivatives,
    parameters.forward_kinematics_parameter_derivatives,
)
_IDENTIFICATION = (regressor.regressor, regressor.inertial_parameters)
#: By the first two quantities that a marker provides.
_MARKERS: dict[tuple[str, ...], Routine] = {
    markers.POINT: marker_kernels.point_marker,
    markers.FRAME: marker_kernels.frame_marker,
    markers.COORDINATE: marker_kernels.coordinate_marker,
    markers.COORDINATES: marker_kernels.coordinate_marker,
    ("coordinate",): marker_kernels.state_marker,
    ("mass",): marker_kernels.mass_marker,
}


def kernels(tree: Tree, features: Collection[str]) -> list[Kernel]:
    """Those that a tree has with some optional features, in the order of their families."""
    if "identification" in features and tree.flexible:
        raise BuildError(
            '"identification" cannot be built for a model with flexible bodies: '
            "their inertia is not ten numbers for each link"
        )
    wanted = (kernel for kernel in every_kernel(tree) if kernel.feature in (None, *features))
    return sorted(wanted, key=lambda kernel: kernel.family)


def search_kernel(tree: Tree) -> Kernel:
    """What the runtime calls for inverse kinematics and `assemble`."""
    routine, sizes = attempt.search_pass, attempt.sizes(tree)
    return Kernel(routine.name, routine, fixed=sizes, is_public=False, is_lanes_only=True)


def whole_search_kernel(tree: Tree) -> Kernel:
    """What an export has in its place. Templates give its public function."""
    routine = restarts.solve_ik
    return Kernel(routine.name, routine, fixed=attempt.sizes(tree), is_public=False)


def every_kernel(tree: Tree) -> Iterator[Kernel]:
    """Those that a tree has with all features."""
    for kernel in _functions(tree):
        yield kernel
        if kernel.family in WITH_GRADIENTS and isinstance(kernel.routine, Routine):
            family, routine = gradient_family(kernel.family), Gradient(kernel.routine)
            yield Kernel(family, routine, kernel.variant, kernel.fixed, GRADIENTS, is_public=False)


def _functions(tree: Tree) -> Iterator[Kernel]:
    yield from map(Kernel.of, _ALWAYS)
    if tree.sizes["rows"]:
        yield from map(Kernel.of, _WITH_CONSTRAINTS)
    if tree.contacts:
        yield from map(Kernel.of, _WITH_CONTACTS)
        yield from (Kernel.of(routine, feature="derivatives") for routine in _CONTACT_DERIVATIVES)
    if tree.flexible:
        yield from map(Kernel.of, _WITH_FLEXIBLE_BODIES)
    else:
        yield from (Kernel.of(routine, feature="identification") for routine in _IDENTIFICATION)
    if tree.sizes["connectors"]:
        yield Kernel.of(sensing.connector_forces)
    if tree.sizes["marker_rates"]:
        yield Kernel.of(sensing.coordinate_drifts)
    if tree.sizes["aux"]:
        yield Kernel.of(loads.aux_rates)
    yield from (Kernel.of(routine, feature="derivatives") for routine in _DERIVATIVES)
    if tree.parameters:
        yield from (Kernel.of(routine, feature="derivatives") for routine in _PARAMETER_DERIVATIVES)
    yield from _steps(tree)
    for name, marker in tree.assembly.markers.items():
        target = tree.target_ids[name]
        if routine := _MARKERS.get(marker.provides[:2]):
            yield Kernel("marker", routine, variant=(target,), fixed=(target,))
        if "rate" in marker.provides:
            yield Kernel.of(velocities.coordinate_rate_derivatives, target, feature="derivatives")


def _steps(tree: Tree) -> Iterator[Kernel]:
    if tree.scene:
        yield Kernel.of(soft_dynamics)
        for method in ((name,) for name in WITH_CONTACT):
            yield Kernel("step", soft_step, method, method)
            yield Kernel("step_derivatives", soft_step_derivatives, method, method, "derivatives")
        return
    for name, step in steps.METHODS.items():
        yield Kernel("step", step, variant=(name,))
        yield Kernel.of(step_derivatives, name, feature="derivatives")
