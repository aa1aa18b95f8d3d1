"""The array in which kernels take a set of spheres: a bounding volume hierarchy.

It is a complete binary tree, with a row for each node. The root is row 1, the children of node i
are 2i and 2i + 1, and with n leaves those are the nodes from n on. Row 0 starts with n. An inner
node is a sphere about its leaves. Leaves that only fill the tree have the radius `ABSENT`.
"""

from __future__ import annotations

import enum

import numpy as np

from kinegen_runtime.package.coordinates import Array

#: The most levels below the root. float32 holds the number of each node exactly.
DEPTH = 22
ABSENT = -1e30
#: Inner nodes grow by this fraction of their coordinates, so that they still bound in float32.
_ROUND_OFF = 4 * float(np.finfo(np.float32).eps)


class Node(enum.IntEnum):
    """Where the parts of a row start."""

    CENTRE = 0
    RADIUS = 3
    #: Of a leaf, its place among the spheres as they were given.
    NUMBER = 4
    SIZE = 5


def build(centres: Array, radii: Array) -> Array:
    """Each node is split at the median of its longest axis, as in a k-d tree."""
    count = len(centres)
    depth = max(count - 1, 0).bit_length()
    tree = np.zeros((2 << depth, Node.SIZE))
    tree[0, 0], tree[1, Node.RADIUS] = 1 << depth, ABSENT
    if not count:
        return tree
    # The leaves are filled up with copies, which are spread evenly.
    numbers = (np.arange(1 << depth) * count) >> depth
    columns, order = np.vstack([centres.T, radii])[:, numbers], np.arange(1 << depth)
    for level in range(depth):
        groups = columns.take(order, axis=1).reshape(4, 1 << level, -1)
        points, nodes = groups[:3], tree[1 << level : 2 << level]
        lower, upper = _reduced(np.minimum, points), _reduced(np.maximum, points)
        middle = (lower + upper) / 2
        offsets = points - middle[..., None]
        radius = _reduced(np.maximum, np.sqrt((offsets * offsets).sum(axis=0)) + groups[3])
        nodes[:, : Node.RADIUS] = middle.T
        nodes[:, Node.RADIUS] = radius + _ROUND_OFF * (radius + np.abs(middle).sum(axis=0))
        keys = points[(upper - lower).argmax(axis=0), np.arange(1 << level)]
        halves = keys.argpartition(keys.shape[1] // 2, axis=1)
        order = np.take_along_axis(order.reshape(keys.shape), halves, axis=1).ravel()
    columns[3, 1:][numbers[1:] == numbers[:-1]] = ABSENT
    tree[1 << depth :] = np.vstack([columns, numbers]).T[order]
    return tree


def _reduced(function: np.ufunc, values: Array) -> Array:
    """Along the last axis, whose length is a power of two. NumPy's own is slow on a short one."""
    if values.shape[-1] > 32:
        return np.asarray(function.reduce(values, axis=-1))
    while values.shape[-1] > 1:
        values = function(values[..., ::2], values[..., 1::2])
    return values[..., 0]
