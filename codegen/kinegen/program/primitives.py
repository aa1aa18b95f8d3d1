"""The functions that a program may apply, and how other SymPy functions reduce to them."""

from __future__ import annotations

import sympy as sp

from kinegen.program.operands import Condition, Scalar
from kinegen_runtime import ModelError


class Select(sp.Function):  # type: ignore[misc]
    """Select(test, a, b) is a where the test holds, else b. Both are computed, without a branch."""

    is_commutative = True

    @classmethod
    def eval(cls, test: Condition, a: Scalar, b: Scalar) -> Scalar:
        return a if test is sp.true or a == b else b if test is sp.false else None


class StrongProduct(sp.Function):  # type: ignore[misc]
    """a·b, but zero if either is zero, even where the other is infinite or NaN."""

    @classmethod
    def eval(cls, a: Scalar, b: Scalar) -> Scalar:
        return None if a.free_symbols and b.free_symbols else a * b


class StopGradient(sp.Function):  # type: ignore[misc]
    """Its argument, with the derivative zero."""

    @classmethod
    def eval(cls, x: Scalar) -> Scalar:
        return x if x.is_Number else None


class LaneMax(StopGradient):
    """The greatest value that its argument has in any lane."""


class AsIndex(sp.Function):  # type: ignore[misc]
    """AsIndex(x, least, greatest) is x clamped and truncated, or `least` for NaN."""

    @classmethod
    def eval(cls, x: Scalar, least: Scalar, greatest: Scalar) -> Scalar:
        return sp.Integer(int(min(max(x, least), greatest))) if x.is_Number else None


#: Named as in C's math.h.
_NAMES = "sin cos tan asin acos atan atan2 sinh cosh tanh exp log floor"
PRIMITIVES = {getattr(sp, name): name for name in _NAMES.split()}
PRIMITIVES |= {Select: "select", StrongProduct: "strong_product"}
PRIMITIVES |= {StopGradient: "stop_gradient", LaneMax: "lane_max", AsIndex: "as_index"}
#: The primitives whose derivative is zero.
HELD_CONSTANT = frozenset({"floor", "stop_gradient", "lane_max", "as_index"})
#: The functions that give a boolean.
COMPARISONS = {sp.Gt: ">", sp.Ge: ">=", sp.Lt: "<", sp.Le: "<=", sp.Eq: "==", sp.Ne: "!="}
CONNECTIVES = {sp.And: "&", sp.Or: "|", sp.Not: "~"}


def has_steep_point(call: Scalar) -> bool:
    """Whether a primitive's slope is unbounded near some argument at which its value is finite."""
    if call.is_Pow:
        return not call.base.is_Number and (not call.exp.is_Number or bool(0 < call.exp < 1))
    return call.func in (sp.asin, sp.acos, sp.atan2)


def check_compiles(expression: Scalar) -> None:
    """Refuse a user's expression if it has a part that no program can hold."""
    pending = [expression]
    while pending:
        part = pending.pop()
        is_condition = part.is_Relational or part.is_Boolean
        if part.is_Add or part.is_Mul or part.is_Pow or is_condition or part.func in PRIMITIVES:
            pending += part.args
        elif not part.is_Symbol and not (part.is_Atom and part.is_real):
            pending.append(rewritten(part))


def rewritten(value: Scalar) -> Scalar:
    """An equal expression in primitives, for a function that is not one."""
    first: Scalar = value.args[0] if value.args else None
    if isinstance(value, sp.Abs):
        return Select(first > 0, first, -first)
    if isinstance(value, sp.sign):
        return Select(first > 0, 1, Select(first < 0, -1, 0))
    if isinstance(value, sp.Heaviside):
        return Select(first > 0, 1, Select(first < 0, 0, value.args[1]))
    if isinstance(value, sp.Max | sp.Min):
        rest = value.func(*value.args[1:], evaluate=False) if len(value.args) > 2 else value.args[1]
        return Select(first > rest if isinstance(value, sp.Max) else first < rest, first, rest)
    if isinstance(value, sp.Piecewise) and value.args[-1].cond == sp.true:
        result = value.args[-1].expr
        for piece in reversed(value.args[:-1]):
            comparisons = piece.cond.atoms(sp.Rel)
            if piece.cond.binary_symbols or any(c.func in (sp.Eq, sp.Ne) for c in comparisons):
                raise ModelError(
                    f"the condition {piece.cond} cannot be compiled. Use <, <=, >, >=, & and |"
                )
            result = Select(piece.cond, piece.expr, result)
        return result
    raise ModelError(
        f"{value} cannot be compiled. Use arithmetic, powers, {', '.join(_NAMES.split())}, Abs, "
        "sign, Heaviside, Min, Max, or a Piecewise whose last condition is True"
    )
