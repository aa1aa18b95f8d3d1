"""The integral of a user's formula over one variable, for the energy of a force law.

The interval is split where a linear condition switches. Polynomials and elementary functions of a
linear argument then have closed forms, and the rest goes to an adaptive quadrature at run time.
SymPy's `integrate` is of no use here: its time has no bound, and its results may be complex.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.tree.tree import Tree
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, Table, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.linearize import Differential
from kinegen.program.operands import Condition, Scalar, Symbol
from kinegen.program.primitives import Select, rewritten
from kinegen.program.recorder import let, let_formula, loop, note, round_off
from kinegen.program.routine import In, Out, Routine
from kinegen.program.tangent import Tangent
from kinegen_runtime.package.abi import Status

_X = sp.Symbol("x")
_NODES, _MOST_PASSES = 17, 200_000
_ANTIDERIVATIVES: dict[object, Callable[[Scalar], Scalar]] = {
    sp.sin: lambda u: -sp.cos(u),
    sp.cos: sp.sin,
    sp.exp: sp.exp,
    sp.sinh: sp.cosh,
    sp.cosh: sp.sinh,
    sp.atan: lambda u: u * sp.atan(u) - sp.log(1 + u**2) / 2,
    # log cosh u, up to a constant, in a form that does not overflow.
    sp.tanh: lambda u: _abs(u) + sp.log(1 + sp.exp(-2 * _abs(u))),
}


def integral(tree: Tree, name: str, f: Callable[[Symbol], Scalar], a: Scalar, b: Scalar) -> Scalar:
    """∫ f(x) dx from a to b. `name` starts those of the quadratures that it needs."""
    names = (f"{name}_{n}" for n in itertools.count())

    def over(f: Scalar, a: Scalar, b: Scalar, known: tuple[float, float]) -> Scalar:
        """`known` bounds x, by the conditions so far whose roots are numbers."""
        # The derivative of 0ⁿ by n would be NaN.
        f = f.replace(lambda e: e.is_Pow and e.base.is_zero, lambda e: Select(e.exp > 0, 0, 1))
        total = 0
        for term in sp.Add.make_args(f):
            scale, part = term.as_independent(_X, as_Add=False)
            if not part.has(_X):
                value = part * (b - a)
            elif part.is_Add:
                value = over(part, a, b, known)
            elif (switch := _linear_switch(part)) is not None:
                value = sum(over(*side) for side in _sides(part, switch, a, b, known))
            elif (value := _closed_form(part, a, b)) is None:
                value = _numerically(tree, next(names), part, a, b)
            total += let_formula(scale) * let(value)
        return total

    return over(_in_primitives(sp.sympify(f(_X))), let(a), let(b), (-math.inf, math.inf))


def _in_primitives(f: Scalar) -> Scalar:
    if isinstance(f, sp.Abs | sp.sign | sp.Heaviside | sp.Max | sp.Min | sp.Piecewise):
        return _in_primitives(rewritten(f))
    return f.func(*map(_in_primitives, f.args)) if f.args else f


def _slope(u: Scalar) -> Scalar:
    """m, if u = m x + c, or else None."""
    if not (isinstance(u, sp.Expr) and u.has(_X) and u.is_polynomial(_X)):
        return None
    return None if (slope := u.diff(_X)).has(_X) else slope


def _root(u: Scalar) -> Scalar:
    """Of m x + c. Any point will do if m is a parameter, and zero."""
    m = let(_slope(u))
    return let(-let(u.xreplace({_X: sp.S.Zero})) / Select(sp.Ne(m, 0), m, 1))


def _linear_switch(f: Scalar) -> Condition | None:
    # Without keys, the order within And and Or, and so the program, would follow Python's hashes.
    comparisons = (part for part in sp.preorder_traversal(f, keys=True) if part.is_Relational)
    return next((c for c in comparisons if _slope(c.gts - c.lts) is not None), None)


def _sides(
    f: Scalar, switch: Condition, a: Scalar, b: Scalar, known: tuple[float, float]
) -> Iterator[tuple[Scalar, Scalar, Scalar, tuple[float, float]]]:
    """f where a comparison holds and where it does not, with the limits and bounds there."""
    root, slope = _root(switch.gts - switch.lts), _slope(switch.gts - switch.lts)
    for holds in True, False:
        lower, upper = known
        if root.is_Number and slope.is_number:
            is_above = bool(slope > 0) == holds
            lower, upper = (max(lower, root), upper) if is_above else (lower, min(upper, root))
        if lower < upper:
            choices = ((x, (x, root) if holds else (root, x)) for x in (a, b))
            a_side, b_side = (let(Select(switch.xreplace({_X: x}), *pair)) for x, pair in choices)
            yield f.xreplace({switch: sp.S(holds)}), a_side, b_side, (lower, upper)


def _closed_form(f: Scalar, a: Scalar, b: Scalar) -> Scalar | None:
    if f.is_polynomial(_X):
        # Gauss-Legendre is exact, and loses no digits as an expanded polynomial would.
        nodes, weights = np.polynomial.legendre.leggauss(int(sp.degree(f, _X)) // 2 + 1)
        width = let(b - a)
        samples = (let(f.xreplace({_X: let(a + width * (1 + x) / 2)})) for x in nodes)
        return width * let(sum(y * w / 2 for y, w in zip(samples, weights, strict=True)))
    u = f.args[0]
    is_known = f.exp.is_number if f.is_Pow else f.func in _ANTIDERIVATIVES
    if not is_known or _slope(u) is None:
        return None
    F = _ANTIDERIVATIVES.get(f.func, lambda u: _integral_of_power(u, f.exp))
    start, end = (let(F(let(u.xreplace({_X: x})))) for x in (a, b))
    m, middle = let(_slope(u)), let((a + b) / 2)
    if m.is_Number:
        return (end - start) / m
    return Select(sp.Ne(m, 0), (end - start) / m, f.xreplace({_X: middle}) * (b - a))


def _integral_of_power(u: Scalar, p: Scalar) -> Scalar:
    """It is zero at a pole, and where round-off at the end of a piece leaves a root imaginary."""
    if not float(p).is_integer():
        return Select(u > 0, Select(u > 0, u, 1) ** (p + 1), 0) / (p + 1)
    return Select(sp.Ne(u, 0), sp.log(_abs(u)) if float(p) == -1 else u ** int(p + 1) / (p + 1), 0)


@dataclass(frozen=True)
class Integrand:
    """An expression in x and `constants`, or its partial derivative `by` some of those."""

    name: str
    expression: Scalar
    constants: tuple[Symbol, ...]
    by: tuple[int, ...] = ()

    def __str__(self) -> str:
        return "_by_".join(map(str, (self.name, *self.by)))

    def __call__(self, x: Scalar, constants: Array) -> Scalar:
        """Zero where it has no finite value, as at the end of an improper integral."""
        values = dict(zip(self.constants, constants, strict=True))
        y = let_formula(self.expression.xreplace(values | {_X: x}))
        for n in self.by:
            y = Tangent({x: 0, constants[n]: 1})(y)
        return let(Select(_abs(y) < 1e300, y, 0))

    def roots(self, constants: Array) -> list[Scalar]:
        """Those of its linear parts, where it may have a narrow peak."""
        f = self.expression.xreplace(dict(zip(self.constants, constants, strict=True)))
        linear = (u for u in sp.preorder_traversal(f, keys=True) if _slope(u) is not None)
        return list(dict.fromkeys(map(_root, linear)))


def _numerically(tree: Tree, name: str, f: Scalar, a: Scalar, b: Scalar) -> Scalar:
    operands = sorted(f.free_symbols - {_X}, key=str)
    constants = sp.symbols(f"c:{len(operands)}")
    integrand = Integrand(name, f.xreplace(dict(zip(operands, constants, strict=True))), constants)
    return _quadrature(tree, integrand, stored("values", [a, b, *operands]))


def _quadrature(tree: Tree, f: Integrand, values: Array) -> Scalar:
    quadrature(tree, f, len(values), values, out := scratch("integral", 1))
    return out[0]


@Routine
def quadrature(
    tree: Tree,
    f: Integrand,
    count: int,
    values: Annotated[Array, In("count")],
    out: Annotated[Array, Out(1)],
) -> None:
    """Adaptive Clenshaw-Curtis quadrature. The values are the two limits and the constants."""
    a, b, constants = values[0], values[1], values[2:]
    lower, upper = let(Select(b > a, a, b)), let(Select(b > a, b, a))
    x, step, total = stored("x", [lower]), stored("step", [upper - lower]), zeros("total", 1)
    magnitude, passes, roots = zeros("magnitude", 1), zeros("passes", 1), f.roots(constants)
    note("A panel is accepted, and the next is twice as wide, or else it is halved.")
    with iterate(_MOST_PASSES, Status.OVERFLOW):
        start = x[0]
        end = let(sp.Min(start + step[0], upper, evaluate=False))
        for root in roots:
            end = let(sp.Min(end, _graded(start, root, upper - lower), evaluate=False))
        width, sums = let(end - start), zeros("sums", 4)
        with loop(0, _NODES) as i:
            fraction, weight, odd, even = _CLENSHAW_CURTIS[i]
            y = let(width * f(let(start + width * fraction), constants))
            sums.add([weight * y, weight * _abs(y), odd * y, even * y])
        area, size, error = sums[0], sums[1], let(_abs(sums[2]) + _abs(sums[3]))
        magnitude[0] = sp.Max(magnitude[0], size, _abs(total[0]), evaluate=False)
        passes.add_at(0, 1)
        # The tolerance grows with the passes, since f may have more round-off than its size says.
        growth = sp.Min(1 + (passes[0] / 500) ** 4, 1 / sp.sqrt(round_off()), evaluate=False)
        is_inexact = error > round_off() * growth * magnitude[0]
        is_rejected = let(is_inexact & (width > round_off() * _abs(start)))
        total.add_at(0, Select(is_rejected, 0, area))
        x[0] = Select(is_rejected, start, end)
        step[0] = Select(is_rejected, width / 2, 2 * sp.Max(width, step[0] / 2, evaluate=False))
        until(~let(x[0] < upper))
    out[0] = Select(b > a, total[0], -total[0])


def _graded(start: Scalar, root: Scalar, length: Scalar) -> Scalar:
    """A panel's farthest end. Panels shrink towards a root, so they see a peak of any width."""
    gap, least = let(root - start), let(1e-9 * length + round_off() * _abs(root))
    return Select(gap > 0, Select(gap > least, root - gap / 16, root), start - 15 * gap + least)


