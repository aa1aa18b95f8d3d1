"""A row's reference acceleration and regulariser, from its residual r, `solref` and `solimp`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import sympy as sp

from kinegen.derive.items.lengths import Lengths
from kinegen.derive.soft.inverse_inertias import RowInverseInertias
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import MIN_VALUE, Scene, Softness
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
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


class SpringLaw(NamedTuple):
    """`solref` and `solimp` as the coefficients of one formula, so that they may differ by lane."""

    #: d goes from d0 at r = 0 to d0 + rise at |r| = width, on two power curves that meet at
    #: `middle`. Those have the factors `below` and `above`.
    d0: Scalar
    rise: Scalar
    inverse_width: Scalar
    middle: Scalar
    power: Scalar
    below: Scalar
    above: Scalar
    #: k = k0 + k1 / T² and b = b0 + b1 / T, for the time constant T.
    time: Scalar
    k0: Scalar
    k1: Scalar
    b0: Scalar
    b1: Scalar

    @staticmethod
    def of(softness: Softness) -> SpringLaw:
        """`solref` is a time constant and a damping ratio, or else -stiffness and -damping."""
        (time, ratio), (d0, d1, width, middle, power) = softness.solref, softness.solimp
        ends = (d0, d1 - d0, 1 / width) if width > MIN_VALUE else ((d0 + d1) / 2, 0, 0)
        curves = middle, power, middle ** (1 - power), (1 - middle) ** (1 - power)
        direct = 1, -time / d1**2, 0, -ratio / d1, 0
        standard = time, 0, d1**-2 / max(ratio**2, MIN_VALUE), 0, 2 / d1
        return SpringLaw._make((*ends, *curves, *(standard if time > 0 else direct)))

    def impedance(self, residual: Scalar) -> Scalar:
        x = clipped(sp.Abs(let(residual)) * self.inverse_width, -math.inf, 1)
        is_above = let(x > self.middle)
        from_end = let(Select(is_above, let(1 - x), x))
        y = let(let(Select(is_above, self.above, self.below)) * let(from_end**self.power))
        return let(self.d0 + self.rise * let(Select(is_above, let(1 - y), y)))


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
    lengths: Lengths = field(init=False)

    def __post_init__(self) -> None:
        self.inverse_inertias = RowInverseInertias(self.tree, self.scene)
        lengths = [item.length for item in self.scene.frictions]
        lengths += [item.length for item in self.scene.limits]
        lengths += [x for item in self.scene.couplings for x in (item.first, item.second)]
        self.lengths = Lengths(self.tree, "row", lengths, self.q, self.qd)

    def spring(self, softness: Softness | SpringLaw, residual: Scalar) -> Spring:
        law = SpringLaw.of(softness) if isinstance(softness, Softness) else softness
        law = SpringLaw(*map(let, law))
        time = clipped(2 * self.dt, law.time, math.inf) if self.scene.refsafe else law.time
        rate = let(1 / time)
        k, b = let(law.k0 + law.k1 * let(rate**2)), let(law.b0 + law.b1 * rate)
        return Spring(law.impedance(residual), k, b)

    def z_round_off(self, reference: Scalar, extent: Scalar) -> Scalar:
        """The round-off in z, for a residual that is a difference of lengths up to `extent`."""
        return let(round_off() * let(sp.Abs(reference) + let(extent) / 8 / self.scene.timestep**2))
