"""The chain rule, backwards through the assignments of one block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias

from kinegen.program import statements as st
from kinegen.program.activity import Node, node
from kinegen.program.operands import Scalar, Symbol
from kinegen.program.polynomials import product
from kinegen.program.primitives import Select, StrongProduct
from kinegen.program.recorder import current, let
from kinegen.program.statements import Term
from kinegen.program.tangent import partial

#: The branches of selects that must be taken for a term to count: each test, and its side.
Conditions: TypeAlias = tuple[tuple[Scalar, bool], ...]


def unbounded_adjoints(program: st.Program) -> set[Symbol]:
    """The steep functions' results and all that they depend on, whose adjoints may be infinite."""
    found: set[Symbol] = set()
    for statement in reversed(list(st.walk(program.body))):
        if isinstance(statement, st.Let) and (statement.is_steep or statement.symbol in found):
            found.update(statement.operands, [statement.symbol])
    return found


class Pullback:
    """Collects the terms of each operand's adjoint, from the statements that use it.

    A branch that is not taken may hold NaN, and zero times that is NaN. So an adjoint passes
    through the values of a branch as if it were taken, and is selected where it leaves them.
    """

    def __init__(
        self,
        active: Collection[Node],
        unbounded: Collection[Symbol],
        value: Callable[[Scalar], Scalar],
    ) -> None:
        """`value` maps an operand of the original program to its value in the adjoint program."""
        self.active, self.unbounded, self.value = active, unbounded, value
        self._terms: dict[Symbol, dict[Conditions, list[Term]]] = {}

    @property
    def waiting(self) -> list[Symbol]:
        """The operands whose adjoints have not been taken."""
        return list(self._terms)

    def add(self, used: Scalar, factors: Iterable[Scalar], when: Conditions = ()) -> None:
        """Add a product to the adjoint of an operand, or of its negative."""
        sign, operand = used.as_coeff_Mul()
        if node(operand) in self.active:
            self._add(operand, product(float(sign), factors), when)

    def take(self, operand: Symbol) -> Scalar:
        return self._total(self._terms.pop(operand, {}), ())

    def condense(self) -> None:
        """Sum the terms so far, which frees the registers of their factors."""
        for groups in self._terms.values():
            for terms in groups.values():
                if len(terms) > 1:
                    terms[:] = [product(1, [current.get().sum_of(terms)])]

    def through(self, definition: st.Let) -> None:
        """Pass the adjoint of a temporary on to its operands."""
        if not (groups := self._terms.pop(definition.symbol, None)):
            return
        when = tuple(c for c in next(iter(groups)) if all(c in other for other in groups))
        adjoint = self._total(groups, when)
        if definition.primitive or definition.symbol in self.unbounded:
            self._through_function(definition, adjoint, when)
            return
        for weight, factors in definition.terms:
            moving = [f for f in dict.fromkeys(factors) if node(f) in self.active]
            scale, scaled = weight, adjoint
            if len(moving) > 1 and abs(weight) != 1:
                scale, scaled = 1, current.get().sum_of([product(weight, [adjoint])])
            for factor in moving:
                others = list(factors)
                others.remove(factor)
                values = scaled, *map(self.value, others)
                self._add(factor, product(scale * factors.count(factor), values), when)

    def _through_function(self, definition: st.Let, adjoint: Scalar, when: Conditions) -> None:
        if definition.primitive == "select":
            test, first, second = definition.call.args
            for branch, side in (first, True), (second, False):
                self.add(branch, [adjoint], tuple(dict.fromkeys([*when, (self.value(test), side)])))
            return
        for operand in (x for x in definition.operands if node(x) in self.active):
            factors = [adjoint, partial(definition, operand, self.value)]
            if definition.symbol in self.unbounded:
                factors = [let(StrongProduct(*factors))]
            self.add(operand, factors, when)

    def _add(self, operand: Symbol, term: Term, when: Conditions) -> None:
        if term[0]:
            self._terms.setdefault(operand, defaultdict(list))[when].append(term)

    def _total(self, groups: dict[Conditions, list[Term]], assumed: Conditions) -> Scalar:
        recorder, total = current.get(), []
        for when, terms in groups.items():
            for test, side in (condition for condition in when if condition not in assumed):
                part = recorder.sum_of(terms)
                selected = Select(test, part, 0) if side else Select(test, 0, part)
                terms = [product(1, [let(selected)])]
            total += terms
        return recorder.sum_of(total)
