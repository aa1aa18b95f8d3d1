"""The terms of a model's equations of motion, and how they print as text and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sympy as sp

from kinegen.model.values import shown
from kinegen.program.operands import Scalar, Symbol

#: Text mode has no one way to write these that both LaTeX and MathJax accept, so math mode does.
_ESCAPES = {"\\": r"\backslash", "^": r"\hat{}", "~": r"\sim", "<": "<", ">": ">", "|": "|"} | {
    character: "\\" + character for character in "{}$&#%_"
}


@dataclass(frozen=True, repr=False)
class Equations:
    """SymPy matrices with forces = mass_matrix * qdd + bias, for a base at the world's origin.

    bias = velocity_product_forces + gravity - passive_forces. Entries that are too large for
    closed forms use the symbols that `assignments` defines, in order. SymPy differentiates through
    those. What varies in time is written in `sympy.Symbol("time")`.
    """

    q: Any
    qd: Any
    aux: Any
    #: The symbol of each run-time parameter.
    parameters: dict[str, Symbol]
    #: By marker, or if there are none by the link at each end of the tree: the world position or
    #: the coordinates, and the Jacobian. That of a frame has six rows, angular first.
    positions: dict[str, Any]
    jacobians: dict[str, Any]
    mass_matrix: Any
    velocity_product_forces: Any
    gravity: Any
    passive_forces: Any
    assignments: list[tuple[Symbol, Scalar]]
    #: What each entry of q stands for.
    labels: list[str]

    @property
    def bias(self) -> Any:
        return self.velocity_product_forces + self.gravity - self.passive_forces

    def __repr__(self) -> str:
        def printed(value: Any) -> str:
            return shown(sp.sstr(value, full_prec=False))

        lines = ["forces = M qdd + c + g - passive", ""]
        lines += (f"{q}: {shown(x)}" for q, x in zip(self.q, self.labels, strict=True))
        if self.assignments:
            lines += ["", *(f"{symbol} = {printed(value)}" for symbol, value in self.assignments)]
        for symbol, marker, matrix in _sections(self):
            name = symbol + (f"({shown(marker)})" if marker else "")
            entries = [f"{name}[{index}] = {printed(x)}" for index, x in _entries(matrix)]
            lines += ["", *(entries or [f"{name} = 0"])]
        return "\n".join(lines)

    def latex(self) -> str:
        """An `aligned` environment, for math mode."""
        names = latex_names(self)

        def printed(value: Any) -> str:
            return str(sp.latex(value, symbol_names=names))

        lines = [r"\tau &= M \ddot{q} + c + g - \tau_\text{passive}"]
        lines += (
            f"{printed(q)} &: {_as_text(x)}" for q, x in zip(self.q, self.labels, strict=True)
        )
        lines += (f"{printed(symbol)} &= {printed(value)}" for symbol, value in self.assignments)
        for symbol, marker, matrix in _sections(self):
            name = {"passive": r"\tau_\text{passive}"}.get(symbol, symbol)
            name += f"({_as_text(marker)})" if marker else ""
            entries = [f"{{{name}}}_{{{index}}} &= {printed(x)}" for index, x in _entries(matrix)]
            lines += entries or [f"{name} &= 0"]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def latex_names(equations: Equations) -> dict[Any, str]:
    """A user's symbol is set as text unless its name is plain and no other symbol looks alike."""
    names = {symbol: sp.latex(symbol) for symbol in (*equations.q, *equations.aux)}
    names |= {symbol: sp.latex(symbol) for symbol, _ in equations.assignments}
    for symbol in equations.qd:
        stem, number = symbol.name.split("d")
        names[symbol] = rf"\dot{{{stem}}}_{{{number}}}"
    looks = set(names.values())
    in_gravity = sorted(equations.gravity.free_symbols - names.keys(), key=str)
    for symbol in dict.fromkeys([*equations.parameters.values(), *in_gravity]):
        is_plain = re.fullmatch(r"[A-Za-z]+(_?[A-Za-z0-9]+)?", symbol.name)
        if not is_plain or (look := sp.latex(symbol)) in looks:
            look = f"{{{_as_text(symbol.name)}}}"
        names[symbol] = look
        looks.add(look)
    return names


def _sections(equations: Equations) -> Iterator[tuple[str, str, Any]]:
    yield "M", "", equations.mass_matrix
    yield "c", "", equations.velocity_product_forces
    yield "g", "", equations.gravity
    yield "passive", "", equations.passive_forces
    for marker, position in equations.positions.items():
        yield "p", marker, position
        yield "J", marker, equations.jacobians[marker]


def _entries(matrix: Any) -> Iterator[tuple[str, Any]]:
    """Those that are not zero, counted from one as the symbols are."""
    for (i, j), value in sorted(matrix.todok().items()):
        yield (f"{i + 1},{j + 1}" if matrix.cols > 1 else str(i + 1)), value


def _as_text(name: str) -> str:
    parts = re.split(f"([{re.escape(''.join(_ESCAPES))}])", shown(name))
    return "".join(f"{{{_ESCAPES[x]}}}" if x in _ESCAPES else rf"\text{{{x}}}" for x in parts if x)
