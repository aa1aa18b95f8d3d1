"""`CasadiRobot`: the methods of `Robot`, on CasADi's matrices."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any, NoReturn, TypedDict, Unpack

import casadi as ca

from kinegen.casadi_backend.arguments import column, stacked
from kinegen.casadi_backend.calls import Calls, Matrix, Parameters
from kinegen_runtime import MarkerState, ModelError, Robot
from kinegen_runtime.mechanism.constraints import ConstraintForces, ConstraintState
from kinegen_runtime.native.arguments import Loads, Target, Tool
from kinegen_runtime.native.whole_body import WholeBodyTerms
from kinegen_runtime.simulation import steps

_ITERATES = "it iterates until it converges, which an expression cannot. "
#: What to do in place of some of the methods of `Robot` that are missing here.
_INSTEAD = {
    "inverse_kinematics": _ITERATES + "Give forward_kinematics to a solver such as IPOPT",
    "solve_ik": _ITERATES + "Give forward_kinematics to a solver such as IPOPT",
    "assemble": _ITERATES + "Give the residual of constraints() to a solver such as IPOPT",
    "static_equilibrium": _ITERATES + "Give inverse_dynamics to a solver such as IPOPT",
    "simulate": "make a casadi.Function of step, and repeat it with mapaccum",
    "set_parameters": "pass parameters= to each call",
    "set_payload": "pass the link's inertia as parameters= to each call",
    "load_buffer": "pass a list of loads",
}
#: The parts of a scene that a step needs its solver for.
_SOFT = {
    "pairs": "soft contacts",
    "limits": "joint limits",
    "ball_limits": "limits of ball joints",
    "frictions": "dry friction",
    "couplings": "couplings",
    "welds": "welds",
}


class Settings(TypedDict, total=False):
    """The keywords of the methods that items and loads have a part in."""

    parameters: Parameters
    aux: Matrix
    time: Matrix


class CasadiRobot(Calls):
    """A model whose methods give CasADi expressions. `kinegen.for_casadi` makes one.

    Each method is that of `Robot` for one state. It returns SX or MX if an argument is, and
    otherwise DM. A vector is a column, a pose is a 4x4 matrix, and an array with three dimensions
    is a list of matrices. `parameters` gives run-time parameters by name.
    """

    def __repr__(self) -> str:
        name = self._library.manifest.name
        return f"<CasadiRobot {name!r}: {self.generalized_count} degrees of freedom>"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(Robot, name):
            raise AttributeError(f"'CasadiRobot' object has no attribute {name!r}")
        if name.endswith("_derivatives"):
            advice = "use casadi.jacobian, which gives derivatives of any order"
        else:
            advice = _INSTEAD.get(name, "call it on the robot that kinegen.build gives")
        raise AttributeError(f"{name} has no CasADi form: {advice}")

    # Kinematics

    def integrate(self, q: Matrix, dq: Matrix) -> Matrix:
        return self._call("integrate", (q, dq))

    def difference(self, q0: Matrix, q1: Matrix) -> Matrix:
        return self._call("difference", (q0, q1))

    def forward_kinematics(
        self, q: Matrix, target: Target, *, tool: Tool = None, parameters: Parameters = None
    ) -> Matrix:
        return self._call("forward_kinematics", (q,), None, (target, tool), parameters=parameters)

    def forward_kinematics_all(self, q: Matrix, *, parameters: Parameters = None) -> Matrix:
        return self._call("forward_kinematics_all", (q,), parameters=parameters)

    def forward_velocity_kinematics(
        self,
        q: Matrix,
        qd: Matrix,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
    ) -> Matrix:
        at = target, tool
        return self._call("forward_velocity_kinematics", (q, qd), None, at, parameters=parameters)

    def forward_acceleration_kinematics(
        self,
        q: Matrix,
        qd: Matrix,
        qdd: Matrix,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
    ) -> Matrix:
        motion, at = (q, qd, qdd), (target, tool)
        return self._call(
            "forward_acceleration_kinematics", motion, None, at, parameters=parameters
        )

    def jacobian(
        self, q: Matrix, target: Target, *, tool: Tool = None, parameters: Parameters = None
    ) -> Matrix:
        return self._call("jacobian", (q,), None, (target, tool), parameters=parameters)

    def jacobian_derivative(
        self,
        q: Matrix,
        qd: Matrix,
        target: Target,
        *,
        tool: Tool = None,
        parameters: Parameters = None,
    ) -> Matrix:
        return self._call(
            "jacobian_derivative", (q, qd), None, (target, tool), parameters=parameters
        )

    # Dynamics

    def mass_matrix(self, q: Matrix, *, parameters: Parameters = None) -> Matrix:
        return self._call("mass_matrix", (q,), parameters=parameters)

    def coriolis_matrix(self, q: Matrix, qd: Matrix, *, parameters: Parameters = None) -> Matrix:
        return self._call("coriolis_matrix", (q, qd), parameters=parameters)

    def velocity_product_forces(
        self, q: Matrix, qd: Matrix, *, parameters: Parameters = None
    ) -> Matrix:
        return self._call("velocity_product_forces", (q, qd), parameters=parameters)

    def gravity(self, q: Matrix, loads: Loads = None, **settings: Unpack[Settings]) -> Matrix:
        return self._call("gravity", (q,), loads, **settings)

    def passive_forces(self, q: Matrix, qd: Matrix, **settings: Unpack[Settings]) -> Matrix:
        return self._call("passive_forces", (q, qd), **settings)

    def inverse_dynamics(
        self, q: Matrix, qd: Matrix, qdd: Matrix, loads: Loads = None, **settings: Unpack[Settings]
    ) -> Matrix:
        return self._call("inverse_dynamics", (q, qd, qdd), loads, **settings)

    def forward_dynamics(
        self,
        q: Matrix,
        qd: Matrix,
        forces: Matrix,
        loads: Loads = None,
        **settings: Unpack[Settings],
    ) -> Matrix:
        return self._call("forward_dynamics", (q, qd, forces), loads, **settings)

    def control_terms(
        self,
        q: Matrix,
        qd: Matrix,
        target: Target,
        loads: Loads = None,
        *,
        tool: Tool = None,
        **settings: Unpack[Settings],
    ) -> Matrix:
        return self._call("control_terms", (q, qd), loads, (target, tool), **settings)

    def whole_body_terms(
        self,
        q: Matrix,
        qd: Matrix,
        targets: Iterable[Target],
        loads: Loads = None,
        **settings: Unpack[Settings],
    ) -> WholeBodyTerms:
        if isinstance(targets, str | Set) or not isinstance(targets, Iterable):
            raise TypeError(f"targets must be a list of names or ids, not {type(targets).__name__}")
        terms = self._call("whole_body_terms", (q, qd), loads, None, targets, **settings)
        return WholeBodyTerms(*terms)

    def regressor(
        self, q: Matrix, qd: Matrix, qdd: Matrix, *, parameters: Parameters = None
    ) -> Matrix:
        if self._library.manifest.flexible:
            raise ValueError("a model with flexible bodies has no regressor")
        return self._call("regressor", (q, qd, qdd), parameters=parameters)

    # The whole robot

    @property
    def total_mass(self) -> float:
        return float(self._call("total_mass", ()))

    def center_of_mass(self, q: Matrix, *, parameters: Parameters = None) -> Matrix:
        return self._call("center_of_mass", (q,), parameters=parameters)

    def center_of_mass_jacobian(self, q: Matrix, *, parameters: Parameters = None) -> Matrix:
        return self._call("center_of_mass_jacobian", (q,), parameters=parameters)

    def centroidal_momentum_matrix(self, q: Matrix, *, parameters: Parameters = None) -> Matrix:
        return self._call("centroidal_momentum_matrix", (q,), parameters=parameters)

    def kinetic_energy(self, q: Matrix, qd: Matrix, *, parameters: Parameters = None) -> Matrix:
        return self._call("kinetic_energy", (q, qd), parameters=parameters)

    def potential_energy(self, q: Matrix, **settings: Unpack[Settings]) -> Matrix:
        return self._call("potential_energy", (q,), **settings)

    # Markers, constraints and contacts

    def marker(
        self, target: Target, q: Matrix, qd: Matrix = None, **settings: Unpack[Settings]
    ) -> MarkerState:
        index, state = self._library.targets.index(target), (q, self._or_zeros(qd))
        if index >= self._library.manifest.link_count:
            results = self._call(kernel := f"marker_{index}", state, **settings)
            names = [p.name for p in self._functions.parameters(kernel) if p.is_output]
            quantities = results if len(names) > 1 else [results]
            return MarkerState(**dict(zip(names, quantities, strict=True)))
        at = index, None
        T = self._call("forward_kinematics", (q,), None, at, **settings)
        J = self._call("jacobian", (q,), None, at, **settings)
        twist = self._call("forward_velocity_kinematics", state, None, at, **settings)
        return MarkerState(
            position=T[:3, 3],
            velocity=twist[3:],
            position_jacobian=J[3:, :],
            rotation=T[:3, :3],
            angular_velocity=twist[:3],
            angular_velocity_local=T[:3, :3].T @ twist[:3],
            rotation_jacobian=J[:3, :],
        )

    def aux_rates(
        self, q: Matrix, qd: Matrix, loads: Loads = None, **settings: Unpack[Settings]
    ) -> Matrix:
        return self._call("aux_rates", (q, qd), loads, **settings)

    def constraints(
        self, q: Matrix, qd: Matrix = None, **settings: Unpack[Settings]
    ) -> ConstraintState:
        terms = self._call("constraint_equations", (q, self._or_zeros(qd)), **settings)
        return ConstraintState(*terms[: len(ConstraintState._fields)])

    def constraint_forces(
        self,
        q: Matrix,
        qd: Matrix,
        forces: Matrix,
        loads: Loads = None,
        **settings: Unpack[Settings],
    ) -> ConstraintForces:
        arguments = q, qd, forces
        return ConstraintForces(*self._call("constraint_forces", arguments, loads, **settings))

    def contact_dynamics(
        self,
        q: Matrix,
        qd: Matrix,
        forces: Matrix,
        active: Matrix,
        loads: Loads = None,
        **settings: Unpack[Settings],
    ) -> Matrix:
        return self._call("contact_dynamics", (q, qd, forces, active), loads, **settings)

    def impact(
        self,
        q: Matrix,
        qd: Matrix,
        active: Matrix,
        restitution: Matrix = 0,
        **settings: Unpack[Settings],
    ) -> Matrix:
        return self._call("impact", (q, qd, active, restitution), **settings)

    # Motion over time

    def step(
        self,
        q: Matrix,
        qd: Matrix,
        forces: Matrix,
        dt: Matrix,
        loads: Loads = None,
        *,
        controls: Matrix = None,
        method: str = "auto",
        **settings: Unpack[Settings],
    ) -> Matrix:
        robot: Any = self  # These two read only its description.
        method, held = steps.method_name(robot, method), steps.held_inputs(robot, forces, controls)
        if method == "implicit":
            raise ValueError(
                "the implicit step, which flexible bodies take by default, has no CasADi form: "
                f'{_ITERATES}Pass method="rk4", or give right_hand_side to casadi.integrator'
            )
        if soft := [word for part, word in _SOFT.items() if getattr(self._scene, part, ())]:
            raise ModelError(
                f'a step of robot "{robot.name}" has no CasADi form: for its {" and ".join(soft)} '
                f"{_ITERATES}Integrate forward_dynamics, which leaves soft constraints out, or "
                "contact_dynamics with rigid contacts"
            )
        state = self._call(f"step_{method}", (q, qd, *held, dt), loads, **settings)
        return state[: 3 if robot.aux_count else 2]

    def right_hand_side(
        self, forces: Matrix = None, loads: Any = None, *, parameters: Parameters = None
    ) -> Callable[[Matrix, Matrix], Matrix]:
        """f(t, y), the rate of the y that joins q, qd and aux: an ODE for acados or collocation.

        `forces` and `loads` may be functions of (t, q, qd).
        """
        Q, G = self.position_count, self.generalized_count
        aux_count = len(self._library.manifest.aux)
        loads = list(loads) if isinstance(loads, Iterator) else loads

        def slope(t: Matrix, y: Matrix) -> Matrix:
            y = column(y, "y, which joins q, qd and aux,", Q + G + aux_count)
            q, qd, aux = ca.vertsplit(y, [0, Q, Q + G, Q + G + aux_count])
            efforts, acting = (x(t, q, qd) if callable(x) else x for x in (forces, loads))
            settings = Settings(parameters=parameters, aux=aux if aux_count else None, time=t)
            rates = [
                self._call("position_rates", (q, qd)),
                self.forward_dynamics(q, qd, self._or_zeros(efforts), acting, **settings),
            ]
            if aux_count:
                rates.append(self.aux_rates(q, qd, acting, **settings))
            return stacked(rates)

        return slope

    def _or_zeros(self, rates: Matrix) -> Matrix:
        return ca.DM.zeros(self.generalized_count) if rates is None else rates
