"""Differentiates a whole program, loops and calls included, along one direction at a time."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kinegen.program import statements as st
from kinegen.program.arrays import Array
from kinegen.program.optimize import optimized
from kinegen.program.recorder import Recorder, current, let
from kinegen.program.routine import Subject
from kinegen.program.tangent import Tangent


def rate_of(array: Array) -> Array:
    return replace(array, name=f"d_{array.name}")


def linearized(subject: Subject, program: st.Program) -> st.Program:
    """A program that also takes a rate for each array, after the others. Loads are constant."""
    if (linearized, program) not in subject.programs:
        arrays = [p for p in program.parameters if p.kind in ("input", "output")]
        result = st.Program(
            f"linearized_{program.name}",
            f"As {program.name}, with the rate d_x of each array x.",
            (*program.parameters, *(replace(p, name=f"d_{p.name}") for p in arrays)),
            scratch=[*program.scratch, *map(rate_of, program.scratch)],
        )
        with Recorder(result, prefix="u").active():
            _Replay(subject, {p.name for p in arrays}).statements(program.body)
        subject.programs[linearized, program] = optimized(result)
    return subject.programs[linearized, program]


class _Replay:
    """Records each statement again, followed by its derivative."""

    def __init__(self, subject: Subject, arrays: set[str]) -> None:
        self.subject, self.arrays = subject, arrays
        self.recorder, self.rate = current.get(), Tangent({})

    def statements(self, body: list[st.Statement]) -> None:
        for statement in body:
            if isinstance(statement, st.Block):
                with self.recorder.inside(replace(statement, body=[])):
                    self.statements(statement.body)
            elif isinstance(statement, st.Call):
                self.recorder.body.append(self._call(statement))
            elif isinstance(statement, st.Switch):
                cases = {label: self._call(call) for label, call in statement.cases.items()}
                self.recorder.body.append(st.Switch(statement.index, cases))
            else:
                self._simple(statement)

    def _simple(self, statement: st.Statement) -> None:
        recorder = self.recorder
        for symbol in st.operands(statement):
            if symbol not in recorder.age:
                recorder.symbol(symbol.name)
                if symbol.name.partition("[")[0] in self.arrays:
                    self.rate.seed(symbol, recorder.symbol(f"d_{symbol.name}"))
        recorder.adopt(statement)
        match statement:
            case st.Let(symbol):
                self.rate(symbol)
            case st.Read(symbol, array, index) if array.kind != "table":
                read = st.Read(recorder.symbol(), rate_of(array), index)
                recorder.adopt(read)
                self.rate.seed(symbol, read.symbol)
            case st.Write(array, index, value, accumulate):
                recorder.adopt(st.Write(rate_of(array), index, let(self.rate(value)), accumulate))

    def _call(self, call: st.Call) -> st.Call:
        rates: list[Any] = [rate_of(x) for x in call.arguments if isinstance(x, Array)]
        return st.Call(linearized(self.subject, call.program), (*call.arguments, *rates))
