"""Reverse mode: from the gradient of a cost by a program's outputs to that by its inputs.

The adjoint x̄ of an array x is that gradient, by what x holds at the present point of the program.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.activity import LOADS, active_nodes, active_parameters, by_name, node
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import Buffer, LoadList, Span
from kinegen.program.optimize import optimized, without_dead_stores
from kinegen.program.recorder import Recorder, current
from kinegen.program.routine import Subject
from kinegen.program.sweeps import Sweeps
from kinegen_runtime import BuildError
from kinegen_runtime.package.signature import Parameter, Role


def adjoint(subject: Subject, program: st.Program, active: frozenset[str]) -> st.Program:
    """A program that updates an adjoint for each of the `active` parameters, given last.

    It takes only those arrays of the original that it needs. Of an output, that is what it held
    before the call or, for a rule, after it.
    """
    if (key := (adjoint, program, active)) not in subject.programs:
        subject.programs[key] = _derive(subject, program, active)
    return subject.programs[key]


class Adjoints:
    """The adjoints of the arrays of the program being recorded. Rules name it `bar`."""

    def __init__(self, subject: Subject, given: Mapping[Buffer, Buffer]) -> None:
        """`given` maps buffers to the adjoints that the caller passes for them."""
        self.subject = subject
        self._buffers, self._active = dict(given), set(given)

    def __call__(self, array: Span) -> Array:
        """The adjoint of an array: zero at first, unless given. A scratch array becomes active."""
        return Array(self.whole(array.buffer).buffer, array.shape, array.offset)

    def whole(self, buffer: Buffer) -> Array:
        if buffer not in self._buffers:
            own = scratch(f"{buffer.name}_bar", buffer.size)
            with current.get().at_start():
                own.clear()
            self._buffers[buffer] = own.buffer
            if buffer.kind == "scratch":
                self._active.add(buffer)
        return Array(self._buffers[buffer], (buffer.size,))

    def through(self, call: st.Call, *, holding: Collection[Span] = ()) -> None:
        """Take the adjoints of a call's outputs back to its inputs, `holding` some constant.

        The arguments must hold what they did before the call, which may be made again.
        """
        values = by_name(call)
        held = {name for name, value in values.items() if value in holding}
        if active := active_parameters(call, self._active) - held:
            if any(self.needs(call.program, active).values()):
                current.get().adopt(call)
            current.get().adopt(self.adjoint_call(call, active, values))

    def needs(self, program: st.Program, active: frozenset[str]) -> dict[str, bool]:
        """The arguments that an adjoint reads, and whether as they are after the call."""
        read = {p.name for p in adjoint(self.subject, program, active).parameters}
        has_rule = bool(program.rules.adjoint)
        return {p.name: p.is_output and has_rule for p in program.parameters if p.name in read}

    def adjoint_call(
        self, call: st.Call, active: frozenset[str], values: dict[str, st.Argument]
    ) -> st.Call:
        program, passed = adjoint(self.subject, call.program, active), by_name(call)
        arguments = [values[p.name] for p in program.parameters if not p.adjoint_of]
        adjoints = [
            (self.whole(LOADS) if p.is_per_load else self(passed[p.adjoint_of]), p.size)
            for p in program.parameters
            if p.adjoint_of
        ]
        for n, first in enumerate(adjoints):
            if any(_overlap(*first, *second) for second in adjoints[:n]):
                raise BuildError(f"{call.program.name} has no gradient: it gets an array twice")
        return st.Call(program, (*arguments, *(array for array, _ in adjoints)), call.per_lane)


def adjoint_parameter(parameter: Parameter, name: str, *, is_output: bool) -> Parameter:
    is_per_load = parameter.role == Role.LOADS
    shape = (LOADS.size,) if is_per_load else parameter.shape
    plain = Parameter(name, shape=shape, is_output=is_output, is_per_target=parameter.is_per_target)
    return replace(plain, adjoint_of=parameter.name, is_per_load=is_per_load)


def _derive(subject: Subject, program: st.Program, active: frozenset[str]) -> st.Program:
    rule, arguments, adjoints, given = program.rules.adjoint, {}, {}, {}
    for parameter, argument in program.arguments.items():
        if parameter.is_output and isinstance(argument, Span):
            argument = replace(argument, buffer=replace(argument.buffer, kind="input"))
        arguments[replace(parameter, is_output=False, advances=None)] = argument
        if parameter.name in active:
            declared = adjoint_parameter(parameter, f"{parameter.name}_bar", is_output=True)
            of = node(argument if rule else program.arguments[parameter])
            assert isinstance(of, Buffer)
            given[of] = replace(of, name=declared.name, kind="output")
            adjoints[declared] = Array(given[of], (declared.size,))
    mask = "".join(str(int(parameter.name in active)) for parameter in program.parameters)
    summary = f"The adjoint of {program.name}, where x_bar is that of x."
    result = st.Program(f"adjoint_{program.routine}", (*program.fixed, mask), summary)
    bar, lost = Adjoints(subject, given), []
    with Recorder(result).active():
        if program.rules.is_constant:
            for overwritten in adjoints.values():
                overwritten.clear()
        elif rule:
            rule(program.subject, bar, *program.fixed, *list(arguments.values())[1:])
        else:
            result.scratch.extend(program.scratch)
            memory = _working_copies(program, list(arguments.values()))
            sweeps = Sweeps(program, active_nodes(program, active), bar, memory)
            sweeps.record()
            # Only the caller knows the length of an output by target, so it cannot be copied.
            lost = [memory[node(x)] for p, x in program.arguments.items() if p.is_per_target]
            lost += sweeps.lost
    result = optimized(without_dead_stores(result))
    used = uses.used_buffers(result.body)
    if gone := [buffer.name for buffer in lost if buffer in used]:
        raise BuildError(f"{program.name} has no gradient: it overwrites {gone[0]} in a loop")
    needed = {
        p: argument
        for p, argument in arguments.items()
        if p.role == Role.SETTINGS or not isinstance(argument, Span) or argument.buffer in used
    }
    return replace(result, arguments=needed | adjoints)


def _working_copies(program: st.Program, before: list[Span | LoadList]) -> dict[Buffer, Buffer]:
    """A scratch copy of each output's initial value, since a routine may read its outputs."""
    copies = {}
    for (parameter, argument), source in zip(program.arguments.items(), before, strict=True):
        if parameter.is_output:
            assert isinstance(argument, Span) and isinstance(source, Span)
            copy = scratch(parameter.name, argument.buffer.size)
            copy.copy_from(Array(source.buffer, copy.shape))
            copies[argument.buffer] = copy.buffer
    return copies


def _overlap(first: Span, first_size: int, second: Span, second_size: int) -> bool:
    """Whether two arrays may alias, which `restrict` forbids for those that a call writes."""
    if first.buffer is not second.buffer or not (first_size and second_size):
        return False
    distance = second.offset - first.offset
    is_known = isinstance(distance, int) or distance.is_Number
    return not is_known or bool(-second_size < distance < first_size)
