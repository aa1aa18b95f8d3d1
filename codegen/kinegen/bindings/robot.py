"""`KernelMethods` on the arrays of JAX or PyTorch: checks a call's arguments, and runs its kernel.

`torch.compile` reads this code, so whatever is not an operation on arrays is left to `call_specs`.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from kinegen.bindings import call_specs
from kinegen.bindings.call_specs import Operand
from kinegen_runtime import MarkerState, Robot
from kinegen_runtime.mechanism import calls, mocap_poses, plans
from kinegen_runtime.mechanism.functions import TracedFunction, flattened
from kinegen_runtime.mechanism.methods import KernelMethods, refuse_out
from kinegen_runtime.native.arguments import Parameters, Target, Tool, listed_loads, listed_targets
from kinegen_runtime.native.broadcasting import refuse_ambiguous
from kinegen_runtime.native.poses import one_pose
from kinegen_runtime.package.functions import FunctionArgument
from kinegen_runtime.package.own_step import DIVERGED, advance_kernels, own_timestep
from kinegen_runtime.simulation.advance import Advanced
from kinegen_runtime.solvers.equations import check_count

#: One of the library's, or anything that can be made one.
Array: TypeAlias = Any

#: Stands for an argument that was left out, and is zero.
_ZEROS = object()
#: The methods that describe the model, which the robot answers, as it does for its properties.
_DESCRIBING = "link_id", "marker_id", "position_slice", "velocity_slice"
#: Those that give a configuration.
_POSITIONS = "neutral", "random_configuration", "keyframe"
#: What to do in place of some of the others.
_INSTEAD = {
    "simulate": "repeat step or advance, in a loop or in a scan",
    "set_parameters": "pass parameters= to each call",
    "set_payload": "pass the link's inertia as parameters= to each call",
    "set_gravity": "set it on the robot beforehand",
    "set_base_frame": "set it on the robot beforehand",
    "load_buffer": "pass a list of loads",
}


class BoundRobot(KernelMethods[Array, Array], abc.ABC):
    """Each method is that of `Robot`, but gives a pose as a 4x4 matrix and NaN for a row that
    fails. None takes `out`.
    """

    def __init__(self, robot: Robot) -> None:
        if not isinstance(robot, Robot):
            raise TypeError(f"expected a Robot from kinegen.build, not {type(robot).__name__}")
        self._robot, self._key = robot.fork(), call_specs.register(robot)
        self._has_time, self._has_aux = calls.manifest(robot).has_time, robot.aux_count > 0
        self._timestep, self._has_drives = robot.timestep, calls.manifest(robot).has_drives
        self._has_activations = bool(calls.manifest(robot).activations)
        self._model = calls.manifest(robot)
        self._by_row = {n: x for n, x in robot.parameters.items() if not isinstance(x, float)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._robot,)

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

    def function(self, name: str) -> TracedFunction:
        """As `Robot.function`. The library gives its derivatives."""
        function = TracedFunction(self, self._model, name)
        if not function.record.arguments:
            raise ValueError(f'the function "{name}" has no argument: call it on the robot itself')
        return function

    def advance(
        self,
        q: Array,
        qd: Array,
        controls: Array = None,
        steps: int = 1,
        aux: Array = None,
        mocap: Array = None,
        *,
        forces: Array = None,
        loads: Any = None,
        time: Array = 0,
        parameters: Parameters = None,
        out: object = None,
    ) -> Advanced[Array]:
        """As `Robot.advance`. Each step is a call of its own, whose state the gradient keeps."""
        check_count("steps", steps)
        if self._timestep is None and controls is not None and controls.shape[-1:] == (0,):
            controls = None
        (earlier, last), dt = advance_kernels(self._model), own_timestep(self._model)
        held = *self._held(forces, controls), dt
        if mocap is not None:
            mocap = mocap_poses.flat(self._model, self._floats(mocap, "mocap"))
        if self._has_time:
            time = self._floats(time, "time", takes_integers=True)

        def step(k: Array, state: Any, kernel: str = earlier) -> Any:
            arguments, now = (*state[:2], *held), time + k * dt if self._has_time else 0
            return self._call(kernel, arguments, parameters, out, loads, state[2], now, mocap=mocap)

        state = q, self._or_zeros(qd), aux
        if steps > 1:  # The first step gives the state its shape and type.
            state = self._repeated(1, steps - 1, step, step(0, state))
        results = step(steps - 1, state, last)
        # A failed step gives NaN, which fails every later one.
        squares: Array = sum((x * x).sum(-1) for x in results)
        diverged = ~(squares < DIVERGED**2)
        q, qd, aux, *sensed = (self._where(diverged[..., None], math.nan, x) for x in results)
        return Advanced(q, qd, aux, sensed[0] if sensed else q[..., :0], diverged)

    # What differs between the libraries

    @abc.abstractmethod
    def _is_own(self, value: object) -> bool:
        """Whether it is an array of the library."""

    @abc.abstractmethod
    def _floats(self, value: Array, name: str, *, takes_integers: bool = False) -> Array:
        """An array of float32 or float64 on the CPU."""

    @abc.abstractmethod
    def _typed(self, first: Array, deciding: list[Array]) -> Array:
        """The first operand in the type of the results: the widest of these, or the default."""

    @abc.abstractmethod
    def _where(self, condition: Array, first: float, second: Array) -> Array: ...

    @abc.abstractmethod
    def _integers(self, array: Array) -> Array: ...

    @abc.abstractmethod
    def _run(self, spec: str, operands: list[Array]) -> list[Array]:
        """Each operand and result has its entries along the last axis."""

    def _repeated(self, start: int, stop: int, step: Callable[..., Any], state: Any) -> Any:
        """The state after step(k, state) for each k in range(start, stop)."""
        for k in range(start, stop):
            state = step(k, state)
        return state

    def _prepared(self, *fields: Any) -> Any:
        return call_specs.prepared(*fields)

    # What `KernelMethods` needs

    def _entries(self, argument: FunctionArgument, value: Array) -> Array:
        takes_integers = argument.name == "active" or not argument.shape
        return flattened(
            argument, self._floats(value, argument.name, takes_integers=takes_integers)
        )

    def _or_zeros(self, tangent: Array) -> Array:
        return _ZEROS if tangent is None else tangent

    def _call_at(self, kernel: str, arguments: Any, target: Target, tool: Tool, *rest: Any) -> Any:
        if target is None:
            raise TypeError("a target is a name or an id, not NoneType")
        entries = None if tool is None else tuple(one_pose(tool, "tool").ravel().tolist())
        return self._call(kernel, arguments, *rest, target=target, tool=entries)

    def _call_listing(self, kernel: str, arguments: Any, targets: Any, *rest: Any) -> Any:
        return self._call(kernel, arguments, *rest, target=listed_targets(targets))

    def _marker(self, target: Target, *given: Any) -> MarkerState:
        q, qd, aux, parameters, out = given
        if (index := call_specs.target_index(self._key, target)) < self._robot.link_count:
            raise ValueError(
                f"{target!r} is a link: use forward_kinematics, forward_velocity_kinematics "
                "and jacobian"
            )
        kernel = calls.kernel(self._robot, f"marker_{index}").description
        results = self._call(kernel.name, (q, qd), parameters, out, aux=aux)
        return MarkerState._of(kernel.outputs, results)

    def _query(self, kernel: str, arguments: Any, mocap: Array, *rest: Any) -> Any:
        """A row that fails collides, and its pair is -1."""
        if mocap is not None:
            mocap = mocap_poses.flat(self._model, self._floats(mocap, "mocap"))
        results = self._call(kernel, arguments, *rest, mocap=mocap)
        if not isinstance(results, tuple):
            return ~(results < 1)
        distance, gradient, pair, points = results
        return distance, gradient, self._integers(self._where(~(pair >= 0), -1.0, pair)), points

    def _activating(self, controls: Array) -> tuple[Array, ...]:
        return (self._or_zeros(controls),) if self._has_activations else ()

    def _held(self, forces: Array, controls: Array) -> list[Array]:
        has_controls = self._timestep is not None
        if controls is not None and not has_controls:
            raise ValueError("this robot has no actuators to take controls: give efforts as forces")
        return [self._or_zeros(x) for x in (forces, controls)[: 1 + has_controls]]

    def _accelerations(self, *given: Any) -> Any:
        q, qd, forces, controls, loads, dt, aux, time, parameters, out = given
        inputs = self._held(forces, controls)
        if self._timestep is not None:
            inputs.append(self._timestep if dt is None else dt)
        kernel = "accelerations" if self._has_drives else "forward_dynamics"
        return self._call(kernel, (q, qd, *inputs), parameters, out, loads, aux, time)

    def _step(self, *given: Any) -> Any:
        q, qd, (forces, controls, active), dt, loads, method, aux, time, parameters, out = given
        kernel, held = f"step_{method}", self._held(forces, controls)
        if active is not None:
            kernel, held = f"contact_{kernel}", [held[0], self._or_zeros(controls), active]
        state = self._call(kernel, (q, qd, *held, dt), parameters, out, loads, aux, time)
        return state if self._has_aux else state[:2]

    def _call(
        self,
        kernel: str,
        arguments: tuple[Array, ...],
        parameters: Parameters,
        out: object,
        loads: Any = None,
        aux: Array = None,
        time: Array = 0,
        *,
        mocap: Array = None,
        target: Any = None,
        tool: tuple[float, ...] | None = None,
    ) -> Any:
        refuse_out(out)
        if not (parameters is None or isinstance(parameters, Mapping)):
            kind = type(parameters).__name__
            raise TypeError(f"give the parameters as a dict by name, not {kind}")
        parameters = {**self._by_row, **(parameters or {})}
        settings = {name: x for name, x in (("aux", aux), ("mocap", mocap)) if x is not None}
        if self._has_time and not (type(time) is int and time == 0):
            settings["time"] = time
        patterns, vectors = ((), []) if loads is None else self._loads(loads)
        is_given = tuple(x is not _ZEROS for x in arguments)
        spec, described, shapes = self._prepared(
            self._key, kernel, is_given, tuple(parameters), tuple(settings), patterns, target, tool
        )
        given = [x for x in arguments if x is not _ZEROS]
        values = [*given, *parameters.values(), *settings.values(), *vectors]
        operands, deciding = [], []
        lead: tuple[int, ...] = ()
        for value, fields in zip(values, described, strict=True):
            operand = Operand(*fields)
            operands.append(rows := self._rows(value, operand))
            if len(operands) > len(given) and operand.name not in ("aux", "time"):
                states = [tuple(x.shape[:-1]) for x in operands[: len(given)]]
                refuse_ambiguous(operand.name, tuple(rows.shape[:-1]), states)
            lead = _broadcast(lead, tuple(rows.shape[:-1]), operand.name)
            is_state = len(operands) <= len(given) and not (operand.is_number or operand.is_flags)
            if is_state and self._is_own(value):
                deciding.append(rows)
        operands[0] = self._typed(operands[0], deciding)
        results = [
            rows if len(shape) == 1 else rows.reshape((*lead, *shape))
            for rows, shape in zip(self._run(spec, operands), shapes, strict=True)
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def _loads(self, loads: Any) -> tuple[tuple[call_specs.LoadPattern, ...], list[Array]]:
        loads = listed_loads(loads, is_array=self._is_own(loads))
        vectors = [vector for load in loads for _, _, vector in plans.load_vectors(load)]
        return tuple(call_specs.load_pattern(self._key, load) for load in loads), vectors

    def _rows(self, value: Array, operand: Operand) -> Array:
        takes_integers = operand.is_number or operand.is_flags
        array = self._floats(value, operand.name, takes_integers=takes_integers)
        if operand.is_inertia:  # A sum, so that its gradient fails too.
            array = array + self._where(array < 0, math.nan, 0.0)
        if operand.is_number:
            return array[..., None]
        if array.ndim == 0 or array.shape[-1] != operand.size:
            raise ValueError(
                f"{operand.name} must have {operand.size} entries in its last dimension, "
                f"but its shape is {tuple(array.shape)}"
            )
        return array


def _broadcast(lead: tuple[int, ...], own: tuple[int, ...], name: str) -> tuple[int, ...]:
    longer, shorter = (lead, own) if len(lead) >= len(own) else (own, lead)
    joined = list(longer)
    for i in range(-len(shorter), 0):
        if joined[i] == 1:
            joined[i] = shorter[i]
        elif shorter[i] != 1 and shorter[i] != joined[i]:
            raise ValueError(
                f"the leading dimensions do not broadcast: {name} has {own}, and the arrays "
                f"before it {lead}"
            )
    return tuple(joined)