def _gradient(tree: Tree, f: Integrand, values: Array) -> list[Scalar]:
    """Leibniz's rule: -f(a), f(b), and ∫ ∂f/∂c dx for each constant c."""
    partials = (replace(f, by=(*f.by, n)) for n in range(len(f.constants)))
    at_limits = -f(values[0], values[2:]), f(values[1], values[2:])
    return [*at_limits, *(_quadrature(tree, partial, values) for partial in partials)]


@quadrature.derivative
def _(tree: Tree, d: Differential, f: Integrand, count: int, values: Array, out: Array) -> None:
    quadrature(tree, f, count, values, out)
    d(out)[0] = dot(_gradient(tree, f, values), d(values))


@quadrature.adjoint
def _(tree: Tree, bar: Adjoints, f: Integrand, count: int, values: Array, out: Array) -> None:
    bar(values).add(bar(out)[0] * partial for partial in _gradient(tree, f, values))
    bar(out).clear()


def _abs(x: Scalar) -> Scalar:
    return Select(x > 0, x, -x)


def _clenshaw_curtis() -> Table:
    fractions = (1 - np.cos(np.linspace(0, np.pi, _NODES))) / 2
    coefficients = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * fractions - 1, _NODES - 1))
    weights = 1 / (1 - np.arange(0, _NODES, 2) ** 2) @ coefficients[::2]
    return Table(
        "clenshaw_curtis",
        "For each node on [0, 1]: its place, its weight, and its factors in the last two Chebyshev "
        "coefficients, which estimate the error.",
        np.column_stack([fractions, weights, *coefficients[-2:]]),
    )


_CLENSHAW_CURTIS = _clenshaw_curtis()
