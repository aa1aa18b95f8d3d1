"""What markers, connectors and constraints have in common."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeAlias

import numpy as np

from kinegen.model import values
from kinegen.model.formulas import TIME, Formula, formula
from kinegen.model.parameters import Parameter, Varying, within
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing

#: Turns what the user gave for a field, and the field's name, into what the record keeps.
Check: TypeAlias = Callable[[Any, str], Any]


@dataclass(frozen=True)
class Item:
    """An immutable part of a model. Without a name, `Model.add` gives it one."""

    name: str | None = field(default=None, kw_only=True)

    checks: ClassVar[Mapping[str, Check]] = {}

    def __post_init__(self) -> None:
        with values.about(self.title):
            if self.name is not None:
                object.__setattr__(self, "name", values.name_of(self.name))
            booleans = {f.name: flag for f in fields(self) if f.type == "bool"}
            for name, check in {**booleans, **self.checks}.items():
                object.__setattr__(self, name, check(getattr(self, name), name))

    @property
    def title(self) -> str:
        return type(self).__name__ + (f' "{self.name}"' if self.name else "")

    @property
    def parameters(self) -> Iterator[Parameter]:
        return within([getattr(self, f.name) for f in fields(self)])

    @property
    def has_time(self) -> bool:
        return has_time(tuple(getattr(self, f.name) for f in fields(self)))


def has_time(value: Any) -> bool:
    """Whether a constant varies in time, or any within nested tuples."""
    if isinstance(value, tuple):
        return any(map(has_time, value))
    return isinstance(value, Formula) and TIME in value.names


def constant(value: Any, what: str) -> Varying:
    """A number, a parameter, or an expression in time and parameters."""
    if isinstance(value, Parameter | Formula):
        return value
    if not hasattr(value, "free_symbols"):
        return values.number(value, what)
    checked = formula(value, what)
    if unknown := sorted(checked.names - {TIME}):
        raise ModelError(
            f'{what} has the unknown symbols {listing(unknown)}. It may use one named "{TIME}": '
            "put numbers or kinegen.Parameter in place of the others"
        )
    if value.free_symbols:
        return checked
    return values.number(float(value) if value.is_real else value, what)


def nominal(constants: Varying) -> Any:
    """A constant, or nested tuples of them, at time zero and the parameters' defaults."""
    if isinstance(constants, tuple):
        return tuple(map(nominal, constants))
    if isinstance(constants, Formula):
        import sympy

        start = constants.of({TIME: sympy.S.Zero}, lambda parameter: sympy.Float(parameter.value))
        return float(start) if start.is_real else math.nan
    return constants.value if isinstance(constants, Parameter) else constants


def length(value: Any, what: str) -> Varying:
    """A positive constant. One that varies is checked at its `nominal` value."""
    values.positive(nominal(checked := constant(value, what)), what)
    return checked


def constants(count: int) -> Check:
    """A check for `count` constants, or for one that is repeated."""

    def check(value: Any, what: str) -> tuple[Varying, ...]:
        given = np.array(value, dtype=object)
        if given.shape not in ((), (count,)):
            raise ModelError(f"{what} must be one number or {count}, not {value!r}")
        return tuple(constant(entry, what) for entry in np.broadcast_to(given, count))

    return check


def constant_matrix(size: int) -> Check:
    """A square matrix of constants, or its diagonal."""

    def check(value: Any, what: str) -> tuple[tuple[Varying, ...], ...]:
        given = np.array(value, dtype=object)
        if given.shape == (size, size):
            return tuple(tuple(constant(entry, what) for entry in row) for row in given)
        if given.shape not in ((), (size,)):
            raise ModelError(f"{what} must be a {size}x{size} matrix or its diagonal")
        diagonal = constants(size)(value, what)
        return tuple(
            tuple(diagonal[i] if i == j else 0.0 for j in range(size)) for i in range(size)
        )

    return check


def constant_array(value: Any, what: str) -> tuple[Any, ...]:
    """A vector or a matrix of constants, of any size."""
    given = np.atleast_1d(np.array(value, dtype=object))
    is_varying = (isinstance(x, Formula) or hasattr(x, "free_symbols") for x in given.flat)
    if given.ndim > 2 or not (any(is_varying) or any(within(given))):
        return numbers(value, what)
    rows = tuple(tuple(constant(entry, what) for entry in row) for row in np.atleast_2d(given))
    return rows if given.ndim > 1 else rows[0]


def optional(check: Check) -> Check:
    return lambda value, what: None if value is None else check(value, what)


def numbers(value: Any, what: str) -> tuple[Any, ...]:
    """A vector or a matrix of any size, as tuples."""
    array = np.atleast_1d(values.array(value, what))
    return tuple(tuple(row) if array.ndim > 1 else row for row in array.tolist())


def flags(count: int) -> Check:
    def check(value: Any, what: str) -> tuple[bool, ...]:
        given = np.array(value, dtype=object)
        if given.shape != (count,) or not any(chosen := [flag(entry, what) for entry in given]):
            raise ModelError(f"{what} must be {count} booleans, not all False, but is {value!r}")
        return tuple(chosen)

    return check


def flag(value: Any, what: str) -> bool:
    if not isinstance(value, int | float | np.number | np.bool_) or value not in (0, 1):
        raise ModelError(f"{what} must be True or False, not {value!r}")
    return bool(value)


def index(value: Any, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise ModelError(f"{what} must be an index from 0, not {value!r}")
    return int(value)


def count(value: Any, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ModelError(f"{what} must be a whole number from 1, not {value!r}")
    return int(value)
