"""The memory of a program: arguments, scratch arrays and constant tables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.program import statements as st
from kinegen.program.operands import (
    LOAD_COUNT,
    TARGET_COUNT,
    Broadcast,
    Buffer,
    Condition,
    Constants,
    Entry,
    Index,
    LoadEntry,
    LoadList,
    Lookup,
    Scalar,
    Span,
    SphereEntry,
    TargetEntry,
)
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, broadcast, current, let, loop
from kinegen_runtime import BuildError
from kinegen_runtime.package.abi import LOAD_FIELDS

#: Copies and fills longer than this are loops.
_UNROLLED = 16
#: float32 holds every integer up to this.
_LARGEST_LANE_INDEX = 2**24
_LOAD_FIELDS = {field.name: field for field in LOAD_FIELDS}


class Array(Span):
    """A row-major array of real numbers, or a part of one.

    Indexing a vector reads a value, indexing a matrix gives a row, and slicing gives a part.
    """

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
        if self.buffer.kind == "input":
            return current.get().input(Entry(self.buffer, position))
        return current.get().read(self.buffer, position)

    def __setitem__(self, index: Index, value: Scalar) -> None:
        current.get().body.append(st.Write(self.buffer, self.offset + index, let(value)))

    def reshaped(self, *shape: int) -> Array:
        return replace(self, shape=shape)

    @property
    def flat(self) -> Array:
        return self.reshaped(self.size)

    def add_at(self, index: Index, value: Scalar) -> None:
        if (value := let(value)) != 0:
            write = st.Write(self.buffer, self.offset + index, value, accumulate=True)
            current.get().body.append(write)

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

    def gather(self, index: Scalar) -> Any:
        """self[index], for an integer that differs by lane. Out of range, or for NaN, it is zero.

        A matrix gives the entries of a row, as a list.
        """
        recorder, lane_index = current.get(), self._lane_index(index)
        row = range(math.prod(self.shape[1:]))
        reads = (recorder.read(self.buffer, self.offset + n, lane_index) for n in row)
        values = list(reads) if len(self) else [let(0) for _ in row]
        return values if len(self.shape) > 1 else values[0]

    def scatter(self, index: Scalar, value: Any, *, accumulate: bool = False) -> None:
        """The converse of `gather`. A lane whose index is out of range, as -1, writes nothing."""
        values, lane_index = value if len(self.shape) > 1 else [value], self._lane_index(index)
        for n, entry in zip(range(math.prod(self.shape[1:])), [*map(let, values)], strict=True):
            write = st.Write(self.buffer, self.offset + n, entry, accumulate, lane_index)
            if len(self):
                current.get().body.append(write)

    def _lane_index(self, index: Scalar) -> Scalar:
        """The offset of a row, or -1. A lane that has stopped may hold any index."""
        if self.size > _LARGEST_LANE_INDEX:
            raise BuildError(f"{self.buffer.name} has more than 2²⁴ entries to index by lane")
        index = let(index)
        is_inside = (index >= 0) & (index <= len(self) - 1)
        offset = let(Select(is_inside, index * math.prod(self.shape[1:]), -1))
        return current.get().input(Broadcast(offset)) if offset.is_Number else offset

    @property
    def booleans(self) -> Booleans:
        return Booleans(self)

    def indices(self, greatest: int, least: int = 0) -> Indices:
        return Indices(self, greatest, least)


@dataclass(frozen=True)
class Booleans:
    """Conditions, kept in a vector as ones and zeros."""

    array: Array

    def __getitem__(self, index: Index) -> Condition:
        return let(self.array[index] > 0)

    def __setitem__(self, index: Index, condition: Condition) -> None:
        self.array[index] = Select(condition, 1, 0)


@dataclass(frozen=True)
class Indices:
    """Indices within some bounds, kept in a vector as real numbers that are equal in all lanes."""

    array: Array
    greatest: int
    least: int

    def __getitem__(self, index: Index) -> Index:
        return as_index(self.array[index], self.greatest, self.least)

    def __setitem__(self, index: Index, value: Index) -> None:
        self.array[index] = broadcast(value)


def each(count: int) -> Iterator[Index]:
    """Count in Python if that is short, or else in a loop of the program."""
    if count <= _UNROLLED:
        yield from range(count)
    else:
        with loop(0, count) as index:
            yield index


def scratch(name: str, *shape: int) -> Array:
    """Working memory, which is uninitialised."""
    buffer = Buffer(name, math.prod(shape), "scratch")
    current.get().program.scratch.append(buffer)
    return Array(buffer, shape)


def stored(name: str, values: Iterable[Scalar]) -> Array:
    """Values in working memory, for a call or a loop to use."""
    values = list(values)
    array = scratch(name, len(values))
    array.write(values)
    return array


def write_sparse(array: Array, values: Iterable[Scalar]) -> None:
    """As `array.write`, with a statement only for each value that is not zero."""
    array.clear()
    for index, value in enumerate(values):
        array.add_at(index, value)


def zeros(name: str, *shape: int) -> Array:
    array = scratch(name, *shape)
    array.clear()
    return array


class Table:
    """Constants of one model: real numbers, or integers if `noun` names their C variables."""

    def __init__(self, name: str, summary: str, values: ArrayLike, *, noun: str = "") -> None:
        self.values = np.array(values, dtype=int if noun else float)
        self.buffer = Constants(
            name, self.values.size, "table", summary=summary, values=self.values, noun=noun
        )

    def __getitem__(self, index: Index) -> Any:
        if self.buffer.is_real:
            return Array(self.buffer, self.values.shape)[index]
        return int(self.values[index]) if isinstance(index, int) else Lookup(self.buffer, index)

    def gather(self, index: Scalar) -> Any:
        """As `Array.gather`. Integers come as scalars, which may index again."""
        return Array(self.buffer, self.values.shape).gather(index)


def chain(start: Index, link: Table) -> AbstractContextManager[Index]:
    """A loop over start, link[start], link[link[start]], ... that ends at a negative entry."""
    return current.get().repeat(st.Chain, start, link.buffer)


class Load:
    """One of the caller's loads. It has each of `LOAD_FIELDS` as an attribute."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def __getattr__(self, name: str) -> Any:
        if not (field := _LOAD_FIELDS.get(name)):
            raise AttributeError(name)
        if field.size is None:
            return LoadEntry(self._index, field, None)
        return [current.get().input(LoadEntry(self._index, field, n)) for n in range(field.size)]


class Loads(LoadList):
    count = LOAD_COUNT

    def __getitem__(self, index: Index) -> Load:
        return Load(index)


class Targets:
    """The ids of the targets that the caller lists."""

    count = TARGET_COUNT

    def __getitem__(self, index: Index) -> Index:
        return TargetEntry(index)


class SphereTree:
    """The numbers of the caller's tree of spheres. A call `per_lane` does not copy them."""

    def __getitem__(self, index: Index) -> Scalar:
        return current.get().input(SphereEntry(index))
