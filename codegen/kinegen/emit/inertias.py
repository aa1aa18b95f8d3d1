"""The run-time parameters that cannot be negative."""

from __future__ import annotations

from collections.abc import Sequence

from kinegen.derive.tree.tree import Tree
from kinegen.model.parameters import within

#: Places among a link's ten variables: mass, centre, and the upper triangle of the tensor by rows.
_MASS, _MOMENTS = (0,), (4, 7, 9)


def masses(tree: Tree) -> tuple[str, ...]:
    return _parameters_at(tree, _MASS)


def moments(tree: Tree) -> tuple[str, ...]:
    return _parameters_at(tree, _MOMENTS)


def _parameters_at(tree: Tree, places: Sequence[int]) -> tuple[str, ...]:
    """Those that stand at some places among the variables of any link."""
    links = (link for link in tree.layout.links.values() if link.variables)
    variables = [link.variables[place] for link in links for place in places]
    return tuple(sorted({parameter.name for parameter in within(variables)}))
