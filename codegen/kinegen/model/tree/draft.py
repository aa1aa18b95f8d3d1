"""The scope of a model that is still being built."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from kinegen.model.options import Options
from kinegen.model.parameters import within
from kinegen.model.records import GROUND, Ground, Joint, Link
from kinegen.model.tree.layout import Flexible, Layout, deformations, lay_out
from kinegen.model.tree.scope import Items, Scope
from kinegen_runtime import ModelError

K = TypeVar("K")
T = TypeVar("T")


class Draft(Scope):
    """A scope that is updated incrementally, so that checking a new item takes constant time.

    Items may come before the tree is whole, and the model checks them again once it is.
    """

    def __init__(
        self,
        links: dict[str, Link],
        joints: dict[str, Joint],
        options: Options,
        flexible: dict[str, Flexible],
        first_order: dict[str, tuple[float, ...]],
        items: Items,
    ) -> None:
        super().__init__(Layout({}, None, (), (), {}, {}, {}), {}, items)
        self._tree, self._first_order = (links, joints, options, flexible), first_order
        self._read: Counter[str] = Counter()
        #: The default of each run-time parameter so far.
        self.parameters: dict[str, float] = {}
        #: How many items there are of each noun.
        self.counts: Counter[str] = Counter()
        #: For each stem, a number below which every name is taken.
        self.numbers: Counter[str] = Counter()
        if options.floating_base:
            self.joints[""] = Joint("", "floating", GROUND, "")

    def catch_up(self) -> None:
        all_links, all_joints, _, all_flexible = self._tree
        links, joints = self._unread("links", all_links), self._unread("joints", all_joints)
        flexible = self._unread("flexible", all_flexible)
        first_order = self._unread("first order", self._first_order)
        self._include(links, [*joints.values(), *deformations(flexible)], flexible, first_order)
        parts: list[Link | Joint] = [*links.values(), *joints.values()]
        parameters = list(within([part.variables for part in parts]))
        for item in self._unread("items", self._items).values():
            parameters += item.parameters
            self.counts[item.noun] += 1
        self.parameters.update((parameter.name, parameter.value) for parameter in parameters)

    @property
    def layout(self) -> Layout:
        """This takes a pass over the whole model. It has no drives until the tree is whole."""
        links, joints, _, flexible = self._tree
        try:
            return lay_out(*self._tree)
        except ModelError:
            moving = (*(j for j in joints.values() if j.velocity_count), *deformations(flexible))
            return Layout(links, None, tuple(joints.values()), moving, {}, {}, flexible)

    def inboard(self, link: str | Ground) -> Joint | None:
        """A link that no joint carries may turn out to be the floating base."""
        joint = super().inboard(link)
        if joint is None and "" in self.joints and link in self.links:
            return replace(self.joints[""], child=str(link))
        return joint

    def free_name(self, stem: str, is_taken: Callable[[str], bool]) -> str:
        """The first of stem0, stem1, ... that is not taken."""
        while is_taken(name := f"{stem}{self.numbers[stem]}"):
            self.numbers[stem] += 1
        return name

    def _unread(self, title: str, table: dict[K, T]) -> dict[K, T]:
        """The entries that were appended to a table since the last call."""
        count, self._read[title] = len(table) - self._read[title], len(table)
        newest_first = list(islice(reversed(table), count))
        return {name: table[name] for name in reversed(newest_first)}
