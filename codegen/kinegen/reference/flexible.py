"""The reference for flexible bodies: a modal link as its whole mesh, and a cable by quadrature."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from kinegen.model.flexible.cables import Cable
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.records import Matrix
from kinegen.reference import differences
from kinegen.reference.frames import MassPoints
from kinegen.reference.material_points import Centreline, deformation, gauss
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference
from kinegen.reference.rotation import skew


class FlexibleReference(MotionReference):
    def passive_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        return super().passive_forces(q, qd) - self.internal_forces(q, qd)

    def internal_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        """The elastic and viscous forces with which the flexible bodies resist."""
        Q = np.zeros(self.dof)
        for curve, entries in self._elements(q):
            J = curve.J[entries]
            Q += _element_force(curve, curve.e[entries], J @ qd) @ J
        for name, link in self.layout.modal_links.items():
            zeta, rates = deformation(self.layout, name, q)
            Q += rates.T @ link._stiffness @ (zeta + link._damping * rates @ qd)
        return Q

    def inelastic_efforts(self, q: Matrix, qd: Matrix, qdd: Matrix, loads: Loads = ()) -> Matrix:
        return self.inverse_dynamics(q, qd, qdd, loads) - self.internal_forces(q, qd)

    def potential_energy(self, q: Matrix) -> float:
        energy = super().potential_energy(q)
        for curve, entries in self._elements(q):
            for stiffness, _, strain in _strains(curve, curve.e[entries]):
                energy += stiffness * np.sum(strain**2) / 2
        for name, link in self.layout.modal_links.items():
            zeta = deformation(self.layout, name, q)[0]
            energy += float(zeta @ link._stiffness @ zeta) / 2
        return float(energy)

    def element_matrices(self, q: Matrix, qd: Matrix, weights: Matrix) -> Matrix:
        blocks = []
        for body in self.layout.flexible.values():
            if isinstance(body, ModalLink):
                blocks.append(body._stiffness * (weights[0] + weights[1] * body._damping))
                continue
            curve = Centreline(self.layout, body, q)
            for entries in (body.entries(i, i + 1) for i in range(body.elements)):
                block = _element_matrix(curve, curve.e[entries], curve.J[entries] @ qd, weights)
                blocks.append(block * np.outer(*2 * [body.nodal_map.weight[entries]]))
        return np.concatenate([block.ravel() for block in blocks])

    @property
    def mass(self) -> float:
        return super().mass + sum(body.mass for body in self.layout.flexible.values())

    def mass_jacobian(self, q: Matrix, qd: Matrix, target: str) -> Matrix:
        name = getattr(self.model._assembly.markers.get(target), "body", target)
        J = super().mass_jacobian(q, qd, target) if name in self.links else np.zeros((3, self.dof))
        if name in self.layout.flexible:
            points = self._points_of(name, q, qd)
            J += points.weighed(points.J).sum(axis=0)
        return J

    def _elements(self, q: Matrix) -> Iterator[tuple[Centreline, range]]:
        """For each element of each cable: the cable, and the element's nodal coordinates."""
        for cable in self.layout.cables.values():
            curve = Centreline(self.layout, cable, q)
            yield from ((curve, cable.entries(i, i + 1)) for i in range(cable.elements))

    def _mass_points(self, q: Matrix, qd: Matrix | None = None) -> list[MassPoints]:
        flexible = [self._points_of(name, q, qd) for name in self.layout.flexible]
        return super()._mass_points(q, qd) + flexible

    def _points_of(self, name: str, q: Matrix, qd: Matrix | None) -> MassPoints:
        """A cable's Gauss points, or a modal link's nodes."""
        if isinstance(body := self.layout.flexible[name], Cable):
            curve, rule = Centreline(self.layout, body, q), gauss(5)
            points = [curve.at(i, x) for i in range(body.elements) for x, _ in rule]
            p, J = map(np.array, zip(*points, strict=True))
            masses = np.tile([w * body.mass / body.elements for _, w in rule], body.elements)
            return MassPoints(np.diag(masses), p, J, 0 * J)
        f, (zeta, rates) = self.frames(q, qd)[name], deformation(self.layout, name, q)
        r = (body.positions + (body.modes @ zeta).reshape(-1, 3)) @ f.R.T
        slides, turn = f.R @ (body.modes @ rates).reshape(len(r), 3, -1), skew(f.w)
        r_dot = r @ turn.T + slides @ f.qd
        J_dot = f.Jv_dot + _cross(f.Jw_dot, r) + _cross(f.Jw, r_dot) + turn @ slides
        return MassPoints(body._mass, f.p + r, f.Jv + _cross(f.Jw, r) + slides, J_dot)


def _cross(columns: Matrix, points: Matrix) -> Matrix:
    return np.cross(columns[None], points[:, :, None], axis=1)


def _strains(curve: Centreline, e: Any) -> Iterator[tuple[float, float, Any]]:
    """At each Gauss point: its stiffness, damping and strain. Columns of e may be complex."""
    cable = curve.cable
    for length, S_s in curve.axial_points:
        strain = np.sqrt(np.sum((S_s @ e) ** 2, axis=0, keepdims=True)) - 1 - cable.reference_strain
        yield length * cable.axial_stiffness, length * cable.axial_damping, strain
    for length, S_s, S_ss in curve.bending_points:
        kappa = np.cross(S_s @ e, S_ss @ e, axis=0) / np.sum((S_s @ e) ** 2, axis=0)
        bend = (kappa.T - cable.rest_curvature).T
        yield length * cable.bending_stiffness, length * cable.bending_damping, bend


def _element_force(curve: Centreline, e: Matrix, e_dot: Matrix) -> Matrix:
    """By virtual work, with each strain's gradient from a complex step."""
    force = np.zeros(len(e))
    for stiffness, damping, strain in _strains(curve, e[:, None] + 1e-30j * np.eye(len(e))):
        gradient = strain.imag * 1e30
        force += (stiffness * strain[:, 0].real + damping * gradient @ e_dot) @ gradient
    return force


def _element_matrix(curve: Centreline, e: Matrix, e_dot: Matrix, weights: Matrix) -> Matrix:
    k, c, m = weights
    scale = min(1.0, curve.L)
    block = differences.jacobian(
        lambda x: _element_force(curve, e + k * scale * x, e_dot + c * scale * x) / scale, len(e)
    )
    for x, w in gauss(5):
        S = curve.interpolation(x)
        block += m * w * curve.L * curve.cable.mass_per_length * S.T @ S
    return block
