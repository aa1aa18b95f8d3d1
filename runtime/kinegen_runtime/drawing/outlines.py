"""Points on deformed bodies, as (states, points, 3), from the outlines in a manifest."""

from __future__ import annotations

import itertools

import numpy as np

from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.manifest import CableOutline, MeshOutline

_POINTS_PER_ELEMENT = 9


def cable_axis(outline: CableOutline, q: Array) -> Array:
    """In the world. Each cubic Hermite element is a Bézier curve: de Casteljau's algorithm."""
    dimension, third = outline.dimension, outline.element_length / 3
    nodal = outline.constant + q[:, list(outline.index)] * outline.weight
    r, slope = np.moveaxis(nodal.reshape(len(q), -1, 2, 1, dimension), 2, 0)
    controls = [r[:, :-1], (r + third * slope)[:, :-1], (r - third * slope)[:, 1:], r[:, 1:]]
    x = np.linspace(0, 1, _POINTS_PER_ELEMENT)[:, None]
    while len(controls) > 1:
        controls = [a + x * (b - a) for a, b in itertools.pairwise(controls)]
    return np.asarray(controls[0].reshape(len(q), -1, dimension) @ np.eye(dimension, 3))


def mesh_nodes(outline: MeshOutline, q: Array) -> Array:
    """In the link's frame."""
    shapes = np.array(outline.shapes)
    amplitudes = q[:, outline.start :][:, : shapes.shape[-1]]
    return np.asarray(outline.positions + np.einsum("nak,sk->sna", shapes, amplitudes))
