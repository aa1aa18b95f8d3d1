"""Substitutes a program back into itself, within a budget that rules out a hang.

SymPy's `simplify` has no such bound. Here each value is a polynomial in plain symbols and in
e^(i q) for the angles, where the identities of trigonometry are just those of powers.
"""

from __future__ import annotations

import cmath
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import sympy as sp

from kinegen.program.operands import Boolean, Condition, Scalar, Symbol, Temporary, constant
from kinegen.program.optimize import pruned
from kinegen.program.statements import Let, Statement

#: Pairs of a factor's number and its power. For an angle q the factor is e^(i q).
Monomial: TypeAlias = tuple[tuple[int, int], ...]
Polynomial: TypeAlias = dict[Monomial, complex]
#: Pairs of sp.cos or sp.sin and its argument, in which a power is the multiple of an angle.
Waves: TypeAlias = tuple[tuple[Any, Monomial], ...]
Key = TypeVar("Key")

#: For one matrix: the products of terms that are spent on it, and the terms of its closed forms.
_MOST_PRODUCTS, _MOST_TERMS = 400_000, 1500
#: Statements are expanded in rounds, cheapest first: in each, those of up to this many products.
_ROUNDS = 30, 300, 3000
#: What it costs to write one term as a SymPy expression, in products.
_TERM_COST = 20
#: A sum counts as zero below this fraction of the sum of its terms' magnitudes.
_ROUND_OFF = 1e-13


