"""Forward mode for a whole program, loops and calls included, along one direction at a time."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.arrays import Array, zeros
from kinegen.program.operands import Buffer, Entry, Span
from kinegen.program.optimize import optimized
from kinegen.program.recorder import Recorder, current
from kinegen.program.routine import Subject
from kinegen.program.tangent import Tangent
from kinegen_runtime import BuildError
from kinegen_runtime.package.signature import Parameter


def linearized(subject: Subject, program: st.Program) -> st.Program:
    """A program that also takes the tangent of each array, after the others. Loads are constant."""
    if (linearized, program) not in subject.programs:
        subject.programs[linearized, program] = optimized(_linearize(subject, program))
    return subject.programs[linearized, program]


def _linearize(subject: Subject, program: st.Program) -> st.Program:
    d, arguments = Differential(subject, program.order + 1), dict(program.arguments)
    for parameter, argument in program.arguments.items():
        if isinstance(argument, Span):
            tangent = d(argument)
            declared = Parameter(tangent.buffer.name, shape=parameter.shape)
            arguments[replace(declared, is_output=parameter.is_output)] = tangent
    summary = f"As {program.name}, with the tangent {d.prefix}x of each array x."
    routine = f"linearized_{program.routine}"
    result = st.Program(routine, program.fixed, summary, arguments, order=program.order + 1)
    bound = (s.symbol.number for s in st.walk(program.body) if isinstance(s, st.Let | st.Read))
    with Recorder(result, first_temporary=max(bound, default=-1) + 1).active():
        if program.rules.is_constant:
            result.body.append(st.Call(program, tuple(program.arguments.values())))
            for parameter, argument in program.arguments.items():
                if parameter.is_output and isinstance(argument, Span):
                    d(argument).clear()
        elif rule := program.rules.derivative:
            rule(program.subject, d, *program.fixed, *list(program.arguments.values())[1:])
        else:
            _Replay(program, d).statements(program.body)
    return result


class Differential:
    """The tangents of the arrays of the program being linearized. Derivative rules name it `d`."""

    def __init__(self, subject: Subject, order: int) -> None:
        self.subject, self.prefix = subject, "d_" if order == 1 else f"d{order}_"
        self._buffers: dict[Buffer, Buffer] = {}

    def __call__(self, array: Span) -> Array:
        """The tangent of an argument, a setting or a scratch array. The last starts undefined."""
        return Array(self.of_buffer(array.buffer), array.shape, array.offset)

    def of_buffer(self, buffer: Buffer) -> Buffer:
        if buffer not in self._buffers:
            self._buffers[buffer] = replace(buffer, name=self.prefix + buffer.name)
            if buffer.kind == "scratch":
                current.get().program.scratch.append(self._buffers[buffer])
        return self._buffers[buffer]

    def through(self, call: st.Call, *, holding: Collection[Span] = ()) -> None:
        """Record a call and its derivative, `holding` some inputs constant."""
        current.get().body.append(self.linearized_call(call, holding))

    def linearized_call(self, call: st.Call, holding: Collection[Span] = ()) -> st.Call:
        tangents = []
        for parameter, array in call.passed():
            if not isinstance(array, Span):
                continue
            if array in holding:
                tangents.append(zeros("no_tangent", *array.shape))
            elif parameter.is_output or array.buffer in self._buffers:
                tangents.append(self(array))
            else:
                raise TypeError(f"{array.buffer.name} has no tangent: write it, or hold the array")
        program = linearized(self.subject, call.program)
        return st.Call(program, (*call.arguments, *tangents), call.per_lane)


class _Replay:
    """Records each statement again, followed by its derivative."""

    def __init__(self, program: st.Program, d: Differential) -> None:
        self.program, self.d = program, d
        self.recorder, self.tangent = current.get(), Tangent({})
        self.recorder.program.scratch.extend(program.scratch)
        for buffer in program.scratch:
            d.of_buffer(buffer)

    def statements(self, body: list[st.Statement]) -> None:
        for statement in body:
            if isinstance(statement, st.Iterate):
                self._iteration(statement)
            elif isinstance(statement, st.Block):
                self._block(statement)
            elif isinstance(statement, st.Call):
                self.d.through(statement)
            elif isinstance(statement, st.Switch):
                cases = {n: self.d.linearized_call(call) for n, call in statement.cases.items()}
                self.recorder.body.append(st.Switch(statement.index, cases))
            else:
                self._simple(statement)

    def _block(self, block: st.Block) -> None:
        with self.recorder.inside(replace(block, body=[])):
            self.statements(block.body)

    def _iteration(self, iteration: st.Iterate) -> None:
        # A value can converge before its tangent does: from the solution, no pass is made.
        if st.can_finish(iteration.body) and iteration.exact_derivatives < 1:
            raise BuildError(
                f"{self.program.name} cannot be differentiated: it iterates to convergence, and "
                "its passes do not give a derivative of this order. Give it a derivative rule"
            )
        self._block(replace(iteration, exact_derivatives=max(iteration.exact_derivatives - 1, 0)))
        if iteration.status is not None:
            self.d(iteration.status)[0] = 0

    def _simple(self, statement: st.Statement) -> None:
        recorder, d = self.recorder, self.d
        for operand in uses.operands(statement):
            if operand not in recorder.age:
                recorder.input(operand)
                if isinstance(operand, Entry):
                    tangent = Entry(d.of_buffer(operand.buffer), operand.index)
                    self.tangent.seed(operand, recorder.input(tangent))
        recorder.adopt(statement)
        match statement:
            case st.Let(symbol):
                self.tangent(symbol)
            case st.Read(symbol, buffer, index, lane_index) if buffer.kind != "table":
                self.tangent.seed(symbol, recorder.read(d.of_buffer(buffer), index, lane_index))
            case st.Write(buffer, _, value):
                tangent = self.tangent(value)
                recorder.adopt(replace(statement, buffer=d.of_buffer(buffer), value=tangent))
