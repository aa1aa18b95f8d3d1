"""What a manifest keeps of a height field, for drawings."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

#: The most nodes that are kept along each side.
_MAX_NODES = 257
_LEVELS = 255


def spaced_indices(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` entries of range(count), evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


@dataclass(frozen=True)
class Terrain:
    """A grid of heights, each rounded to one of 256 levels."""

    name: str
    #: None is the ground.
    link: str | None
    #: The 4x4 matrix, by rows, that takes (column, row, level, 1) to a point in the link.
    transform: tuple[float, ...]
    columns: int
    #: A byte for each node, row after row, in Base64.
    levels: str

    @classmethod
    def of(
        cls,
        name: str,
        link: str | None,
        pose: NDArray[np.float64],
        half_sides: Sequence[float],
        heights: NDArray[np.float64],
    ) -> Terrain:
        """The heights are not negative, and `pose` is the 4x4 matrix of their frame in the link."""
        heights = heights[np.ix_(*(spaced_indices(n, _MAX_NODES) for n in heights.shape))]
        rise = heights.max() / _LEVELS or 1.0
        from_grid = np.diag([*(np.multiply(2, half_sides) / (np.flip(heights.shape) - 1)), rise, 1])
        from_grid[:2, 3] = np.negative(half_sides)
        levels = base64.b64encode((heights / rise).round().astype(np.uint8).tobytes()).decode()
        return cls(name, link, tuple((pose @ from_grid).ravel().tolist()), heights.shape[1], levels)

    @property
    def nodes(self) -> NDArray[np.float64]:
        """(rows, columns, 3), in the link."""
        levels = np.frombuffer(base64.b64decode(self.levels), np.uint8).reshape(-1, self.columns)
        row, column = np.indices(levels.shape)
        grid = np.stack([column, row, levels, np.ones(levels.shape)], axis=-1)
        return np.asarray(grid @ np.reshape(self.transform, (4, 4))[:3].T)
