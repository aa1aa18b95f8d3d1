"""The memory of a program: arguments, scratch arrays and constant tables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from kinegen.program import statements as st
from kinegen.program.recorder import current, let, loop
from kinegen.program.statements import Index, Scalar

#: Copies and fills longer than this are loops.
_UNROLLED = 16


@dataclass(frozen=True)
class Array:
    """A row-major array of real numbers, or a part of one.

    Indexing a vector reads a value, indexing a matrix gives a row, and slicing gives a part.
    """

    name: str
    shape: tuple[int, ...]
    kind: Literal["input", "output", "scratch", "table"]
    offset: Index = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Index) -> Any:
        stride = math.prod(self.shape[1:])
        if isinstance(index, slice):
            start, stop, _ = index.indices(len(self))
            shape = (stop - start, *self.shape[1:])
            return replace(self, shape=shape, offset=self.offset + start * stride)
        position = self.offset + index * stride
        if len(self.shape) > 1:
            return replace(self, shape=self.shape[1:], offset=position)
        recorder = current.get()
        if self.kind == "input":
            return recorder.symbol(f"{self.name}[{position}]")
        statement = st.Read(recorder.symbol(), self, position)
        recorder.body.append(statement)
        return statement.symbol

    def __setitem__(self, index: Index, value: Scalar) -> None:
        current.get().body.append(st.Write(self, self.offset + index, let(value)))

    def reshaped(self, *shape: int) -> Array:
        return replace(self, shape=shape)

    @property
    def flat(self) -> Array:
        return self.reshaped(self.size)

    def add_at(self, index: Index, value: Scalar) -> None:
        if (value := let(value)) != 0:
            current.get().body.append(st.Write(self, self.offset + index, value, accumulate=True))

    def write(self, values: Iterable[Scalar]) -> None:
        for index, value in zip(range(self.size), list(values), strict=True):
            self[index] = value

    def add(self, values: Iterable[Scalar]) -> None:
        for index, value in zip(range(self.size), list(values), strict=True):
            self.add_at(index, value)

    def clear(self) -> None:
        for index in each(self.size):
            self[index] = 0

    def copy_from(self, source: Array) -> None:
        for index in each(self.size):
            self[index] = source.flat[index]


def each(count: int) -> Iterator[Index]:
    """Count in Python if that is short, or else in a loop of the program."""
    if count <= _UNROLLED:
        yield from range(count)
    else:
        with loop(0, count) as index:
            yield index


def scratch(name: str, *shape: int) -> Array:
    """Working memory, which holds nothing in particular until it is written."""
    program = current.get().program
    taken = {array.name for array in program.scratch} | {p.name for p in program.parameters}
    unique = name if name not in taken else f"{name}_{len(taken)}"
    program.scratch.append(Array(unique, shape, "scratch"))
    return program.scratch[-1]


def stored(name: str, values: Iterable[Scalar]) -> Array:
    """Values in working memory, for a call or a loop to use."""
    values = list(values)
    array = scratch(name, len(values))
    array.write(values)
    return array


def write_sparse(array: Array, values: Iterable[Scalar]) -> None:
    """As `array.write`, in code whose length is that of the values that are not zero."""
    array.clear()
    for index, value in enumerate(values):
        array.add_at(index, value)


def zeros(name: str, *shape: int) -> Array:
    array = scratch(name, *shape)
    array.clear()
    return array


class Table:
    """Constants of one model: integers to index with, or rows of real numbers."""

    def __init__(self, name: str, summary: str, values: ArrayLike, *, real: bool = False) -> None:
        self.name, self.summary, self.real = name, summary, real
        self.values = np.array(values, dtype=float if real else int)

    def __getitem__(self, index: Index) -> Any:
        if self.real:
            return Array(self.name, self.values.shape, "table")[index]
        if isinstance(index, int):
            return int(self.values[index])
        return sp.Symbol(f"{self.name}[{index}]")


@dataclass(frozen=True)
class Load:
    """One of the caller's loads. `runtime/kinegen_runtime/abi.h` describes the fields."""

    target: Index
    kind: Index
    torque: Array
    force: Array
    point: Array


class Loads:
    """The loads that a caller passes."""

    count = sp.Symbol("load_count")

    def __getitem__(self, index: Index) -> Load:
        load = f"loads[{index}]"
        vectors = (Array(f"{load}.{name}", (3,), "input") for name in ("torque", "force", "point"))
        return Load(sp.Symbol(f"{load}.link_id"), sp.Symbol(f"{load}.kind"), *vectors)
