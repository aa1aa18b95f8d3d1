"""SymPy expressions in a model. SymPy is imported on use: whoever writes one has it loaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kinegen_runtime import ModelError

#: The name of the symbol that stands for the time, in seconds.
TIME = "time"


@dataclass(frozen=True, repr=False)
class Formula:
    """An expression in parameters, and in symbols that are known by their names alone."""

    expression: Any

    @property
    def names(self) -> set[str]:
        return {s.name for s in self.expression.free_symbols if not hasattr(s, "parameter")}

    @property
    def parameters(self) -> list[Any]:
        symbols = sorted(self.expression.free_symbols, key=str)
        return [s.parameter for s in symbols if hasattr(s, "parameter")]

    def of(self, known: Mapping[str, Any], value_of: Callable[[Any], Any]) -> Any:
        """With each named symbol as `known` has it, and each parameter as `value_of` gives it."""
        values = {
            s: value_of(s.parameter) if hasattr(s, "parameter") else known[s.name]
            for s in self.expression.free_symbols
        }
        return self.expression.xreplace(values)

    def __repr__(self) -> str:
        import sympy

        return str(sympy.srepr(self.expression))


def formula(value: Any, what: str) -> Formula:
    import sympy

    from kinegen.program.primitives import check_compiles

    if isinstance(value, Formula):
        return value
    # A string would be run as code.
    if not isinstance(value, sympy.Expr | int | float) and not hasattr(value, "_sympy_"):
        raise ModelError(f"{what} must be a SymPy expression, not {type(value).__name__}")
    check_compiles(expression := sympy.sympify(value))
    return Formula(expression)
