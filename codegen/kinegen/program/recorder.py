"""Records a derivation as statements: `let`, loops, and checks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import sympy as sp

from kinegen.program import statements as st
from kinegen.program.operands import (
    Boolean,
    Broadcast,
    Buffer,
    Condition,
    Counter,
    Index,
    IndexVariable,
    RoundOff,
    Scalar,
    Symbol,
    Temporary,
    constant,
)
from kinegen.program.polynomials import Polynomial, product
from kinegen.program.primitives import (
    COMPARISONS,
    CONNECTIVES,
    PRIMITIVES,
    AsIndex,
    LaneMax,
    StopGradient,
    has_steep_point,
    rewritten,
)
from kinegen.program.statements import Term
from kinegen_runtime.package.abi import Status


class Recorder:
    """The state of the program being derived."""

    def __init__(self, program: st.Program, first_temporary: int = 0) -> None:
        self.program, self._first_temporary = program, first_temporary
        self.body = program.body
        self.prologue: list[st.Statement] = []
        #: The blocks that are open, outermost first.
        self.blocks: list[st.Block] = []
        self.definitions: dict[Symbol, st.Let] = {}
        #: When each operand was first met, which orders terms the same way in every run.
        self.age: dict[Symbol, int] = {}
        #: Values that stand in for inputs.
        self.given: dict[Symbol, Scalar] = {}
        self._in_formula = False
        #: What has been bound, oldest first, for common subexpressions.
        self._known: dict[object, Scalar] = {}

    def temporary(self, kind: Callable[[int], Symbol] = Temporary) -> Symbol:
        symbol = kind(self._first_temporary + len(self.age))
        self.age[symbol] = len(self.age)
        return symbol

    def input(self, operand: Symbol) -> Scalar:
        """Admit a real operand that no statement binds."""
        if operand in self.given:
            return self.given[operand]
        self.age.setdefault(operand, -1 - len(self.age))
        return operand

    def read(self, buffer: Buffer, index: Index, lane_index: Symbol = None) -> Symbol:
        self.body.append(st.Read(symbol := self.temporary(), buffer, index, lane_index))
        return symbol

    @contextmanager
    def active(self) -> Iterator[None]:
        """Have `let` and its like record here."""
        token = current.set(self)
        try:
            yield
            self.program.body[:0] = self.prologue
        finally:
            current.reset(token)

    def adopt(self, statement: st.Statement) -> None:
        """Append a statement that was made elsewhere."""
        self.body.append(statement)
        if isinstance(statement, st.Let | st.Read):
            self.age.setdefault(statement.symbol, len(self.age))
        if isinstance(statement, st.Let):
            self.definitions[statement.symbol] = statement

    def let(self, value: Scalar) -> Scalar:
        if isinstance(value, Polynomial):
            is_bound = value.as_coeff_Mul()[1] is not value
            return value if is_bound else self.sum_of(self._terms(value))
        if not isinstance(value, sp.Basic):
            return sp.S(value) if isinstance(value, bool) else constant(value)
        if value.is_Symbol or value.is_Integer:
            return value
        if value.is_Relational or value.is_Boolean:
            return self._condition(value)
        if value.is_Number or value.is_NumberSymbol:
            return constant(value)
        if (known := self._known.get(value)) is None:
            is_sum = value.is_Add or value.is_Mul or _is_product_power(value)
            known = self.sum_of(self._terms(value)) if is_sum else self._primitive(value)
            self._known[value] = known
        return known

    def let_formula(self, value: Scalar) -> Scalar:
        self._in_formula = True
        bound = self.let(value)
        self._in_formula = False
        return bound

    @contextmanager
    def inside(self, block: st.Block) -> Iterator[None]:
        """Record into a block. What is bound there is forgotten at its end."""
        outer, self.body = self.body, block.body
        outer.append(block)
        known_outside = len(self._known)
        self.blocks.append(block)
        yield
        self.blocks.pop()
        self.body = outer
        while len(self._known) > known_outside:
            self._known.popitem()

    @contextmanager
    def repeat(self, kind: type[st.Repeat], *fields: Any) -> Iterator[Index]:
        """Record into a new loop of some kind, and give its counter."""
        counter = Counter(sum(isinstance(block, st.Repeat) for block in self.blocks))
        with self.inside(kind(counter, *fields)):
            yield counter

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """Record before all that there is so far. Nothing may be bound meanwhile."""
        body, blocks = self.body, self.blocks
        self.body, self.blocks = self.prologue, []
        yield
        self.body, self.blocks = body, blocks

    def sum_of(self, products: Iterable[Term]) -> Scalar:
        """As `let`, for products of operands, without the detour through SymPy."""
        collected: dict[tuple[Symbol, ...], float] = {}
        age = self.age.__getitem__
        for coefficient, unordered in products:
            factors = tuple(sorted(unordered, key=age))
            collected[factors] = collected.get(factors, 0.0) + coefficient
        terms = [(weight, factors) for factors, weight in collected.items() if weight]
        terms.sort(key=lambda term: [*map(age, reversed(term[1]))])
        if not terms or not terms[-1][1]:
            return constant(terms[0][0] if terms else 0)
        if len(terms) == 1 and abs(terms[0][0]) == 1 and len(terms[0][1]) == 1:
            return terms[0][0] * terms[0][1][0]
        if (negated := self._known.get(tuple((-w, factors) for w, factors in terms))) is not None:
            return -negated
        if (key := tuple(terms)) not in self._known:
            operands = tuple(dict.fromkeys(factor for _, factors in terms for factor in factors))
            self._known[key] = symbol = self.temporary()
            self.adopt(st.Let(symbol, operands, key))
        return self._known[key]

    def _terms(self, value: Scalar) -> list[Term]:
        """Numbers are distributed over sums. Any other factor that is no product is bound."""
        if isinstance(value, Polynomial):
            return [(weight, factors) for factors, weight in value.terms.items()]
        if value.is_Add:
            return [term for addend in value.args for term in self._terms(addend)]
        scale, rest = value.as_coeff_Mul()
        if isinstance(rest, Polynomial):
            return [(float(scale) * weight, factors) for weight, factors in self._terms(rest)]
        values = []
        for factor in sp.Mul.make_args(value):
            base, repeats = factor.args if _is_product_power(factor) else (factor, 1)
            is_product = isinstance(base, Polynomial) and len(base.terms) == 1
            values += [base if is_product else self.let(base)] * int(repeats)
        return [product(1.0, values)]

    def _primitive(self, value: Scalar) -> Scalar:
        if not value.is_Pow and value.func not in PRIMITIVES:
            return self.let(rewritten(value))
        arguments = [self.let(argument) for argument in value.args]
        if all(argument.is_Number for argument in arguments):
            return constant(value.func(*arguments))
        name = PRIMITIVES.get(value.func, "pow")
        if name == "select" and not isinstance(folded := value.func(*arguments), value.func):
            return folded
        if value.is_Pow and (exponent := arguments[1]).is_Number:
            if exponent < 0 and exponent != -1:
                return self.let(1 / self.let(arguments[0] ** -value.exp))
            name = {-1.0: "reciprocal", 0.5: "sqrt"}.get(float(exponent), name)
        call = value.func(*arguments, evaluate=False)
        if name == "as_index":
            return self._call(name, call, lambda n: IndexVariable(n, *map(int, arguments[1:])))
        return self._call(name, call, Temporary)

    def _condition(self, value: Condition) -> Condition:
        arguments = [self.let(argument) for argument in value.args]
        if not arguments:
            return value
        if value.func in COMPARISONS:
            is_known = all(argument.is_Number for argument in arguments)
            value = value.func(*arguments, evaluate=is_known)
        elif value.func in CONNECTIVES:
            value = value.func(*arguments)
        else:
            return self.let(value.func(*arguments).to_nnf())
        name = COMPARISONS.get(value.func) or CONNECTIVES.get(value.func)
        return self._call(name, value, Boolean) if name else value

    def _call(self, name: str, call: Scalar, kind: Callable[[int], Symbol]) -> Symbol:
        if (key := (name, *call.args)) not in self._known:
            operands = tuple(sorted(call.free_symbols, key=self.age.__getitem__))
            is_steep = name == "strong_product" or (self._in_formula and has_steep_point(call))
            self._known[key] = symbol = self.temporary(kind)
            self.adopt(st.Let(symbol, operands, (), name, call, is_steep))
        return self._known[key]


def _is_product_power(value: Scalar) -> bool:
    return bool(value.is_Pow and value.exp.is_Integer and 1 < value.exp < 9)


current: ContextVar[Recorder] = ContextVar("recorder")


def let(value: Scalar) -> Scalar:
    """Bind a value to a symbol, so that what is built from it stays small.

    Numbers, symbols and their negatives pass through, and a value seen before gets the same symbol.
    A condition gives a `Boolean`. As in C, any comparison with NaN but != is false. SymPy rewrites
    ~(a > b) as a <= b, so write ~let(a > b) if that must hold for NaN.
    """
    return current.get().let(value)


def let_formula(value: Scalar) -> Scalar:
    """As `let`, for a user's formula. Its derivatives take 0·∞ as 0, as in v·√(v²) at rest."""
    return current.get().let_formula(value)


