"""What statements compute with. Each operand is a SymPy symbol whose class says what it means."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, TypeAlias
from weakref import WeakValueDictionary

import sympy as sp
from numpy.typing import NDArray

from kinegen.program.polynomials import Arithmetic, Terms
from kinegen.program.polynomials import constant as constant
from kinegen_runtime.package.abi import LoadField
from kinegen_runtime.package.settings import SettingsLayout

#: A real number, of which each SIMD lane has its own: a SymPy expression or a Python number.
Scalar: TypeAlias = Any
#: An integer, the same in every lane: a Python number or a SymPy expression of integer operands.
Index: TypeAlias = Any
#: A boolean for each lane: a SymPy comparison of scalars, or those joined by &, | and ~.
Condition: TypeAlias = Any
Symbol: TypeAlias = Any


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """A block of real numbers. Its name is only for readers: two buffers may share one."""

    name: str
    size: int
    kind: Literal["input", "output", "scratch", "table"]
    #: What its entries stand for, if it holds settings or their tangents.
    layout: SettingsLayout | None = None

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constants(Buffer):
    """A buffer that is filled while deriving, with real numbers or with integers."""

    summary: str
    values: NDArray[Any]
    #: What to call one of its integers. Empty if it holds real numbers.
    noun: str

    @property
    def is_real(self) -> bool:
        return not self.noun


@dataclass(frozen=True)
class Span:
    """A row-major array within a buffer."""

    buffer: Buffer
    shape: tuple[int, ...]
    offset: Index = 0


_operands: WeakValueDictionary[object, Operand] = WeakValueDictionary()
_operands_lock = threading.Lock()


class Operand(sp.Symbol):  # type: ignore[misc]
    """There is one for each class and fields, which are given by position."""

    __hash__, __eq__, __ne__ = object.__hash__, object.__eq__, object.__ne__

    def __new__(cls, *fields: Any) -> Any:
        if (operand := _operands.get((cls, fields))) is not None:
            return operand
        operand = sp.Symbol.__xnew__(cls, f"{cls.__name__}{fields}")
        with _operands_lock:
            return _operands.setdefault((cls, fields), operand)

    @cached_property
    def integers(self) -> tuple[IndexVariable, ...]:
        """Those in its indices, at any depth."""
        return integers_in(_field_values(self))


class RealOperand(Arithmetic, Operand):
    @cached_property
    def terms(self) -> Terms:  # type: ignore[override]
        return {(self,): 1.0}


@dataclass(eq=False, repr=False)
class Temporary(RealOperand):
    """A real number that one `Let` or `Read` of the program binds."""

    number: int
    integers = ()


class Boolean(Temporary):
    """A condition that one `Let` binds."""


@dataclass(eq=False, repr=False)
class IndexVariable(Operand):
    """An index that one `Let` binds at run time, within these bounds."""

    number: int
    least: int
    greatest: int

    @property
    def integers(self) -> tuple[IndexVariable, ...]:
        return (self,)


@dataclass(eq=False, repr=False)
class Broadcast(RealOperand):
    """An index as a real number, so that lanes can select it and compute with it."""

    index: Index


@dataclass(eq=False, repr=False)
class Entry(RealOperand):
    """A number of an input, which never changes. Other buffers are read by a `Read`."""

    buffer: Buffer
    index: Index


@dataclass(eq=False, repr=False)
class RoundOff(RealOperand):
    """32 ε, for the machine epsilon ε of the number type that the program is compiled with."""


@dataclass(eq=False, repr=False)
class LoadEntry(Operand):
    """A field of one of the caller's loads: an integer, or a real component of a vector."""

    load: Index
    field: LoadField
    component: int | None


@dataclass(eq=False, repr=False)
class TargetEntry(Operand):
    """The integer that is the id of one of the caller's targets."""

    index: Index


@dataclass(eq=False, repr=False)
class SphereEntry(RealOperand):
    """A number of the caller's tree of spheres. It is the same in all lanes, and a constant."""

    index: Index


@dataclass(eq=False, repr=False)
class Counter(Operand):
    """The integer of the loop that has `depth` loops around it."""

    depth: int


@dataclass(eq=False, repr=False)
class Lookup(Operand):
    """An integer from a table."""

    table: Constants
    index: Index


@dataclass(eq=False, repr=False)
class IntegerArgument(Operand):
    """The value of the program's integer parameter of this name."""

    parameter: str


#: These come with the caller's lists of loads and of targets.
LOAD_COUNT, TARGET_COUNT = IntegerArgument("load_count"), IntegerArgument("target_count")


@dataclass(frozen=True)
class LoadList:
    """The loads that the caller passes, as an argument."""


class NoLoads(LoadList):
    """An empty list in their place."""


def integers_in(values: Iterable[Any]) -> tuple[IndexVariable, ...]:
    """The `IndexVariable`s that some indices, operands or spans depend on."""
    found: list[IndexVariable] = []
    for value in values:
        if isinstance(value, Operand):
            found += value.integers
        elif isinstance(value, sp.Basic):
            found += integers_in(value.args)
        elif isinstance(value, Span):
            found += integers_in([value.offset])
    return tuple(found)


def with_integers(value: Any, integers: Mapping[Symbol, Index]) -> Any:
    """An index, operand or span with each of its `IndexVariable`s replaced."""
    if not integers_in([value]):
        return value
    if isinstance(value, IndexVariable):
        return integers[value]
    parts = _field_values(value) if isinstance(value, Operand | Span) else value.args
    return type(value)(*(with_integers(part, integers) for part in parts))


def _field_values(record: Any) -> list[Any]:
    return [getattr(record, field.name) for field in fields(record)]
