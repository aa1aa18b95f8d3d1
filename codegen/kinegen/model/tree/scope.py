"""Looks up the links, joints, flexible bodies and nodes that items name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from kinegen.model.flexible.cables import Cable, Span
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.item import Item
from kinegen.model.material_points import CablePoint
from kinegen.model.records import GROUND, Deformation, Ground, Joint, Link
from kinegen.model.tree.layout import Flexible, Layout
from kinegen.model.values import name_of, named
from kinegen_runtime import ModelError
from kinegen_runtime.errors import suggestion

#: By their noun and name.
Items = dict[tuple[str, str], Item]


class Scope:
    def __init__(
        self, layout: Layout, first_order: Mapping[str, tuple[float, ...]], items: Items
    ) -> None:
        self._layout, self._items = layout, items
        self.links: dict[str, Link] = {}
        self.joints: dict[str, Joint] = {}
        self.cables: dict[str, Cable] = {}
        self.modal_links: dict[str, ModalLink] = {}
        #: The reference values of all first-order states: the activations, and then the nodes'.
        self.aux = [0.0 for item in items.values() if item.has_activation]
        self._aux_ranges: dict[str, range] = {}
        self._inboard: dict[str | Ground, Joint] = {}
        joints = (*layout.joints, *layout.independent)
        self._include(layout.links, joints, layout.flexible, first_order)

    def _include(
        self,
        links: Mapping[str, Link],
        joints: Iterable[Joint],
        flexible: Mapping[str, Flexible],
        first_order: Mapping[str, tuple[float, ...]],
    ) -> None:
        self.links.update(links)
        for joint in joints:
            self.joints[joint.name] = joint
            if not isinstance(joint, Deformation):
                self._inboard[joint.child] = joint
        for name, body in flexible.items():
            if isinstance(body, Cable):
                self.cables[name] = body
            else:
                self.modal_links[name] = body
        for name, reference in first_order.items():
            self._aux_ranges[name] = range(len(self.aux), len(self.aux) + len(reference))
            self.aux += reference

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def independent(self) -> list[str]:
        return [joint.name for joint in self.layout.independent]

    def link(self, name: str | Ground) -> str | Ground:
        if self.span(name):
            raise ModelError(f'"{name}" is a cable, and this needs a link')
        return (
            name
            if name is GROUND
            else named(self.links, name_of(name, "a link's name"), "link").name
        )

    def inboard(self, link: str | Ground) -> Joint | None:
        """The joint that carries a link."""
        return self._inboard.get(link)

    def path(self, link: str | Ground) -> Iterator[Joint]:
        """The joints from a link to the ground, or to a fixed root."""
        while joint := self.inboard(link):
            yield joint
            link = joint.parent

    def joint(self, node: str) -> Joint:
        if not isinstance(node, str):
            raise ModelError(f"a node is given by its name, not {node!r}")
        if joint := self.joints.get(node) or self.inboard(node):
            return joint
        if node in self._aux_ranges:
            raise ModelError(f'"{node}" is a first-order node: use MarkerNodeODE1Coordinate')
        raise ModelError(f'there is no joint or node "{node}".{suggestion(node, self.joints)}')

    def node_size(self, node: str) -> int:
        """How many position coordinates a node has."""
        found = self.cable_node(node)
        return 2 * found[0].dimension if found else self.joint(node).position_count

    def node_link(self, node: str | Ground) -> str | Ground | CablePoint:
        if node is GROUND:
            return node
        if found := self.cable_node(node):
            return found[0].node_point(found[1])
        if isinstance(joint := self.joint(node), Deformation):
            raise ModelError(f'"{node}" is a whole flexible body, with no one position')
        return joint.child

    def oriented_link(self, node: str | Ground) -> str | Ground | CablePoint:
        link = self.node_link(node)
        if isinstance(link, CablePoint):
            turns = self.cables[link.cable].dimension == 2
        else:
            turns = node is GROUND or self.joint(node).type != "translation"
        if not turns:
            raise ModelError(f'the node "{node}" has a position but no orientation')
        return link

    def item(self, name: str, noun: str = Item.noun) -> Item:
        if (noun, name) not in self._items:
            known = [other for kind, other in self._items if kind == noun]
            raise ModelError(f'there is no {noun} "{name}".{suggestion(name, known)}')
        return self._items[noun, name]

    def modal_link(self, name: str) -> ModalLink:
        return named(self.modal_links, name, "ModalLink")

    def cable_node(self, name: str | Ground) -> tuple[Cable, int] | None:
        """What `cable.node(number)` names."""
        return self._cable_part(name, ".node", 1)

    def span(self, name: str | Ground | None) -> Span | None:
        """What the name of a cable, or `cable.element(number)`, stands for."""
        if cable := self.cables.get(str(name)):
            return Span(cable, range(cable.elements))
        found = self._cable_part(name, ".element", 0)
        return Span(found[0], range(found[1], found[1] + 1)) if found else None

    def _cable_part(self, name: object, kind: str, extra: int) -> tuple[Cable, int] | None:
        owner, _, number = str(name).rpartition(kind)
        cable = self.cables.get(owner)
        if cable and number.isdecimal() and int(number) < cable.elements + extra:
            return cable, int(number)
        return None

    def aux_range(self, node: str) -> range:
        """The entries of `aux` that belong to a first-order node."""
        return named(self._aux_ranges, node, "FirstOrderNode")
