"""A row's reference acceleration and regulariser, from its residual r, `solref` and `solimp`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import sympy as sp

from kinegen.derive.soft.inverse_inertias import RowInverseInertias
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import MIN_VALUE, Length, Scene, Softness
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off
from kinegen.program.reductions import clipped

#: A pyramid's R is at least this many round-offs times its inverse inertia: 1e-4 in float32.
_LEAST_REGULARISER = 25


@dataclass(frozen=True)
class Spring:
    """The impedance d, stiffness k and damping b of a row at one residual."""

    d: Scalar
    k: Scalar
    b: Scalar

    def reference(self, residual: Scalar, velocity: Scalar) -> Scalar:
        """a_ref = -b ṙ - k d r."""
        return let(-self.b * let(velocity) - let(self.k * self.d) * let(residual))

    def stiffness(self, inverse_inertia: Scalar, cone_factor: Scalar = 1) -> Scalar:
        """1/R, for R = cone_factor · inverse_inertia · (1 - d) / d."""
        scale = let(cone_factor * let(1 - self.d))
        if cone_factor != 1:
            scale = clipped(scale, let(_LEAST_REGULARISER * round_off()) * self.d, math.inf)
        return let(self.d / clipped(let(inverse_inertia) * scale, MIN_VALUE * self.d, math.inf))


def _impedance(softness: Softness, residual: Scalar) -> Scalar:
    """d goes from d0 at r = 0 to d1 at |r| = width, on two power curves that meet at `middle`."""
    d0, d1, width, middle, power = softness.solimp
    if d0 == d1 or width <= MIN_VALUE:
        return let((d0 + d1) / 2)
    x, p = clipped(sp.Abs(let(residual)) / width, -math.inf, 1), constant(power)
    rising, levelling = x**p / middle ** (power - 1), let(1 - x) ** p / (1 - middle) ** (power - 1)
    return let(d0 + (d1 - d0) * Select(x > middle, let(1 - levelling), let(rising)))


@dataclass
class RowInputs:
    """The state and the time step for which constraint rows are written."""

    tree: Tree
    scene: Scene
    q: Array
    qd: Array
    dt: Scalar
    poses: Array
    axes: Array
    inverse_inertias: RowInverseInertias = field(init=False)

    def __post_init__(self) -> None:
        self.inverse_inertias = RowInverseInertias(self.tree, self.scene)

    def spring(self, softness: Softness, residual: Scalar) -> Spring:
        """`solref` is a time constant and a damping ratio, or else -stiffness and -damping."""
        (time, ratio), d1 = softness.solref, softness.solimp[1]
        d = _impedance(softness, residual)
        if time <= 0:
            return Spring(d, let(-time / d1**2), let(-ratio / d1))
        time = clipped(2 * self.dt, time, math.inf) if self.scene.refsafe else time
        omega = let(1 / let(d1 * time))
        return Spring(d, let(omega**2 / max(ratio**2, MIN_VALUE)), let(2 * omega))

    def length(self, terms: Length) -> Scalar:
        return let(sum(term.coefficient * self.q[term.position] for term in terms))

    def z_round_off(self, reference: Scalar, extent: Scalar) -> Scalar:
        """The round-off in z, for a residual that is a difference of lengths up to `extent`."""
        return let(round_off() * let(sp.Abs(reference) + let(extent) / 8 / self.scene.timestep**2))
