"""An argmax that differs by lane, and the selection of values by it, without a gather."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let


class Choice(NamedTuple):
    """One of several options: the last whose condition holds, or else the first."""

    #: For each option after the first.
    conditions: Sequence[Condition]

    def scalar(self, options: Iterable[Scalar]) -> Scalar:
        chosen, *others = map(let, options)
        for condition, other in zip(self.conditions, others, strict=True):
            chosen = let(Select(condition, other, chosen))
        return chosen

    def vector(self, options: Iterable[Iterable[Scalar]]) -> Vector:
        return Vector(map(self.scalar, zip(*options, strict=True)))

    def unit(self) -> Vector:
        """The chosen one of three axes."""
        return self.vector(map(Vector.unit, range(3)))

    def rolled(self, v: Vector) -> Vector:
        """The components in cyclic order, with the chosen one last."""
        x, y, z = v
        return self.vector([(y, z, x), (z, x, y), (x, y, z)])


def argmax(values: Iterable[Scalar], bias: float = 0) -> tuple[Scalar, Choice]:
    """The maximum and its place. A later value must win by the fraction `bias` of its size."""
    best, *others = map(let, values)
    conditions = []
    for value in others:
        conditions.append(let(let(value - bias * let(sp.Abs(value))) > best))
        best = let(Select(conditions[-1], value, best))
    return best, Choice(conditions)
