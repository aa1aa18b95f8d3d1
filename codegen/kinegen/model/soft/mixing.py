"""A contact pair's parameters from those of its two shapes, by MuJoCo's rules."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kinegen.model.formulas import Formula
from kinegen.model.parameters import Varying, constant
from kinegen.model.soft.item import clipped
from kinegen.model.soft.scene import Softness, Stepping
from kinegen.model.soft.shapes import Shape, ShapePair

#: MuJoCo's least coefficient of friction.
_LEAST_FRICTION = 1e-5
_FRICTION_MIXES: dict[str, Any] = {"max": max, "min": min, "geometric": lambda a, b: (a * b) ** 0.5}


def mixed(
    first: Shape, second: Shape, given: ShapePair | None, options: Stepping
) -> dict[str, Any]:
    """The `condim`, `friction`, `softness`, `margin` and `gap` of a `ContactPair`."""
    sources = (given,) if given else (first, second)
    distances = {"margin": sum(x.margin for x in sources), "gap": sum(x.gap for x in sources)}
    if given or first.priority != second.priority:
        leader = given or max(first, second, key=lambda shape: shape.priority)
        condim, friction, softness = leader.condim, leader.friction, leader.softness
    else:
        condim = max(first.condim, second.condim)
        mix = partial(combined, _FRICTION_MIXES[options.fricmix])
        friction = tuple(map(mix, first.friction, second.friction))
        softness = (_series if options.solmix == "series" else _average)(first, second)
    return {"condim": condim, "friction": _five(friction), "softness": softness, **distances}


def combined(function: Callable[..., Any], *constants: Varying) -> Varying:
    """A function of constants, as a constant. It gets SymPy expressions unless all are floats."""
    if all(isinstance(x, float) for x in constants):
        return float(function(*constants))
    import sympy

    given = (x.expression if isinstance(x, Formula) else sympy.sympify(x) for x in constants)
    return constant({max: sympy.Max, min: sympy.Min}.get(function, function)(*given), "a constant")


def _five(friction: tuple[Varying, ...]) -> tuple[Varying, ...]:
    """Two sliding, one torsional and two rolling coefficients, each at least MuJoCo's floor."""
    friction = tuple(combined(max, mu, _LEAST_FRICTION) for mu in friction)
    return friction if len(friction) == 5 else tuple(friction[k] for k in (0, 0, 1, 2, 2))


def _average(first: Shape, second: Shape) -> Softness:
    solrefs = np.array([first.solref, second.solref])
    solref = solrefs.mean(axis=0) if solrefs[:, 0].min() > 0 else solrefs.min(axis=0)
    return clipped(solref, np.array([first.solimp, second.solimp]).mean(axis=0))


def _series(first: Shape, second: Shape) -> Softness:
    """As two springs in series, each damped in proportion to its share of the strain energy."""
    solrefs = np.array([first.solref, second.solref]).tolist()
    (k0, b0), (k1, b1) = (((x * y) ** -2, 2 / x) if x > 0 else (-x, -y) for x, y in solrefs)
    k = _harmonic(k0, k1)
    if k0 and k1:
        b = math.sqrt(k) * (k1 * b0 / math.sqrt(k0) + k0 * b1 / math.sqrt(k1)) / (k0 + k1)
    else:
        b = b1 if k0 else b0 if k1 else _harmonic(b0, b1)
    is_standard = all(x > 0 for x, _ in solrefs)
    solref = (2 / b, b / (2 * math.sqrt(k))) if is_standard else (-k, -b)
    solimps = np.array([first.solimp, second.solimp])
    return clipped(solref, [*map(_harmonic, *solimps[:, :2]), *solimps[:, 2:].mean(axis=0)])


def _harmonic(a: float, b: float) -> float:
    return 2 * a * b / (a + b) if a > 0 and b > 0 else 0.0
