"""A user's own function, compiled: what `Robot.function` gives."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.arrays import as_floats, finite_copy
from kinegen_runtime.native.broadcasting import refuse_ambiguous
from kinegen_runtime.native.core import FunctionCore
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.functions import FunctionArgument, FunctionRecord
from kinegen_runtime.package.manifest import Manifest, kernel_name


class CompiledFunction(FunctionCore):
    """Call it with the function's arguments after the robot, by position or by name.

    Leading dimensions make a batch. `out` and `parameters` are as in the robot's methods, and it
    follows that robot's gravity, base frame and parameters.
    """

    def __init__(self, robot: Description, index: int, bound: Mapping[str, Array]) -> None:
        self.robot, self.index = robot, index
        self.record = record = robot._library.manifest.functions[index]
        #: The values that `bind` gave, by name. The last axis holds an argument's entries.
        self.bound = MappingProxyType(dict(bound))
        self.free = [argument for argument in record.arguments if argument.name not in bound]
        self._open(robot, index, tuple(bound.get(x.name) for x in record.arguments))

    @property
    def name(self) -> str:
        return self.record.name

    def bind(self, /, **values: ArrayLike) -> CompiledFunction:
        """The function of the other arguments, with a copy of these values. They may be batches."""
        arguments = {argument.name: argument for argument in self.record.arguments}
        bound = dict(self.bound)
        for name, value in values.items():
            refuse_unknown(self.record, name, arguments)
            bound[name] = finite_copy(entries(arguments[name], value), name, arguments[name].size)
            bound[name].flags.writeable = False
        return CompiledFunction(self.robot, self.index, bound)

    def __repr__(self) -> str:
        return f"<function {self.name}({', '.join(x.name for x in self.free)}) of {self.robot!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledFunction, (self.robot, self.index, dict(self.bound))

    def _in_order(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """The values of the arguments that are not bound."""
        values = matched(self.record, self.free, given, named)
        return tuple(values[argument.name] for argument in self.free)

    def _entries(self, argument: FunctionArgument, value: ArrayLike) -> Any:
        return entries(argument, value)


class TracedFunction:
    """A function of a robot in JAX, PyTorch or CasADi. That library differentiates it."""

    def __init__(self, robot: Any, model: Manifest, name: str) -> None:
        index = function_index(model, name)
        self._robot, self._kernel = robot, kernel_name("function", [index])
        self.name, self.record = name, model.functions[index]
        self.bound: dict[str, Any] = {}

    def bind(self, /, **values: Any) -> TracedFunction:
        """The function of the other arguments."""
        for name in values:
            refuse_unknown(self.record, name, [x.name for x in self.record.arguments])
        other = copy.copy(self)
        other.bound = self.bound | values
        return other

    def __call__(
        self, /, *given: Any, parameters: Any = None, out: Any = None, **named: Any
    ) -> Any:
        robot, record = self._robot, self.record
        free = [x for x in record.arguments if x.name not in self.bound]
        values = {**self.bound, **matched(record, free, given, named)}
        arguments = tuple(robot._entries(x, values[x.name]) for x in record.arguments)
        leads = {x.name: tuple(arguments[i].shape[:-1]) for i, x in enumerate(record.arguments)}
        for name in self.bound:
            refuse_ambiguous(name, leads[name], [leads[x.name] for x in free])
        results = robot._call(self._kernel, arguments, parameters, out)
        return (results,) if record.returns_tuple and len(record.results) == 1 else results

    def derivatives(self, *given: Any, **named: Any) -> NoReturn:
        raise TypeError(f'differentiate the function "{self.name}" with the library that calls it')


def function(robot: Description, name: str) -> CompiledFunction:
    """The `kinegen.Function` of this name that the model has. It compiles on its first call."""
    return CompiledFunction(robot, function_index(robot._library.manifest, name), {})


def function_index(model: Manifest, name: str) -> int:
    if name not in (names := [record.name for record in model.functions]):
        known = (
            f"It has {listing(names)}" if names else "Add one with model.add(kinegen.Function(...))"
        )
        raise ValueError(
            f'robot "{model.name}" has no function "{name}".{suggestion(name, names)} {known}'
        )
    return names.index(name)


def matched(
    record: FunctionRecord,
    free: list[FunctionArgument],
    given: tuple[Any, ...],
    named: dict[str, Any],
) -> dict[str, Any]:
    """The values of a call, by the names of the arguments that are not bound."""
    names = [argument.name for argument in free]
    values = dict(zip(names, given, strict=False))
    for name in named:
        refuse_unknown(record, name, names)
    if len(given) + len(named) != len(names) or any(name in values for name in named):
        raise TypeError(
            f'the function "{record.name}" takes {listing(names) or "nothing"}, each once'
        )
    return {**values, **named}


def refuse_unknown(record: FunctionRecord, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise TypeError(
            f'the function "{record.name}" takes no "{name}".{suggestion(name, known)} '
            f"It takes {listing(known) or 'nothing'}"
        )


def entries(argument: FunctionArgument, value: ArrayLike) -> Any:
    """A value as the kernel takes it: with the argument's entries along one last axis."""
    if len(argument.shape) == 1 and argument.size != 1:
        return value
    return flattened(argument, as_floats(value, argument.name))


def flattened(argument: FunctionArgument, array: Any) -> Any:
    """The same for an array of any library."""
    shape = argument.shape
    if shape == (1,) and not array.ndim:
        return array[None]
    lead = array.shape[: array.ndim - len(shape)]
    if tuple(array.shape) != (*lead, *shape):
        raise ValueError(
            f"{argument.name} must have shape {shape}, or a batch of that, not {tuple(array.shape)}"
        )
    return array.reshape((*lead, argument.size))
