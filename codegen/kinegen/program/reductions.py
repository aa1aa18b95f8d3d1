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
    """Of terms that are not negative, as a loop of the program."""
    result = stored("largest", [0])
    with loop(0, count) as i:
        result[0] = sp.Max(result[0], let(term(i)), evaluate=False)
    return result[0]


def root(squared: Scalar) -> Scalar:
    """A square root whose rate is finite at zero."""
    squared = let(squared)
    return let(Select(squared, sp.sqrt(Select(squared, squared, 1)), 0))


def clipped(value: Scalar, lower: Scalar, upper: Scalar) -> Scalar:
    """Within bounds, of which either may be infinite."""
    value = let(value)
    if lower != -math.inf:
        value = let(Select(let(lower) - value, let(lower), value))
    return value if upper == math.inf else let(Select(value - let(upper), let(upper), value))
