"""Items whose formula the user writes as a SymPy expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, TypeAlias

from kinegen.model import values
from kinegen.model.formulas import TIME, Formula, formula
from kinegen.model.item import Item
from kinegen.model.items.connectors import Connector, MarkerLike
from kinegen.model.items.markers import COORDINATE, POINT
from kinegen.model.parameters import Parameter
from kinegen_runtime import ModelError


def _inputs(value: Inputs, what: str) -> tuple[tuple[str, Any], ...]:
    try:
        sources = dict(value)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must map symbols to markers or parameters") from None
    return tuple((values.name_of(str(name), what), source) for name, source in sources.items())


Inputs = Annotated[Mapping[str, MarkerLike | Parameter] | tuple[tuple[str, Any], ...], _inputs]
Expression: TypeAlias = Annotated[Any, formula]


class Law(Item):
    """Its formulas may use `time`, unless an input has taken that name."""

    inputs: Inputs

    @property
    def has_time(self) -> bool:
        return super().has_time and TIME not in dict(self.inputs)


@dataclass(frozen=True)
class ForceLaw(Connector, Law):
    """A tension, as an expression in symbols named `length`, `rate` and `time`.

    Between points the first two are the distance and its rate, and between coordinates the
    difference and its rate. `inputs` names further symbols: each is a `Parameter` or a coordinate
    marker, whose rate is `<name>_rate`. `energy` is what `potential_energy` adds; without it, that
    is the integral over `length` of the tension at rest, with the markers among the inputs at zero.
    """

    tension: Expression
    _: KW_ONLY
    inputs: Inputs = ()
    energy: Expression | None = None

    needs = (POINT, COORDINATE)

    @property
    def elastic(self) -> Formula:
        """The tension at rest, in `length`, `time` and the inputs that are parameters."""
        import sympy

        inputs = dict(self.inputs)
        kept = {"length", *({TIME} - inputs.keys()), *self._defaults}

        def at(formula: Formula, others: Any) -> Any:
            known = {name: sympy.Symbol(name) if name in kept else others for name in formula.names}
            return _defined(formula, known, sympy.sympify)

        def at_rest(term: Formula) -> Any:
            """A term such as rate / |rate| gives the mean of its two sides, or else nothing."""
            if (value := at(term, sympy.S.Zero)) is not None:
                return value
            sides = [at(term, sympy.Float(side)) for side in (-1e-100, 1e-100)]
            return 0 if None in sides else sum(sides) / 2

        terms = sympy.Add.make_args(self.tension.expression)
        return Formula(sympy.Add(*(at_rest(Formula(term)) for term in terms)))

    @property
    def is_singular_at_zero(self) -> bool:
        """As 1 / length² is. Its energy is then counted from a length of ±1, not from zero."""
        import sympy

        numbers = {TIME: 0, **self._defaults, "length": 0}
        known = {name: sympy.Float(number) for name, number in numbers.items()}
        return _defined(self.elastic, known, lambda given: sympy.Float(given.value)) is None

    @property
    def _defaults(self) -> dict[str, float]:
        return {name: x.value for name, x in dict(self.inputs).items() if isinstance(x, Parameter)}


def _defined(formula: Formula, known: Mapping[str, Any], value_of: Callable[[Any], Any]) -> Any:
    """As `formula.of`, but None if that divides by zero."""
    import sympy

    try:
        value = sympy.sympify(formula.of(known, value_of))
    except (TypeError, ValueError, ZeroDivisionError):  # SymPy refuses to compare with NaN.
        return None
    return None if value.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo) else value


@dataclass(frozen=True)
class StateEquation(Law):
    """Adds `rate`, in `time` and `inputs` as for `ForceLaw`, to a first-order state's rate."""

    marker: MarkerLike
    rate: Expression
    _: KW_ONLY
    inputs: Inputs = ()
