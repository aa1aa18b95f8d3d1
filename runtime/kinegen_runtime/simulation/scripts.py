"""Records a step with its compiled controllers as a `Script`, which the C core runs as one kernel.

Nothing is compiled for this: it calls the kernels of the functions and of the robot, on lanes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from kinegen_runtime.native.library import Kernel, Library
from kinegen_runtime.native.script import MEMORY, Script
from kinegen_runtime.package import integrators
from kinegen_runtime.package.functions import FunctionRecord
from kinegen_runtime.package.manifest import Kernel as KernelRecord
from kinegen_runtime.package.settings import Setting
from kinegen_runtime.package.signature import Parameter, Role
from kinegen_runtime.simulation.stages import Stages

#: The input with the time at the step's start. A robot's settings have it only if the model does.
CLOCK = "clock"


class Law(NamedTuple):
    """A function that gives one of a step's inputs."""

    name: str
    kernel: Kernel
    record: FunctionRecord
    bound: tuple[str, ...]
    #: Whether its result is held: a part of the state, which changes in the steps where it is due.
    is_held: bool
    #: The part of its settings that takes the run's mocap poses, if any.
    mocap: Setting | None

    @property
    def constants(self) -> str:
        """The input with its robot's settings, and then its bound arguments in order."""
        return f"the bound arguments of {self.name}"

    @property
    def due(self) -> str:
        return f"{self.name} is due"


class Place(NamedTuple):
    """Some entries of one of the script's arrays, or of its memory."""

    array: int
    start: int
    size: int

    def part(self, start: int, size: int) -> Place:
        return Place(self.array, self.start + start, size)


class Operation(NamedTuple):
    """A `kinegen_operation`."""

    kernel: Kernel | None
    places: Sequence[Place | None]
    scale: float = 0
    dt_scale: float = 0
    condition: Place | None = None
    checks_result: bool = False


@lru_cache(maxsize=16)
def closed_loop(library: Library, step: str, laws: tuple[Law, ...]) -> Script:
    """It has the arrays of the step's kernel and of the laws. A held input is an output too."""
    return _Recorder(library, step, laws).script()


class _Recorder(Stages[Place]):
    def __init__(self, library: Library, step: str, laws: tuple[Law, ...]) -> None:
        super().__init__(library, step.removeprefix("step_"))
        self.step, self.laws, self.memory = library.kernel(step), laws, 0
        self.operations: list[Operation] = []
        own = self.step.description.parameters
        inputs, outputs = [p for p in own if not p.is_output], [p for p in own if p.is_output]
        inputs.append(Parameter(CLOCK, shape=(1,)))
        for law in laws:
            sizes = (x.size for x in law.record.arguments if x.name in law.bound)
            size = law.kernel.description.parameters[0].size + sum(sizes)
            inputs.append(Parameter(law.constants, shape=(size,)))
            if law.is_held:
                inputs.append(Parameter(law.due, shape=(1,)))
                result = Parameter(f"{law.name}_next", shape=(law.record.result_size,))
                outputs.append(replace(result, is_output=True, advances=law.name))
        self.parameters = *inputs, *outputs
        arrays = enumerate(p for p in self.parameters if p.role != Role.LOADS)
        self.places = places = {p.name: Place(i, 0, p.size) for i, p in arrays}
        places |= {x.name: places["settings"].part(x.start, x.size) for x in self.model.settings}
        # A model without a scene has no controls, and so its step has no such array.
        self.inputs = {x: places.get(x, self._memory(0)) for x in ("forces", "controls", "dt")}

    def script(self) -> Script:
        start = {name: self.places[name] for name in ("q", "qd", "aux")}
        for law in self.laws:
            if law.is_held:
                self._evaluate(law, start, self.places[CLOCK], self.places[law.due])
                self.copy(self.places[f"{law.name}_next"], self.places[law.name])
        if self.method == "rk4" and not all(law.is_held for law in self.laws):
            integrators.rk4(self, start, {name: self.places[f"{name}_next"] for name in start})
        else:  # The other methods have one stage, at the start.
            self.control(start, 0)
            arrays = (p for p in self.step.description.parameters if p.role != Role.LOADS)
            self.operations.append(Operation(self.step, [self.places[p.name] for p in arrays]))
        step = self.step.description
        record = KernelRecord(step.family, self.parameters, step.variant)
        kernel = Kernel(record, self.model, self.library.coordinates)
        return Script(kernel, self.operations, self.places["dt"], self.memory)

    def allocate(self, name: str, like: Place) -> Place:
        return self._memory(like.size)

    def combine(
        self,
        out: Place,
        start: Place | None,
        x: Place | None,
        scale: float = 0,
        dt_scale: float = 0,
    ) -> None:
        if out.size:
            self.operations.append(Operation(None, (out, start, x), scale, dt_scale))

    def call(
        self,
        kernel: str,
        inputs: Mapping[str, Place],
        outputs: Sequence[Place],
        fraction: float = 0,
    ) -> None:
        callee, settings, layout = (
            self.library.kernel(kernel),
            self.places["settings"],
            self.model.settings,
        )
        if fraction and (layout.aux.size or layout.time.size):
            self.copy(settings := self.allocate("settings", settings), self.places["settings"])
            self.copy(settings.part(layout.aux.start, layout.aux.size), inputs["aux"])
            self._write_time(settings.part(layout.time.start, layout.time.size), fraction)
        arguments = (inputs[p.name] for p in callee.description.arguments)
        self.operations.append(Operation(callee, [settings, *arguments, *outputs]))

    def control(self, state: Mapping[str, Place], fraction: float) -> None:
        for law in self.laws:
            if not law.is_held:
                time = self.places[CLOCK]
                if fraction and any(x.name == "time" for x in law.record.arguments):
                    self._write_time(time := self._memory(1), fraction)
                self._evaluate(law, state, time)

    def check_bounded(self, state: Mapping[str, Place]) -> None:
        """The rollout checks the state after each step."""

    def _evaluate(
        self, law: Law, state: Mapping[str, Place], time: Place, condition: Place | None = None
    ) -> None:
        constants, given = self.places[law.constants], {**state, "time": time}
        places = [constants.part(0, end := law.kernel.description.parameters[0].size)]
        if law.mocap:
            self.copy(constants.part(law.mocap.start, law.mocap.size), self.places["mocap"])
        for argument in law.record.arguments:
            if argument.name in law.bound:
                given[argument.name] = constants.part(end, argument.size)
                end += argument.size
            places.append(given[argument.name])
        places.append(self.places[law.name])
        self.operations.append(
            Operation(law.kernel, places, condition=condition, checks_result=True)
        )

    def _write_time(self, out: Place, fraction: float) -> None:
        self.combine(out, self.places[CLOCK], self.places["dt"], scale=fraction)

    def _memory(self, size: int) -> Place:
        self.memory += size
        return Place(MEMORY, self.memory - size, size)
