"""The values of a model's formulas, and of their derivatives by time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache

from kinegen.model.formulas import TIME, Formula


def evaluate(
    formula: Formula, known: Mapping[str, float], parameters: Mapping[str, float]
) -> float:
    """NaN where the formula has no real value."""
    import sympy as sp

    numbers = {name: sp.Float(value) for name, value in known.items()}
    try:
        return float(formula.of(numbers, lambda parameter: sp.Float(parameters[parameter.name])))
    except TypeError:
        return math.nan


@cache
def by_time(formula: Formula) -> Formula:
    """The derivative, between any jumps."""
    import sympy as sp

    real = {s: sp.Dummy(real=True) for s in formula.expression.free_symbols}
    time = sp.Dummy(real=True)
    real |= {s: time for s in real if s.name == TIME and not hasattr(s, "parameter")}
    # All that SymPy leaves undone is the derivative of `floor`.
    jumps = sp.DiracDelta | sp.Derivative | sp.Subs
    rate = formula.expression.xreplace(real).diff(time)
    rate = rate.xreplace(dict.fromkeys(rate.find(lambda part: isinstance(part, jumps)), sp.S.Zero))
    return Formula(sp.sympify(rate).xreplace({dummy: s for s, dummy in real.items()}))
