"""What a `Parameter` becomes within a SymPy expression."""

from __future__ import annotations

from typing import Any

import sympy as sp


class ParameterSymbol(sp.Symbol):  # type: ignore[misc]
    __slots__ = ("parameter",)
    parameter: Any

    def __new__(cls, parameter: Any) -> Any:
        symbol = sp.Symbol.__xnew__(cls, parameter.name)  # Not cached, which goes by name alone.
        symbol.parameter = parameter
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any], dict[str, Any]]:
        return (self.parameter,), {}

    def _hashable_content(self) -> tuple[str, float]:
        return self.name, self.parameter.value

    def _sympyrepr(self, printer: object) -> str:
        return ascii(self.parameter)
