"""What statements compute with. Each operand is a SymPy symbol whose class says what it means."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import sympy as sp
from numpy.typing import NDArray

from kinegen_runtime.package.abi import LoadField
from kinegen_runtime.package.settings import SettingsLayout

#: A real number, of which each SIMD lane has its own: a SymPy expression or a Python number.
Scalar: TypeAlias = Any
#: An integer, the same in every lane: a Python number or a SymPy expression of integer operands.
Index: TypeAlias = Any
#: A boolean for each lane: a SymPy comparison of scalars, or those joined by &, | and ~.
Condition: TypeAlias = Any
Symbol: TypeAlias = Any


def constant(value: Scalar) -> Scalar:
    """A SymPy number: an integer if it is exactly one, so that zeros and ones fold."""
    number = float(value)
    return (
        sp.Integer(int(number)) if number.is_integer() and abs(number) < 2**31 else sp.Float(number)
    )


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """A block of real numbers. Its name is only for readers: two buffers may share one."""

    name: str
    size: int
    kind: Literal["input", "output", "scratch", "table"]
    #: What its entries stand for, if it holds settings or their rates.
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


class _Fields(tuple[Any, ...]):
    """Tells operands apart, but leaves their order in a SymPy sum to their labels."""

    def __lt__(self, other: object) -> bool:
        return False

    __gt__ = __lt__


class Operand(sp.Symbol):  # type: ignore[misc]
    """Equal to another of its class with the same fields, which are given by position."""

    def __new__(cls, *fields: Any) -> Any:
        return _operand(cls, fields)  # type: ignore[arg-type]

    def _hashable_content(self) -> tuple[Any, ...]:
        return self._content  # type: ignore[no-any-return]


@lru_cache(maxsize=2**16)
def _operand(kind: type, fields: tuple[Any, ...]) -> Any:
    operand = sp.Symbol.__xnew__(kind, f"{kind.__name__}{fields}")
    operand._content = operand.name, _Fields(fields)
    return operand


@dataclass(eq=False, repr=False)
class Temporary(Operand):
    """A real number that one `Let` or `Read` of the program binds."""

    number: int


class Boolean(Temporary):
    """A condition that one `Let` binds."""


@dataclass(eq=False, repr=False)
class Broadcast(Operand):
    """An index as a real number, so that lanes can select it and compute with it."""

    index: Index


@dataclass(eq=False, repr=False)
class Entry(Operand):
    """A number of an input, which never changes. Other buffers are read by a `Read`."""

    buffer: Buffer
    index: Index


@dataclass(eq=False, repr=False)
class RoundOff(Operand):
    """32 ε, for the machine epsilon ε of the number type that the program is compiled with."""


@dataclass(eq=False, repr=False)
class LoadEntry(Operand):
    """A field of one of the caller's loads: an integer, or a real component of a vector."""

    load: Index
    field: LoadField
    component: int | None


@dataclass(eq=False, repr=False)
class LoadCount(Operand):
    """The integer that says how many loads the caller passes."""


@dataclass(eq=False, repr=False)
class TargetEntry(Operand):
    """The integer that is the id of one of the caller's targets."""

    index: Index


@dataclass(eq=False, repr=False)
class TargetCount(Operand):
    """The integer that says how many targets the caller lists."""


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


@dataclass(frozen=True)
class LoadList:
    """The loads that the caller passes, as an argument."""


class NoLoads(LoadList):
    """An empty list in their place."""
