"""Symbols for the subexpressions of a large model, which SymPy differentiates by the chain rule."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from typing import Any

import sympy as sp

from kinegen.program.operands import Scalar, Symbol

_KEYS = itertools.count()


class Intermediate(sp.Symbol):  # type: ignore[misc]
    """A real symbol that stands for an expression in `variables`.

    Those count as its free symbols, since SymPy takes a derivative by any other to be zero.
    """

    variables: frozenset[Symbol]
    assignments: Assignments

    def __new__(cls, name: str, variables: frozenset[Symbol]) -> Any:
        symbol = sp.Symbol.__xnew__(cls, name, real=True)
        # Each equals only itself, or SymPy's cache would mix up the t0 of two models or copies.
        symbol.key, symbol.variables = next(_KEYS), variables
        return symbol

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return Intermediate, (self.name, self.variables), {"assignments": self.assignments}

    def _hashable_content(self) -> tuple[str, int]:
        return self.name, self.key

    @property
    def free_symbols(self) -> set[Symbol]:
        return {self, *self.variables}

    def _eval_derivative(self, variable: Symbol) -> Scalar:
        return sp.S.One if variable == self else self.assignments.derivative(self, variable)

    # A plain symbol's version of this gives zero without asking `_eval_derivative`.
    _eval_derivative_n_times = sp.Basic._eval_derivative_n_times


class Assignments(list[tuple[Intermediate, Scalar]]):
    """Pairs (intermediate, expression) in the order of evaluation.

    A derivative of an intermediate is another one, which is appended when SymPy first asks for it.
    """

    def __init__(self, taken: Collection[str]) -> None:
        """`taken` has the names of the user's symbols."""
        self._taken, self._next_number = taken, 0
        self._places: dict[Intermediate, int] = {}
        self._derivatives: dict[tuple[Intermediate, Symbol], Scalar] = {}

    def __iter__(self) -> Iterator[tuple[Intermediate, Scalar]]:
        """Over a copy, so that a loop which differentiates each expression ends."""
        return iter(self[:])

    def assign(self, expression: Scalar) -> Symbol:
        number = next(n for n in itertools.count(self._next_number) if f"t{n}" not in self._taken)
        variables = frozenset(s for s in expression.free_symbols if not isinstance(s, Intermediate))
        symbol = Intermediate(f"t{number}", variables)
        symbol.assignments, self._next_number, self._places[symbol] = self, number + 1, len(self)
        self.append((symbol, expression))
        return symbol

    def derivative(self, symbol: Intermediate, variable: Symbol) -> Scalar:
        """Forward mode. Operands go first, from a stack: long chains are too deep to recurse."""

        def is_missing(x: Intermediate) -> bool:
            return variable in x.variables and (x, variable) not in self._derivatives

        pending = [symbol] if is_missing(symbol) else []
        while pending:
            expression = self[self._places[pending[-1]]][1]
            if operands := [*filter(is_missing, expression.atoms(Intermediate))]:
                pending.append(min(operands, key=self._places.__getitem__))
            else:
                rate = expression.diff(variable)
                is_short = rate.as_coeff_Mul()[1].is_Atom
                self._derivatives[pending.pop(), variable] = rate if is_short else self.assign(rate)
        return self._derivatives.get((symbol, variable), sp.S.Zero)
