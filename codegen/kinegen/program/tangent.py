"""Differentiates along a program: the chain rule joins the derivatives of its small assignments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache

import sympy as sp

from kinegen.program import statements as st
from kinegen.program.operands import Scalar, Symbol, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import current, let


class Tangent:
    """The rate of any value of the current program, given the rates of some symbols.

    Symbols without a rate or a definition are constant.
    """

    def __init__(self, rates: Mapping[Symbol, Scalar] | Iterable[tuple[Symbol, Scalar]]) -> None:
        self._rates = {symbol: let(rate) for symbol, rate in dict(rates).items()}

    def seed(self, symbol: Symbol, rate: Scalar) -> None:
        self._rates[symbol] = rate

    def __call__(self, value: Scalar) -> Scalar:
        sign, symbol = let(value).as_coeff_Mul()
        if symbol.is_Number:
            return sp.S.Zero
        definitions = current.get().definitions
        pending = [symbol]
        while pending:  # A stack, since programs are deeper than Python's recursion.
            top = pending[-1]
            if top in self._rates or top not in definitions:
                self._rates.setdefault(pending.pop(), sp.S.Zero)
            elif missing := [s for s in definitions[top].operands if s not in self._rates]:
                pending += missing
            else:
                self._rates[pending.pop()] = self._chain_rule(definitions[top])
        return sign * self._rates[symbol]

    def _chain_rule(self, definition: st.Let) -> Scalar:
        if definition.primitive == "select":
            test, a, b = definition.call.args
            return let(Select(test, self(a), self(b)))
        if definition.primitive == "floor":
            return sp.S.Zero
        moving = [symbol for symbol in definition.operands if self._rates[symbol] != 0]
        return let(sp.Add(*(let(_partial(definition, s)) * self._rates[s] for s in moving)))


def _partial(definition: st.Let, symbol: Symbol) -> Scalar:
    if definition.primitive:
        return _derivative(definition.call, symbol)
    # The product rule, written out: on a sum of products SymPy's `diff` is several times slower.
    return sp.Add(
        *(
            sp.Mul(constant(weight), *factors[:n], *factors[n + 1 :])
            for weight, factors in definition.terms
            for n, factor in enumerate(factors)
            if factor == symbol
        )
    )


@lru_cache(maxsize=2**16)
def _derivative(call: Scalar, symbol: Symbol) -> Scalar:
    return call.diff(symbol)
