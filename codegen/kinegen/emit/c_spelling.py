"""Spells operands in C: numbers, temporaries, indices, and places in memory."""

from __future__ import annotations

import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sympy as sp

from kinegen.program import operands as op
from kinegen.program.operands import Buffer, Condition, Constants, Index, Scalar, Span, Symbol
from kinegen_runtime.package.abi import LoadKind, Status
from kinegen_runtime.package.settings import Setting

_FLOAT32 = np.finfo(np.float32)
_LARGEST_FLOAT32 = float(_FLOAT32.max)
_COUNTERS = (*"ijklmnop", "ii", "jj", "kk", "ll")
#: Names that the code around a function's statements uses.
_RESERVED = ("angles", "sines", "cosines", "enclosing", "lane", "lane_work", "failures", *_COUNTERS)


def literal(number: float, *, float32: bool = False) -> str:
    """The shortest text that reads back as the same number."""
    if math.isinf(number):
        return "-INFINITY" if number < 0 else "INFINITY"
    if float32:
        # Compilers warn of a literal that underflows or overflows.
        single = np.float32(min(max(number, -_LARGEST_FLOAT32), _LARGEST_FLOAT32))
        return f"{single!s}f" if abs(single) >= _FLOAT32.tiny else "0.0f"
    return repr(float(number) + 0.0)


def enumerator(value: Status | LoadKind) -> str:
    """As kinegen_abi.h names it."""
    return f"KINEGEN_{value.name}" if isinstance(value, Status) else f"KINEGEN_LOAD_{value.name}"


def setting_name(setting: Setting) -> str:
    """The constant that says where it starts."""
    return f"KG_{setting.name.upper()}"


def signed_sum(terms: Iterable[tuple[float, str]]) -> str:
    """Join terms, each a number whose sign counts and the text of its magnitude."""
    text = "".join([(" - " if sign < 0 else " + ") + term for sign, term in terms])
    return ("-" if text[1] == "-" else "") + text[3:]


class Spelling:
    """The names within one function."""

    def __init__(self, taken: Iterable[str], *, float32: bool) -> None:
        self.float32 = float32
        #: How to spell each temporary that is bound so far.
        self.temporaries: dict[Symbol, str] = {}
        #: The tables that have been named, in order.
        self.tables: dict[Constants, None] = {}
        self._taken = {*_RESERVED, *taken}
        self._scratch: dict[Buffer, str] = {}
        #: The integers from tables that have a variable in the open blocks.
        self._lookups: ChainMap[Symbol, str] = ChainMap()
        self._declarations: list[str] | None = None

    def reserve(self, stem: str) -> str:
        """A name that is unique in the function."""
        self._taken.add(name := self._unused(stem))
        return name

    def add_scratch(self, buffer: Buffer) -> str:
        self._scratch[buffer] = self.reserve(buffer.name)
        return self._scratch[buffer]

    def add_temporary(self, symbol: Symbol) -> str:
        """Temporaries are renumbered in the order of the text."""
        letter = {op.Boolean: "b", op.IndexVariable: "n"}.get(type(symbol), "t")
        self.temporaries[symbol] = f"{letter}{len(self.temporaries)}"
        return self.temporaries[symbol]

    @contextmanager
    def block(self) -> Iterator[None]:
        self._lookups = self._lookups.new_child()
        yield
        self._lookups = self._lookups.parents

    def with_lookups(self, line_of: Callable[[Any], str], statement: Any) -> list[str]:
        """A statement's line, after those that declare the integers which it takes from tables."""
        self._declarations = lines = []
        lines.append(line_of(statement))
        self._declarations = None
        return lines

    def number(self, number: Scalar) -> str:
        return literal(float(number), float32=self.float32)

    def product(self, weight: float, names: list[str]) -> tuple[float, str]:
        """A term for `signed_sum`."""
        scale = [self.number(abs(weight))] if abs(weight) != 1 or not names else []
        return weight, " * ".join(scale + names)

    def value(self, value: Scalar) -> str:
        """A number, a real operand or its negative."""
        if value.is_Number:
            return f"KG_REAL({self.number(value)})"
        sign, operand = value.as_coeff_Mul()
        return ("-" if sign < 0 else "") + self.operand(operand)

    def as_index(self, value: str, integer: op.IndexVariable) -> str:
        return f"kg_as_index({value}, {integer.least}, {integer.greatest})"

    def condition(self, value: Condition) -> str:
        if isinstance(value, op.Boolean):
            return self.temporaries[value]
        if value.is_Boolean:
            return "KG_TRUE" if value else "KG_FALSE"
        raise TypeError("a number is no condition: compare it")

    def index(self, index: Index) -> str:
        """With the longest strides first, and the constant last."""
        if isinstance(index, LoadKind):
            return enumerator(index)
        if not isinstance(index, sp.Basic) or index.is_Number:
            return str(index)
        terms = [term.as_coeff_mul() for term in sp.Add.make_args(index)]
        terms.sort(key=lambda term: (not term[1], -term[0]))
        return signed_sum((stride, self._strided(stride, factors)) for stride, factors in terms)

    def operand(self, operand: Symbol) -> str:
        if type(operand) in (op.Temporary, op.IndexVariable):
            return self.temporaries[operand]
        match operand:
            case op.Entry(buffer, index):
                return self.entry(buffer, index)
            case op.Broadcast(index):
                return f"KG_REAL((scalar)({self.index(index)}))"
            case op.RoundOff():
                return "KG_ROUND_OFF"
            case op.LoadEntry(load, field, component):
                whole = f"loads[{self.index(load)}].{field.name}"
                return whole if component is None else f"{whole}[{component}]"
            case op.TargetEntry(index):
                return f"targets[{self.index(index)}]"
            case op.SphereEntry(index):
                return f"KG_REAL(spheres[{self.index(index)}])"
            case op.Counter(depth):
                return _COUNTERS[depth]
            case op.Lookup():
                return self._lookups.get(operand) or self._lookup(operand)
            case op.IntegerArgument(parameter):
                return parameter
            case op.Boolean():
                raise TypeError("a condition is no number: use Select(condition, 1, 0)")
        raise TypeError(operand)

    def buffer(self, buffer: Buffer) -> str:
        if isinstance(buffer, Constants):
            self.tables[buffer] = None
        return self._scratch[buffer] if buffer.kind == "scratch" else buffer.name

    def entry(self, buffer: Buffer, index: Index) -> str:
        return f"{self.buffer(buffer)}[{self._position(buffer, index)}]"

    def pointer(self, span: Span) -> str:
        name = self.buffer(span.buffer)
        return name if span.offset == 0 else f"{name} + {self._position(span.buffer, span.offset)}"

    def _position(self, buffer: Buffer, index: Index) -> str:
        if buffer.layout and isinstance(index, int):
            for setting in buffer.layout:
                if 0 <= index - setting.start < setting.size:
                    return f"{setting_name(setting)} + {index - setting.start}"
        return self.index(index)

    def _strided(self, stride: int, factors: Iterable[Symbol]) -> str:
        names = [self.operand(factor) for factor in factors]
        return " * ".join(names if names and abs(stride) == 1 else [str(abs(stride)), *names])

    def _lookup(self, lookup: op.Lookup) -> str:
        text = self.entry(lookup.table, lookup.index)
        if self._declarations is None:
            return text
        self._lookups[lookup] = name = self._unused(lookup.table.noun)
        self._declarations.append(f"const int {name} = {text};")
        return name

    def _unused(self, stem: str) -> str:
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        return next(n for n in names if n not in self._taken and n not in self._lookups.values())
