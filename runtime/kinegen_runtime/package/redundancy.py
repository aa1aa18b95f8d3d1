"""When constraint equations count as dependent, for the kernels and the solvers alike.

It is a matter of geometry. Each equation and each coordinate is first divided by its scale, which
leaves no units and makes a row of G about one at most. A row's weight is then what remains of it
when the others are taken out.
"""

from __future__ import annotations

from dataclasses import dataclass

#: What 1.5708 for π/2 leaves, with room to spare: in radians, or as a part of a loop's size.
DEFAULT_ROUNDING = 1e-5
#: Rounding that leaves a weight ε bends the path of least squares beside a singular position, with
#: a curvature of 6 ε² / weight⁴. At a weight of this many times √ε, that is a hundredth.
BENT = 5
#: A rounded angle can enter a loop many times.
_ACCUMULATION = 10
#: Two decimals, as in 1.57 or 3.14, leave weights up to this. No mechanism is built so fine.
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
        """A row of less weight repeats the others, and its residual may be this large."""
        return _ACCUMULATION * self.rounding

    @property
    def distinct(self) -> float:
        """A row of more weight is independent. In between, the mechanism is either passing a
        singular position, or is more coarsely rounded than the model says.
        """
        return max(self.negligible, _COARSEST * min(1, self.rounding / DEFAULT_ROUNDING))

    @property
    def farthest_start(self) -> float:
        """The largest residual from which a step may start. It takes that out as it does drift."""
        return max(self.negligible, _COARSEST)
