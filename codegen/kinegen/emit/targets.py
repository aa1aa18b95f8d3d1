"""The links and markers of a model, as the public interfaces name them."""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.derive.tree.tree import Tree
from kinegen.emit import names
from kinegen.program.operands import Constants
from kinegen_runtime.package.abi import Quantity


@dataclass(frozen=True)
class Target:
    id: int
    name: str
    is_link: bool
    #: The name as an identifier, such as TOOL.
    word: str
    #: Each `Quantity` that a public function can need of it.
    provides: list[str]

    @property
    def constant(self) -> str:
        return f"{'LINK' if self.is_link else 'MARKER'}_{self.word}"


def targets(tree: Tree) -> list[Target]:
    words = names.identifiers(tree.targets)
    return [
        Target(
            i,
            name,
            name in tree.layout.links,
            words[i],
            [quantity.word for quantity in Quantity.among(tree.provides[name])],
        )
        for i, name in enumerate(tree.targets)
    ]


def target_tables(tree: Tree) -> list[Constants]:
    """Those with a row for each target, which a new marker changes."""
    own = tree.tables.target_body, tree.tables.target_offset, tree.tables.target_mass
    return [table.buffer for table in own]
