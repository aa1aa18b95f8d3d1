"""Substitutes a program back into itself, within a budget that rules out a hang.

SymPy's `simplify` has no such bound. Here each value is a polynomial in plain symbols and in
e^(i q) for the angles, where the identities of trigonometry are just those of powers.
"""

from __future__ import annotations

import cmath
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import sympy as sp

from kinegen.program.operands import Scalar, Symbol, constant
from kinegen.program.statements import Let

#: Pairs of a factor's number and its power. For an angle q the factor is e^(i q).
Monomial: TypeAlias = tuple[tuple[int, int], ...]
Polynomial: TypeAlias = dict[Monomial, complex]

_MOST_PRODUCTS = 400_000
_MOST_TERMS = 1500
#: What is left of terms that cancel, beside their sizes.
_ROUND_OFF = 1e-13


class TooLarge(Exception):
    pass


class ClosedForms:
    """`groups` are angles about parallel axes, whose sums stay inside one sine or cosine."""

    def __init__(self, statements: Sequence[Let], groups: Mapping[Symbol, int]) -> None:
        self._groups, self._products, self._terms = groups, 0, 0
        #: Each factor, and whether it is an angle.
        self._factors: list[tuple[Scalar, bool]] = []
        self._values: dict[Symbol, Polynomial] = {}
        for statement in statements:
            self._values[statement.symbol] = self._evaluate(statement)

    def __call__(self, value: Scalar) -> Scalar:
        terms = _collected(part for term in self._of(value).items() for part in self._real(*term))
        self._terms += len(terms)
        if self._terms > _MOST_TERMS:
            raise TooLarge
        return sp.Add(*(sp.Mul(_tidy(weight.real), *factors) for factors, weight in terms.items()))

    def _evaluate(self, statement: Let) -> Polynomial:
        if not statement.primitive:
            return self._sum(
                (weight, [*map(self._of, factors)]) for weight, factors in statement.terms
            )
        if statement.primitive in ("sin", "cos") and (wave := self._wave(statement.call.args[0])):
            monomial, phase = wave
            half = phase / 2 if statement.primitive == "cos" else phase / 2j
            return {monomial: half, tuple((n, -power) for n, power in monomial): half.conjugate()}
        arguments = [self(argument) for argument in statement.call.args]
        if sum(map(sp.count_ops, arguments)) > _MOST_TERMS:
            raise TooLarge
        return self._factor(readable(statement, arguments))

    def _wave(self, angle: Scalar) -> tuple[Monomial, complex] | None:
        """e^(i angle), if the angle is a constant plus whole multiples of the joints' angles."""
        terms = dict(self._of(angle))
        phase, powers = cmath.exp(1j * terms.pop((), 0)), []
        for monomial, weight in terms.items():
            factor, is_angle = self._factors[monomial[0][0]]
            if (
                is_angle
                or factor not in self._groups
                or monomial[0][1] * len(monomial) != 1
                or weight.real % 1
            ):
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
                self._products += 1
                if self._products > _MOST_PRODUCTS:
                    raise TooLarge
                powers: dict[int, int] = defaultdict(int)
                product: complex = weight
                for monomial, coefficient in chosen:
                    product *= coefficient
                    for number, power in monomial:
                        powers[number] += power
                terms.append((tuple(sorted(pair for pair in powers.items() if pair[1])), product))
        return _collected(terms)

    def _real(
        self, monomial: Monomial, weight: complex
    ) -> Iterable[tuple[tuple[Scalar, ...], complex]]:
        """One term as products of plain factors and, for each group, a cosine or a sine."""
        plain, angles = [], defaultdict(list)
        for number, power in monomial:
            factor, is_angle = self._factors[number]
            if is_angle:
                angles[self._groups[factor]].append((power, factor))
            else:
                plain.append(factor**power)
        choices = []
        for _, parts in sorted(angles.items()):
            sign = 1 if parts[0][0] > 0 else -1
            angle = sp.Add(*(sign * power * factor for power, factor in parts))
            choices.append([(sp.cos(angle), 1), (sp.sin(angle), sign * 1j)])
        self._products += 2 ** len(choices)
        if self._products > _MOST_PRODUCTS:
            raise TooLarge
        for chosen in itertools.product(*choices):
            product = weight
            for _, unit in chosen:
                product *= unit
            yield (*plain, *(wave for wave, _ in chosen)), product


def readable(statement: Let, arguments: Sequence[Scalar]) -> Scalar:
    """A primitive of these arguments, in SymPy's own functions."""
    if statement.primitive == "select":
        return sp.Piecewise((arguments[1], arguments[0] > 0), (arguments[2], True))
    return (
        sp.sqrt(arguments[0]) if statement.primitive == "sqrt" else statement.call.func(*arguments)
    )


def _collected(
    terms: Iterable[tuple[tuple[Scalar, ...], complex]],
) -> dict[tuple[Scalar, ...], complex]:
    sums: dict[tuple[Scalar, ...], complex] = defaultdict(complex)
    sizes: dict[tuple[Scalar, ...], float] = defaultdict(float)
    for key, weight in terms:
        sums[key] += weight
        sizes[key] += abs(weight)
    return {key: total for key, total in sums.items() if abs(total) > _ROUND_OFF * sizes[key]}


def _tidy(number: float) -> Scalar:
    """Without the last digits, which are round-off."""
    return constant(float(f"{number:.13g}"))
