"""Sums and maxima over the counter of a loop, and other small formulas."""

from __future__ import annotations

import math
from collections.abc import Callable

import sympy as sp

from kinegen.program.arrays import stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop


def total(count: int, term: Callable[[Index], Scalar]) -> Scalar:
    """A sum, as a loop of the program."""
    result = stored("total", [0])
    with loop(0, count) as i:
        result.add_at(0, term(i))
    return result[0]


def largest(count: int, term: Callable[[Index], Scalar]) -> Scalar:
    """The maximum of terms that are not negative, as a loop of the program."""
    result = stored("largest", [0])
    with loop(0, count) as i:
        so_far, value = result[0], let(term(i))
        result[0] = Select(so_far > value, so_far, value)
    return result[0]


def root(squared: Scalar) -> Scalar:
    """√x for x > 0, and otherwise 0 with the derivative 0."""
    squared = let(squared)
    return let(Select(squared > 0, sp.sqrt(Select(squared > 0, squared, 1)), 0))


def clipped(value: Scalar, lower: Scalar, upper: Scalar) -> Scalar:
    """The value clamped to [lower, upper]. Either bound may be infinite."""
    value, lower, upper = map(let, (value, lower, upper))
    if lower != -math.inf:
        value = let(Select(value < lower, lower, value))
    return value if upper == math.inf else let(Select(value > upper, upper, value))
