"""Differentiates along a program: the chain rule joins the derivatives of its small assignments."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import sympy as sp

from kinegen.program import statements as st
from kinegen.program.operands import Boolean, Scalar, Symbol
from kinegen.program.polynomials import add
from kinegen.program.primitives import HELD_CONSTANT, Select, StrongProduct
from kinegen.program.recorder import current, let, let_formula

#: dy/dx of the most common functions y(x). SymPy's `diff` is slow, and cannot reuse y.
_SLOPES: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "sin": lambda x, y: sp.cos(x, evaluate=False),
    "cos": lambda x, y: -let(sp.sin(x, evaluate=False)),
    "reciprocal": lambda x, y: -y * y,
    "sqrt": lambda x, y: 0.5 * let(sp.Pow(y, -1)),
}


class Tangent:
    """The directional derivative of any value of the current program, given those of some symbols.

    Symbols without a tangent or a definition are constant.
    """

    def __init__(self, seeds: Mapping[Symbol, Scalar] | Iterable[tuple[Symbol, Scalar]]) -> None:
        self._tangents = {symbol: let(tangent) for symbol, tangent in dict(seeds).items()}
        #: The symbols that depend on a steep function, so that their tangents may be infinite.
        self._unbounded: set[Symbol] = set()

    def seed(self, symbol: Symbol, tangent: Scalar) -> None:
        self._tangents[symbol] = tangent

    def knows(self, symbol: Symbol) -> bool:
        return symbol in self._tangents

    def __call__(self, value: Scalar) -> Scalar:
        sign, symbol = let(value).as_coeff_Mul()
        if symbol.is_Number:
            return sp.S.Zero
        definitions, tangents = current.get().definitions, self._tangents
        pending = [symbol]
        while pending:  # A stack, since programs are deeper than Python's recursion.
            top = pending[-1]
            if top in tangents or top not in definitions:
                tangents.setdefault(pending.pop(), sp.S.Zero)
            elif missing := [s for s in definitions[top].operands if s not in tangents]:
                pending += missing
            else:
                tangents[pending.pop()] = self._chain_rule(definitions[top])
        return sign * tangents[symbol]

    def _chain_rule(self, definition: st.Let) -> Scalar:
        moving = [symbol for symbol in definition.operands if self._tangents[symbol] != 0]
        is_held = definition.primitive in HELD_CONSTANT or isinstance(definition.symbol, Boolean)
        if is_held or not moving:
            return sp.S.Zero
        is_unbounded = definition.is_steep or not self._unbounded.isdisjoint(moving)
        if is_unbounded:
            self._unbounded.add(definition.symbol)
        if definition.primitive == "select":
            test, a, b = definition.call.args
            return let(Select(test, self(a), self(b)))
        times = StrongProduct if is_unbounded else operator.mul
        return let(add(times(partial(definition, s), self._tangents[s]) for s in moving))


def partial(
    definition: st.Let, symbol: Symbol, value: Callable[[Scalar], Scalar] = lambda x: x
) -> Scalar:
    """The derivative of an assignment by one of its operands, bound. `value` renames operands."""
    name, call = definition.primitive, definition.call
    if not name:
        return let(
            add(
                math.prod(map(value, factors[:n] + factors[n + 1 :]), start=weight)
                for weight, factors in definition.terms
                for n, factor in enumerate(factors)
                if factor is symbol
            )
        )
    if slope := _SLOPES.get(name):
        sign = call.args[0].as_coeff_Mul()[0]
        return sign * let(slope(value(call.args[0]), value(definition.symbol)))
    # The slope of x^1.5 is a root, which the next derivative must know of.
    bind = let_formula if name == "pow" else let
    return bind(_derivative(call, symbol).xreplace({x: value(x) for x in definition.operands}))


@lru_cache(maxsize=2**16)
def _derivative(call: Scalar, symbol: Symbol) -> Scalar:
    if isinstance(call, StrongProduct):
        return sp.Mul(*call.args).diff(symbol)
    if call.is_Pow and not call.exp.is_Number:
        # SymPy gives p·xᵖ/x and xᵖ·log(x), which are NaN at x = 0.
        x, p = call.args
        by_base, by_exponent = StrongProduct(p, x ** (p - 1)), StrongProduct(call, sp.log(x))
        return by_base * x.diff(symbol) + by_exponent * p.diff(symbol)
    return call.diff(symbol)
