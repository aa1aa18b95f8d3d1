"""Items whose formula the user writes as a SymPy expression."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from kinegen.model import values
from kinegen.model.formulas import TIME, Formula, formula
from kinegen.model.item import Item, optional
from kinegen.model.items.connectors import Connector, MarkerLike
from kinegen.model.items.markers import COORDINATE, POINT
from kinegen.model.parameters import Parameter
from kinegen_runtime import ModelError

Inputs: TypeAlias = Mapping[str, MarkerLike | Parameter] | tuple[tuple[str, Any], ...]


def _inputs(value: Inputs, what: str) -> tuple[tuple[str, Any], ...]:
    try:
        sources = dict(value)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must map symbols to markers or parameters") from None
    return tuple((values.name_of(str(name), what), source) for name, source in sources.items())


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
    is the integral from zero of a tension that is a polynomial in `length`, and otherwise nothing.
    """

    tension: Any
    _: KW_ONLY
    inputs: Inputs = ()
    energy: Any = None

    needs = (POINT, COORDINATE)
    checks = {"tension": formula, "inputs": _inputs, "energy": optional(formula)}

    @property
    def potential(self) -> Formula:
        import sympy

        if self.energy is not None:
            return Formula(self.energy.expression)
        length = sympy.Symbol("length")
        still = {name: sympy.Symbol(name) for name in self.tension.names} | {"rate": sympy.S.Zero}
        elastic = sympy.sympify(self.tension.of(still, sympy.sympify))
        constants = {
            name for name, source in dict(self.inputs).items() if isinstance(source, Parameter)
        }
        constants |= {TIME} - dict(self.inputs).keys()
        if elastic.has(sympy.nan, sympy.zoo):  # It has no value at rest, as with rate / |rate|.
            return Formula(sympy.S.Zero)
        if Formula(elastic).names <= {"length", *constants} and elastic.is_polynomial(length):
            return Formula(sympy.Poly(elastic, length).integrate().as_expr())
        return Formula(sympy.S.Zero)


@dataclass(frozen=True)
class StateEquation(Law):
    """Adds `rate`, in `time` and `inputs` as for `ForceLaw`, to a first-order state's rate."""

    marker: MarkerLike
    rate: Any
    _: KW_ONLY
    inputs: Inputs = ()

    checks = {"rate": formula, "inputs": _inputs}
