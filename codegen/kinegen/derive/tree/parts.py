"""Flexible bodies as tables of numbers, for loops to run over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.derive.algebra import hermite
from kinegen.derive.joints.material_points import cable_map
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.model.flexible.cables import Cable
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.items.markers import Anchor
from kinegen.model.records import Matrix
from kinegen.model.tree.layout import Drive, Layout
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let

#: Four Gauss points give an element's mass matrix exactly.
_MASS_POINTS = 4
#: A variance below this fraction of the largest is round-off, and needs no particle.
_VARIANCE_ROUND_OFF = 1e-15
#: By `reduced_integration`, the rules for the axial and the bending energy.
_RULES = (
    (hermite.gauss(5), hermite.gauss(3)),
    (hermite.gauss(4), hermite.gauss(2)),
    (np.array([(0, 1 / 6), (0.5, 2 / 3), (1, 1 / 6)]), hermite.gauss(2)),
)


class Part:
    """A flexible body. Its inertia is that of particles at y = origin + Σ shape_k q_k in `body`."""

    def __init__(self, number: int, body: int, drive: Drive) -> None:
        self.number, self.body, self.drive = number, body, drive
        #: For each element, the velocity coordinate of each row of its matrix.
        self.blocks: list[list[int]] = []

    def carry(self, columns: list[int], coordinates: list[int]) -> None:
        """Learn the tree's columns that move `body`, and their coordinates."""
        self.columns = self.table("columns", "The columns that move it.", columns, noun="column")
        self.coordinates = self.table(
            "coordinates",
            "Its own coordinates, then those of the columns.",
            self.blocks[0] + coordinates,
            noun="dof",
        )

    def table(self, name: str, summary: str, values: ArrayLike, *, noun: str = "") -> Table:
        return Table(f"flexible{self.number}_{name}", summary, values, noun=noun)

    def _set_particles(self, masses: Any, origins: Any, shapes: Any, indices: Any) -> None:
        self.masses = self.table("masses", "Each particle's mass.", masses)
        self.origins = self.table("origins", "Where it is at zero coordinates.", origins)
        self.shapes = self.table(
            "shapes", "How each of its coordinates moves it.", np.reshape(shapes, (-1, 3))
        )
        self.movers = self.table("movers", "Those coordinates.", np.ravel(indices), noun="mover")
        #: How many coordinates move each particle.
        self.width = np.shape(indices)[1]

    @property
    def diagonal_mass(self) -> Matrix:
        """For each of its own coordinates."""
        each = np.repeat(self.masses.values, self.width) * np.sum(self.shapes.values**2, axis=1)
        return np.asarray(np.bincount(self.movers.values, each), dtype=float)


