"""The methods of a robot that are one call of a kernel. The quickest are `Core`'s."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import ArrayLike

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintForces, ConstraintState
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.mechanism.markers import MarkerState, marker_state
from kinegen_runtime.native.arguments import Given, Loads, Out, Outs, Target, Tool
from kinegen_runtime.native.arrays import delivered
from kinegen_runtime.native.poses import Pose, matrix_of, pose_of
from kinegen_runtime.package.coordinates import Array

#: A link's inertial parameters, in the order of the regressor's columns.
INERTIAL = ("m", "mx", "my", "mz", "Ixx", "Ixy", "Iyy", "Ixz", "Iyz", "Izz")


class Mechanics(Description):
    __slots__ = ()

    # Kinematics

    def difference(self, q0: ArrayLike, q1: ArrayLike, *, out: Out = None) -> Array:
        """The tangent vector with which `integrate` takes q0 to q1."""
        return self._call("difference", (q0, q1), None, None, out)

    def forward_kinematics_all(self, q: ArrayLike, *, out: Pose | Out = None) -> Pose:
        """Every link's `Pose` in the world, indexed by id: the matrix is (link_count, 4, 4)."""
        return pose_of(self._call("forward_kinematics_all", (q,), None, None, matrix_of(out)))

    def forward_velocity_kinematics(
        self, q: ArrayLike, qd: ArrayLike, target: Target, *, tool: Tool = None, out: Out = None
    ) -> Array:
        """The target's angular velocity and the velocity of its origin, in world axes: (6,)."""
        return self._call_at("forward_velocity_kinematics", (q, qd), target, tool, None, None, out)

    def forward_acceleration_kinematics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        target: Target,
        *,
        tool: Tool = None,
        out: Out = None,
    ) -> Array:
        """The time derivative of `forward_velocity_kinematics`, without gravity: (6,)."""
        return self._call_at(
            "forward_acceleration_kinematics", (q, qd, qdd), target, tool, None, None, out
        )

    def jacobian_derivative(
        self, q: ArrayLike, qd: ArrayLike, target: Target, *, tool: Tool = None, out: Out = None
    ) -> Array:
        """The time derivative of `jacobian`: (6, G)."""
        return self._call_at("jacobian_derivative", (q, qd), target, tool, None, None, out)

    # Dynamics: forces = M qdd + velocity_product_forces + gravity - passive_forces

    def coriolis_matrix(self, q: ArrayLike, qd: ArrayLike, *, out: Out = None) -> Array:
        """The (G, G) matrix C with C·qd = `velocity_product_forces` and C + Cᵀ = dM/dt."""
        return self._call("coriolis_matrix", (q, qd), None, None, out)

    def velocity_product_forces(self, q: ArrayLike, qd: ArrayLike, *, out: Out = None) -> Array:
        """The efforts that Coriolis and centrifugal effects need: (G,)."""
        return self._call("velocity_product_forces", (q, qd), None, None, out)

    def passive_forces(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The generalized forces that connectors and friction apply to the robot: (G,)."""
        return self._call("passive_forces", (q, qd), None, aux, out, time)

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
        out: Sequence[Pose | Array] | None = None,
    ) -> tuple[Pose, Array, Array, Array]:
        """In one call: the target's Pose, its Jacobian, the mass matrix, and the bias.

        The bias is `inverse_dynamics` at zero qdd.
        """
        if isinstance(out, tuple | list):
            out = tuple(map(matrix_of, out))
        pose, J, M, bias = self._call_at(
            "control_terms", (q, qd), target, tool, loads, aux, out, time
        )
        return pose_of(pose), J, M, bias

    # The whole robot

    @property
    def total_mass(self) -> float | Array:
        """Of all links and flexible bodies, a fixed base included, at the present parameters."""
        return _number(self._call("total_mass", ()), None)

    def center_of_mass(self, q: ArrayLike, *, out: Out = None) -> Array:
        """The world position of the centre of mass of all links, a fixed base included: (3,)."""
        return self._call("center_of_mass", (q,), None, None, out)

    def center_of_mass_jacobian(self, q: ArrayLike, *, out: Out = None) -> Array:
        """The (3, G) matrix from qd to the world velocity of `center_of_mass`."""
        return self._call("center_of_mass_jacobian", (q,), None, None, out)

    def centroidal_momentum_matrix(self, q: ArrayLike, *, out: Out = None) -> Array:
        """The (6, G) matrix from qd to world momentum: angular about the centre, then linear."""
        return self._call("centroidal_momentum_matrix", (q,), None, None, out)

    def kinetic_energy(self, q: ArrayLike, qd: ArrayLike, *, out: Out = None) -> float | Array:
        """qd·M·qd / 2, in joules."""
        return _number(self._call("kinetic_energy", (q, qd), None, None, out), out)

    def potential_energy(
        self, q: ArrayLike, *, aux: Given = None, time: ArrayLike = 0, out: Out = None
    ) -> float | Array:
        """The energy in gravity, zero at the world's origin, and in springs. In joules."""
        return _number(self._call("potential_energy", (q,), None, aux, out, time), out)

    # Markers and constraints. `aux` holds the first-order states, by default their references.
    # `time` is for the model's expressions in it.

    def marker(
        self,
        target: Target,
        q: ArrayLike,
        qd: Given = None,
        *,
        aux: Given = None,
        out: MarkerState | None = None,
    ) -> MarkerState:
        """A marker's `MarkerState`: the quantities that its type promises. qd defaults to rest."""
        robot, index = calls.with_setting(self, "aux", aux), self._library.targets.index(target)
        return marker_state(robot, index, q, calls.or_zeros(self, qd), out)

    def aux_rates(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The rates of the first-order states: (aux_count,)."""
        return self._call("aux_rates", (q, qd), loads, aux, out, time)

    def constraints(
        self, q: ArrayLike, qd: Given = None, *, time: ArrayLike = 0, out: Outs = None
    ) -> ConstraintState:
        """The constraint equations' residuals and Jacobians, as a `ConstraintState`."""
        terms = self._call("constraint_equations", (q, calls.or_zeros(self, qd)), time=time)
        return ConstraintState(*delivered(terms[: len(ConstraintState._fields)], out))

    def constraint_forces(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> ConstraintForces:
        """What the constraints exert in `forward_dynamics`: `multipliers`, and `reactions`.

        A row of `reactions` is the torque and force on a constraint's marker 1, in world axes.
        """
        return ConstraintForces(
            *self._call("constraint_forces", (q, qd, forces), loads, aux, out, time)
        )

    # The feature "derivatives". Those by q are along the tangent of `integrate`, and each load is
    # constant in the axes that it is given in.

    def integrate_derivatives(
        self, q: ArrayLike, dq: ArrayLike, *, out: Outs = None
    ) -> tuple[Array, Array]:
        """The derivatives of `integrate` by q and dq: each (G, G)."""
        return self._call("integrate_derivatives", (q, dq), None, None, out)

    def difference_derivatives(
        self, q0: ArrayLike, q1: ArrayLike, *, out: Outs = None
    ) -> tuple[Array, Array]:
        """The derivatives of `difference` by q0 and q1: each (G, G)."""
        return self._call("difference_derivatives", (q0, q1), None, None, out)

    def forward_velocity_derivatives(
        self, q: ArrayLike, qd: ArrayLike, target: Target, *, tool: Tool = None, out: Outs = None
    ) -> tuple[Array, Array]:
        """The derivatives by q and qd of `forward_velocity_kinematics`: each (6, G).

        For a marker of coordinates, those of its `coordinate_rates`.
        """
        index = self._library.targets.index(target)
        if "rate" in self._library.manifest.targets[index].provides and tool is None:
            own = f"coordinate_rate_derivatives_{index}"
            return self._call(own, (q, qd), None, None, out)
        return self._call_at("forward_velocity_derivatives", (q, qd), target, tool, None, None, out)

    def inverse_dynamics_parameter_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The derivative of the efforts, with a column for each of `parameters`."""
        return self._call(
            "inverse_dynamics_parameter_derivatives", (q, qd, qdd), loads, aux, out, time
        )

    def forward_dynamics_parameter_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The derivative of the accelerations, with a column for each of `parameters`."""
        return self._call(
            "forward_dynamics_parameter_derivatives", (q, qd, forces), loads, aux, out, time
        )

    def forward_kinematics_parameter_derivatives(
        self, q: ArrayLike, target: Target, *, tool: Tool = None, out: Out = None
    ) -> Array:
        """How the target turns and moves in world axes, with a column for each of `parameters`."""
        return self._call_at(
            "forward_kinematics_parameter_derivatives", (q,), target, tool, None, None, out
        )

    # The feature "identification"

    @property
    def inertial_parameters(self) -> Array:
        """Ten numbers for each link that a joint moves, with the links fixed to it, in its frame:
        m, m·com, and Ixx, Ixy, Iyy, Ixz, Iyz, Izz about its origin.
        """
        return self._call("inertial_parameters", ())

    @property
    def inertial_parameter_names(self) -> list[str]:
        links = self._library.manifest.moving_links
        return [f"{link}.{name}" for link in links for name in INERTIAL]


def _number(result: Array, out: Out) -> float | Array:
    return result.item() if out is None and result.ndim == 0 else result
