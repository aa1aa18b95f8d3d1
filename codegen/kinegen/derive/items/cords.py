"""The tension of a spring and damper that can only pull: what MuJoCo calls a cable."""

from __future__ import annotations

import sympy as sp

from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let


def cord_tension(elastic: Scalar, viscous: Scalar) -> tuple[Scalar, Scalar]:
    """T and ∂T/∂D, for the spring's tension S and the damper's D. Both are zero unless S > 0.

    T = S + c D / √(c² + D²), with c = S while it shortens and 2 S while it lengthens.
    """
    S, D = let(elastic), let(viscous)
    is_taut = let(S > 0)
    c = let(Select(is_taut, Select(D > 0, 2 * S, S), 1))
    fraction = let(c / let(sp.sqrt(let(c**2 + D**2))))
    return let(Select(is_taut, S + fraction * D, 0)), let(Select(is_taut, fraction**3, 0))
