"""`CasadiRobot`: the methods of `Robot`, on CasADi's matrices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import casadi as ca

from kinegen.casadi_backend.arguments import column, stacked
from kinegen.casadi_backend.calls import CasadiCalls, Matrix
from kinegen_runtime import MarkerState, ModelError, Robot
from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.functions import TracedFunction
from kinegen_runtime.mechanism.methods import KernelMethods
from kinegen_runtime.native.arguments import Parameters, Target
from kinegen_runtime.package.functions import FunctionArgument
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


class CasadiRobot(CasadiCalls, KernelMethods[Matrix, Matrix]):
    """A model whose methods give CasADi expressions. `kinegen.for_casadi` makes one.

    Each method is that of `Robot` for one state. It returns SX or MX if an argument is, and
    otherwise DM. A vector is a column, a pose is a 4x4 matrix, and an array with three dimensions
    is a list of matrices. None takes `out`.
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

    def regressor(
        self, q: Matrix, qd: Matrix, qdd: Matrix, *, parameters: Parameters = None
    ) -> Matrix:
        """The (G, P) matrix that takes the inertial parameters to rigid-body inverse dynamics."""
        return self._call("regressor", (q, qd, qdd), parameters)

    def function(self, name: str) -> TracedFunction:
        """As `Robot.function`. `casadi.jacobian` gives its derivatives."""
        return TracedFunction(self, self._library.manifest, name)

    def _entries(self, argument: FunctionArgument, value: Matrix) -> Matrix:
        if len(argument.shape) == 2:
            matrix = value if isinstance(value, ca.SX | ca.MX) else ca.DM(value)
            if matrix.shape != argument.shape:
                raise ValueError(
                    f"{argument.name} must have shape {argument.shape}, not {matrix.shape}"
                )
            value = ca.vec(matrix.T)
        return column(value, argument.name, argument.size)

    @property
    def total_mass(self) -> float:
        return float(self._call("total_mass", ()))

    def _marker(self, target: Target, *given: Any) -> MarkerState:
        q, qd, aux, parameters, out = given
        index = self._library.targets.index(target)
        if index >= self._library.manifest.link_count:
            kernel = f"marker_{index}"
            outputs = [p for p in self._functions.parameters(kernel) if p.is_output]
            return MarkerState._of(outputs, self._call(kernel, (q, qd), parameters, out, aux=aux))
        T = self._call_at("forward_kinematics", (q,), index, None, parameters, out)
        J = self._call_at("jacobian", (q,), index, None, parameters, out)
        twist = self._call_at("forward_velocity_kinematics", (q, qd), index, None, parameters, out)
        return MarkerState._of_link(T[:3, 3], T[:3, :3], twist, J)

    def _query(self, kernel: str, *given: Any) -> NoReturn:
        raise ModelError(
            f"{kernel} has no CasADi form: it searches the pairs of shapes, which an expression "
            "cannot. Write the distances of a few spheres with forward_kinematics"
        )

    def _refuse_soft(self, what: str) -> None:
        if soft := [word for part, word in _SOFT.items() if getattr(self._scene, part, ())]:
            raise ModelError(
                f'{what} of robot "{self._library.manifest.name}" has no CasADi form: for its '
                f"{' and '.join(soft)} {_ITERATES}Integrate forward_dynamics, which leaves soft "
                "constraints out, or contact_dynamics with rigid contacts"
            )

    def _accelerations(self, *given: Any) -> Matrix:
        self._refuse_soft("the acceleration")
        robot: Any = self  # It reads only the description, and calls a kernel.
        return steps.accelerations(robot, *given)

    def _step(self, *given: Any) -> Matrix:
        q, qd, inputs, dt, loads, method, aux, time, parameters, out = given
        robot: Any = self  # It reads only the description.
        kernel, held = steps.step_call(robot, method, *inputs)
        if kernel == steps.IMPLICIT:
            raise ValueError(
                "the implicit step, which flexible bodies take by default, has no CasADi form: "
                f'{_ITERATES}Pass method="rk4", or give right_hand_side to casadi.integrator'
            )
        self._refuse_soft("a step")
        if self.constraint_names:
            raise ModelError(
                f"a step with the constraints {listing(self.constraint_names)} has no CasADi form: "
                f"{_ITERATES}Integrate forward_dynamics or right_hand_side, and give the equations "
                "of constraints() to your solver"
            )
        state = self._call(kernel, (q, qd, *held, dt), parameters, out, loads, aux, time)
        return state[: 3 if robot.aux_count else 2]

    def right_hand_side(
        self,
        forces: Matrix = None,
        loads: Any = None,
        *,
        controls: Matrix = None,
        parameters: Parameters = None,
    ) -> Callable[[Matrix, Matrix], Matrix]:
        """f(t, y), the rate of the y that joins q, qd and aux: an ODE for acados or collocation.

        `forces`, `loads` and `controls` may be functions of (t, q, qd).
        """
        Q, G = self.position_count, self.generalized_count
        aux_count = len(self._library.manifest.aux)
        loads = list(loads) if isinstance(loads, Iterator) else loads

        def slope(t: Matrix, y: Matrix) -> Matrix:
            y = column(y, "y, which joins q, qd and aux,", Q + G + aux_count)
            q, qd, aux = ca.vertsplit(y, [0, Q, Q + G, Q + G + aux_count])
            inputs = forces, controls, loads
            efforts, commands, acting = (x(t, q, qd) if callable(x) else x for x in inputs)
            settings = {"parameters": parameters, "aux": aux if aux_count else None, "time": t}
            rates = [
                self._call("position_rates", (q, qd)),
                self.accelerations(q, qd, efforts, commands, acting, **settings),
            ]
            if aux_count:
                rates.append(self.aux_rates(q, qd, acting, controls=commands, **settings))
            return stacked(rates)

        return slope

    def _activating(self, controls: Matrix) -> tuple[Matrix, ...]:
        robot: Any = self  # It reads only the description.
        return calls.activating(robot, controls)

    def _or_zeros(self, rates: Matrix) -> Matrix:
        return ca.DM.zeros(self.generalized_count) if rates is None else rates
