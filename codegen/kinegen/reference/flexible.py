"""The reference for flexible bodies: a modal link as its whole mesh, and a cable by quadrature."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.flexible.cables import Cable
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.records import Matrix
from kinegen.reference import cable_items, differences  # noqa: F401 (it registers its items)
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference
from kinegen.reference.rotation import skew
from kinegen.reference.sites import Curve, gauss, own


class Cloud(NamedTuple):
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
    @property
    def spread(self) -> Matrix:
        """By coordinate, the size of an ordinary change beside that of a joint."""
        spread, q = np.ones(self.G), np.array(self.layout.neutral)
        for name, body in self.layout.flexible.items():
            if isinstance(body, Cable):
                size = np.array(0.1 * min(1.0, body.element_length))
            else:
                size = 0.05 * np.ptp(body.positions, axis=0).max() / np.abs(body.modes).max(axis=0)
            spread[own(self.layout, name, q)[1].any(axis=0)] = size
        return spread

    def longest_step(self, q: Matrix) -> float:
        """One that an explicit method takes safely, for all that the flexible bodies resist it."""
        if not self.layout.flexible:
            return np.inf
        inverse, rest = np.linalg.inv(self.mass_matrix(q)), np.zeros(self.G)
        push = 1e-3 * self.spread * (-1) ** np.arange(self.G)
        now, sizes = self._resistance(q, rest), np.abs(push).max()
        elastic = inverse @ (self._resistance(self.integrate(q, push), rest) - now)
        viscous = inverse @ (self._resistance(q, push) - now)
        squared = max(np.abs(elastic).max() / sizes, np.abs(inverse @ now).max() / sizes * 1e-3)
        return float(0.01 / (np.sqrt(squared) + np.abs(viscous).max() / sizes))

    def mass_matrix(self, q: Matrix) -> Matrix:
        return sum((c.project(c.J) for c in self._clouds(q)), super().mass_matrix(q))

    def coriolis_matrix(self, q: Matrix, qd: Matrix) -> Matrix:
        return sum(
            (c.project(c.J_dot) for c in self._clouds(q, qd)), super().coriolis_matrix(q, qd)
        )

    def passive_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        return super().passive_forces(q, qd) - self._resistance(q, qd)

    def inelastic_efforts(self, q: Matrix, qd: Matrix, qdd: Matrix, loads: Loads = ()) -> Matrix:
        return self.inverse_dynamics(q, qd, qdd, loads) - self._resistance(q, qd)

    def potential_energy(self, q: Matrix) -> float:
        energy = super().potential_energy(q) - self.g @ self._first_moment(q)
        for curve in self._curves(q):
            for entries in _elements(curve.cable):
                for stiffness, _, strain in _strains(curve, curve.e[entries]):
                    energy += stiffness * strain @ strain / 2
        for name, link in self.layout.modal_links.items():
            zeta = own(self.layout, name, q)[0]
            energy += zeta @ link._stiffness @ zeta / 2
        return float(energy)

    def element_matrices(self, q: Matrix, qd: Matrix, weights: Matrix) -> Matrix:
        blocks = []
        for body in self.layout.flexible.values():
            if isinstance(body, ModalLink):
                blocks.append(body._stiffness * (weights[0] + weights[1] * body._damping))
                continue
            curve = Curve(self.layout, body, q)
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
        for cloud in self._clouds(q):
            momenta = cloud.weighed(cloud.J)
            angular = np.cross((cloud.p - centre)[:, :, None], momenta, axis=1)
            A += np.vstack([angular.sum(axis=0), momenta.sum(axis=0)])
        return A

    def mass_jacobian(self, q: Matrix, qd: Matrix, target: str) -> Matrix:
        name = getattr(self.model._assembly.markers.get(target), "body", target)
        for body, cloud in zip(self.layout.flexible, self._clouds(q, qd), strict=True):
            if body == name:
                rigid = super().mass_jacobian(q, qd, target) if name in self.links else 0
                return np.asarray(rigid + cloud.weighed(cloud.J).sum(axis=0))
        return super().mass_jacobian(q, qd, target)

    def _inertial_forces(self, q: Matrix, qd: Matrix, qdd: Matrix, g: Matrix) -> Matrix:
        needed = (c.project(c.J @ qdd + c.J_dot @ qd - g) for c in self._clouds(q, qd))
        return sum(needed, super()._inertial_forces(q, qd, qdd, g))

    def _first_moment(self, q: Matrix) -> Matrix:
        return sum((c.weighed(c.p).sum(axis=0) for c in self._clouds(q)), np.zeros(3))

    def _resistance(self, q: Matrix, qd: Matrix) -> Matrix:
        Q = np.zeros(self.G)
        for curve in self._curves(q):
            for entries in _elements(curve.cable):
                J = curve.J[entries]
                Q += _element_force(curve, curve.e[entries], J @ qd) @ J
        for name, link in self.layout.modal_links.items():
            zeta, rates = own(self.layout, name, q)
            Q += rates.T @ link._stiffness @ (zeta + link._damping * rates @ qd)
        return Q

    def _curves(self, q: Matrix) -> Iterator[Curve]:
        return (Curve(self.layout, cable, q) for cable in self.layout.cables.values())

    def _clouds(self, q: Matrix, qd: Matrix | None = None) -> Iterator[Cloud]:
        for name, body in self.layout.flexible.items():
            if isinstance(body, Cable):
                curve, rule = Curve(self.layout, body, q), gauss(5)
                points = [curve.at(i, x) for i in range(body.elements) for x, _ in rule]
                p, J = map(np.array, zip(*points, strict=True))
                masses = np.tile([w * body.mass / body.elements for _, w in rule], body.elements)
                yield Cloud(np.diag(masses), p, J, 0 * J)
                continue
            f, (zeta, rates) = self.frames(q, qd)[name], own(self.layout, name, q)
            r = (body.positions + (body.modes @ zeta).reshape(-1, 3)) @ f.R.T
            slides, turn = f.R @ (body.modes @ rates).reshape(len(r), 3, -1), skew(f.w)
            r_dot = r @ turn.T + slides @ f.qd
            J_dot = f.Jv_dot + _cross(f.Jw_dot, r) + _cross(f.Jw, r_dot) + turn @ slides
            yield Cloud(body._mass, f.p + r, f.Jv + _cross(f.Jw, r) + slides, J_dot)


def _cross(columns: Matrix, points: Matrix) -> Matrix:
    return np.cross(columns[None], points[:, :, None], axis=1)


def _elements(cable: Cable) -> list[range]:
    return [cable.entries(i, i + 1) for i in range(cable.elements)]


def _strains(curve: Curve, e: Any) -> Iterator[tuple[float, float, Any]]:
    """At each Gauss point: its stiffness, damping and strain. Columns of e may be complex."""
    cable = curve.cable
    for length, S_s in curve.axial_points:
        strain = np.sqrt(np.sum((S_s @ e) ** 2, axis=0, keepdims=True)) - 1 - cable.reference_strain
        yield length * cable.axial_stiffness, length * cable.axial_damping, strain
    for length, S_s, S_ss in curve.bending_points:
        kappa = np.cross(S_s @ e, S_ss @ e, axis=0) / np.sum((S_s @ e) ** 2, axis=0)
        bend = (kappa.T - cable.rest_curvature).T
        yield length * cable.bending_stiffness, length * cable.bending_damping, bend


def _element_force(curve: Curve, e: Matrix, e_dot: Matrix) -> Matrix:
    """By virtual work, with each strain's gradient from a complex step."""
    force = np.zeros(len(e))
    for stiffness, damping, strain in _strains(curve, e[:, None] + 1e-30j * np.eye(len(e))):
        gradient = strain.imag * 1e30
        force += (stiffness * strain[:, 0].real + damping * gradient @ e_dot) @ gradient
    return force


def _element_matrix(curve: Curve, e: Matrix, e_dot: Matrix, weights: Matrix) -> Matrix:
    k, c, m = weights
    scale = min(1.0, curve.L)
    block = differences.jacobian(
        lambda x: _element_force(curve, e + k * scale * x, e_dot + c * scale * x) / scale, len(e)
    )
    for x, w in gauss(5):
        S = curve.interpolation(x)
        block += m * w * curve.L * curve.cable.mass_per_length * S.T @ S
    return block
