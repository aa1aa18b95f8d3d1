"""The reference for flexible bodies: a modal link as its whole mesh, and a cable by quadrature."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.flexible.cables import Cable
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.records import Matrix
from kinegen.reference import differences
from kinegen.reference.material_points import Centreline, deformation, gauss
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference
from kinegen.reference.rotation import skew


class MassPoints(NamedTuple):
    """Points with a mass matrix. Each has a position, a Jacobian and that Jacobian's rate."""

    mass: Any
    p: Matrix
    J: Matrix
    J_dot: Matrix

    def weighed(self, values: Matrix) -> Matrix:
        return np.reshape(self.mass @ values.reshape(len(values), -1), values.shape)

    def project(self, values: Matrix) -> Matrix:
        """Jᵀ M values"""
        return np.tensordot(self.weighed(self.J), values, ((0, 1), (0, 1)))


class FlexibleReference(MotionReference):
    def mass_matrix(self, q: Matrix) -> Matrix:
        return sum((c.project(c.J) for c in self._mass_points(q)), super().mass_matrix(q))

    def coriolis_matrix(self, q: Matrix, qd: Matrix) -> Matrix:
        return sum(
            (c.project(c.J_dot) for c in self._mass_points(q, qd)), super().coriolis_matrix(q, qd)
        )

    def passive_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        return super().passive_forces(q, qd) - self.internal_forces(q, qd)

    def internal_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        """The elastic and viscous forces with which the flexible bodies resist."""
        Q = np.zeros(self.dof)
        for curve in self._curves(q):
            for entries in _elements(curve.cable):
                J = curve.J[entries]
                Q += _element_force(curve, curve.e[entries], J @ qd) @ J
        for name, link in self.layout.modal_links.items():
            zeta, rates = deformation(self.layout, name, q)
            Q += rates.T @ link._stiffness @ (zeta + link._damping * rates @ qd)
        return Q

    def inelastic_efforts(self, q: Matrix, qd: Matrix, qdd: Matrix, loads: Loads = ()) -> Matrix:
        return self.inverse_dynamics(q, qd, qdd, loads) - self.internal_forces(q, qd)

    def potential_energy(self, q: Matrix) -> float:
        energy = super().potential_energy(q) - self.g @ self._first_moment(q)
        for curve in self._curves(q):
            for entries in _elements(curve.cable):
                for stiffness, _, strain in _strains(curve, curve.e[entries]):
                    energy += stiffness * strain @ strain / 2
        for name, link in self.layout.modal_links.items():
            zeta = deformation(self.layout, name, q)[0]
            energy += zeta @ link._stiffness @ zeta / 2
        return float(energy)

    def element_matrices(self, q: Matrix, qd: Matrix, weights: Matrix) -> Matrix:
        blocks = []
        for body in self.layout.flexible.values():
            if isinstance(body, ModalLink):
                blocks.append(body._stiffness * (weights[0] + weights[1] * body._damping))
                continue
            curve = Centreline(self.layout, body, q)
            for entries in _elements(body):
                block = _element_matrix(curve, curve.e[entries], curve.J[entries] @ qd, weights)
                blocks.append(block * np.outer(*2 * [body.nodal_map.weight[entries]]))
        return np.concatenate([block.ravel() for block in blocks])

    @property
    def mass(self) -> float:
        return super().mass + sum(body.mass for body in self.layout.flexible.values())

    def center_of_mass(self, q: Matrix) -> Matrix:
        return super().center_of_mass(q) + self._first_moment(q) / self.mass

    def centroidal_momentum_matrix(self, q: Matrix) -> Matrix:
        centre, A = self.center_of_mass(q), super().centroidal_momentum_matrix(q)
        for points in self._mass_points(q):
            momenta = points.weighed(points.J)
            angular = np.cross((points.p - centre)[:, :, None], momenta, axis=1)
            A += np.vstack([angular.sum(axis=0), momenta.sum(axis=0)])
        return A

    def centroidal_drift(self, q: Matrix, qd: Matrix) -> Matrix:
        centre, rate = self.center_of_mass(q), super().centroidal_drift(q, qd)
        for points in self._mass_points(q, qd):
            forces = points.weighed(points.J_dot @ qd)
            rate += np.append(np.cross(points.p - centre, forces).sum(axis=0), forces.sum(axis=0))
        return rate

    def mass_jacobian(self, q: Matrix, qd: Matrix, target: str) -> Matrix:
        name = getattr(self.model._assembly.markers.get(target), "body", target)
        for body, points in zip(self.layout.flexible, self._mass_points(q, qd), strict=True):
            if body == name:
                rigid = super().mass_jacobian(q, qd, target) if name in self.links else 0
                return np.asarray(rigid + points.weighed(points.J).sum(axis=0))
        return super().mass_jacobian(q, qd, target)

    def _inertial_forces(self, q: Matrix, qd: Matrix, qdd: Matrix, g: Matrix) -> Matrix:
        needed = (c.project(c.J @ qdd + c.J_dot @ qd - g) for c in self._mass_points(q, qd))
        return sum(needed, super()._inertial_forces(q, qd, qdd, g))

    def _first_moment(self, q: Matrix) -> Matrix:
        return sum((c.weighed(c.p).sum(axis=0) for c in self._mass_points(q)), np.zeros(3))

    def _curves(self, q: Matrix) -> Iterator[Centreline]:
        return (Centreline(self.layout, cable, q) for cable in self.layout.cables.values())

    def _mass_points(self, q: Matrix, qd: Matrix | None = None) -> Iterator[MassPoints]:
        for name, body in self.layout.flexible.items():
            if isinstance(body, Cable):
                curve, rule = Centreline(self.layout, body, q), gauss(5)
                points = [curve.at(i, x) for i in range(body.elements) for x, _ in rule]
                p, J = map(np.array, zip(*points, strict=True))
                masses = np.tile([w * body.mass / body.elements for _, w in rule], body.elements)
                yield MassPoints(np.diag(masses), p, J, 0 * J)
                continue
            f, (zeta, rates) = self.frames(q, qd)[name], deformation(self.layout, name, q)
            r = (body.positions + (body.modes @ zeta).reshape(-1, 3)) @ f.R.T
            slides, turn = f.R @ (body.modes @ rates).reshape(len(r), 3, -1), skew(f.w)
            r_dot = r @ turn.T + slides @ f.qd
            J_dot = f.Jv_dot + _cross(f.Jw_dot, r) + _cross(f.Jw, r_dot) + turn @ slides
            yield MassPoints(body._mass, f.p + r, f.Jv + _cross(f.Jw, r) + slides, J_dot)


def _cross(columns: Matrix, points: Matrix) -> Matrix:
    return np.cross(columns[None], points[:, :, None], axis=1)


def _elements(cable: Cable) -> list[range]:
    return [cable.entries(i, i + 1) for i in range(cable.elements)]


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
