"""The scene items of a model, by their kind and name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from kinegen.model.soft.item import SceneItem
from kinegen.model.soft.model_items import StepOptions
from kinegen.model.soft.scene import Stepping
from kinegen.model.soft.shapes import ShapePair
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError
from kinegen_runtime.errors import suggestion

T = TypeVar("T", bound=SceneItem)


class Inventory:
    def __init__(self) -> None:
        self.items: dict[tuple[str, str], SceneItem] = {}
        self._counts: Counter[str] = Counter()

    def __iter__(self) -> Iterator[SceneItem]:
        return iter(self.items.values())

    def of_type(self, kind: type[T]) -> list[T]:
        return [item for item in self if isinstance(item, kind)]

    @property
    def makes_scene(self) -> bool:
        return any(item.makes_scene for item in self)

    @property
    def options(self) -> Stepping:
        """For each option, the last value that any `StepOptions` gives."""
        given = (
            (name, getattr(x, name)) for x in self.of_type(StepOptions) for name in vars(Stepping())
        )
        return Stepping(**{name: value for name, value in given if value is not None})

    def add(self, item: SceneItem, scope: Scope) -> str:
        item = item.resolved(scope)
        if isinstance(item, ShapePair):
            self._check_pair(item)
        name = self._new_name(item)
        self.items[item.noun, name] = replace(item, name=name)
        self._counts[item.noun] += 1
        return name

    def _check_pair(self, pair: ShapePair) -> None:
        for name in pair.shape0, pair.shape1:
            if ("shape", name) not in self.items:
                known = [name for noun, name in self.items if noun == "shape"]
                raise ModelError(f'there is no shape "{name}".{suggestion(name, known)}')
        if pair.shape0 == pair.shape1:
            raise ModelError(f'both shapes are "{pair.shape0}"')

    def _new_name(self, item: SceneItem) -> str:
        """An item without a name takes its joint's, or else its noun and a number."""
        if item.name and (item.noun, item.name) in self.items:
            raise ModelError(f'another {item.noun} is named "{item.name}"')
        name, number = item.name or getattr(item, "joint", None), self._counts[item.noun]
        while not isinstance(name, str) or (item.noun, name) in self.items:
            name, number = f"{item.noun}{number}", number + 1
        return name
