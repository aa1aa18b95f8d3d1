"""Turns SymPy's expressions into a trace's operations, visiting each shared part once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import sympy as sp

from kinegen.model.functions import MOST_OPERATIONS, Operands, Operation, Query
from kinegen.model.parameter_symbol import ParameterSymbol
from kinegen.model.parameters import Parameter, by_name
from kinegen.program.primitives import COMPARISONS, CONNECTIVES, PRIMITIVES, Select
from kinegen_runtime import ModelError

_NATIVE = {sp.Add, sp.Mul, sp.Pow, sp.Abs, sp.sign, sp.Heaviside, sp.Min, sp.Max}
_NATIVE |= {*PRIMITIVES, *COMPARISONS, *CONNECTIVES}
#: The other functions in terms of those. Every value is real.
_REWRITTEN: dict[Any, Callable[..., Any]] = {
    sp.re: lambda x: x,
    sp.conjugate: lambda x: x,
    sp.im: lambda x: sp.S.Zero,
    sp.cot: lambda x: 1 / sp.tan(x),
    sp.sec: lambda x: 1 / sp.cos(x),
    sp.csc: lambda x: 1 / sp.sin(x),
    sp.coth: lambda x: 1 / sp.tanh(x),
    sp.sech: lambda x: 1 / sp.cosh(x),
    sp.acot: lambda x: sp.atan(1 / x),
    sp.sinc: lambda x: Select(x**2 > 1e-6, sp.sin(x) / x, 1 - x**2 / 6 + x**4 / 120),
    sp.asinh: lambda x: Select(
        x < 0, -sp.log(sp.sqrt(x**2 + 1) - x), sp.log(sp.sqrt(x**2 + 1) + x)
    ),
    sp.acosh: lambda x: sp.log(x + sp.sqrt(x**2 - 1)),
    sp.atanh: lambda x: sp.log((1 + x) / (1 - x)) / 2,
    sp.ceiling: lambda x: -sp.floor(-x),
    sp.frac: lambda x: x - sp.floor(x),
    sp.Mod: lambda x, y: x - y * sp.floor(x / y),
    sp.UnevaluatedExpr: lambda x: x,
}
_KEYS = itertools.count()


class Leaf(sp.Symbol):  # type: ignore[misc]
    """An entry of an argument, or of a query's results.

    The symbols that a query was given count as its free symbols. Otherwise SymPy would take its
    derivative by them to be zero, and pass it by in a substitution.
    """

    operation: Operation
    variables: frozenset[Any]

    def __new__(cls, name: str, tape: Tape, operation: Operation, variables: frozenset[Any]) -> Any:
        leaf = sp.Symbol.__xnew__(cls, name, real=True)
        # Each equals only itself, or SymPy's cache would mix up those of two functions.
        leaf.key, leaf.tape, leaf.operation, leaf.variables = (
            next(_KEYS),
            tape,
            operation,
            variables,
        )
        return leaf

    def __deepcopy__(self, memo: object) -> Leaf:
        return self

    def _hashable_content(self) -> tuple[str, int]:
        return self.name, self.key

    @property
    def free_symbols(self) -> set[Any]:
        return {self, *self.variables}

    def _eval_derivative(self, variable: Any) -> Any:
        if variable in self.variables:
            self._refuse(
                f"differentiate by {variable}",
                "Use the robot's jacobian, or the derivatives of the compiled function",
            )
        return sp.S.One if variable == self else sp.S.Zero

    # A plain symbol's version of this gives zero without asking `_eval_derivative`.
    _eval_derivative_n_times = sp.Basic._eval_derivative_n_times

    def _eval_subs(self, old: Any, new: Any) -> None:
        if old in self.variables:
            self._refuse(
                f"substitute for {old}", "Call the robot's method again with the new value"
            )

    def _xreplace(self, rule: Mapping[Any, Any]) -> Any:
        for old in (x for x in self.variables if x in rule and self not in rule):
            self._eval_subs(old, rule[old])
        return super()._xreplace(rule)

    def _refuse(self, action: str, advice: str) -> NoReturn:
        raise ModelError(f"SymPy cannot {action} in {self.name}, which is opaque to it. {advice}")


class Tape:
    """The operations and the queries of the function that is running."""

    def __init__(self, parameters: Mapping[str, float]) -> None:
        self.operations: list[Operation] = []
        self.queries: dict[Query, list[Leaf]] = {}
        #: The defaults of the model's run-time parameters, and then of any that the function adds.
        self.parameters = dict(parameters)
        self._of_model = [ParameterSymbol(Parameter(*item)) for item in parameters.items()]
        self._indices: dict[Operation, int] = {}
        #: By `id`, since comparing deep expressions is slow. Each is kept alive beside its index.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._leaves: dict[int, Any] = {}
        self._leaf_count = 0

    def argument(self, name: str, size: int) -> list[Leaf]:
        operations = (Operation("argument", (), (name, entry)) for entry in range(size))
        return self._new_leaves(name, size, operations, frozenset())

    def ask(self, query: Query) -> list[Leaf]:
        """The entries of its results. The same query gives the same symbols."""
        if query not in self.queries:
            vectors = (x for load in query.loads for x in (load.torque, load.force))
            given = *query.arguments, *vectors, query.tool, query.aux, query.time, query.mocap
            operands = [*itertools.chain(*given), *(x for _, x in query.parameters)]
            variables, index = self._variables(operands).union(self._of_model), len(self.queries)
            operations = (Operation("result", (), (index, entry)) for entry in range(query.size))
            self.queries[query] = self._new_leaves(query.family, query.size, operations, variables)
        return self.queries[query]

    def operands(self, values: Iterable[Any]) -> Operands:
        return tuple(map(self._operand, values))

    def _operand(self, value: Any) -> int:
        pending: list[tuple[Any, Any]] = [(value, None)]
        while pending:  # A stack, since expressions are deeper than Python's recursion.
            part, plain = pending.pop()
            if id(part) in self._seen:
                continue
            if plain is None:
                plain = _plain(part)
                pending += [(part, plain), *((x, None) for x in reversed(plain[1]))]
                continue
            name, arguments = plain
            operands = tuple(self._seen[id(x)][0] for x in arguments)
            if name == "same":
                index = operands[0]
            else:
                index = self._index(Operation(name, operands) if arguments else self._atom(part))
            if part.is_Symbol:
                self._leaves[index] = part
            self._seen[id(part)] = index, part
        return self._seen[id(value)][0]

    def _atom(self, atom: Any) -> Operation:
        if isinstance(atom, Leaf) and atom.tape is self:
            return atom.operation
        if isinstance(atom, ParameterSymbol):
            self.parameters |= by_name([atom.parameter], self.parameters)
            return Operation("parameter", (), atom.name)
        if atom.is_Symbol:
            raise ModelError(
                f'the symbol "{atom}" has no value. Make it an argument of the function, a '
                "kinegen.Parameter or a number"
            )
        if not atom.is_extended_real or math.isnan(number := float(atom)):
            raise ModelError(f"the expression holds {atom}, which is no real number")
        return Operation("number", (), number)

    def _index(self, operation: Operation) -> int:
        if operation not in self._indices:
            self._indices[operation] = len(self.operations)
            self.operations.append(operation)
            self._check_size(len(self.operations))
        return self._indices[operation]

    def _new_leaves(
        self, name: str, count: int, operations: Iterable[Operation], variables: frozenset[Any]
    ) -> list[Leaf]:
        self._leaf_count += count
        self._check_size(self._leaf_count)
        return [Leaf(f"{name}[{n}]", self, x, variables) for n, x in enumerate(operations)]

    def _variables(self, operands: Sequence[int]) -> frozenset[Any]:
        """The symbols that some operations depend on."""
        reached, pending = set(operands), list(operands)
        while pending:
            new = set(self.operations[pending.pop()].operands) - reached
            reached |= new
            pending += new
        leaves = [self._leaves[index] for index in reached if index in self._leaves]
        inherited = {id(x.variables): x.variables for x in leaves if isinstance(x, Leaf)}
        return frozenset(leaves).union(*inherited.values())

    @staticmethod
    def _check_size(count: int) -> None:
        if count > MOST_OPERATIONS:
            raise ModelError(
                f"it has more than the {MOST_OPERATIONS:,} operations that it may have"
            )


def _plain(value: Any) -> tuple[str, Sequence[Any]]:
    """An operation's name and arguments, or "same" and an equal expression. An atom has none."""
    if not value.args:
        return "atom", ()
    if value.func in _NATIVE:
        return value.func.__name__, value.args
    if value.func in _REWRITTEN:
        return "same", [_REWRITTEN[value.func](*value.args)]
    if isinstance(value, sp.logic.boolalg.BooleanFunction):
        return "same", [value.to_nnf(simplify=False)]
    if isinstance(value, sp.Piecewise):
        *pieces, (result, last_condition) = value.args
        if last_condition is not sp.true:
            raise ModelError("the last condition of a Piecewise must be True")
        for expression, condition in reversed(pieces):
            result = Select(condition, expression, result, evaluate=False)
        return "same", [result]
    if value.is_number and value.is_extended_real:
        return "same", [sp.Float(float(value))]
    raise ModelError(
        f"{value.func.__name__} cannot be compiled. Use arithmetic, powers, exp, log, the "
        "trigonometric and hyperbolic functions, Abs, sign, floor, Mod, Min, Max or Piecewise"
    )


#: That of the function which is running in this thread.
current_tape: ContextVar[Tape] = ContextVar("tape")
