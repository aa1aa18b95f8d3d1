"""What an error may name as the source of friction: each row of dry friction, and then the contacts
between each two links.
"""

from __future__ import annotations

from kinegen.model.records import Ground
from kinegen.model.soft.scene import Scene


def link_pairs(scene: Scene) -> dict[frozenset[str | Ground], tuple[str, ...]]:
    """Each two links that may touch, with the names of the shapes by which they do."""
    shapes: dict[frozenset[str | Ground], dict[str, None]] = {}
    for pair in scene.pairs:
        names = shapes.setdefault(frozenset((pair.first.link, pair.second.link)), {})
        names.update(dict.fromkeys((pair.first.name, pair.second.name)))
    return {links: tuple(names) for links, names in shapes.items()}


def source_count(scene: Scene) -> int:
    return len(scene.frictions) + len(link_pairs(scene))
