"""Prints packs as GNU C's vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kinegen.emit.c_printer import Printer
from kinegen.emit.c_spelling import signed_sum
from kinegen.emit.packs import WIDEST, Lanes, Pack
from kinegen.program import statements as st


class PackPrinter:
    def __init__(self, printer: Printer) -> None:
        self.printer, self.spelling = printer, printer.spelling
        self._vectors: dict[Lanes, str] = {}

    def lines(self, body: list[st.Statement | Pack]) -> Iterator[str]:
        for statement in body:
            if isinstance(statement, Pack):
                yield from self._pack(statement)
            else:
                yield from self.printer.lines([statement])

    def _pack(self, pack: Pack) -> Iterator[str]:
        for lanes in pack.operands:
            if lanes not in self._vectors and len(set(lanes)) > 1:
                yield self._declaration(lanes, _vector([*map(self.spelling.operand, lanes)]))
        # Plain addends go first, so that each product after them is one fused multiply-add.
        terms = sorted(map(self._term, pack.terms), key=lambda term: " * " in term[1])
        value = signed_sum(terms)
        yield self._declaration(pack.symbols, f"1 / ({value})" if pack.is_reciprocal else value)
        for lane, symbol in enumerate(pack.symbols):
            self.spelling.temporaries[symbol] = f"{self._vectors[pack.symbols]}[{lane}]"

    def _term(self, term: tuple[tuple[float, ...], list[Lanes]]) -> tuple[float, str]:
        """A weight or an operand that is the same in all lanes stays a scalar."""
        weights, factors = term
        names = [self._vectors.get(lanes) or self.spelling.operand(lanes[0]) for lanes in factors]
        if len(set(weights)) > 1:
            return 1, " * ".join([_vector([*map(self.spelling.number, weights)]), *names])
        return self.spelling.product(weights[0], names)

    def _declaration(self, lanes: Lanes, value: str) -> str:
        self._vectors[lanes] = name = f"p{len(self._vectors)}"
        return f"const {_type(lanes)} {name} = {value};"


def _type(lanes: Sequence[object]) -> str:
    return "kg_pair" if len(lanes) == 2 else "kg_quad"


def _vector(entries: list[str]) -> str:
    """Three entries are padded to four with the last."""
    padded = entries if len(entries) == 2 else [*entries, entries[-1]][:WIDEST]
    return f"({_type(entries)}){{{', '.join(padded)}}}"
