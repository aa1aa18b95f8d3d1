"""What the runtime needs to draw a flexible body."""

from __future__ import annotations

from typing import Any

import numpy as np

from kinegen.model.flexible.cables import Cable
from kinegen.model.tree.layout import Flexible

_MOST_NODES = 200


def outline(body: Flexible, start: int) -> dict[str, Any]:
    """For a body whose coordinates are at `start` in q. A large mesh is thinned."""
    if isinstance(body, Cable):
        constant, weight, index = body.nodal_map
        return {
            "dimension": body.dimension,
            "element_length": body.element_length,
            "constant": constant.tolist(),
            "weight": weight.tolist(),
            "index": (start + index).tolist(),
        }
    count = len(body.positions)
    nodes = np.sort(np.random.default_rng(0).permutation(count)[:_MOST_NODES])
    return {
        "start": start,
        "positions": body.positions[nodes].tolist(),
        "shapes": body._shapes[nodes].tolist(),
    }
