"""The thresholds by which the kernels and the solvers judge the rank of the constraints.

Each equation and each coordinate is first divided by its scale, which leaves G without units and
with entries of about one at most. The thresholds are on the singular values σ of that matrix, or in
the kernels on the pivots of its QR factorization, which estimate them. Masses play no part.
"""

from __future__ import annotations

from dataclasses import dataclass

#: More than 1.5708 differs from π/2: in radians, or as a fraction of a loop's size.
DEFAULT_ROUNDING = 1e-5
#: Near a singular position, rounding that leaves a singular value ε gives the least-squares motion
#: a curvature of 6 ε² / σ⁴. That falls to 0.01 at σ = BENT √ε.
BENT = 5
#: Loops such as Bricard's are redundant only where they are closed. At a scaled residual r, their
#: redundant singular values are up to RESIDUAL_GAIN · r.
RESIDUAL_GAIN = 10
#: How often a rounded angle may enter one loop.
_ACCUMULATION = 10
#: The largest singular value that rounding to two decimals leaves, as in 1.57 or 3.14.
_COARSEST = 3e-3


@dataclass(frozen=True)
class Redundancy:
    #: How far the model's geometry may be from what was meant.
    rounding: float = DEFAULT_ROUNDING
    #: The size of each equation's residual, and of each velocity coordinate, in its own unit.
    #: A package that has none takes them as one.
    equation_scales: tuple[float, ...] = ()
    coordinate_scales: tuple[float, ...] = ()
    #: The same for the equations of rigid contacts.
    contact_scales: tuple[float, ...] = ()

    @property
    def negligible(self) -> float:
        """A smaller σ is a redundant equation, which may keep a scaled residual this large."""
        return _ACCUMULATION * self.rounding

    @property
    def distinct(self) -> float:
        """A larger σ is an independent equation. Between the two thresholds, the mechanism is
        either passing a singular position, or is more coarsely rounded than the model says.
        """
        return max(self.negligible, _COARSEST * min(1, self.rounding / DEFAULT_ROUNDING))

    @property
    def farthest_start(self) -> float:
        """The largest scaled residual at which a step may start. It is projected out as drift."""
        return max(self.negligible, _COARSEST)
