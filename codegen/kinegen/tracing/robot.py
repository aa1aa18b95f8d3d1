"""The robot that a user's function is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kinegen.derive.functions.calls import signature
from kinegen.derive.tree.tree import Tree
from kinegen.model.functions import Fact, Query, QueryLoad
from kinegen.model.parameter_symbol import ParameterSymbol
from kinegen.model.parameters import Parameter
from kinegen.tracing.matrices import Matrix, as_matrix, column, shaped
from kinegen.tracing.poses import SymbolicPose
from kinegen.tracing.tape import Tape
from kinegen_runtime import MarkerState, Robot
from kinegen_runtime.mechanism import mocap_poses
from kinegen_runtime.mechanism.facts import Facts, ManifestFacts, as_text, read
from kinegen_runtime.mechanism.methods import KernelMethods, refuse_out
from kinegen_runtime.native.arguments import Parameters, Target, listed_loads, listed_targets
from kinegen_runtime.native.parameters import refuse_unknown
from kinegen_runtime.package import catalog
from kinegen_runtime.package.abi import Quantity
from kinegen_runtime.package.manifest import Manifest
from kinegen_runtime.simulation import steps


class SymbolicRobot(KernelMethods[Any, SymbolicPose]):
    """The methods of `Robot` for one state. They give SymPy's matrices of opaque symbols."""

    def __init__(self, tree: Tree, model: Manifest, tape: Tape) -> None:
        self._tree, self._tape, self._description = tree, tape, ManifestFacts(model)
        self._library = self._description._library
        self._kernels = {kernel.name: kernel for kernel in catalog.kernels(model)}
        #: What the function has read of the description, which later changes must not outdate.
        self._facts: dict[object, Fact] = {}

    def __repr__(self) -> str:
        return f"<Robot {self.name!r} of symbols>"

    def __getattr__(self, name: str) -> Any:
        if name in ("position_count", "generalized_count") or isinstance(
            vars(Facts).get(name), property
        ):
            return self._fact(name, None)
        if name in ("position_slice", "velocity_slice", "neutral", "keyframe"):
            return lambda *given, **named: self._fact(name, (*given, *named.values()))
        if name.startswith("_") or not hasattr(Robot, name):
            raise AttributeError(f"a robot has no attribute {name!r}")
        reason = "call it on the robot that kinegen.build gives, and pass its result as an argument"
        if name.endswith("_derivatives"):
            reason = "the compiled function has derivatives of its own"
        elif name == "function":
            reason = "call the other Python function itself, with this robot"
        raise AttributeError(f"{name} is not offered within a function: {reason}")

    def link_id(self, name: str) -> str:
        """The name stands for it, since a later link changes the ids of markers."""
        return self._name(name, Quantity(0))

    marker_id = link_id

    @property
    def parameters(self) -> dict[str, Any]:
        """The symbol of each run-time parameter, by name."""
        return {
            name: ParameterSymbol(Parameter(name, x)) for name, x in self._tree.parameters.items()
        }

    @property
    def total_mass(self) -> Any:
        return self._call("total_mass", ())

    def regressor(self, q: Any, qd: Any, qdd: Any) -> Any:
        return self._call("regressor", (q, qd, qdd))

    def _fact(self, member: str, arguments: tuple[Any, ...] | None) -> Any:
        value = read(self._description, member, arguments)
        self._facts[member, arguments] = Fact(member, arguments, as_text(value))
        return as_matrix(value, member) if isinstance(value, np.ndarray) else value

    def _call_at(self, kernel: str, arguments: Any, target: Target, tool: Any, *rest: Any) -> Any:
        result = self._call(kernel, arguments, *rest, targets=[target], tool=tool)
        return SymbolicPose(result) if kernel == "forward_kinematics" else result

    def _call_listing(self, kernel: str, arguments: Any, targets: Any, *rest: Any) -> Any:
        targets = listed_targets(targets)
        if kernel == "forward_kinematics_list":  # Each of these has an analytical Jacobian.
            return [
                self._call("forward_kinematics", arguments, *rest, targets=[x]) for x in targets
            ]
        mass, bias, poses, *others = self._call(kernel, arguments, *rest, targets=targets)
        return mass, bias, self._pose(poses), *others

    def _call(
        self,
        kernel: str,
        arguments: Sequence[Any],
        parameters: Parameters = None,
        out: object = None,
        loads: Any = None,
        aux: Any = None,
        time: Any = 0,
        *,
        targets: Sequence[Target] = (),
        tool: Any = None,
        mocap: Any = None,
    ) -> Any:
        """The kernel's one result, or a tuple of them."""
        refuse_out(out)
        if kernel not in self._kernels:
            raise catalog.absent_kernel(self._library.manifest, kernel)
        family, variant = self._kernels[kernel]
        declared = signature(self._tree, family.name, variant)
        inputs = zip((p for p in declared if p.is_argument), arguments, strict=True)
        outputs = [p.for_targets(len(targets)) for p in declared if p.is_output]
        frame = None if tool is None else SymbolicPose.of(tool, "tool")
        query = Query(
            family.name,
            tuple(self._operands(value, p.name, p.size) for p, value in inputs),
            sum(output.size for output in outputs),
            (self._library.targets.names[int(variant[0])],) if family.name == "marker" else variant,
            tuple(self._name(target, Quantity.POSITION) for target in targets),
            self._tape.operands([*frame.rotation, *frame.translation]) if frame else (),
            tuple(map(self._load, [] if loads is None else listed_loads(loads, is_array=False))),
            () if aux is None else self._operands(aux, "aux", self.aux_count),
            self._operands(time, "time", 1),
            self._parameters({} if parameters is None else parameters),
            tuple(output.name for output in outputs),
            () if mocap is None else self._mocap(mocap),
        )
        entries = iter(self._tape.ask(query))
        results = tuple(shaped([next(entries) for _ in range(p.size)], p.shape) for p in outputs)
        return results if len(results) > 1 else results[0]

    def _query(self, kernel: str, arguments: Any, mocap: Any, *rest: Any) -> Any:
        """A flag is a condition, and the ids of shapes are symbols."""
        results = self._call(kernel, arguments, *rest, mocap=mocap)
        return results if isinstance(results, tuple) else results > 0

    def _mocap(self, poses: Any) -> tuple[int, ...]:
        rows = np.array(as_matrix(poses, "mocap").tolist(), dtype=object)
        flat = mocap_poses.flat(self._library.manifest, rows.T if rows.shape[1] == 1 else rows)
        return self._tape.operands(flat)

    def _operands(self, value: Any, name: str, size: int) -> tuple[int, ...]:
        return self._tape.operands(column(value, name, size))

    def _name(self, target: Target, needs: Quantity, user: str = "kinematics") -> str:
        known = self._library.targets
        return str(known.names[known.providing(target, needs, user)])

    def _load(self, load: Any) -> QueryLoad:
        target, needs, kind, torque, force, point = load._record()
        name = self._name(target, Quantity.among(needs), type(load).__name__)
        vectors = self._operands(torque, "torque", 3), self._operands(force, "force", 3)
        return QueryLoad(name, kind, *vectors, point)

    def _parameters(self, given: Mapping[str, Any]) -> tuple[tuple[str, int], ...]:
        refuse_unknown(given, self._tree.parameters)
        return tuple((name, *self._operands(x, f'"{name}"', 1)) for name, x in given.items())  # type: ignore[misc]

    def _marker(self, target: Target, *given: Any) -> MarkerState:
        q, qd, aux, parameters, out = given
        index = self._library.targets.index(target)
        if index >= self._library.manifest.link_count:
            outputs = [p for p in signature(self._tree, "marker", (index,)) if p.is_output]
            return MarkerState._of(
                outputs, self._call(f"marker_{index}", (q, qd), parameters, out, aux=aux)
            )
        pose = self.forward_kinematics(q, index, parameters=parameters, out=out)
        J = self.jacobian(q, index, parameters=parameters)
        twist = self.forward_velocity_kinematics(q, qd, index, parameters=parameters)
        return MarkerState._of_link(pose.translation, pose.rotation, twist, J)

    def _accelerations(self, *given: Any) -> Any:
        robot: Any = self  # It reads only the description, and calls a kernel.
        return steps.accelerations(robot, *given)

    def _step(self, *given: Any) -> Any:
        q, qd, inputs, dt, loads, method, aux, time, parameters, out = given
        robot: Any = self  # It reads only the description.
        kernel, held = steps.step_call(robot, method, *inputs)
        if kernel == steps.IMPLICIT:
            raise ValueError('a function can take only explicit steps: pass method="rk4"')
        state = self._call(kernel, (q, qd, *held, dt), parameters, out, loads, aux, time)
        return state[: 3 if self.aux_count else 2]

    def _pose(self, matrix: Any) -> Any:
        return [*map(SymbolicPose, matrix)] if isinstance(matrix, list) else SymbolicPose(matrix)

    def _activating(self, controls: Any) -> tuple[Any, ...]:
        if not self._library.manifest.activations:
            return ()
        return (Matrix.zeros(self.control_count, 1) if controls is None else controls,)

    def _or_zeros(self, tangent: Any) -> Any:
        return Matrix.zeros(self.generalized_count, 1) if tangent is None else tangent
