"""Noslip: solves again and again, with friction's reference acceleration shifted by R f."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.soft.rows import Block
from kinegen.reference.soft.solver import HardRows, solve


def without_slip(
    M: Matrix, efforts: Matrix, blocks: list[Block], hard: HardRows | None, passes: int
) -> list[Block]:
    """The blocks of the last solve."""
    shifted = blocks
    for _ in range(passes):
        solved = zip(blocks, solve(M, efforts, shifted, hard)[1], strict=True)
        shifted = [replace(x, reference=x.reference + x.R * _friction(x, f)) for x, f in solved]
    return shifted


def _friction(block: Block, f: Matrix) -> Matrix:
    """The part of some rows' forces that is friction."""
    if block.law == "friction":
        return f
    if block.law == "cone":
        return np.append(0, f[1:])
    if block.contact and len(f) > 1:  # Opposite edges of a pyramid share their normal force.
        edges = f.reshape(-1, 2)
        return np.ravel(edges - edges.mean(axis=1, keepdims=True))
    return 0 * f
