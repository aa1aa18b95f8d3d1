"""Equations as text and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import sympy as sp

from kinegen.model.values import shown
from kinegen.symbolic.terms import Terms

#: Text mode has no one way to write these that both LaTeX and MathJax accept, so math mode does.
_ESCAPES = {"\\": r"\backslash", "^": r"\hat{}", "~": r"\sim", "<": "<", ">": ">", "|": "|"} | {
    character: "\\" + character for character in "{}$&#%_"
}


def text(equations: Terms) -> str:
    def printed(value: Any) -> str:
        return shown(sp.sstr(value, full_prec=False))

    lines = ["forces = M qdd + c + g - passive", ""]
    lines += (
        f"{q}: {shown(label)}" for q, label in zip(equations.q, equations.labels, strict=True)
    )
    if equations.assignments:
        lines += ["", *(f"{symbol} = {printed(value)}" for symbol, value in equations.assignments)]
    for symbol, marker, matrix in _sections(equations):
        name = symbol + (f"({shown(marker)})" if marker else "")
        entries = [f"{name}[{index}] = {printed(value)}" for index, value in _entries(matrix)]
        lines += ["", *(entries or [f"{name} = 0"])]
    return "\n".join(lines)


def latex(equations: Terms) -> str:
    """An `aligned` environment, for math mode."""
    names = latex_names(equations)

    def printed(value: Any) -> str:
        return str(sp.latex(value, symbol_names=names))

    lines = [r"\tau &= M \ddot{q} + c + g - \tau_\text{passive}"]
    lines += (
        f"{printed(q)} &: {_as_text(label)}"
        for q, label in zip(equations.q, equations.labels, strict=True)
    )
    lines += (f"{printed(symbol)} &= {printed(value)}" for symbol, value in equations.assignments)
    for symbol, marker, matrix in _sections(equations):
        name = {"passive": r"\tau_\text{passive}"}.get(symbol, symbol)
        name += f"({_as_text(marker)})" if marker else ""
        entries = [
            f"{{{name}}}_{{{index}}} &= {printed(value)}" for index, value in _entries(matrix)
        ]
        lines += entries or [f"{name} &= 0"]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def latex_names(equations: Terms) -> dict[Any, str]:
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


def _sections(equations: Terms) -> Iterator[tuple[str, str, Any]]:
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
