"""Items whose formula the user writes as a SymPy expression."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from kinegen.model import values
from kinegen.model.item import Item, optional
from kinegen.model.items.connectors import Connector, MarkerLike
from kinegen.model.items.markers import COORDINATE, POINT
from kinegen.model.parameters import Parameter
from kinegen_runtime import ModelError

Inputs: TypeAlias = Mapping[str, MarkerLike | Parameter] | tuple[tuple[str, Any], ...]


@dataclass(frozen=True, repr=False)
class Formula:
    """An expression whose symbols are known by their names alone."""

    expression: Any

    @property
    def names(self) -> set[str]:
        return {symbol.name for symbol in self.expression.free_symbols}

    def of(self, known: Mapping[str, Any]) -> Any:
        return self.expression.xreplace({s: known[s.name] for s in self.expression.free_symbols})

    def __repr__(self) -> str:
        import sympy

        return str(sympy.srepr(self.expression))


def _formula(value: Any, what: str) -> Formula:
    import sympy  # Only a model with a law needs it, and its author has it loaded.

    from kinegen.program.primitives import check_compiles

    if isinstance(value, Formula):
        return value
    if not isinstance(value, sympy.Expr | int | float):  # A string would be run as code.
        raise ModelError(f"{what} must be a SymPy expression, not {type(value).__name__}")
    check_compiles(expression := sympy.sympify(value))
    return Formula(expression)


def _inputs(value: Inputs, what: str) -> tuple[tuple[str, Any], ...]:
    try:
        sources = dict(value)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must map symbols to markers or parameters") from None
    return tuple((values.name_of(str(name), what), source) for name, source in sources.items())


@dataclass(frozen=True)
class ForceLaw(Connector):
    """A tension, as an expression in symbols named `length` and `rate`.

    Between points these are the distance and its rate, and between coordinates the difference and
    its rate. `inputs` names further symbols: each is a `Parameter` or a coordinate marker, whose
    rate is `<name>_rate`. `energy` is what `potential_energy` adds; without it, that is the
    integral from zero of a tension that is a polynomial in `length`, and otherwise nothing.
    """

    tension: Any
    _: KW_ONLY
    inputs: Inputs = ()
    energy: Any = None

    needs = (POINT, COORDINATE)
    checks = {"tension": _formula, "inputs": _inputs, "energy": optional(_formula)}

    @property
    def potential(self) -> Formula:
        import sympy

        if self.energy is not None:
            return Formula(self.energy.expression)
        length = sympy.Symbol("length")
        still = {name: sympy.Symbol(name) for name in self.tension.names} | {"rate": sympy.S.Zero}
        elastic = sympy.sympify(self.tension.of(still))
        constants = {
            name for name, source in dict(self.inputs).items() if isinstance(source, Parameter)
        }
        if elastic.has(sympy.nan, sympy.zoo):  # It has no value at rest, as with rate / |rate|.
            return Formula(sympy.S.Zero)
        if Formula(elastic).names <= {"length", *constants} and elastic.is_polynomial(length):
            return Formula(sympy.Poly(elastic, length).integrate().as_expr())
        return Formula(sympy.S.Zero)


@dataclass(frozen=True)
class StateEquation(Item):
    """Adds `rate`, an expression in `inputs` as for `ForceLaw`, to a first-order state's rate."""

    marker: MarkerLike
    rate: Any
    _: KW_ONLY
    inputs: Inputs = ()

    checks = {"rate": _formula, "inputs": _inputs}
