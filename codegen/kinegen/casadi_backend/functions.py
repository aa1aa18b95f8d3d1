"""Makes a CasADi function of a kernel."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from kinegen.casadi_backend.replay import Replay
from kinegen.casadi_backend.values import Searches, Value
from kinegen.derive.kernels import programs
from kinegen.derive.tree.tree import Tree
from kinegen.program import statements as st
from kinegen.program.inline import Memory
from kinegen_runtime import ModelError
from kinegen_runtime.package import catalog
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.package.manifest import Manifest
from kinegen_runtime.package.signature import Parameter, Role

#: For each entry of an array: a number to fold in, or None for an input of the function.
Pattern = tuple[float | None, ...]

#: In radians and metres: how far off its closed reference position a loop is tried.
_OFF_REFERENCE = 1e-6


class LoadPattern(NamedTuple):
    target: int
    kind: int
    #: The torque, the force and the point.
    vectors: Pattern


@dataclass(frozen=True)
class Specialization:
    """What a function is made for. Its one input has the patterns' None entries, in order."""

    kernel: str
    #: For each input array of the kernel, the settings first.
    arrays: tuple[Pattern, ...]
    loads: tuple[LoadPattern, ...] = ()
    body: int = 0
    targets: tuple[int, ...] = ()

    @property
    def entries(self) -> list[float | None]:
        patterns = *self.arrays, *(load.vectors for load in self.loads)
        return [entry for pattern in patterns for entry in pattern]


class Functions:
    """Those of one model. Each is derived when it is first asked for."""

    def __init__(self, tree: Tree, model: Manifest, *, singular: bool) -> None:
        self._tree, self._coordinates, self._singular = tree, Coordinates(model.joints), singular
        self.kernels = {kernel.name: kernel for kernel in catalog.kernels(model)}
        self._made: dict[Specialization, Any] = {}

    def parameters(self, kernel: str) -> tuple[Parameter, ...]:
        return programs.program(self._tree, self.kernels[kernel]).parameters

    def __getitem__(self, wanted: Specialization) -> Any:
        """It has an output for each of the kernel's: a column of that array's entries, by rows."""
        if wanted not in self._made:
            self._made[wanted] = self._function(wanted)
        return self._made[wanted]

    def _function(self, wanted: Specialization) -> Any:
        program, rare = self._program(wanted)
        inputs = ca.SX.sym("x", wanted.entries.count(None))
        replay, outputs = self._replayed(program, wanted, inputs.elements(), rare)
        if replay.failure:
            raise replay.failure.error("some joint")
        if replay.conditions:
            holds = ca.logic_all(ca.vcat(replay.conditions) > 0)
            # As a factor, a failure reaches the derivatives too.
            factor = ca.if_else(holds, 1.0, math.nan)
            outputs = [[x if isinstance(x, float) else factor * x for x in xs] for xs in outputs]
        columns = [ca.SX(ca.vcat(values)) if values else ca.SX(0, 1) for values in outputs]
        return ca.Function(wanted.kernel, [inputs], columns, {"cse": True})

    def _program(self, wanted: Specialization) -> tuple[st.Program, Container[st.Unless]]:
        """With the rare branches that this model needs at ordinary states, or with all."""
        kernel = self.kernels[wanted.kernel]
        program = programs.program(self._tree, kernel)
        if not (self._singular or self._rare_branches_taken(program, wanted)):
            return program, ()
        program = programs.program(self._general_tree, kernel)
        if self._singular:
            return program, set(_rare_branches(program))
        return program, self._rare_branches_taken(program, wanted)

    @cached_property
    def _general_tree(self) -> Tree:
        """Where the range space fails it divides by zero, which no mask hides from a gradient."""
        return _GeneralTree(self._tree.model)

    def _rare_branches_taken(self, program: st.Program, wanted: Specialization) -> set[st.Unless]:
        if not any(_rare_branches(program)):
            return set()
        rng, coordinates = np.random.default_rng(0), self._coordinates
        positions = [coordinates.random(rng)]
        if self._tree.constraints:
            off = _OFF_REFERENCE * rng.uniform(-1, 1, len(coordinates.neutral))
            positions.append(coordinates.neutral + off)
        taken: set[st.Unless] = set()
        for q in positions:
            ordinary = self._ordinary_inputs(program, wanted, q.tolist())
            taken |= self._replayed(program, wanted, ordinary, ())[0].taken
        return taken

    def _ordinary_inputs(
        self, program: st.Program, wanted: Specialization, q: list[float]
    ) -> list[float]:
        """At rest, without loads, with the model's own settings, and with every contact active."""
        usual = {Role.SETTINGS: self._tree.settings.layout.defaults, Role.POSITION: q}
        inputs = [
            usual[p.role][i] if p.role in usual else float(p.role == Role.FLAGS)
            for p, pattern in zip(input_arrays(program.parameters), wanted.arrays, strict=True)
            for i, entry in enumerate(pattern)
            if entry is None
        ]
        return inputs + [0.0] * (wanted.entries.count(None) - len(inputs))

    def _replayed(
        self,
        program: st.Program,
        wanted: Specialization,
        inputs: Sequence[Value],
        rare: Container[st.Unless],
    ) -> tuple[Replay, list[list[Value]]]:
        supply = iter(inputs)

        def filled(pattern: Pattern) -> list[Value]:
            return [next(supply) if entry is None else entry for entry in pattern]

        arrays, loads = iter([*map(filled, wanted.arrays)]), []
        for load in wanted.loads:
            x = filled(load.vectors)
            vectors = {"torque": x[:3], "force": x[3:6], "point": x[6:]}
            loads.append({"link_id": load.target, "kind": load.kind, **vectors})
        others = {Role.BODY: wanted.body, Role.LOADS: loads, Role.TARGETS: None}
        arguments: list[Any] = []
        outputs: list[list[Value]] = []
        for parameter in program.parameters:
            if parameter.is_output:
                outputs.append([math.nan] * parameter.for_targets(len(wanted.targets)).size)
                arguments.append(Memory(outputs[-1]))
            elif parameter.role in others:
                arguments.append(others[parameter.role])
            elif parameter.role == Role.POSITION:
                arguments.append(Memory(self._normalized(next(arrays))))
            else:
                arguments.append(Memory(next(arrays)))
        replay = Replay(wanted.targets, rare)
        try:
            replay.call(program, arguments)
        except Searches:
            raise ModelError(
                "this function has no CasADi form: it calls a method that searches, as the "
                "distances and a step with soft constraints do, which an expression cannot"
            ) from None
        return replay, outputs

    def _normalized(self, q: list[Value]) -> list[Value]:
        for start in self._coordinates.quaternion_starts:
            quaternion = q[start : start + 4]
            scale = 1 / ca.sqrt(sum(x * x for x in quaternion))
            q[start : start + 4] = [scale * x for x in quaternion]
        return q


def input_arrays(parameters: Sequence[Parameter]) -> list[Parameter]:
    """Those that `Specialization.arrays` stands for."""
    return [p for p in parameters if p.is_argument or p.role in (Role.SETTINGS, Role.OFFSET)]


class _GeneralTree(Tree):
    tries_range_space = False


def _rare_branches(program: st.Program) -> Iterator[st.Unless]:
    pending = [program]
    for current in pending:
        pending += [callee for callee in current.callees if callee not in pending]
        yield from (s for s in st.walk(current.body) if isinstance(s, st.Unless) and s.is_rare)