class CablePart(Part):
    def __init__(self, number: int, cable: Cable, drive: Drive) -> None:
        super().__init__(number, 0, drive)
        self.cable, self.dimension, L = cable, cable.dimension, cable.element_length
        constant, weight, index = cable.nodal_map
        self.index = self.table("index", "Each nodal coordinate's source.", index, noun="source")
        self.constant = self.table("constant", "Its value where that is zero.", constant)
        self.weight = self.table("weight", "Its rate by its source.", weight)
        entries = [cable.entries(element, element + 1) for element in range(cable.elements)]
        self.blocks = (drive.velocity + index[entries]).tolist()

        rule = hermite.gauss(_MASS_POINTS)
        shapes = np.array([hermite.shape(x, L) for x in rule[:, 0]])
        masses = cable.mass_per_length * L * rule[:, 1]
        maps = [cable_map(cable, element, S) for element in range(cable.elements) for S in shapes]
        self._set_particles(
            np.tile(masses, cable.elements),
            [origin for origin, _ in maps],
            [columns.T for _, columns in maps],
            np.repeat(index[entries], _MASS_POINTS, axis=0),
        )
        #: An element's mass matrix along one axis.
        self.element_mass = shapes.T * masses @ shapes
        #: The share of an element's weight that each of its four vectors carries.
        self.element_weight = masses @ shapes
        self.axial, self.bending = (
            self.table(
                name,
                "At each point of its rule: its length, and the first and second derivatives of S.",
                [[L * w, *hermite.shape(x, L, 1), *hermite.shape(x, L, 2)] for x, w in points],
            )
            for name, points in zip(
                ("axial", "bending"), _RULES[cable.reduced_integration], strict=True
            )
        )

    def entries(self, element: Index) -> list[Index]:
        return [2 * self.dimension * element + k for k in range(4 * self.dimension)]

    def position(self, q: Array, k: Index) -> Scalar:
        """A nodal coordinate."""
        return let(self.constant[k] + self.weight[k] * q[self.drive.position + self.index[k]])

    def rate(self, qd: Array, k: Index) -> Scalar:
        return let(self.weight[k] * qd[self.drive.velocity + self.index[k]])

    def add_force(self, out: Array, k: Index, force: Scalar) -> None:
        """Add a force on a nodal coordinate to generalized ones."""
        out.add_at(self.drive.velocity + self.index[k], self.weight[k] * let(force))

    def positions(self, q: Array, element: Index) -> list[Scalar]:
        """An element's nodal coordinates e."""
        return [self.position(q, k) for k in self.entries(element)]

    def rates(self, qd: Array | None, element: Index) -> list[Scalar]:
        return [0 if qd is None else self.rate(qd, k) for k in self.entries(element)]

    def add_forces(self, out: Array, element: Index, forces: Iterable[Scalar]) -> None:
        for k, force in zip(self.entries(element), forces, strict=True):
            self.add_force(out, k, force)

    @cached_property
    def mass_factor(self) -> Table:
        """The Cholesky factor of its mass matrix, which is a constant band."""
        from scipy.linalg import cholesky_banded

        _, weight, index = self.cable.nodal_map
        count, size = int(index[-1]) + 1, 4 * self.dimension
        entries = np.array([self.entries(element) for element in range(self.cable.elements)])
        rows, columns = np.broadcast_arrays(entries[:, :, None], entries[:, None, :])
        masses = np.kron(self.element_mass, np.eye(self.dimension)) * weight[rows] * weight[columns]
        rows, columns, band = index[rows], index[columns], np.zeros((size, count))
        lower = rows >= columns
        np.add.at(band, ((rows - columns)[lower], columns[lower]), masses[lower])
        L = np.zeros((count + size - 1, size))
        for offset, diagonal in enumerate(cholesky_banded(band[:count], lower=True)):
            L[offset:count, offset] = diagonal[: count - offset] if offset else 1 / diagonal
        summary = "Rows of L, for its mass L L': the inverse of the diagonal, then leftwards."
        return self.table("mass_factor", summary, L)


class ModalPart(Part):
    def __init__(self, number: int, link: ModalLink, place: BodyFrame, drive: Drive) -> None:
        super().__init__(number, place.body, drive)
        self.link, self.count = link, len(link.neutral)
        self.blocks = [list(range(drive.velocity, drive.velocity + self.count))]
        self.stiffness = self.table("stiffness", "The modes' stiffness.", link._stiffness)
        fields = _equivalent_particles(link) @ place.offset[:3, :3].T
        self._set_particles(
            np.full(len(fields), link.mass / len(fields)),
            fields[:, 0] + place.offset[:3, 3],
            fields[:, 1:],
            np.tile(np.arange(self.count), (len(fields), 1)),
        )


def parts(layout: Layout, places: Mapping[Anchor, BodyFrame]) -> dict[str, Part]:
    made: dict[str, Part] = {}
    for number, (name, body) in enumerate(layout.flexible.items()):
        drive = layout.drives[body.coordinates_name]
        if isinstance(body, Cable):
            made[name] = CablePart(number, body, drive)
        else:
            made[name] = ModalPart(number, body, places[name], drive)
    return made


def _equivalent_particles(link: ModalLink) -> Matrix:
    """At most 3m + 4 equal masses with the mesh's inertia, as (particle, position or mode, axis).

    Inertia depends only on the mass-weighted mean and covariance of the nodes' positions and
    shapes. The corners of a simplex can be given any mean and covariance.
    """
    fields = np.hstack([link.positions, *link._shapes.transpose(2, 0, 1)])
    mean = (link._mass @ fields).sum(axis=0) / link.mass
    covariance = (fields - mean).T @ (link._mass @ (fields - mean)) / link.mass
    scale = np.sqrt(np.abs(np.diag(covariance)))
    scale[scale == 0] = 1
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = variances > _VARIANCE_ROUND_OFF * variances[-1]
    count = np.count_nonzero(kept) + 1
    simplex = np.linalg.qr(np.ones((count, 1)), mode="complete")[0][:, 1:] * np.sqrt(count)
    particles = mean + simplex @ (axes[:, kept] * np.sqrt(variances[kept])).T * scale
    return np.reshape(particles, (count, -1, 3))
