"""Looks up the links and nodes that markers name."""

from __future__ import annotations

from collections.abc import Mapping

from kinegen.model.layout import Layout
from kinegen.model.records import GROUND, Ground, Joint
from kinegen.model.values import name_of
from kinegen_runtime import ModelError
from kinegen_runtime.errors import suggestion


class Scope:
    def __init__(self, layout: Layout, first_order: Mapping[str, tuple[float, ...]]) -> None:
        self.layout, self._first_order = layout, first_order
        self.joints = {joint.name: joint for joint in layout.joints}
        self.independent = [joint.name for joint in layout.independent]
        self._inboard: dict[str | Ground, Joint] = {joint.child: joint for joint in layout.joints}
        #: The reference values of all first-order states.
        self.aux = [value for reference in first_order.values() for value in reference]

    def link(self, name: str | Ground) -> str | Ground:
        if name is not GROUND and name_of(name, "a link's name") not in self.layout.links:
            raise ModelError(f'there is no link "{name}".{suggestion(name, self.layout.links)}')
        return name

    def inboard(self, link: str | Ground) -> Joint | None:
        """The joint that carries a link."""
        return self._inboard.get(link)

    def joint(self, node: str) -> Joint:
        if not isinstance(node, str):
            raise ModelError(f"a node is given by its name, not {node!r}")
        if joint := self.joints.get(node) or self.inboard(node):
            return joint
        if node in self._first_order:
            raise ModelError(f'"{node}" is a first-order node: use MarkerNodeODE1Coordinate')
        raise ModelError(f'there is no joint or node "{node}".{suggestion(node, self.joints)}')

    def node_link(self, node: str | Ground) -> str | Ground:
        return node if node is GROUND else self.joint(node).child

    def oriented_link(self, node: str | Ground) -> str | Ground:
        if node is not GROUND and self.joint(node).type == "translation":
            raise ModelError(f'the node "{node}" has a position but no orientation')
        return self.node_link(node)

    def aux_range(self, node: str) -> range:
        """The entries of `aux` that belong to a first-order node."""
        start = 0
        for name, reference in self._first_order.items():
            if name == node:
                return range(start, start + len(reference))
            start += len(reference)
        raise ModelError(
            f'there is no FirstOrderNode "{node}".{suggestion(node, self._first_order)}'
        )
