"""The rows of a scene at one state."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike

from kinegen.model.records import Matrix
from kinegen.model.soft import scene as records
from kinegen.model.soft.scene import MIN_VALUE, Length, Softness, SparseRow, jacobian
from kinegen.model.soft.transmissions import FrameTransmission
from kinegen.reference import rotation
from kinegen.reference.markers import Scene
from kinegen.reference.rotation import skew
from kinegen.reference.soft.collision import PairContacts, touching
from kinegen.reference.soft.points import ContactPoint
from kinegen.reference.soft.transmissions import frame_transmission

AnyEquality = records.Weld | records.Coupling
AnyLimit = records.Limit | records.BallLimit
Law = Literal["equality", "friction", "one_sided", "cone"]


@dataclass(frozen=True)
class Block:
    """The rows of one constraint. Their forces follow from z = J a - reference and R."""

    law: Law
    J: Matrix
    residual: Matrix
    reference: Matrix
    R: Matrix
    #: The largest force of dry friction, or an elliptic cone's μ followed by its friction.
    coefficients: Matrix = field(default_factory=lambda: np.zeros(0))
    #: Of a contact: its pair, and for each row the torque about the world's origin and the force
    #: that a unit of it applies to the second shape.
    contact: tuple[records.ContactPair, Matrix] | None = None
    #: The scene's record that it comes from.
    item: object = None


def impedance(softness: Softness, residual: float) -> float:
    start, end, width, midpoint, power = softness.solimp
    if width <= MIN_VALUE:
        return (start + end) / 2
    x = min(abs(residual) / width, 1.0)
    if x <= midpoint:
        return float(start + (end - start) * midpoint * (x / midpoint) ** power)
    return float(end - (end - start) * (1 - midpoint) * ((1 - x) / (1 - midpoint)) ** power)


def measure(length: Length, state: Scene) -> tuple[float, Matrix]:
    """A length, and its Jacobian."""
    if isinstance(length, FrameTransmission):
        return frame_transmission(length, state)
    if not isinstance(length, tuple):
        measured = state.length(length)
        return measured.c[0], measured.J[0]
    value = sum(term.coefficient * state.q[term.position] for term in length)
    return value, row(jacobian(length), len(state.qd))


def row(entries: SparseRow, size: int) -> Matrix:
    J = np.zeros(size)
    for k, coefficient in entries:
        J[k] += coefficient
    return J


@dataclass(frozen=True)
class Rows:
    soft: records.Scene
    state: Scene
    dt: float

    def __iter__(self) -> Iterator[Block]:
        soft = self.soft
        yield from map(self.equality, all_equalities(soft))
        yield from map(self._friction, soft.frictions)
        for limit in all_limits(soft):
            for distance, J in distances(limit, self.state):
                if distance < limit.margin:
                    yield self._block("one_sided", J, distance - limit.margin, limit)
        for pair, _, _, points in self.touching:
            yield from (self._contact(pair, x) for x in points if x.distance < pair.margin)

    @cached_property
    def touching(self) -> list[PairContacts]:
        return list(touching(self.soft.pairs, self.state.links))

    def equality(self, item: AnyEquality) -> Block:
        return self._weld(item) if isinstance(item, records.Weld) else self._coupling(item)

    def _block(
        self, law: Law, J: Matrix, residual: ArrayLike, item: Any, inverse_inertia: Any = None
    ) -> Block:
        """a_ref = -b J q̇ - k d r and R = inverse_inertia · (1 - d) / d, with d taken at |r|.

        The softness is the item's, and so by default is the inverse inertia.
        """
        softness = item.softness
        inverse_inertia = item.inverse_inertia if inverse_inertia is None else inverse_inertia
        J, r = np.atleast_2d(J), np.atleast_1d(residual)
        d, most = impedance(softness, float(np.linalg.norm(r))), softness.solimp[1]
        first, second = softness.solref
        if first > 0:
            time = max(first, 2 * self.dt) if self.soft.refsafe else first
            k, b = (most * time * second) ** -2, 2 / (most * time)
        else:
            k, b = -first / most**2, -second / most
        R = np.maximum(np.multiply(inverse_inertia, (1 - d) / d) * np.ones(len(J)), MIN_VALUE)
        return Block(law, J, r, -b * J @ self.state.qd - k * d * r, R, item=item)

    def _friction(self, item: records.Friction) -> Block:
        block = self._block("friction", measure(item.length, self.state)[1], 0.0, item)
        return replace(block, coefficients=np.atleast_1d(self.state.value(item.loss)))

    def _coupling(self, item: records.Coupling) -> Block:
        (y, Jy), (x, Jx) = measure(item.first, self.state), measure(item.second, self.state)
        y, x, law = y - item.references[0], x - item.references[1], Polynomial(item.polynomial)
        return self._block("equality", Jy - law.deriv()(x) * Jx, y - law(x), item)

    def _weld(self, item: records.Weld) -> Block:
        qd, ends = self.state.qd, zip(item.links, item.placements, strict=True)
        a, b = (self.state.links[link].carrying(at.xyz, at.rotation) for link, at in ends)
        r, J, drift = a.p - b.p, a.Jv - b.Jv, (a.Jv_dot - b.Jv_dot) @ qd
        if (scale := item.torque_scale) is not None:
            # The residual is the vector part of the quaternion of a in b.
            e = rotation.quaternion_of(b.R.T @ a.R)
            turning = b.R.T @ (a.Jw - b.Jw)
            w = turning @ qd
            w_dot = b.R.T @ ((a.Jw_dot - b.Jw_dot) @ qd - rotation.cross(b.w, a.w))
            e_dot = rotation.product(np.append(w / 2, 0), e)
            T, T_dot = (scale / 2 * (x[3] * np.eye(3) - skew(x[:3])) for x in (e, e_dot))
            r, J = np.append(r, scale * e[:3]), np.vstack([J, T @ turning])
            drift = np.append(drift, T @ w_dot + T_dot @ w)
        block = self._block("equality", J, r, item, np.repeat(item.inverse_inertias, 3)[: len(r)])
        return replace(block, reference=block.reference - drift)

    def _contact(self, pair: records.ContactPair, contact: ContactPoint) -> Block:
        axes, count, r = contact.axes, pair.condim, contact.distance - pair.margin
        # Forces along the three axes, and then torques about them.
        wrenches = np.block([[-axes @ skew(contact.point), axes], [axes, 0 * axes]])[:count]
        a, b = (self.state.links[geom.link] for geom in (pair.first, pair.second))
        twists = b.carrying(-b.p @ b.R).J - a.carrying(-a.p @ a.R).J
        mu, impratio = self.state.value(pair.friction)[: count - 1], self.soft.impratio
        if count > 1 and self.soft.cone == "elliptic":
            block = self._block("cone", wrenches @ twists, r * np.eye(count)[0], pair)
            R = block.R * np.append(1, (mu[0] / mu) ** 2 / impratio)
            coefficients = np.append(mu[0] / np.sqrt(impratio), mu)
            return replace(block, R=R, coefficients=coefficients, contact=(pair, wrenches))
        inverse_inertia = pair.inverse_inertia
        if count > 1:
            sideways = mu[:, None] * wrenches[1:]
            wrenches = wrenches[0] + np.stack([sideways, -sideways], axis=1).reshape(-1, 6)
            factor = 2 * mu[0] ** 2 * (1 + mu[0] ** 2) / impratio
            inverse_inertia = inverse_inertia * max(factor, records.LEAST_PYRAMID_FACTOR)
        block = self._block("one_sided", wrenches @ twists, r, pair, inverse_inertia)
        return replace(block, contact=(pair, wrenches))


def all_equalities(soft: records.Scene) -> list[AnyEquality]:
    return [*soft.welds, *soft.couplings]


def all_limits(soft: records.Scene) -> list[AnyLimit]:
    return [*soft.limits, *soft.ball_limits]


def distances(limit: AnyLimit, state: Scene) -> list[tuple[float, Matrix]]:
    """The distance from each end of its range, with its Jacobian."""
    if isinstance(limit, records.Limit):
        length, J = measure(limit.length, state)
        return [(length - limit.range[0], J), (limit.range[1] - length, -J)]
    turn = rotation.vector_of(np.roll(state.q[limit.position :][:4], -1))
    angle = float(np.linalg.norm(turn))
    axis = turn / angle if angle else np.eye(3)[0]
    return [(limit.angle - angle, -axis @ np.eye(3, len(state.qd), limit.velocity))]
