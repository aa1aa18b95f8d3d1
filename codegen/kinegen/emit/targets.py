"""The links and markers of a model, as the public interfaces name them."""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.derive.tree.tree import Tree
from kinegen.emit import names

#: The quantities that a public function can need of a target.
QUANTITIES = ("position", "orientation", "mass", "coordinate")


@dataclass(frozen=True)
class Target:
    id: int
    name: str
    #: Such as LINK_TOOL or MARKER_TIP.
    constant: str
    provides: list[str]


def targets(tree: Tree) -> list[Target]:
    constants = names.identifiers(tree.targets)
    return [
        Target(
            i,
            name,
            f"{'LINK' if name in tree.layout.links else 'MARKER'}_{constants[i]}",
            [quantity for quantity in QUANTITIES if quantity in tree.provides[name]],
        )
        for i, name in enumerate(tree.targets)
    ]


def function_name(kernel: str, known: list[Target]) -> str:
    """A kernel's public name: its own, but with a marker's name in place of its id."""
    stem, _, ending = kernel.rpartition("_")
    if ending.isdigit() and int(ending) < len(known):
        kind, _, marker = known[int(ending)].constant.lower().partition("_")
        if kind == "marker":
            return f"{stem}_{marker}"
    return kernel
