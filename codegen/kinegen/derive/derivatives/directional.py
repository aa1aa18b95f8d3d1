"""Jacobians of any routine, a column at a time. It is general, and costs a call per column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kinegen.derive.tree import manifold
from kinegen.derive.tree.tree import Tree
from kinegen.program import statements as st
from kinegen.program.arrays import Array, each, zeros
from kinegen.program.linearize import linearized
from kinegen.program.operands import Index
from kinegen.program.recorder import current, loop, note
from kinegen.program.routine import Routine, Subject
from kinegen.program.settings import Settings


class Linearization:
    """A call of a routine, with a rate for each of its arrays, all zero at first."""

    def __init__(
        self, subject: Subject, routine: Routine, *arguments: Any, using: Settings | None = None
    ) -> None:
        call = routine.call(subject, *arguments, using=using)
        self.subject = subject
        self.rates = {
            parameter.name: zeros(f"rate_of_{parameter.name}", *argument.shape)
            for parameter, argument in zip(call.program.parameters, call.arguments, strict=True)
            if isinstance(argument, Array)
        }
        self._program, self._arguments = linearized(subject, call.program), call.arguments

    @property
    def tree(self) -> Tree:
        assert isinstance(self.subject, Tree)
        return self.subject

    def run(self) -> None:
        current.get().body.append(st.Call(self._program, (*self._arguments, *self.rates.values())))

    def share(self, other: Linearization, *names: str) -> None:
        """From now on, take some rates from another's parameters of the same names."""
        self.rates.update({name: other.rates[name] for name in names})

    def setting(self, part: Array) -> Array:
        """The rate of a part of the settings."""
        return replace(self.rates["settings"], shape=part.shape, offset=part.offset)

    def write_jacobians(self, result: str, q: Array, by_q: Array, **by_others: Array) -> None:
        """Those of the output named `result`: along q's tangent, and by each named input."""
        for j in self.columns(zeros("direction", self.tree.nv), q):
            write_column(by_q, j, self.rates[result])
        for name, out in by_others.items():
            for j in self.columns(self.rates[name]):
                write_column(out, j, self.rates[result])

    def columns(self, direction: Array, q: Array | None = None) -> Iterator[Index]:
        """In a loop: run with each entry of `direction` in turn at one, and give its index.

        With q, the direction is a tangent vector there, and sets the rate of the input named q.
        """
        note("One column of the Jacobian for each unit direction.")
        with loop(0, direction.size) as j:
            direction[j] = 1
            if q is not None:
                manifold.position_rates(self.tree, q, direction, self.rates["q"])
            self.run()
            yield j
            direction[j] = 0
        if q is not None:
            self.rates["q"].clear()


def write_column(matrix: Array, column: Index, values: Array) -> None:
    for row in each(values.size):
        matrix[row][column] = values[row]
