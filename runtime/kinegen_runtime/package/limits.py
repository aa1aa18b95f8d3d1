"""Tests and samples positions against all limits: those of coordinates, ball joints and tendons."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from kinegen_runtime.errors import SolverError, listing
from kinegen_runtime.package.coordinates import Array, Coordinates
from kinegen_runtime.package.manifest import Manifest, TendonLimit

#: The sizes of the batches that rejection sampling tries, and the sweeps of Gibbs sampling.
_BATCHES, _SWEEPS = (16, 256, 4096), 100
#: Relative to the numbers that are compared.
_ROUND_OFF = 1e-13


def passed_limits(
    manifest: Manifest, coordinates: Coordinates, q: Array, tolerance: float
) -> set[str]:
    """Each `joint "name"` and `limit "name"` whose range q leaves by more than the tolerance."""
    excess = np.maximum(coordinates.lower - q, q - coordinates.upper)
    parts = coordinates.slices.items()
    passed = {f'joint "{name}"' for name, (part, _) in parts if (excess[part] > tolerance).any()}
    for ball in manifest.ball_limits:
        w, *v = q[ball.position :][:4]
        if 2 * math.atan2(math.hypot(*v), abs(w)) > ball.angle + tolerance:
            passed.add(f'limit "{ball.name}"')
    for tendon in manifest.tendon_limits:
        length, (lower, upper) = q[list(tendon.positions)] @ tendon.coefficients, tendon.range
        if max(lower - length, length - upper) > tolerance * math.hypot(*tendon.coefficients):
            passed.add(f'limit "{tendon.name}"')
    return passed


def random_within_limits(
    manifest: Manifest, coordinates: Coordinates, rng: np.random.Generator | int | None
) -> Array:
    """Uniform over the positions that keep every limit."""
    rng = np.random.default_rng(rng)
    q = coordinates.random(rng)
    for ball in manifest.ball_limits:
        q[ball.position :][:4] = _random_rotation(ball.angle, rng)
    for positions, tendons in _groups(manifest.tendon_limits):
        q[positions] = _Polytope(coordinates, positions, tendons).random(rng)
    return q


def _random_rotation(largest: float, rng: np.random.Generator) -> list[float]:
    """A quaternion, scalar first. Among uniform rotations, an angle θ has the density sin²(θ/2)."""
    while True:
        angle = largest * rng.random() ** (1 / 3)
        if rng.random() < np.sinc(angle / math.tau) ** 2:
            axis = rng.normal(size=3)
            return [math.cos(angle / 2), *(math.sin(angle / 2) / np.linalg.norm(axis) * axis)]


def _groups(tendons: Sequence[TendonLimit]) -> Iterator[tuple[list[int], list[TendonLimit]]]:
    """The tendons that are connected by shared joints, with their entries of q."""
    groups: list[set[int]] = []
    for tendon in tendons:
        apart = [group for group in groups if group.isdisjoint(tendon.positions)]
        groups = [*apart, set(tendon.positions).union(*(g for g in groups if g not in apart))]
    for group in groups:
        yield sorted(group), [tendon for tendon in tendons if tendon.positions[0] in group]


class _Polytope:
    """The x with lower ≤ A x ≤ upper. A is the identity, and then a row for each tendon."""

    def __init__(
        self, coordinates: Coordinates, positions: list[int], tendons: list[TendonLimit]
    ) -> None:
        self.size, self.names = len(positions), [tendon.name for tendon in tendons]
        self.A = np.eye(self.size + len(tendons), self.size)
        for row, tendon in zip(self.A[self.size :], tendons, strict=True):
            row[[positions.index(i) for i in tendon.positions]] = tendon.coefficients
        lower, upper = np.transpose([tendon.range for tendon in tendons])
        self.lower = np.append(coordinates.lower[positions], lower)
        self.upper = np.append(coordinates.upper[positions], upper)
        #: The finite box that stands for the coordinates' limits.
        self.box = coordinates.sample_from[positions], coordinates.sample_to[positions]

    def random(self, rng: np.random.Generator) -> Array:
        """By rejection from a parallelepiped around it, or by Gibbs sampling if it fills too little
        of that.
        """
        lower, upper, slack = self._bounds()
        if (lower <= upper).all():
            rows = self._thinnest(upper - lower + slack)
            edges = np.linalg.inv(self.A[rows])
            for count in _BATCHES:
                x = rng.uniform(lower[rows], upper[rows], (count, self.size)) @ edges.T
                y = x @ self.A.T
                if len(inside := x[((lower - slack <= y) & (y <= upper + slack)).all(axis=1)]):
                    return np.asarray(np.clip(inside[0], *self.box))
        return self._gibbs(rng)

    def _bounds(self) -> tuple[Array, Array, Array]:
        """Each row's finite range within the box, and its round-off."""
        (start, stop), sizes = self.box, np.abs(self.A)
        centre, reach = self.A @ (start + stop) / 2, sizes @ (stop - start) / 2
        slack = _ROUND_OFF * (sizes @ np.maximum(np.abs(start), np.abs(stop))) + 1e-100
        return np.maximum(self.lower, centre - reach), np.minimum(self.upper, centre + reach), slack

    def _thinnest(self, widths: Array) -> list[int]:
        """Independent rows whose ranges enclose a small volume, by pivoted Gram-Schmidt."""
        lengths = np.linalg.norm(self.A, axis=1)
        rest, rows = self.A / lengths[:, None], list[int]()
        for _ in range(self.size):
            norms = np.linalg.norm(rest, axis=1)
            rows.append(row := int(np.argmax((norms > 1e-6) * norms * lengths / widths)))
            rest = rest - np.outer(rest @ rest[row], rest[row]) / norms[row] ** 2
        return rows

    def _gibbs(self, rng: np.random.Generator) -> Array:
        """Draws along each edge of the parallelepiped in turn, from the chord through x."""
        x, (start, stop) = self._interior_point(), self.box
        # A tendon may keep a joint without limits outside its usual box.
        shift = np.where((start <= x) & (x <= stop), 0, x - (start + stop) / 2)
        limits = self.lower[: self.size], self.upper[: self.size]
        self.box = np.clip(start + shift, *limits), np.clip(stop + shift, *limits)
        lower, upper, slack = self._bounds()
        edges = np.linalg.inv(self.A[self._thinnest(np.abs(upper - lower) + slack)]).T
        for edge in np.tile(edges, (_SWEEPS, 1)):
            rates, y = self.A @ edge, self.A @ x
            moves = np.abs(rates) > _ROUND_OFF * np.abs(self.A).sum(axis=1) * np.abs(edge).max()
            ends = np.sort(np.array([lower - y, upper - y])[:, moves] / rates[moves], axis=0)
            first, last = ends[0].max(), ends[1].min()
            x = x + edge * (first + (last - first) * rng.random())
        return np.asarray(np.clip(x, *self.box))

    def _interior_point(self) -> Array:
        """The x that maximises t, where each row keeps t times its width from both ends."""
        from scipy.optimize import linprog

        widths = np.minimum(self.upper - self.lower, np.abs(self.A) @ (self.box[1] - self.box[0]))
        rows = np.column_stack([np.vstack([self.A, -self.A]), np.tile(widths, 2)])
        ends = np.append(self.upper, -self.lower)
        cost, bounds = -np.eye(self.size + 1)[-1], [(None, None)] * self.size + [(0, 0.5)]
        found = linprog(cost, rows[np.isfinite(ends)], ends[np.isfinite(ends)], bounds=bounds)
        if not found.success:
            raise SolverError(
                f"no position keeps both the joints' limits and the range of {listing(self.names)}"
            )
        return np.asarray(found.x[:-1])
