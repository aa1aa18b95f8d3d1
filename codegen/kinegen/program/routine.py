"""Turns an annotated Python function into a program that other derivations can call."""

from __future__ import annotations

import inspect
import math
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from kinegen.program import statements as st
from kinegen.program.arrays import Array, Loads, SphereTree, Targets, scratch
from kinegen.program.operands import Buffer, Condition, Index, IntegerArgument
from kinegen.program.optimize import optimized
from kinegen.program.recorder import Recorder, current, let
from kinegen.program.settings import SettingArrays
from kinegen_runtime.package.signature import NumberType, Parameter, Role


class Subject(Protocol):
    """What a routine is derived for: the first argument of each.

    One that has a `prefix` starts its programs' names with it, to share a library with another.
    """

    settings: SettingArrays
    programs: dict[object, st.Program]

    @property
    def sizes(self) -> Mapping[str, int]: ...


@dataclass(frozen=True)
class Declaration:
    """In `Annotated[...]`, makes a parameter one of the program. Others are fixed while deriving.

    A named dimension is a fixed parameter or one of the subject's `sizes`. "{target}" within such
    a name stands for the value of the fixed parameter `target`.
    """

    role: Role = Role.NUMBERS
    shape: tuple[int | str, ...] = ()
    is_output: bool = False
    number_type: NumberType = NumberType.REAL
    advances: str | None = None
    is_per_target: bool = False
    label: str = ""

    def parameter(self, name: str, subject: Subject, fixed: Mapping[str, Any]) -> Parameter:
        sizes = {**subject.sizes, **fixed}
        shape = tuple(sizes[n.format(**fixed)] if isinstance(n, str) else n for n in self.shape)
        return replace(Parameter(name, **vars(self)), shape=shape)


#: Declares a parameter that is an `Index`.
INDEX = Declaration(number_type=NumberType.INTEGER)


def In(*shape: int | str, role: Role = Role.NUMBERS) -> Declaration:
    return Declaration(role, shape)


def Out(*shape: int | str, role: Role = Role.NUMBERS, advances: str | None = None) -> Declaration:
    """An array that the routine writes. It may read what the caller left there, too."""
    return Declaration(role, shape, is_output=True, advances=advances)


def OutPerTarget(*shape: int | str) -> Declaration:
    """An output with a row of this shape for each target that the caller lists."""
    return Declaration(shape=shape, is_output=True, is_per_target=True)


