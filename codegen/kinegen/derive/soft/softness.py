"""What `solref` and `solimp` make of a row's residual and its rate."""

from __future__ import annotations

import math
from dataclasses import dataclass

import sympy as sp

from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Length, Scene, Softness
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off
from kinegen.program.reductions import clipped

#: MuJoCo's floor of a width and of a compliance.
_TINY = 1e-15
#: For the sake of single precision, R is at least this many round-offs of its weight.
_LEAST_GIVE = 25


@dataclass(frozen=True)
class Spring:
    """A row at one residual."""

    #: The impedance d, stiffness k and damping b.
    d: Scalar
    k: Scalar
    b: Scalar

    @staticmethod
    def of(softness: Softness, residual: Scalar, shortest_time: Scalar) -> Spring:
        (time, ratio), d1 = softness.solref, softness.solimp[1]
        d = _impedance(softness, residual)
        if time <= 0:
            return Spring(d, let(-time / d1**2), let(-ratio / d1))
        rate = let(1 / let(d1 * clipped(shortest_time, time, math.inf)))
        return Spring(d, let(rate**2 / max(ratio**2, _TINY)), let(2 * rate))

    def reference(self, residual: Scalar, rate: Scalar) -> Scalar:
        """The acceleration that the row aims at."""
        return let(-self.b * let(rate) - let(self.k * self.d) * let(residual))

    def stiffness(self, weight: Scalar, factor: Scalar = 1) -> Scalar:
        """1 / R, with a cone's factor of R."""
        give = let(factor * let(1 - self.d))
        if factor != 1:
            give = clipped(give, let(_LEAST_GIVE * round_off()) * self.d, math.inf)
        return let(self.d / clipped(let(weight) * give, _TINY * self.d, math.inf))


def _impedance(softness: Softness, residual: Scalar) -> Scalar:
    d0, d1, width, middle, power = softness.solimp
    if d0 == d1 or width <= _TINY:
        return let((d0 + d1) / 2)
    x, p = clipped(sp.Abs(let(residual)) / width, -math.inf, 1), constant(power)
    rising, levelling = x**p / middle ** (power - 1), let(1 - x) ** p / (1 - middle) ** (power - 1)
    return let(d0 + (d1 - d0) * Select(x - middle, let(1 - levelling), let(rising)))


@dataclass(frozen=True)
class Instant:
    """The state at which rows are made."""

    tree: Tree
    scene: Scene
    q: Array
    qd: Array
    dt: Scalar
    poses: Array
    axes: Array

    def spring(self, softness: Softness, residual: Scalar) -> Spring:
        return Spring.of(softness, residual, 2 * self.dt if self.scene.refsafe else 0)

    def length(self, terms: Length) -> Scalar:
        return let(sum(term.coefficient * self.q[term.position] for term in terms))

    def slack(self, reference: Scalar, extent: Scalar) -> Scalar:
        """The acceleration that round-off leaves in doubt, for a row of some extent."""
        return let(round_off() * let(sp.Abs(reference) + let(extent) / 8 / self.scene.timestep**2))
