"""Finds the statements of a single call that can share a vector: those of limbs of one shape.

This is superword-level parallelism (SLP). Two values have the same shape if their expression trees
are isomorphic, whatever the constants. So neither depends on the other. Packs are seeded at the
deepest shapes, and extended through their operands.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.operands import Entry, IndexVariable, Symbol

#: AVX's vectors hold this many doubles.
WIDEST = 4
#: Packed code is emitted if it has at most this fraction of the plain code's instructions.
_WORTHWHILE = 0.82
#: In statements. Packed code is not cut into parts, and measured slower when longer than this.
_SHORTEST, _LONGEST = 100, 2000

#: An operand for each lane.
Lanes = tuple[Symbol, ...]


@dataclass(frozen=True, eq=False)
class Pack:
    """Sums with the same terms, or reciprocals. A term has a weight for each lane, and factors."""

    symbols: Lanes
    terms: list[tuple[tuple[float, ...], list[Lanes]]]
    is_reciprocal: bool

    @property
    def operands(self) -> list[Lanes]:
        return list(dict.fromkeys(factor for _, factors in self.terms for factor in factors))

    @property
    def differs_by_lane(self) -> bool:
        parts = (*self.operands, *(weights for weights, _ in self.terms))
        return any(len(set(part)) > 1 for part in parts)


def packed(body: list[st.Statement]) -> list[st.Statement | Pack] | None:
    """The same work with packs in the place of some values, if that is worth it."""
    lets = {s.symbol: s for s in body if isinstance(s, st.Let)}
    if not _SHORTEST <= len(lets) <= WIDEST * _LONGEST:
        return None
    packs = _Packer(body, lets).packs
    if not packs:
        return None
    result = list(_in_order(body, lets, packs))
    length = len(result) + sum(1 for _ in st.walk(body)) - len(body)
    before, after = _instructions(list(body), {}), _instructions(result, packs)
    return result if after <= _WORTHWHILE * before and length <= _LONGEST else None


class _Packer:
    def __init__(self, body: list[st.Statement], lets: dict[Symbol, st.Let]) -> None:
        self.lets, self.packs = lets, dict[Symbol, Pack]()
        #: A number for each shape, and a bit for each input that a value depends on.
        self.shape, self.inputs = dict[Symbol, int](), dict[Symbol, int]()
        self._numbers: dict[object, int] = {}
        self._bits = (1 << n for n in itertools.count())
        #: What is read from memory cannot move, so nothing that depends on it is packed.
        unmovable = {s.symbol for s in body if isinstance(s, st.Read)}
        alike: dict[int, list[Symbol]] = defaultdict(list)
        for symbol, let in lets.items():
            if isinstance(symbol, IndexVariable) or not unmovable.isdisjoint(uses.operands(let)):
                unmovable.add(symbol)
                continue
            self._describe(let)
            alike[self.shape[symbol]].append(symbol)
        # A shape is numbered after those of its operands.
        for shape in sorted(alike, reverse=True):
            for lanes in self._by_limb(alike[shape]):
                self._pack(lanes)

    def _describe(self, let: st.Let) -> None:
        inputs = 0
        for operand in let.operands:
            if operand not in self.shape:
                kind = operand.buffer if isinstance(operand, Entry) else None
                self.shape[operand], self.inputs[operand] = self._number(kind), next(self._bits)
            inputs |= self.inputs[operand]
        terms = sorted(self._shapes(factors) for _, factors in _terms(let))
        self.shape[let.symbol] = self._number((let.primitive, *terms))
        self.inputs[let.symbol] = inputs

    def _number(self, shape: object) -> int:
        return self._numbers.setdefault(shape, len(self._numbers))

    def _shapes(self, factors: tuple[Symbol, ...]) -> tuple[int, ...]:
        return tuple(sorted(self.shape[factor] for factor in factors))

    def _by_limb(self, alike: list[Symbol]) -> Iterator[Lanes]:
        """Values that depend on the same inputs are of one limb, so they go in different packs."""
        limbs: dict[int, list[Symbol]] = defaultdict(list)
        for symbol in alike:
            if symbol not in self.packs:
                limbs[self.inputs[symbol]].append(symbol)
        for lanes in zip(*(limbs[inputs] for inputs in sorted(limbs)), strict=False):
            yield from (lanes[n : n + WIDEST] for n in range(0, len(lanes), WIDEST))

    def _pack(self, seed: Lanes) -> None:
        pending = [seed]
        while pending:
            lanes = pending.pop()
            is_free = all(x in self.lets and x not in self.packs for x in lanes)
            if not is_free or not len(set(lanes)) == len(lanes) > 1:
                continue
            primitive = self.lets[lanes[0]].primitive
            pack = Pack(lanes, list(self._aligned(lanes)), primitive == "reciprocal")
            if primitive in ("", "reciprocal") and pack.differs_by_lane:
                self.packs |= dict.fromkeys(lanes, pack)
                pending += pack.operands

    def _aligned(self, lanes: Lanes) -> Iterator[tuple[tuple[float, ...], list[Lanes]]]:
        """Each term of the first lane, in its order, with the like term of the others."""
        ranked = [
            sorted(enumerate(_terms(self.lets[x])), key=lambda term: self._shapes(term[1][1]))
            for x in lanes
        ]
        for alike in sorted(zip(*ranked, strict=True), key=lambda terms: terms[0][0]):
            factors = (sorted(term[1], key=self.shape.__getitem__) for _, term in alike)
            yield tuple(term[0] for _, term in alike), list(zip(*factors, strict=True))


def _terms(let: st.Let) -> tuple[st.Term, ...]:
    """A function counts as one term in its operands. A reciprocal's has the argument's sign."""
    if let.primitive == "reciprocal":
        return ((float(let.call.args[0].as_coeff_Mul()[0]), let.operands),)
    return let.terms or ((1.0, let.operands),)


def _in_order(
    body: list[st.Statement], lets: dict[Symbol, st.Let], packs: dict[Symbol, Pack]
) -> Iterator[st.Statement | Pack]:
    """A pack takes the place of its first value. Effects keep their order."""
    done: set[Symbol] = set()
    for statement in body:
        if not isinstance(statement, st.Let):
            yield statement
            continue
        pending = [statement.symbol]
        while pending:
            if (symbol := pending[-1]) in done:
                pending.pop()
                continue
            own = packs[symbol].symbols if symbol in packs else (symbol,)
            operands = (operand for x in own for operand in lets[x].operands)
            if missing := [x for x in operands if x in lets and x not in done]:
                pending += missing
            else:
                done.update(own)
                yield packs.get(symbol) or lets[symbol]


def _instructions(body: list[st.Statement | Pack], packs: dict[Symbol, Pack]) -> int:
    """About one for each term, and one for each number that moves into or out of a vector."""
    count, gathered, singles = 0, set[Lanes](), set[Symbol]()
    for statement in body:
        if isinstance(statement, Pack):
            count += max(len(statement.terms) - 1, 1)
            count += sum(len(f) > 1 and len(set(weights)) > 1 for weights, f in statement.terms)
            gathered.update(
                x for x in statement.operands if x[0] not in packs or packs[x[0]].symbols != x
            )
            continue
        if isinstance(statement, st.Let):
            count += max(len(statement.terms) - 1, 1)
        singles.update(uses.operands(statement))
    singles.update(symbol for lanes in gathered for symbol in lanes)
    extracted = sum(symbol in packs and packs[symbol].symbols[0] != symbol for symbol in singles)
    return count + extracted + sum(max(len(set(lanes)) - 1, 1) for lanes in gathered)
