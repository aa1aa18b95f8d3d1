"""What the runtime needs to solve with a flexible body, and to draw it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.derive.tree.tree import Tree
from kinegen.model.flexible.cables import Cable
from kinegen.model.flexible.modal_links import ModalLink
from kinegen_runtime.package.manifest import CableOutline, FlexibleBody, MeshOutline

#: A drawing shows no more of a mesh than this.
_MOST_NODES = 200


def flexible_body(tree: Tree, name: str) -> FlexibleBody:
    body, part = tree.layout.flexible[name], tree.flexible[name]
    if isinstance(body, Cable):
        return FlexibleBody(name, _tuples(part.blocks), cable=_cable(body, part.drive.position))
    return FlexibleBody(name, _tuples(part.blocks), mesh=_mesh(body, part.drive.position))


def _cable(cable: Cable, start: int) -> CableOutline:
    constant, weight, index = cable.nodal_map
    nodal_map = map(_tuples, (constant, weight, start + index))
    return CableOutline(cable.dimension, cable.element_length, *nodal_map)


def _mesh(link: ModalLink, start: int) -> MeshOutline:
    nodes = np.sort(np.random.default_rng(0).permutation(len(link.positions))[:_MOST_NODES])
    return MeshOutline(start, _tuples(link.positions[nodes]), _tuples(link._shapes[nodes]))


def _tuples(values: ArrayLike) -> tuple[Any, ...]:
    array = np.asarray(values)
    return tuple(array.tolist() if array.ndim == 1 else map(_tuples, array))