def note(text: str) -> None:
    current.get().body.append(st.Note(text))


def round_off() -> Scalar:
    """The relative size of round-off, in whatever precision the program is compiled."""
    return current.get().input(RoundOff())


def broadcast(index: Index) -> Scalar:
    """An index as a scalar: an integer that may come to differ by lane, for `Array.gather`."""
    return constant(index) if sp.S(index).is_Number else current.get().input(Broadcast(index))


def as_index(value: Scalar, greatest: int, least: int = 0) -> Index:
    """A scalar that is equal in all lanes as an index: clamped and truncated, or `least` for NaN.

    The bounds keep memory accesses in range, and size the tape of a loop in reverse mode.
    """
    index = let(AsIndex(let(value), least, max(greatest, least)))
    return int(index) if index.is_Number else index


def lane_max(value: Scalar) -> Scalar:
    """The greatest value in any lane. It has no derivative."""
    return let(LaneMax(let(value)))


def stop_gradient(value: Scalar) -> Scalar:
    """The same value, held constant under differentiation."""
    return let(StopGradient(let(value)))


def require(condition: Condition, status: Status, detail: Index = 0) -> None:
    """Fail with `status + detail` unless the condition holds."""
    if (value := let(condition)) is not sp.true:
        current.get().body.append(st.Require(value, status, detail))


def loop(start: Index, stop: Index, *, reverse: bool = False) -> AbstractContextManager[Index]:
    """A loop in the program, not in Python: the body is derived once, for a symbolic counter."""
    return current.get().repeat(st.Loop, start, stop, reverse)


def when(left: Index, comparison: st.Comparison, right: Index) -> AbstractContextManager[None]:
    return current.get().inside(st.When(left, comparison, right))


def branch(condition: Condition) -> AbstractContextManager[None]:
    """Run the body, for all lanes, if the condition holds in any."""
    return current.get().inside(st.Branch(let(condition)))


def unless(condition: Condition, *, is_rare: bool = False) -> AbstractContextManager[None]:
    """Skip the body if the condition holds in all lanes. It must change nothing where it holds."""
    return current.get().inside(st.Unless(let(condition), is_rare))
