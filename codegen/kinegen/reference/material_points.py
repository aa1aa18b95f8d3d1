"""The frames of material points on cables and meshes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from kinegen.model.flexible.cables import Cable
from kinegen.model.material_points import CablePoint, MaterialPoint, MeshPoint
from kinegen.model.records import GROUND, Matrix
from kinegen.model.tree.layout import Layout
from kinegen.reference import rotation
from kinegen.reference.frames import MovingFrame
from kinegen.reference.rotation import skew

#: The cubics that have a unit value or slope at one end of [0, 1], by rising powers.
_CUBICS = np.linalg.inv([[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1], [0, 1, 2, 3]]).T
_DERIVATIVES = [
    np.array([np.pad(Polynomial(c).deriv(order).coef, (0, order)) for c in _CUBICS])
    for order in range(3)
]


def deformation(layout: Layout, name: str, q: Matrix) -> tuple[Matrix, Matrix]:
    """A flexible body's part of q, and the matrix that takes qd to its rate."""
    body = layout.flexible[name]
    drive, count = layout.drives[body.coordinates_name], len(body.neutral)
    return q[drive.position :][:count], np.eye(count, layout.velocity_count, drive.velocity)


@cache
def gauss(count: int) -> list[tuple[float, float]]:
    return [
        ((x + 1) / 2, w / 2) for x, w in zip(*np.polynomial.legendre.leggauss(count), strict=True)
    ]


class Centreline:
    """A cable at one configuration."""

    def __init__(self, layout: Layout, cable: Cable, q: Matrix) -> None:
        values, rates = deformation(layout, cable.name, q)
        constant, weight, index = cable.nodal_map
        self.cable, self.L = cable, cable.element_length
        #: The nodal coordinates, and their Jacobian.
        self.e, self.J = constant + weight * values[index], weight[:, None] * rates[index]

    def interpolation(self, fraction: Any, order: int = 0) -> Any:
        """The matrix that takes an element's coordinates to r, r′ or r″ in three dimensions."""
        S = _DERIVATIVES[order] @ fraction ** np.arange(4) * (1, self.L, 1, self.L) / self.L**order
        return np.hstack([S_k * np.eye(3, self.cable.dimension) for S_k in S])

    @cached_property
    def axial_points(self) -> list[tuple[float, Matrix]]:
        simpson = [(0.0, 1 / 6), (0.5, 4 / 6), (1.0, 1 / 6)]
        rule = (gauss(5), gauss(4), simpson)[self.cable.reduced_integration]
        return [(w * self.L, self.interpolation(x, 1)) for x, w in rule]

    @cached_property
    def bending_points(self) -> list[tuple[float, Matrix, Matrix]]:
        rule = gauss(2 if self.cable.reduced_integration else 3)
        return [(w * self.L, self.interpolation(x, 1), self.interpolation(x, 2)) for x, w in rule]

    def at(self, element: int, fraction: float, order: int = 0) -> tuple[Matrix, Matrix]:
        """r or r′, and its Jacobian. Past its ends, an element goes straight on."""
        within, entries = np.clip(fraction, 0, 1), self.cable.entries(element, element + 1)
        S = self.interpolation(within, order)
        if not order:
            S += (fraction - within) * self.L * self.interpolation(within, 1)
        return S @ self.e[entries], S @ self.J[entries]

    def nearest(self, elements: range, p: Matrix) -> tuple[int, float]:
        """Among the ends and the stationary points of the distance."""
        candidates = []
        for element in elements:
            e = self.e[self.cable.entries(element, element + 1)].reshape(4, -1)
            powers = _CUBICS.T * (1, self.L, 1, self.L) @ e
            squared: Any = sum((Polynomial(c) - x) ** 2 for c, x in zip(powers.T, p, strict=False))
            slope = squared.deriv()
            roots = slope.trim(1e-14 * np.abs(slope.coef).max()).roots()
            for x in [0.0, 1.0, *np.clip(roots.real, 0, 1)]:
                candidates.append((squared(x), element, x, slope))
        _, element, x, slope = min(candidates, key=lambda candidate: candidate[0])
        if 0 < x < 1:  # Newton's method restores the digits that the roots lack.
            for _ in range(3):
                x -= slope(x) / slope.deriv()(x)
        if x in (0, 1):
            r, tangent = (self.at(element, x, order)[0] for order in (0, 1))
            x += tangent @ (p - r) / (tangent @ tangent) / self.L
        return element, float(x)


def material_frame(
    layout: Layout, links: Mapping[Any, MovingFrame], point: MaterialPoint, q: Matrix
) -> MovingFrame:
    if isinstance(point, CablePoint):
        return _on_cable(Centreline(layout, layout.cables[point.cable], q), point, links[GROUND])
    return _on_mesh(layout, point, q, links[point.link])


def _on_cable(curve: Centreline, point: CablePoint, ground: MovingFrame) -> MovingFrame:
    p, Jv = curve.at(point.element, point.fraction)
    if curve.cable.dimension == 3:
        return ground._replace(p=p, Jv=Jv)
    # With the slope as a complex number z, the angle is Im log z.
    z, dz = (part[0] + 1j * part[1] for part in curve.at(point.element, point.fraction, 1))
    axis = np.array([0.0, 0.0, 1.0])
    return ground._replace(
        R=rotation.about(axis, np.angle(z)),
        p=p,
        Jv=Jv,
        Jw=np.outer(axis, (dz / z).imag),
        Jw_dot=np.outer(axis, (-dz * (dz @ ground.qd) / z**2).imag),
    )


def _on_mesh(layout: Layout, point: MeshPoint, q: Matrix, link: MovingFrame) -> MovingFrame:
    mesh, (zeta, rates) = layout.modal_links[point.link], deformation(layout, point.link, q)
    x, w = mesh.positions[list(point.nodes)], np.array(point.weights)
    shapes = [mesh.modes[3 * node : 3 * node + 3] for node in point.nodes]
    slides, turns = np.einsum("n,nak->ak", w, shapes), np.zeros((3, len(zeta)))
    if point.turns:
        arms = np.array([skew(node - w @ x) for node in x])
        W = np.einsum("n,nba,nbc->ac", w, arms, arms)
        turns = np.linalg.solve(W, np.einsum("n,nab,nbk->ak", w, arms, shapes)).astype(float)
    theta, theta_dot = turns @ zeta, turns @ rates @ link.qd
    # T is a power series in θ̃. In the same series of this block matrix, the corner is Ṫ.
    block = np.kron(np.eye(2), skew(theta)) + np.kron([[0, 1], [0, 0]], skew(theta_dot))
    series = sum(np.linalg.matrix_power(block, n) / float(math.factorial(n + 1)) for n in range(30))
    T, T_dot = np.hsplit(np.asarray(series)[:3], 2)
    position = w @ x + point.offset + slides @ zeta
    frame = link.moving(position, rotation.from_vector(theta), T @ turns @ rates, slides @ rates)
    return frame._replace(Jw_dot=frame.Jw_dot + link.R @ T_dot @ turns @ rates)
