"""Turns an annotated Python function into a program that other derivations can call."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import sympy as sp

from kinegen.program import statements as st
from kinegen.program.arrays import Array, Loads
from kinegen.program.optimize import optimized
from kinegen.program.recorder import Recorder, current
from kinegen.program.statements import Index


class Subject(Protocol):
    """What a routine is derived for: the first argument of each."""

    @property
    def sizes(self) -> Mapping[str, int]: ...

    @property
    def programs(self) -> dict[object, st.Program]: ...


@dataclass(frozen=True)
class Role:
    """In `Annotated[...]`, makes a parameter an argument of the program. Named dimensions are
    looked up in the subject's `sizes`. A parameter without a role is fixed while deriving, and
    "{0}" in a dimension stands for the first such.
    """

    kind: Literal["input", "output", "index", "loads"]
    shape: tuple[int | str, ...] = ()


def In(*shape: int | str) -> Role:
    return Role("input", shape)


def Out(*shape: int | str) -> Role:
    return Role("output", shape)


def settings(subject: Subject) -> Array:
    """The numbers that belong to a robot rather than to a call. Every program receives them."""
    return Array("settings", (subject.sizes["settings"],), "input")


class Routine:
    """Decorates a derivation. Calling the result records a call, and derives it once."""

    def __init__(self, derivation: Callable[..., None], name: str | None = None) -> None:
        self.derivation = derivation
        self.name = name or derivation.__name__
        self.summary = inspect.getdoc(derivation) or ""
        hints = typing.get_type_hints(derivation, include_extras=True)
        self.roles: dict[str, Role | None] = {
            name: getattr(hints[name], "__metadata__", [None])[0]
            for name in list(inspect.signature(derivation).parameters)[1:]
        }

    def __call__(self, subject: Subject, *arguments: Any, using: Array | None = None) -> None:
        """Record a call, with other settings if `using` gives them."""
        current.get().body.append(self.call(subject, *arguments, using=using))

    def call(self, subject: Subject, *arguments: Any, using: Array | None = None) -> st.Call:
        given = list(zip(self.roles.values(), arguments, strict=True))
        program = self.program(subject, *(value for role, value in given if role is None))
        passed = (value for role, value in given if role is not None)
        return st.Call(program, (settings(subject) if using is None else using, *passed))

    def program(self, subject: Subject, *fixed: Any) -> st.Program:
        if (self, fixed) not in subject.programs:
            subject.programs[self, fixed] = optimized(self.record(subject, *fixed).program)
        return subject.programs[self, fixed]

    def record(self, subject: Subject, *fixed: Any) -> Recorder:
        """Run the derivation."""
        parameters = [st.Parameter("settings", "input", settings(subject).shape)]
        arguments, remaining = [], iter(fixed)
        for name, role in self.roles.items():
            if role is None:
                arguments.append(next(remaining))
                continue
            shape = tuple(
                subject.sizes[n.format(*fixed)] if isinstance(n, str) else n for n in role.shape
            )
            parameters.append(st.Parameter(name, role.kind, shape))
            arguments.append(_argument(parameters[-1]))
        name = "_".join((self.name, *map(str, fixed)))
        recorder = Recorder(st.Program(name, self.summary, tuple(parameters)))
        with recorder.active():
            self.derivation(subject, *arguments)
        return recorder


def switch(index: Index, cases: Iterable[tuple[int, st.Call]]) -> None:
    """Record the calls of which `index` selects one."""
    current.get().body.append(st.Switch(index, dict(cases)))


def _argument(parameter: st.Parameter) -> Any:
    if parameter.kind == "index":
        return sp.Symbol(parameter.name)
    if parameter.kind == "loads":
        return Loads()
    return Array(parameter.name, parameter.shape or (1,), parameter.kind)
