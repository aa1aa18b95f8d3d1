"""The methods of `Robot` that are one call of a kernel, on the arrays of any library."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import Any, Unpack

from kinegen.bindings import sites
from kinegen.bindings.calls import Array, Calls, Loads, Settings
from kinegen_runtime import MarkerState, Robot
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintForces, ConstraintState
from kinegen_runtime.native.arguments import Target, Tool
from kinegen_runtime.native.whole_body import WholeBodyTerms

#: The methods that describe the model, which the robot answers, as it does for its properties.
_DESCRIBING = "link_id", "marker_id", "position_slice", "velocity_slice"
#: Those that give a configuration.
_POSITIONS = "neutral", "random_configuration", "keyframe"
#: What to do in place of some of the others.
_INSTEAD = {
    "simulate": "repeat step, in a loop or in a scan",
    "set_parameters": "pass parameters= to each call",
    "set_payload": "pass the link's inertia as parameters= to each call",
    "set_gravity": "set it on the robot beforehand",
    "set_base_frame": "set it on the robot beforehand",
    "load_buffer": "pass a list of loads",
}


class BoundRobot(Calls):
    """Each method is that of `Robot`, but gives a pose as a 4x4 matrix and NaN for a row that
    fails. All take run-time parameters by name as `parameters`.
    """

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{repr(self._robot).removeprefix('<Robot')}"

    def __getattr__(self, name: str) -> Any:
        kind = type(self).__name__
        if name.startswith("_") or not hasattr(Robot, name):
            raise AttributeError(f"{kind!r} object has no attribute {name!r}")
        if name in _DESCRIBING or not callable(getattr(Robot, name)):
            return getattr(self._robot, name)
        if name in _POSITIONS:
            method = getattr(self._robot, name)
            return lambda *given, **named: self._floats(method(*given, **named), name)
        if name.endswith("_derivatives"):
            advice = "differentiate the method itself, in reverse mode"
        else:
            advice = _INSTEAD.get(name, "call it on the robot that kinegen.build gives")
        raise AttributeError(f"{kind} has no {name}: {advice}")

    # Kinematics

    def integrate(self, q: Array, dq: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("integrate", {"q": q, "dq": dq}, **settings)

    def difference(self, q0: Array, q1: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("difference", {"q0": q0, "q1": q1}, **settings)

    def forward_kinematics(
        self, q: Array, target: Target, *, tool: Tool = None, **settings: Unpack[Settings]
    ) -> Array:
        return self._call("forward_kinematics", {"q": q}, place=(target, tool), **settings)

    def forward_kinematics_all(self, q: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("forward_kinematics_all", {"q": q}, **settings)

    def forward_velocity_kinematics(
        self,
        q: Array,
        qd: Array,
        target: Target,
        *,
        tool: Tool = None,
        **settings: Unpack[Settings],
    ) -> Array:
        return self._call(
            "forward_velocity_kinematics", {"q": q, "qd": qd}, place=(target, tool), **settings
        )

    def forward_acceleration_kinematics(
        self,
        q: Array,
        qd: Array,
        qdd: Array,
        target: Target,
        *,
        tool: Tool = None,
        **settings: Unpack[Settings],
    ) -> Array:
        return self._call(
            "forward_acceleration_kinematics",
            {"q": q, "qd": qd, "qdd": qdd},
            place=(target, tool),
            **settings,
        )

    def jacobian(
        self, q: Array, target: Target, *, tool: Tool = None, **settings: Unpack[Settings]
    ) -> Array:
        return self._call("jacobian", {"q": q}, place=(target, tool), **settings)

    def jacobian_derivative(
        self,
        q: Array,
        qd: Array,
        target: Target,
        *,
        tool: Tool = None,
        **settings: Unpack[Settings],
    ) -> Array:
        return self._call(
            "jacobian_derivative", {"q": q, "qd": qd}, place=(target, tool), **settings
        )

    def marker(
        self, target: Target, q: Array, qd: Array = None, **settings: Unpack[Settings]
    ) -> MarkerState:
        index = sites.target_index(self._key, target)
        if index < self._robot.link_count:
            raise ValueError(
                f"{target!r} is a link: use forward_kinematics, forward_velocity_kinematics "
                "and jacobian"
            )
        kernel = calls.kernel(self._robot, f"marker_{index}").description
        results = self._call(kernel.name, _with({"q": q}, qd=qd), **settings)
        names = [output.name for output in kernel.outputs]
        return MarkerState(
            **dict(zip(names, results if len(names) > 1 else [results], strict=True))
        )

    # Dynamics

    def mass_matrix(self, q: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("mass_matrix", {"q": q}, **settings)

    def coriolis_matrix(self, q: Array, qd: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("coriolis_matrix", {"q": q, "qd": qd}, **settings)

    def velocity_product_forces(self, q: Array, qd: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("velocity_product_forces", {"q": q, "qd": qd}, **settings)

    def gravity(self, q: Array, loads: Loads = None, **settings: Unpack[Settings]) -> Array:
        return self._call("gravity", {"q": q}, loads, **settings)

    def passive_forces(self, q: Array, qd: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("passive_forces", {"q": q, "qd": qd}, **settings)

    def inverse_dynamics(
        self, q: Array, qd: Array, qdd: Array, loads: Loads = None, **settings: Unpack[Settings]
    ) -> Array:
        return self._call("inverse_dynamics", {"q": q, "qd": qd, "qdd": qdd}, loads, **settings)

    def forward_dynamics(
        self, q: Array, qd: Array, forces: Array, loads: Loads = None, **settings: Unpack[Settings]
    ) -> Array:
        return self._call(
            "forward_dynamics", {"q": q, "qd": qd, "forces": forces}, loads, **settings
        )

    def control_terms(
        self,
        q: Array,
        qd: Array,
        target: Target,
        loads: Loads = None,
        *,
        tool: Tool = None,
        **settings: Unpack[Settings],
    ) -> Any:
        return self._call("control_terms", {"q": q, "qd": qd}, loads, (target, tool), **settings)

    def whole_body_terms(
        self,
        q: Array,
        qd: Array,
        targets: Iterable[Target],
        loads: Loads = None,
        **settings: Unpack[Settings],
    ) -> WholeBodyTerms:
        if isinstance(targets, str | bytes | Set) or not isinstance(targets, Iterable):
            raise TypeError(f"targets must be a list of names or ids, not {type(targets).__name__}")
        arguments, place = {"q": q, "qd": qd}, (tuple(targets), None)
        return WholeBodyTerms(*self._call("whole_body_terms", arguments, loads, place, **settings))

    def aux_rates(
        self, q: Array, qd: Array, loads: Loads = None, **settings: Unpack[Settings]
    ) -> Array:
        return self._call("aux_rates", {"q": q, "qd": qd}, loads, **settings)

    # The whole robot

    def center_of_mass(self, q: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("center_of_mass", {"q": q}, **settings)

    def center_of_mass_jacobian(self, q: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("center_of_mass_jacobian", {"q": q}, **settings)

    def centroidal_momentum_matrix(self, q: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("centroidal_momentum_matrix", {"q": q}, **settings)

    def kinetic_energy(self, q: Array, qd: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("kinetic_energy", {"q": q, "qd": qd}, **settings)

    def potential_energy(self, q: Array, **settings: Unpack[Settings]) -> Array:
        return self._call("potential_energy", {"q": q}, **settings)

    # Constraints, contacts and steps

    def constraints(
        self, q: Array, qd: Array = None, **settings: Unpack[Settings]
    ) -> ConstraintState:
        terms = self._call("constraint_equations", _with({"q": q}, qd=qd), **settings)
        return ConstraintState(*terms[: len(ConstraintState._fields)])

    def constraint_forces(
        self, q: Array, qd: Array, forces: Array, loads: Loads = None, **settings: Unpack[Settings]
    ) -> ConstraintForces:
        return ConstraintForces(
            *self._call(
                "constraint_forces", {"q": q, "qd": qd, "forces": forces}, loads, **settings
            )
        )

    def contact_dynamics(
        self,
        q: Array,
        qd: Array,
        forces: Array,
        active: Array,
        loads: Loads = None,
        **settings: Unpack[Settings],
    ) -> Any:
        return self._call(
            "contact_dynamics",
            {"q": q, "qd": qd, "forces": forces, "active": active},
            loads,
            **settings,
        )

    def impact(
        self,
        q: Array,
        qd: Array,
        active: Array,
        restitution: Array = 0,
        **settings: Unpack[Settings],
    ) -> Any:
        arguments = {"q": q, "qd": qd, "active": active, "restitution": restitution}
        return self._call("impact", arguments, **settings)

    def step(
        self,
        q: Array,
        qd: Array,
        forces: Array,
        dt: Array,
        loads: Loads = None,
        *,
        controls: Array = None,
        method: str = "auto",
        **settings: Unpack[Settings],
    ) -> Any:
        arguments = _with({"q": q, "qd": qd, "dt": dt}, forces=forces, controls=controls)
        state = self._call(f"step_{method}", arguments, loads, **settings)
        return state if self._has_aux else state[:2]


def _with(arguments: dict[str, Array], **optional: Array) -> dict[str, Array]:
    """Those that are left out are zero."""
    return arguments | {name: value for name, value in optional.items() if value is not None}
