"""A program's primitives, on numbers and on CasADi's scalar expressions. Numbers fold."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import casadi as ca

#: A float, or an SX of one entry. A boolean is 1 or 0.
Value: TypeAlias = Any


class Searches(Exception):
    """The program takes an index from a symbolic value, or stops its gradient."""


def primitive(name: str, *arguments: Value, is_steep: bool) -> Value:
    function: Callable[..., Value] = _FUNCTIONS.get(name) or getattr(ca, name)
    if is_steep or name == "pow":
        function = _GUARDED.get(name, function)
    result = function(*arguments)
    return result if isinstance(result, ca.SX) else float(result)


def known(value: Value) -> float:
    if not isinstance(value, float):
        raise Searches
    return value


def add(a: Value, b: Value) -> Value:
    if isinstance(b, float) and not b:
        return a
    return b if isinstance(a, float) and not a else a + b


def select(test: Value, a: Value, b: Value) -> Value:
    if isinstance(test, float):
        return a if test else b
    if a is b or (isinstance(a, float) and isinstance(b, float) and a == b):
        return a
    return ca.if_else(test, a, b)


def _strong_product(a: Value, b: Value) -> Value:
    """Only an infinite factor is masked, so that the product rule holds where one is zero."""

    def masked(x: Value, other: Value) -> Value:
        return select(ca.logic_or(ca.lt(ca.fabs(x), math.inf), ca.ne(other, 0)), x, 0.0)

    return masked(a, b) * masked(b, a)


def _guarded_power(x: Value, p: Value) -> Value:
    """xᵖ, where each derivative that is infinite at x = 0 is zero there."""
    if isinstance(p, float) and p.is_integer():
        return ca.power(x, p)
    at_zero = select(ca.ge(p, 0), ca.eq(p, 0) + ca.eq(p, 1) * x + ca.eq(p, 2) * x * x, math.inf)
    return _guarded(ca.eq(x, 0), at_zero, lambda base: ca.power(base, p), x)


def _guarded(is_steep: Value, there: Value, function: Callable[..., Value], x: Value) -> Value:
    """CasADi differentiates the branch that is not taken too, so that gets a harmless argument."""
    return select(is_steep, there, function(select(is_steep, 0.5, x)))


#: CasADi's chain rule takes 0·∞ as NaN. So these have the slope zero where it would be infinite.
_GUARDED: dict[str, Callable[..., Value]] = {
    "sqrt": lambda x, _: _guarded(ca.eq(x, 0), 0.0, ca.sqrt, x),
    "pow": _guarded_power,
    "asin": lambda x: _guarded(ca.eq(x * x, 1), ca.sign(x) * math.pi / 2, ca.asin, x),
    "acos": lambda x: _guarded(ca.eq(x * x, 1), ca.lt(x, 0) * math.pi, ca.acos, x),
    "atan2": lambda y, x: _guarded(ca.eq(x * x + y * y, 0), 0.0, lambda a: ca.atan2(y, a), x),
}
#: SymPy holds the first as powers. CasADi's give infinity and NaN where Python's would raise.
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "reciprocal": lambda x, _: ca.rdivide(1.0, x),
    "sqrt": lambda x, _: ca.sqrt(x),
    "pow": ca.power,
    "select": select,
    "lane_max": lambda x: x,
    "stop_gradient": known,
    "strong_product": _strong_product,
    "&": lambda *conditions: reduce(ca.logic_and, conditions),
    "|": lambda *conditions: reduce(ca.logic_or, conditions),
    "~": ca.logic_not,
} | {">": ca.gt, ">=": ca.ge, "<": ca.lt, "<=": ca.le, "==": ca.eq, "!=": ca.ne}
