"""The methods that are one call of a kernel, for NumPy, JAX, PyTorch and CasADi alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from kinegen_runtime.mechanism.constraints import ConstraintForces, ConstraintState
from kinegen_runtime.mechanism.distances import DistanceMethods
from kinegen_runtime.mechanism.markers import MarkerState
from kinegen_runtime.native.arguments import (
    ONE_TOOL,
    Given,
    Loads,
    Out,
    Outs,
    Parameters,
    Target,
    Tool,
)
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.native.whole_body import WholeBodyTerms

#: What a kind of robot gives for an array, and for a pose.
A = TypeVar("A")
P = TypeVar("P")


def refuse_out(out: object) -> None:
    if out is not None:
        raise TypeError("out= is for NumPy's arrays: these are not written in place")


class KernelMethods(DistanceMethods[A], Generic[A, P]):
    """Each kind of robot supplies the private members, for its own arrays.

    `aux` holds the first-order states, by default their references. `time` is for the model's
    expressions in it. `parameters` gives run-time parameters by name, for this call alone.
    """

    __slots__ = ()

    #: (kernel, arguments, parameters, out, loads=None, aux=None, time=0)
    _call: Callable[..., Any]
    #: The same with a target and a tool after the arguments, and with a list of targets there.
    _call_at: Callable[..., Any]
    _call_listing: Callable[..., Any]
    #: These take the arguments of `marker`, `accelerations` and `step`, in their order.
    _marker: Callable[..., MarkerState]
    _accelerations: Callable[..., A]
    _step: Callable[..., tuple[A, ...]]

    def _or_zeros(self, tangent: Given) -> Any:
        raise NotImplementedError

    def _activating(self, controls: Given) -> tuple[Any, ...]:
        """The controls, with zeros for None, if the model has activations, and else nothing."""
        raise NotImplementedError

    def _per_row(self, value: ArrayLike, name: str) -> Any:
        """An argument that is one number in each row, as `_call` takes it."""
        return value

    def _number(self, result: Any, out: Out) -> Any:
        return result

    def _pose(self, matrix: Any) -> Any:
        return matrix

    def _matrix(self, out: Any) -> Any:
        """`out`, with the matrix in place of a `Pose`."""
        return out

    def _delivered(self, results: tuple[Any, ...], out: Outs) -> Any:
        refuse_out(out)
        return results

    # Kinematics

    def integrate(
        self, q: ArrayLike, dq: ArrayLike, *, parameters: Parameters = None, out: Out = None
    ) -> A:
        """q moved by the tangent vector dq. A rotation becomes exp(dθ)·R, for dθ in world axes."""
        return self._call("integrate", (q, dq), parameters, out)

    def difference(
        self, q0: ArrayLike, q1: ArrayLike, *, parameters: Parameters = None, out: Out = None
    ) -> A:
        """The tangent vector with which `integrate` takes q0 to q1."""
        return self._call("difference", (q0, q1), parameters, out)

    def forward_kinematics(
        self,
        q: ArrayLike,
        target: Target | Iterable[Target],
        *,
        tool: Tool = None,
        parameters: Parameters = None,
        out: Pose | Out = None,
    ) -> P:
        """The target's `Pose` in the world. A list of T targets gives a matrix of (T, 4, 4)."""
        if isinstance(target, str) or not hasattr(target, "__iter__"):
            return self._call_at("forward_kinematics", (q,), target, tool, parameters, out)
        if tool is not None:
            raise TypeError(ONE_TOOL)
        call = "forward_kinematics_list", (q,), target, parameters, self._matrix(out)
        return self._pose(self._call_listing(*call))

    def forward_kinematics_all(
        self, q: ArrayLike, *, parameters: Parameters = None, out: Pose | Out = None
    ) -> P:
        """Every link's `Pose` in the world, indexed by id: the matrix is (link_count, 4, 4)."""
        return self._pose(self._call("forward_kinematics_all", (q,), parameters, self._matrix(out)))

    def forward_velocity_kinematics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The target's angular velocity and the velocity of its origin, in world axes: (6,)."""
        return self._call_at("forward_velocity_kinematics", (q, qd), target, tool, parameters, out)

    def forward_acceleration_kinematics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The time derivative of `forward_velocity_kinematics`, without gravity: (6,)."""
        kernel = "forward_acceleration_kinematics"
        return self._call_at(kernel, (q, qd, qdd), target, tool, parameters, out)

    def jacobian(
        self,
        q: ArrayLike,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The (6, G) matrix from qd to the target's angular and linear velocity, in world axes."""
        return self._call_at("jacobian", (q,), target, tool, parameters, out)

    def jacobian_derivative(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The time derivative of `jacobian`: (6, G)."""
        return self._call_at("jacobian_derivative", (q, qd), target, tool, parameters, out)

    def marker(
        self,
        target: Target,
        q: ArrayLike,
        qd: Given = None,
        *,
        aux: Given = None,
        parameters: Parameters = None,
        out: MarkerState | None = None,
    ) -> MarkerState:
        """A marker's `MarkerState`: the quantities that its type promises. qd defaults to rest."""
        return self._marker(target, q, self._or_zeros(qd), aux, parameters, out)

    # Dynamics: forces = M qdd + velocity_product_forces + gravity - passive_forces

    def mass_matrix(self, q: ArrayLike, *, parameters: Parameters = None, out: Out = None) -> A:
        """The symmetric joint-space inertia M, armature included: (G, G)."""
        return self._call("mass_matrix", (q,), parameters, out)

    def coriolis_matrix(
        self, q: ArrayLike, qd: ArrayLike, *, parameters: Parameters = None, out: Out = None
    ) -> A:
        """The (G, G) matrix C with C·qd = `velocity_product_forces` and C + Cᵀ = dM/dt."""
        return self._call("coriolis_matrix", (q, qd), parameters, out)

    def velocity_product_forces(
        self, q: ArrayLike, qd: ArrayLike, *, parameters: Parameters = None, out: Out = None
    ) -> A:
        """The efforts that Coriolis and centrifugal effects need: (G,)."""
        return self._call("velocity_product_forces", (q, qd), parameters, out)

    def gravity(
        self,
        q: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The efforts that hold the robot still: (G,).

        A `Load` resists, and adds to them. A `Force` or `Torque` is applied, and subtracts Jᵀf.
        """
        return self._call("gravity", (q,), parameters, out, loads, aux, time)

    def passive_forces(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The generalized forces that connectors and friction apply to the robot: (G,)."""
        return self._call("passive_forces", (q, qd), parameters, out, None, aux, time)

    def inverse_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The efforts that give the accelerations qdd: (G,). Loads count as in `gravity`."""
        return self._call("inverse_dynamics", (q, qd, qdd), parameters, out, loads, aux, time)

    def forward_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The accelerations that the efforts `forces` cause: (G,). It undoes `inverse_dynamics`.

        Raises `SolverError`, naming the joint, if the mass matrix is singular.
        """
        return self._call("forward_dynamics", (q, qd, forces), parameters, out, loads, aux, time)

    def control_terms(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: Target,
        loads: Loads = None,
        *,
        tool: Tool = None,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Sequence[Pose | Out] | None = None,
    ) -> tuple[P, A, A, A]:
        """In one call: the target's Pose, its Jacobian, the mass matrix, and the bias.

        The bias is `inverse_dynamics` at zero qdd.
        """
        arrays = tuple(map(self._matrix, out)) if isinstance(out, tuple | list) else out
        pose, J, M, bias = self._call_at(
            "control_terms", (q, qd), target, tool, parameters, arrays, loads, aux, time
        )
        return self._pose(pose), J, M, bias

    def whole_body_terms(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        targets: Iterable[Target],
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Sequence[Pose | Out] | None = None,
    ) -> WholeBodyTerms:
        """All that a whole-body controller needs for a list of targets, as `WholeBodyTerms`.

        `out` may be the result of an earlier call.
        """
        call = "whole_body_terms", (q, qd), targets, parameters, out, loads, aux, time
        return WholeBodyTerms(*self._call_listing(*call))

    def aux_rates(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        loads: Loads = None,
        *,
        controls: Given = None,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The time derivatives of the first-order states: (aux_count,). Those of the actuators'
        activations depend on `controls`.
        """
        given = q, qd, *self._activating(controls)
        return self._call("aux_rates", given, parameters, out, loads, aux, time)

    # The whole robot

    def center_of_mass(self, q: ArrayLike, *, parameters: Parameters = None, out: Out = None) -> A:
        """The world position of the centre of mass of all links, a fixed base included: (3,)."""
        return self._call("center_of_mass", (q,), parameters, out)

    def center_of_mass_jacobian(
        self, q: ArrayLike, *, parameters: Parameters = None, out: Out = None
    ) -> A:
        """The (3, G) matrix from qd to the world velocity of `center_of_mass`."""
        return self._call("center_of_mass_jacobian", (q,), parameters, out)

    def centroidal_momentum_matrix(
        self, q: ArrayLike, *, parameters: Parameters = None, out: Out = None
    ) -> A:
        """The (6, G) matrix from qd to world momentum: angular about the centre, then linear."""
        return self._call("centroidal_momentum_matrix", (q,), parameters, out)

    def kinetic_energy(
        self, q: ArrayLike, qd: ArrayLike, *, parameters: Parameters = None, out: Out = None
    ) -> float | A:
        """qd·M·qd / 2, in joules."""
        return self._number(self._call("kinetic_energy", (q, qd), parameters, out), out)

    def potential_energy(
        self,
        q: ArrayLike,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Out = None,
    ) -> float | A:
        """The energy in gravity, zero at the world's origin, and in springs. In joules."""
        energy = self._call("potential_energy", (q,), parameters, out, None, aux, time)
        return self._number(energy, out)

    # Constraints and rigid contacts. `active` has a boolean for each of the C `contact_names`.

    def constraints(
        self,
        q: ArrayLike,
        qd: Given = None,
        *,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> ConstraintState:
        """The constraint equations' residuals and Jacobians, as a `ConstraintState`."""
        state = q, self._or_zeros(qd)
        terms = self._call("constraint_equations", state, parameters, None, None, None, time)
        return ConstraintState(*self._delivered(terms[: len(ConstraintState._fields)], out))

    def constraint_forces(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> ConstraintForces:
        """What the constraints exert in `forward_dynamics`: `multipliers`, and `reactions`.

        A row of `reactions` is the torque and force on a constraint's marker 1, in world axes.
        """
        return ConstraintForces(
            *self._call("constraint_forces", (q, qd, forces), parameters, out, loads, aux, time)
        )

    def contact_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        active: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> tuple[A, A]:
        """The accelerations (G,) while the `active` contacts hold, and the wrenches (C, 6).

        A wrench is what the ground applies at the target's origin, in world axes. Where contacts
        are redundant, the wrenches are the least that will do.
        """
        arguments = q, qd, forces, active
        return self._call("contact_dynamics", arguments, parameters, out, loads, aux, time)

    def impact(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        active: ArrayLike,
        restitution: ArrayLike = 0,
        *,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> tuple[A, A]:
        """The velocities (G,) after the `active` contacts strike, and the impulses (C, 6).

        Each one's velocity becomes -`restitution` times what it was.
        """
        arguments = q, qd, active, self._per_row(restitution, "restitution")
        return self._call("impact", arguments, parameters, out, None, None, time)

    # Everything acting

    def accelerations(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: Given = None,
        controls: Given = None,
        loads: Loads = None,
        *,
        dt: ArrayLike | None = None,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Out = None,
    ) -> A:
        """The accelerations with all that acts in `step`, which are MuJoCo's `qacc`: (G,).

        To `forward_dynamics` this adds actuators, the joints' friction, and soft contacts, limits
        and equalities. None stands for zeros. Soft constraints are no faster than twice `dt`,
        by default the model's `timestep`.
        """
        return self._accelerations(q, qd, forces, controls, loads, dt, aux, time, parameters, out)

    def step(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: Given,
        dt: ArrayLike,
        loads: Loads = None,
        *,
        controls: Given = None,
        active: Given = None,
        method: str = "auto",
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> tuple[A, ...]:
        """The state (q, qd) after one step of `simulate`, with aux as a third if there is any.

        `forces` and `controls` are held over it, and None stands for zeros. The rigid contacts that
        are `active` hold, after an inelastic impact if they are moving.
        """
        held = forces, controls, active
        return self._step(q, qd, held, dt, loads, method, aux, time, parameters, out)
