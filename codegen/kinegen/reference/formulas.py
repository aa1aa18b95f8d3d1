"""The values of a model's formulas, their derivatives by time, and their integrals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import combinations, pairwise
from typing import Any

import numpy as np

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


def integral(
    formula: Formula,
    name: str,
    start: float,
    known: Mapping[str, float],
    parameters: Mapping[str, float],
) -> float:
    """Over one symbol, up to its known value: by QUADPACK, between its kinks and jumps."""
    import sympy as sp
    from scipy.integrate import quad
    from scipy.optimize import brentq

    x, end = sp.Symbol("x", real=True), known[name]
    numbers = {other: sp.Float(value) for other, value in known.items()} | {name: x}
    expression = sp.sympify(formula.of(numbers, lambda given: sp.Float(parameters[given.name])))
    cuts, grid = {start, end}, np.linspace(start, end, 257)
    with np.errstate(all="ignore"):
        for switch in (_function(x, part) for part in set(_switches(expression)) if part.has(x)):
            signs = np.sign(switch(grid))
            cuts.update(grid[signs == 0])
            crossings = np.flatnonzero(signs[:-1] * signs[1:] < 0)
            cuts.update(
                brentq(switch, *grid[i : i + 2], xtol=1e-300, disp=False) for i in crossings
            )
        # QUADPACK would miss a narrow peak at the end of a long piece.
        steps = np.outer([-1, 1], abs(end - start) / 16.0 ** np.arange(1, 7))
        cuts.update(
            np.clip(np.add.outer([*cuts - {end}], steps), min(start, end), max(start, end)).flat
        )
        f, pieces = _function(x, expression), pairwise(sorted(cuts, reverse=bool(end < start)))
        options = {"epsabs": 0, "epsrel": 1e-13, "limit": 1000, "full_output": True}
        return math.fsum(quad(f, *ends, **options)[0] for ends in pieces)


def _switches(expression: Any) -> Iterator[Any]:
    """What is zero where an expression may have a kink, a jump or a narrow peak."""
    import sympy as sp

    for part in sp.preorder_traversal(expression):
        if part.is_Relational or isinstance(part, sp.Max | sp.Min):
            yield from (a - b for a, b in combinations(part.args, 2))
        elif isinstance(part, sp.floor):
            yield sp.sin(sp.pi * part.args[0])
        elif part.is_Pow or isinstance(part, sp.Function):
            yield from (argument for argument in part.args if isinstance(argument, sp.Expr))


@lru_cache(maxsize=256)
def _function(x: Any, expression: Any) -> Callable[[Any], Any]:
    """In NumPy, and zero where the expression has no real value."""
    import sympy as sp

    f = sp.lambdify(
        x, expression.xreplace({n: sp.Float(n, 17) for n in expression.atoms(sp.Float)})
    )
    return lambda at: np.where(np.isfinite(y := f(np.float64(at))), y, 0.0)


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
