"""`KernelMethods` on NumPy's arrays, and the calls of kernels that only a `Robot` has."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism import calls, distance_calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.mechanism.markers import MarkerState
from kinegen_runtime.mechanism.methods import KernelMethods
from kinegen_runtime.native.arguments import Given, Loads, Out, Outs, Parameters, Target, Tool
from kinegen_runtime.native.arrays import as_floats, delivered, one_per_row
from kinegen_runtime.native.poses import Pose, matrix_of, pose_of
from kinegen_runtime.package.coordinates import Array

#: A link's inertial parameters, in the order of the regressor's columns.
INERTIAL = ("m", "mx", "my", "mz", "Ixx", "Ixy", "Iyy", "Ixz", "Iyz", "Izz")


class Mechanics(Description, KernelMethods[Array, Pose]):
    """`Core`, through `Description`, overrides the methods whose kernels are quickest."""

    __slots__ = ()

    _or_zeros = calls.or_zeros
    _activating = calls.activating
    _query = _query_spheres = distance_calls.query
    _per_row, _delivered = staticmethod(one_per_row), staticmethod(delivered)
    _pose, _matrix = staticmethod(pose_of), staticmethod(matrix_of)

    def _number(self, result: Array, out: Out) -> float | Array:
        return result.item() if out is None and result.ndim == 0 else result

    def _marker(
        self,
        target: Target,
        q: ArrayLike,
        qd: ArrayLike,
        aux: Given,
        parameters: Parameters,
        out: MarkerState | None,
    ) -> MarkerState:
        robot, index = calls.for_call(self, aux, 0, parameters), self._library.targets.index(target)
        if index < self.link_count:
            twist = robot.forward_velocity_kinematics(q, qd, index)
            if lead := twist.shape[:-1]:
                robot = calls.with_rank(robot, len(lead))
                q = np.broadcast_to(as_floats(q, "q"), (*lead, self.position_count))
            pose, J = robot.forward_kinematics(q, index), robot.jacobian(q, index)
            state = MarkerState(
                position=pose.translation,
                velocity=twist[..., 3:],
                position_jacobian=J[..., 3:, :],
                rotation=pose.rotation,
                angular_velocity=twist[..., :3],
                angular_velocity_local=(twist[..., None, :3] @ pose.rotation)[..., 0, :],
                rotation_jacobian=J[..., :3, :],
            )
            if out is not None:
                delivered(tuple(vars(state).values()), _arrays_of(out, vars(state)))
            return out or state
        outputs = calls.kernel(self, kernel := f"marker_{index}").description.outputs
        if out is None:
            return MarkerState._of(outputs, robot._call(kernel, (q, qd)))
        given = _arrays_of(out, [output.name for output in outputs])
        robot._call(kernel, (q, qd), None, given if len(given) > 1 else given[0])
        return out

    @property
    def total_mass(self) -> float | Array:
        """Of all links and flexible bodies, a fixed base included, at the present parameters."""
        return self._number(self._call("total_mass", ()), None)

    # Derivatives. Those by q are along the tangent of `integrate`, and each load is constant in the
    # axes that it is given in. Those of inverse and forward dynamics are `Core`'s.

    def integrate_derivatives(
        self, q: ArrayLike, dq: ArrayLike, *, out: Outs = None
    ) -> tuple[Array, Array]:
        """The derivatives of `integrate` by q and dq: each (G, G)."""
        return self._call("integrate_derivatives", (q, dq), None, out)

    def difference_derivatives(
        self, q0: ArrayLike, q1: ArrayLike, *, out: Outs = None
    ) -> tuple[Array, Array]:
        """The derivatives of `difference` by q0 and q1: each (G, G)."""
        return self._call("difference_derivatives", (q0, q1), None, out)

    def forward_velocity_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> tuple[Array, Array]:
        """The derivatives by q and qd of `forward_velocity_kinematics`: each (6, G).

        For a marker of coordinates, those of its `coordinate_rates`.
        """
        index = self._library.targets.index(target)
        if "rate" in self._library.manifest.targets[index].provides and tool is None:
            return self._call(f"coordinate_rate_derivatives_{index}", (q, qd), parameters, out)
        return self._call_at("forward_velocity_derivatives", (q, qd), target, tool, parameters, out)

    def contact_dynamics_derivatives(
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
    ) -> tuple[Array, Array, Array, Array, Array, Array]:
        """Those of qdd by q, qd and the efforts, each (G, G), then the wrenches', (C, 6, G)."""
        given = q, qd, forces, active
        return self._call("contact_dynamics_derivatives", given, parameters, out, loads, aux, time)

    def impact_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        active: ArrayLike,
        restitution: ArrayLike = 0,
        *,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> tuple[Array, Array, Array, Array]:
        """Those of qd after an impact by q and qd, each (G, G), then the impulses', (C, 6, G)."""
        arguments = q, qd, active, one_per_row(restitution, "restitution")
        return self._call("impact_derivatives", arguments, parameters, out, None, None, time)

    def inverse_dynamics_parameter_derivatives(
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
    ) -> Array:
        """The derivative of the efforts, with a column for each run-time parameter."""
        kernel = "inverse_dynamics_parameter_derivatives"
        return self._call(kernel, (q, qd, qdd), parameters, out, loads, aux, time)

    def forward_dynamics_parameter_derivatives(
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
    ) -> Array:
        """The derivative of the accelerations, with a column for each run-time parameter."""
        kernel = "forward_dynamics_parameter_derivatives"
        return self._call(kernel, (q, qd, forces), parameters, out, loads, aux, time)

    def forward_kinematics_parameter_derivatives(
        self,
        q: ArrayLike,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
        out: Out = None,
    ) -> Array:
        """How the target turns and moves in world axes, with a column for each parameter."""
        kernel = "forward_kinematics_parameter_derivatives"
        return self._call_at(kernel, (q,), target, tool, parameters, out)

    # Identification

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


def _arrays_of(out: Any, names: Collection[str]) -> tuple[Array, ...]:
    if not isinstance(out, MarkerState) or vars(out).keys() != set(names):
        found = repr(out) if isinstance(out, MarkerState) else type(out).__name__
        raise TypeError(f"out must be an earlier state of this marker, not {found}")
    return tuple(getattr(out, name) for name in names)
