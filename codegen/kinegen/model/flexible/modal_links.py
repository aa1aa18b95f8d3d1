"""Links that deform a little: a mesh in the link's frame, and a few shapes in which it moves."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.flexible import meshes, uniform_beam
from kinegen.model.records import Matrix
from kinegen_runtime import ModelError

MAX_MODES = 100


class ModalLink:
    """A flexible link. `Model.add` makes it a link of this name, for joints to carry.

    Its modes' amplitudes are coordinates named "<name>.modes".

    Args:
        positions: (N, 3), the mesh's nodes in the link's frame.
        mass_matrix: (3N, 3N) for x, y and z of each node in turn, or (N, N) for any one axis.
        stiffness_matrix: (3N, 3N). Either matrix may be SciPy's sparse kind.
        modes: (3N, m) shapes without rigid motion, or how many of the lowest to compute. Computed
            ones have a largest displacement of one, so their amplitudes are in metres.
        clamped: The nodes that computed modes hold still. Without any they are a free body's.
        damping: The damping matrix is this many seconds times the stiffness.
    """

    def __init__(
        self,
        name: str,
        *,
        positions: ArrayLike,
        mass_matrix: Any,
        stiffness_matrix: Any,
        modes: int | ArrayLike,
        clamped: ArrayLike = (),
        damping: float = 0.0,
    ) -> None:
        self.name = values.name_of(name)
        with values.about(self.title):
            self.positions = meshes.positions(positions)
            count = len(self.positions)
            self._mass = meshes.nodal_mass(mass_matrix, count)
            K = meshes.symmetric(stiffness_matrix, "stiffness_matrix", 3 * count)
            held = meshes.node_numbers(clamped, "clamped", count)
            if np.ndim(modes) == 0:
                self.modes = meshes.lowest_modes(self._mass, K, held, _mode_count(modes))
            else:
                self.modes = meshes.given_modes(modes, held, count)
                _mode_count(self.modes.shape[1])
            self._stiffness = meshes.reduced_stiffness(self._mass, K, self.modes)
            self._damping = values.amount(damping, "damping")
        self.positions.flags.writeable = self.modes.flags.writeable = False

    @classmethod
    def beam(
        cls,
        name: str,
        *,
        length: float,
        mass_per_length: float,
        bending_stiffness: ArrayLike,
        modes: int = 4,
        damping: float = 0.0,
    ) -> ModalLink:
        """A uniform Euler-Bernoulli beam along x, clamped at the origin, with its lowest modes.

        `bending_stiffness` is EI, or a pair for deflection along y and along z. It neither twists
        nor stretches, and its mass is on its axis. Each tenth of its length has a cross-section of
        four nodes for markers, such as `nodes_at(x=length)`.
        """
        with values.about(f'ModalLink "{name}"'):
            given = values.array(bending_stiffness, "bending_stiffness", (), (2,))
            mesh = uniform_beam.mesh(
                values.positive(length, "length"),
                values.positive(mass_per_length, "mass_per_length"),
                [values.positive(EI, "bending_stiffness") for EI in np.broadcast_to(given, 2)],
                _mode_count(modes),
            )
        return cls(name, damping=damping, **mesh)

    def nodes_at(
        self, *, x: float | None = None, y: float | None = None, z: float | None = None
    ) -> list[int]:
        """The numbers of the nodes that have the given coordinates."""
        near = np.ones(len(self.positions), dtype=bool)
        tolerance = values.PRINTED * np.abs(self.positions).max()
        for axis, value in enumerate((x, y, z)):
            if value is not None:
                near &= np.abs(self.positions[:, axis] - value) <= tolerance
        if not near.any():
            raise ModelError(f"{self.title}: no node is at x={x}, y={y}, z={z}")
        return np.flatnonzero(near).tolist()

    @property
    def title(self) -> str:
        return f'ModalLink "{self.name}"'

    @property
    def mass(self) -> float:
        return float(self._mass.sum())

    @property
    def coordinates_name(self) -> str:
        return f"{self.name}.modes"

    @property
    def neutral(self) -> tuple[float, ...]:
        return (0.0,) * int(self.modes.shape[1])

    @property
    def _shapes(self) -> Matrix:
        """The modes as (node, axis, mode)."""
        return self.modes.reshape(len(self.positions), 3, -1)

    def __repr__(self) -> str:
        """It stands for the content in a model's fingerprint."""
        M, digest = self._mass, hashlib.sha256()
        for array in self.positions, self.modes, self._stiffness, M.data, M.indices, M.indptr:
            digest.update(np.asarray(array, dtype=float).tobytes())
        sizes = f"{len(self.positions)} nodes, {len(self.neutral)} modes"
        return f"<{self.title}: {sizes}, damping {self._damping!r}, {digest.hexdigest()[:32]}>"


def _mode_count(value: Any) -> int:
    if (count := values.whole(value, "modes", least=1)) > MAX_MODES:
        raise ModelError(f"a link is limited to {MAX_MODES} modes, and this has {count}")
    return count
