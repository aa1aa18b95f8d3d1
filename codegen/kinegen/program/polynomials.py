"""Sums of products of a program's real operands, without SymPy's `Add` and `Mul`.

Those sort their arguments and deduce facts about each coefficient, which would take most of a
derivation's time. Anything but +, - and * sees a `Polynomial` as one more SymPy expression.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import sympy as sp

#: The coefficient of each product of operands.
Terms: TypeAlias = Mapping[tuple[Any, ...], float]
_SCALARS = sp.Expr, int, float


def constant(value: Any) -> Any:
    """A SymPy number: an integer if it is exactly one, so that zeros and ones fold."""
    return _number(float(value))


@lru_cache(maxsize=2**12)
def _number(number: float) -> Any:
    is_integer = number.is_integer() and abs(number) < 2**31
    return sp.Integer(int(number)) if is_integer else sp.Float(number)


class Unordered(tuple[Any, ...]):
    """Tells expressions apart, but has no say in their order within a SymPy sum."""

    def __lt__(self, other: object) -> bool:
        return False

    __gt__ = __lt__


class Arithmetic:
    """The operators of real operands and polynomials. SymPy's own defer to a higher priority."""

    _op_priority = 11.0
    terms: Terms

    def __add__(self, other: Any) -> Any:
        return add((self, other)) if isinstance(other, _SCALARS) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return polynomial({factors: -weight for factors, weight in self.terms.items()})

    def __mul__(self, other: Any) -> Any:
        """As in SymPy, only a number is distributed over a sum."""
        own, terms = self.terms, terms_of(other)
        if terms is not None and terms.keys() <= {()}:
            return polynomial({factors: w * terms.get((), 0) for factors, w in own.items()})
        if terms is None or len(own) > 1 or len(terms) > 1:
            return sp.Mul(self, other) if isinstance(other, _SCALARS) else NotImplemented
        ((first, a),), ((second, b),) = own.items(), terms.items()
        return Polynomial({tuple(sorted(first + second, key=id)): a * b})

    __radd__, __rmul__ = __add__, __mul__


class Polynomial(Arithmetic, sp.Expr):  # type: ignore[misc]
    """One that is neither a number nor a single operand.

    Where SymPy looks inside, it finds a sum whose only addend is the same in SymPy's own classes.
    """

    is_commutative, is_number, func = True, False, sp.Add

    def __new__(cls, terms: Terms) -> Any:
        self = sp.Basic.__new__(cls)
        self.terms = terms
        return self

    @cached_property
    def args(self) -> tuple[Any]:
        return (sp.Add(*(sp.Mul(constant(w), *factors) for factors, w in self.terms.items())),)

    @property
    def free_symbols(self) -> set[Any]:
        return {factor for factors in self.terms for factor in factors}

    def as_coeff_Mul(self, rational: bool = False) -> tuple[Any, Any]:
        """That of a negated operand is -1 and the operand."""
        (factors, weight), *others = self.terms.items()
        is_negative = weight == -1 and len(factors) == 1 and not others
        return (sp.S.NegativeOne, factors[0]) if is_negative else (sp.S.One, self)

    def _hashable_content(self) -> tuple[Any, ...]:
        return (Unordered([frozenset(self.terms.items())]),)

    def _eval_derivative(self, symbol: Any) -> Any:
        return self.args[0].diff(symbol)

    def _sympystr(self, printer: Any) -> str:
        return f"({printer.doprint(self.args[0])})"


def terms_of(value: Any) -> Terms | None:
    """None for an expression that is not held as terms."""
    if isinstance(value, Arithmetic):
        return value.terms
    return {(): float(value)} if isinstance(value, int | float | sp.Number) else None


def polynomial(terms: Terms) -> Any:
    """A number, an operand or a `Polynomial`."""
    if not all(terms.values()):
        terms = {factors: weight for factors, weight in terms.items() if weight}
    if len(terms) > 1:
        return Polynomial(terms)
    factors, weight = next(iter(terms.items()), ((), 0))
    if not factors:
        return constant(weight)
    return factors[0] if weight == 1 and len(factors) == 1 else Polynomial(terms)


def product(weight: float, values: Iterable[Any]) -> tuple[float, tuple[Any, ...]]:
    """The coefficient and the operands of a product of values that are each a single term."""
    operands: tuple[Any, ...] = ()
    for value in values:
        ((factors, scale),) = (terms_of(value) or {(value,): 1}).items()
        weight, operands = weight * scale, operands + factors
    return weight, operands


def add(values: Iterable[Any]) -> Any:
    total: dict[tuple[Any, ...], float] = {}
    others = []
    for value in values:
        if (terms := terms_of(value)) is None:
            others.append(value)
        else:
            for factors, weight in terms.items():
                total[factors] = total.get(factors, 0.0) + weight
    return sp.Add(polynomial(total), *others) if others else polynomial(total)
