"""The mesh of a uniform cantilever, with the exact modes of Euler-Bernoulli theory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kinegen.model.records import Matrix

_SECTIONS = 11
#: A cross-section's nodes, in units of the length. They have no mass, and only show its rotation.
_CORNERS = 0.01 * np.array([(0, 1, 0), (0, 0, 1), (0, -1, 0), (0, 0, -1)])


def mesh(length: float, density: float, stiffnesses: Sequence[float], count: int) -> dict[str, Any]:
    """The arguments of `ModalLink`. Gauss points on the axis carry the mass."""
    points, weights = np.polynomial.legendre.leggauss(16 + 4 * count)
    axis = np.outer((points + 1) / 2, (1, 0, 0))
    sections = np.outer(np.linspace(0, 1, _SECTIONS), (1, 0, 0))[:, None] + _CORNERS
    nodes = np.vstack([axis, *sections])
    masses = np.append(weights * density * length / 2, np.zeros(len(nodes) - len(axis)))

    candidates = [
        (EI * (root / length) ** 4 / density, across, root)
        for across, EI in enumerate(stiffnesses, start=1)
        for root in _roots(count)
    ]
    modes, squares = np.zeros((len(nodes), 3, count)), np.zeros(count)
    for k, (squares[k], across, root) in enumerate(sorted(candidates)[:count]):
        deflection, slope = _shape(root, nodes[:, 0])
        modes[:, across, k], modes[:, 0, k] = deflection, -slope * nodes[:, across]
    # With the tip's deflection as its amplitude, each mode has a quarter of the beam's mass.
    momenta = (masses[:, None, None] * modes).reshape(-1, count)
    return {
        "positions": nodes * length,
        "mass_matrix": np.diag(masses),
        "stiffness_matrix": momenta * (squares / (density * length / 4)) @ momenta.T,
        "modes": modes.reshape(-1, count),
    }


def _roots(count: int) -> list[float]:
    """The first roots of cos b cosh b = -1, by Newton's method."""
    b = (np.arange(count) + 0.5) * np.pi
    for _ in range(8):
        b += (np.cos(b) + 1 / np.cosh(b)) / (np.sin(b) + np.tanh(b) / np.cosh(b))
    return [float(root) for root in b]


def _shape(b: float, x: Matrix) -> tuple[Matrix, Matrix]:
    """cosh bx - cos bx - s (sinh bx - sin bx) and its slope, scaled to one at x = 1.

    The hyperbolic terms nearly cancel, so they are written as a rising and a falling exponential.
    """
    excess = (np.sin(b) - np.cos(b) - np.exp(-b)) / (np.sinh(b) + np.sin(b))
    s, rising, falling = 1 - excess, excess / 2 * np.exp(b * x), (1 - excess / 2) * np.exp(-b * x)
    deflection = rising + falling - np.cos(b * x) + s * np.sin(b * x)
    slope = b * (rising - falling + np.sin(b * x) + s * np.cos(b * x))
    tip = deflection[x.argmax()]
    return deflection / tip, slope / tip
