"""Operations on vectors in memory, as loops of the program."""

from __future__ import annotations

from collections.abc import Callable

import sympy as sp

from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop
from kinegen.program.reductions import total


def vector(name: str, size: int, entry: Callable[[Index], Scalar]) -> Array:
    """A new scratch vector with these entries."""
    x = scratch(name, size)
    with loop(0, size) as k:
        x[k] = entry(k)
    return x


def inner(x: Array, y: Array) -> Scalar:
    return total(len(x), lambda k: x[k] * y[k])


def add_scaled(y: Array, scale: Scalar, x: Array) -> None:
    """y += scale x."""
    scale = let(scale)
    with loop(0, len(y)) as k:
        y.add_at(k, scale * x[k])


def inverse_if(condition: Condition, x: Scalar) -> Scalar:
    """1 / x, or else zero. It never divides by an x for which the condition fails."""
    return let(Select(condition, sp.S.One / let(Select(condition, x, 1)), 0))
