"""Jacobians of any routine, a column at a time. It is general, and costs a call per column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kinegen.derive.tree import manifold
from kinegen.derive.tree.tree import Tree
from kinegen.program import statements as st
from kinegen.program.arrays import Array, each, scratch, zeros
from kinegen.program.linearize import linearized
from kinegen.program.operands import Index
from kinegen.program.recorder import current, loop, note
from kinegen.program.routine import Routine, Subject
from kinegen.program.settings import SettingArrays


class Linearization:
    """A call of a routine, with a tangent for each of its arrays, all zero at first."""

    def __init__(
        self,
        subject: Subject,
        routine: Routine,
        *arguments: Any,
        using: SettingArrays | None = None,
    ) -> None:
        call = routine.call(subject, *arguments, using=using)
        self.subject = subject
        self.tangents = {
            parameter.name: zeros(f"d_{parameter.name}", *argument.shape)
            for parameter, argument in zip(call.program.parameters, call.arguments, strict=True)
            if isinstance(argument, Array)
        }
        self._program, self._arguments = linearized(subject, call.program), call.arguments

    @property
    def tree(self) -> Tree:
        assert isinstance(self.subject, Tree)
        return self.subject

    def run(self) -> None:
        arguments = *self._arguments, *self.tangents.values()
        current.get().body.append(st.Call(self._program, arguments))

    def share(self, other: Linearization, *names: str) -> None:
        """From now on, take some tangents from another's parameters of the same names."""
        self.tangents.update({name: other.tangents[name] for name in names})

    def setting(self, part: Array) -> Array:
        """The tangent of a part of the settings."""
        return replace(self.tangents["settings"], shape=part.shape, offset=part.offset)

    def displacement(self, q: Array, name: str) -> Array:
        """The tangent of the positions q with this name, as a vector of nv entries."""
        out = scratch("difference", self.tree.nv)
        difference = Linearization(self.tree, manifold.difference, q, q, out)
        difference.tangents["q1"] = self.tangents[name]
        difference.run()
        return difference.tangents["out"]

    def write_jacobians(self, result: str, q: Array, by_q: Array, **by_others: Array) -> None:
        """Those of the output named `result`: along q's tangent, and by each named input."""
        for j in self.columns(zeros("direction", self.tree.nv), q):
            write_column(by_q, j, self.tangents[result])
        for name, out in by_others.items():
            for j in self.columns(self.tangents[name]):
                write_column(out, j, self.tangents[result])

    def columns(self, direction: Array, q: Array | None = None) -> Iterator[Index]:
        """In a loop: run with each entry of `direction` in turn at one, and give its index.

        With q, the direction is a displacement there, and sets the tangent of the input named q.
        """
        note("One column of the Jacobian for each unit direction.")
        with loop(0, direction.size) as j:
            direction[j] = 1
            if q is not None:
                manifold.position_rates(self.tree, q, direction, self.tangents["q"])
            self.run()
            yield j
            direction[j] = 0
        if q is not None:
            self.tangents["q"].clear()


def write_column(matrix: Array, column: Index, values: Array) -> None:
    for row in each(values.size):
        matrix[row][column] = values[row]