class ClosedForms:
    """`groups` are angles about parallel axes, whose sums stay inside one sine or cosine."""

    def __init__(self, body: list[Statement], groups: Mapping[Symbol, int]) -> None:
        self._body, self._groups = body, groups
        #: Each factor, and whether it is an angle.
        self._factors: list[tuple[Scalar, bool]] = []
        self._values: dict[Symbol, Polynomial] = {}
        self._conditions: dict[Symbol, Condition] = {}
        #: The budget, shared by all matrices, for statements that are too costly for any round.
        self._reserve = _MOST_PRODUCTS

    def of_entries(self, entries: Sequence[Scalar]) -> dict[Scalar, Scalar]:
        """Closed forms for as many of a matrix's entries as the budget allows, shortest first."""
        statements, budget = lets(self._body, entries), _MOST_PRODUCTS
        for most in _ROUNDS:
            budget = self._expand(statements, most, budget)
        self._reserve = self._expand(statements, math.inf, self._reserve)
        closed, terms_left = {}, _MOST_TERMS
        for entry in sorted(filter(self._is_expanded, dict.fromkeys(entries)), key=self._length):
            terms = self._real_terms(self._of(entry))
            if (terms_left := terms_left - len(terms)) < 0:
                break
            closed[entry] = self._expression(terms)
        return closed

    def _expand(self, statements: list[Let], most: float, budget: int) -> int:
        """Expand those that cost at most `most` products. Returns what is left of the budget."""
        for statement in statements:
            if statement.symbol in self._values or not self._is_expanded(*statement.operands):
                continue
            if (cost := self._cost(statement)) <= min(most, budget):
                budget -= cost
                if (value := self._evaluate(statement)) is not None:
                    self._values[statement.symbol] = value
        return budget

    def _is_expanded(self, *values: Scalar) -> bool:
        symbols = (value.as_coeff_Mul()[1] for value in values)
        return all(x in self._values or not isinstance(x, Temporary) for x in symbols)

    def _length(self, value: Scalar) -> int:
        return len(self._of(value))

    def _cost(self, statement: Let) -> int:
        if statement.primitive:
            return _TERM_COST * sum(map(self._length, statement.call.args))
        return sum(math.prod(map(self._length, factors)) for _, factors in statement.terms)

    def _evaluate(self, statement: Let) -> Polynomial | None:
        """None for a function whose arguments are too long."""
        if not statement.primitive:
            return self._sum(
                (weight, [*map(self._of, factors)]) for weight, factors in statement.terms
            )
        if statement.primitive in ("sin", "cos") and (wave := self._wave(statement.call.args[0])):
            monomial, phase = wave
            half = phase / 2 if statement.primitive == "cos" else phase / 2j
            return {monomial: half, tuple((n, -power) for n, power in monomial): half.conjugate()}
        arguments = [
            self._conditions[x] if isinstance(x, Boolean) else self._closed(x)
            for x in statement.call.args
        ]
        if sum(map(sp.count_ops, arguments)) > _MOST_TERMS:
            return None
        if isinstance(statement.symbol, Boolean):
            self._conditions[statement.symbol] = readable(statement, arguments)
            return {}
        return self._factor(readable(statement, arguments))

    def _closed(self, value: Scalar) -> Scalar:
        return self._expression(self._real_terms(self._of(value)))

    def _wave(self, angle: Scalar) -> tuple[Monomial, complex] | None:
        """e^(i angle), if the angle is a constant plus whole multiples of the joints' angles."""
        terms = dict(self._of(angle))
        phase, powers = cmath.exp(1j * terms.pop((), 0)), []
        for monomial, weight in terms.items():
            factor, is_angle = self._factors[monomial[0][0]]
            is_linear = len(monomial) == 1 and monomial[0][1] == 1
            if is_angle or factor not in self._groups or not is_linear or weight.real % 1:
                return None
            powers.append((self._number(factor, is_angle=True), int(weight.real)))
        return (tuple(sorted(powers)), phase) if powers else None

    def _of(self, value: Scalar) -> Polynomial:
        weight, symbol = value.as_coeff_Mul()
        if symbol.is_Number:
            return {(): complex(weight)} if weight else {}
        own = self._values[symbol] if symbol in self._values else self._factor(symbol)
        return own if weight == 1 else {monomial: float(weight) * x for monomial, x in own.items()}

    def _factor(self, factor: Scalar) -> Polynomial:
        if factor.is_number:
            return {(): complex(factor)}
        return {((self._number(factor, is_angle=False), 1),): 1}

    def _number(self, factor: Scalar, *, is_angle: bool) -> int:
        if (factor, is_angle) not in self._factors:
            self._factors.append((factor, is_angle))
        return self._factors.index((factor, is_angle))

    def _sum(self, products: Iterable[tuple[float, list[Polynomial]]]) -> Polynomial:
        terms: list[tuple[Monomial, complex]] = []
        for weight, polynomials in products:
            for chosen in itertools.product(*(polynomial.items() for polynomial in polynomials)):
                powers: dict[int, int] = defaultdict(int)
                product: complex = weight
                for monomial, coefficient in chosen:
                    product *= coefficient
                    for number, power in monomial:
                        powers[number] += power
                terms.append((tuple(sorted(pair for pair in powers.items() if pair[1])), product))
        return _collected(terms)

    def _real_terms(self, polynomial: Polynomial) -> dict[tuple[Monomial, Waves], complex]:
        """Applies e^(i x) = cos x + i sin x, for one group of angles at a time."""
        terms: dict[tuple[Monomial, Waves], complex] = {(m, ()): x for m, x in polynomial.items()}
        members = defaultdict(set)
        for number, (factor, is_angle) in enumerate(self._factors):
            if is_angle:
                members[self._groups[factor]].add(number)
        for group in members.values():
            parts = []
            for (monomial, waves), weight in terms.items():
                rest = tuple(pair for pair in monomial if pair[0] not in group)
                if angle := [pair for pair in monomial if pair[0] in group]:
                    sign = 1 if angle[0][1] > 0 else -1
                    positive = tuple((number, sign * power) for number, power in angle)
                    parts.append(((rest, (*waves, (sp.cos, positive))), weight))
                    parts.append(((rest, (*waves, (sp.sin, positive))), weight * sign * 1j))
                else:
                    parts.append(((rest, waves), weight))
            terms = _collected(parts)
        return terms

    def _expression(self, terms: Mapping[tuple[Monomial, Waves], complex]) -> Scalar:
        products = []
        for (monomial, waves), weight in terms.items():
            factors = [self._factors[number][0] ** power for number, power in monomial]
            for wave, angle in waves:
                factors.append(wave(sp.Add(*(times * self._factors[n][0] for n, times in angle))))
            products.append(sp.Mul(_tidy(weight.real), *factors))
        return sp.Add(*products)


def readable(statement: Let, arguments: Sequence[Scalar]) -> Scalar:
    """A primitive of these arguments, in SymPy's own functions."""
    if statement.primitive == "select":
        test, a, b = arguments
        return sp.Piecewise((a, test), (b, True))
    if statement.primitive == "strong_product":
        return sp.Mul(*arguments)
    function = sp.sqrt if statement.primitive == "sqrt" else statement.call.func
    return function(*arguments)


def lets(body: list[Statement], values: Iterable[Scalar]) -> list[Let]:
    """The statements that these values need, in order."""
    needed = {symbol for value in values for symbol in value.free_symbols}
    return [statement for statement in pruned(body, needed) if isinstance(statement, Let)]


def _collected(terms: Iterable[tuple[Key, complex]]) -> dict[Key, complex]:
    sums: dict[Key, complex] = defaultdict(complex)
    sizes: dict[Key, float] = defaultdict(float)
    for key, weight in terms:
        sums[key] += weight
        sizes[key] += abs(weight)
    return {key: total for key, total in sums.items() if abs(total) > _ROUND_OFF * sizes[key]}


def _tidy(number: float) -> Scalar:
    """Without the last digits, which are round-off."""
    return constant(float(f"{number:.13g}"))