class Routine:
    """Decorates a derivation. Calling the result records a call, and derives it once."""

    def __init__(
        self,
        derivation: Callable[..., None],
        name: str = "",
        declarations: Mapping[str, Declaration | None] | None = None,
    ) -> None:
        """`declarations` replace its annotations, if only the model knows its parameters."""
        self.derivation, self.name = derivation, name or derivation.__name__
        self.rules = st.Rules()
        hints = typing.get_type_hints(derivation, include_extras=True)
        self._declarations = declarations or {
            name: getattr(hints[name], "__metadata__", [None])[0]
            for name in list(inspect.signature(derivation).parameters)[1:]
        }

    def derivative(self, rule: Callable[..., None]) -> Callable[..., None]:
        """Decorates what stands in for this routine wherever it is linearized.

        The rule gets the subject, a `linearize.Differential`, the fixed values, and the other
        arguments. It must write the outputs and their tangents, to which those of the settings
        contribute too. It may call the routine, and is itself linearized for the next order.
        """
        self.rules.derivative = rule
        return rule

    def adjoint(self, rule: Callable[..., None]) -> Callable[..., None]:
        """Decorates what stands in for this routine's adjoint in reverse mode.

        The rule gets the subject, an `adjoint.Adjoints`, the fixed values, and the other arguments,
        where the outputs hold the routine's results. It must add to the adjoints of the inputs and
        the settings, and leave in those of the outputs the adjoint of what they held before the
        call, which is zero if the routine overwrites them.
        """
        self.rules.adjoint = rule
        return rule

    def __call__(
        self, subject: Subject, *arguments: Any, using: SettingArrays | None = None
    ) -> None:
        """Record a call, with other settings if `using` gives them."""
        current.get().body.append(self.call(subject, *arguments, using=using))

    def per_lane(self, condition: Condition, subject: Subject, *arguments: Any) -> None:
        """Record a call of the routine as scalar code, in each lane where the condition holds.

        It and its callees have one lane, so they may branch on any condition and index by any
        scalar. The arguments are copied for each lane. The other lanes keep their outputs.
        """
        call = self.call(subject, *arguments)
        if any(isinstance(argument, Loads) for argument in call.arguments):
            raise TypeError(f"{self.name} takes loads, so it cannot be called per lane")
        current.get().body.append(replace(call, per_lane=let(condition)))

    def call(
        self, subject: Subject, *arguments: Any, using: SettingArrays | None = None
    ) -> st.Call:
        given = list(zip(self._declarations.values(), arguments, strict=True))
        program = self.program(subject, *(value for declared, value in given if not declared))
        passed = (_passable(value) for declared, value in given if declared)
        return st.Call(program, ((using or subject.settings).all, *passed))

    def program(self, subject: Subject, *fixed: Any) -> st.Program:
        if (self, fixed) not in subject.programs:
            subject.programs[self, fixed] = optimized(self._record(subject, fixed))
        return subject.programs[self, fixed]

    def signature(self, subject: Subject, *values: Any) -> tuple[Parameter, ...]:
        """The parameters of its program after the settings, without deriving that."""
        fixed, declared = self._fixed(values), self._declarations.items()
        return tuple(x.parameter(name, subject, fixed) for name, x in declared if x)

    def _fixed(self, values: tuple[Any, ...]) -> dict[str, Any]:
        names = [name for name, declared in self._declarations.items() if not declared]
        return dict(zip(names, values, strict=True))

    def _record(self, subject: Subject, values: tuple[Any, ...]) -> st.Program:
        fixed, settings = self._fixed(values), subject.settings.all
        arguments = {Parameter("settings", Role.SETTINGS, settings.shape): settings}
        given = []
        for name, declared in self._declarations.items():
            if declared:
                parameter = declared.parameter(name, subject, fixed)
                arguments[parameter] = _argument(parameter)
            given.append(arguments[parameter] if declared else fixed[name])
        summary = " ".join((inspect.getdoc(self.derivation) or "").split())
        name = getattr(subject, "prefix", "") + self.name
        program = st.Program(name, values, summary, arguments, rules=self.rules, subject=subject)
        with Recorder(program).active():
            self.derivation(subject, *given)
        return program


def piecewise_constant(routine: Routine) -> Routine:
    """Decorates a routine whose outputs have the derivative zero, such as a search for indices."""
    routine.rules.is_constant = True
    return routine


def switch(index: Index, cases: Iterable[tuple[int, st.Call]]) -> None:
    """Record the calls of which `index` selects one."""
    current.get().body.append(st.Switch(index, dict(cases)))


def _passable(value: Any) -> Any:
    """Copy a table to scratch: it holds scalars, and a callee takes a number for each lane."""
    if isinstance(value, Array) and value.buffer.kind == "table":
        copy = scratch(f"from_{value.buffer.name}", value.size)
        copy.copy_from(value)
        return copy.reshaped(*value.shape)
    return value


def _argument(parameter: Parameter) -> Any:
    if parameter.number_type == NumberType.INTEGER:
        return IntegerArgument(parameter.name)
    if parameter.role == Role.LOADS:
        return Loads()
    if parameter.role == Role.TARGETS:
        return Targets()
    if parameter.role == Role.SPHERES:
        return SphereTree()
    size = math.prod(parameter.shape)
    buffer = Buffer(parameter.name, size, "output" if parameter.is_output else "input")
    # Only the caller knows how many rows an output has if there is one for each target.
    return Array(buffer, parameter.for_targets(1).shape or (1,))
