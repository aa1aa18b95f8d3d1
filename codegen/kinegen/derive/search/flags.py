"""Lanes cannot branch, so the search decides by flags: numbers that are one or zero in each."""

from __future__ import annotations

from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop

#: Stands for infinity, which would give NaN in a difference. It fits single precision.
HUGE = 1e30


def choose(test: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """a where the test is positive, and b elsewhere, also where it is NaN."""
    return let(Select(let(test), let(a), let(b)))


def is_positive(value: Scalar) -> Scalar:
    return choose(value, 1, 0)


def either(*flags: Scalar) -> Scalar:
    return is_positive(sum(flags))


def larger(a: Scalar, b: Scalar) -> Scalar:
    return choose(let(a) - let(b), a, b)


def smaller(a: Scalar, b: Scalar) -> Scalar:
    return choose(let(b) - let(a), a, b)


def copy_where(flag: Scalar, source: Array, destination: Array) -> None:
    with loop(0, len(source)) as i:
        destination[i] = choose(flag, source[i], destination[i])
