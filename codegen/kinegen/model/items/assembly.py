"""The items of a model. Each is checked against the markers it names when it is added."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, filterfalse
from typing import Annotated, Any, ClassVar, Self, TypeVar

from kinegen.model.formulas import TIME
from kinegen.model.item import Item
from kinegen.model.items import turns
from kinegen.model.items.connectors import MarkerLike, Pair, TorsionalSpringDamper
from kinegen.model.items.constraints import Constraint
from kinegen.model.items.contacts import RigidContact
from kinegen.model.items.laws import ForceLaw, Inputs, StateEquation
from kinegen.model.items.loops import Loop
from kinegen.model.items.markers import (
    LINK,
    Anchor,
    Marker,
    MarkerBodyRigid,
    MarkerNodeODE1Coordinate,
)
from kinegen.model.items.tendons import Tendon
from kinegen.model.parameters import Parameter, Varying, by_name, constant
from kinegen.model.records import GROUND, Placement
from kinegen.model.tree.draft import Draft
from kinegen.model.tree.scope import Items, Scope
from kinegen.model.values import about
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.native.loads import AnyLoad

T = TypeVar("T", bound=Item)


def _components(vector: tuple[Any, ...], what: str) -> tuple[Varying, ...]:
    """The load has checked its numbers already."""
    return tuple(x if type(x) is float else constant(x, what) for x in vector)


@dataclass(frozen=True)
class PermanentLoad(Item):
    """A load that always acts. `kind` is a `LoadKind`'s number, which says how to read the rest."""

    target: str
    kind: int
    torque: Annotated[tuple[Varying, ...], _components]
    force: Annotated[tuple[Varying, ...], _components]
    point: tuple[float, ...]


@dataclass(frozen=True)
class SceneItem(Item):
    """An element of MuJoCo's model. It names links and joints, and holds any markers."""

    #: Whether a model that has it steps with soft constraints.
    makes_scene: ClassVar[bool] = True

    def with_markers(self, scope: Scope, find: Callable[..., Marker]) -> Self:
        """With any markers that it names. `find` takes one, and what that must provide."""
        return self

    def resolved(self, scope: Scope) -> Self:
        """Check the names that it refers to, and fill in the defaults that the model gives."""
        return self

    def as_loop(self, scope: Scope) -> Loop | None:
        """What it is outside a step, if it closes a loop of the mechanism."""
        return None


class Assembly:
    def __init__(self) -> None:
        self.markers: dict[str, Marker] = {}
        self.items: Items = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles key the items by name alone, and hold scene items in an `inventory`."""
        scene_items = state["inventory"].items if "inventory" in state else {}
        items = *state["items"].values(), *scene_items.values()
        self.markers, self.items = state["markers"], {(x.noun, x.name): x for x in items}

    def of_type(self, kind: type[T]) -> list[T]:
        return [item for item in self.items.values() if isinstance(item, kind)]

    def constraints(self, scope: Scope) -> list[Constraint | Loop]:
        """Those of the mechanism: the hard ones, and then the loops that are soft in a step."""
        found: list[Constraint | Loop] = [*self.of_type(Constraint)]
        names = {item.name for item in found}
        for loop in filter(None, (item.as_loop(scope) for item in self.of_type(SceneItem))):
            while loop.name in names:  # Equalities have a namespace of their own.
                loop = replace(loop, name=f"{loop.name}.equality")
            names.add(loop.name)
            found.append(loop)
        return found

    @property
    def has_time(self) -> bool:
        return any(item.has_time for item in self.items.values())

    @property
    def makes_scene(self) -> bool:
        return any(item.makes_scene for item in self.of_type(SceneItem))

    @property
    def with_rates(self) -> dict[str, Marker]:
        return {name: marker for name, marker in self.markers.items() if "rate" in marker.provides}

    def provides(self, target: str) -> tuple[str, ...]:
        return self.markers[target].provides if target in self.markers else LINK

    def sizes(self, item: Pair | Loop, scope: Scope) -> list[int]:
        return [self.markers[end].size(scope) if end in self.markers else 0 for end in item.ends]

    def winding(self, spring: Pair, scope: Scope) -> turns.Winding | None:
        """From the frame of one of its markers to the other's, if it counts turns."""
        frames = [self._frame(end, scope) for end in spring.ends]
        about = [partial(turns.about_axis, scope, axis, *frames) for axis in range(3)]
        if isinstance(spring, TorsionalSpringDamper):
            return turns.if_possible(about[2], spring.unwrap)
        return next(filter(None, map(turns.if_possible, about)), None)

    def parameters(self, scope: Scope) -> dict[str, float]:
        """The default of each run-time parameter: the tree's first, and scene items' last."""
        items = sorted(self.items.values(), key=lambda item: isinstance(item, SceneItem))
        return by_name([*scope.layout.parameters, *(p for item in items for p in item.parameters)])

    def add(self, item: Item | AnyLoad, scope: Draft) -> str:
        """Add an item, with any markers that it holds in place of names, or else nothing."""
        scope.catch_up()
        marker_count, numbers = len(self.markers), scope.numbers.copy()
        try:
            with about(item.title if isinstance(item, Item) else repr(item)):
                if isinstance(item, Marker):
                    return self._add_marker(item, scope)
                return self._add_item(self._resolved(item, scope), scope)
        except BaseException:
            while len(self.markers) > marker_count:
                self.markers.popitem()
            scope.numbers = numbers
            raise

    def check(self, scope: Scope) -> None:
        """Again, since links, joints and options can change after an item is added."""
        self.parameters(scope)
        for item in (*self.markers.values(), *self.of_type(Pair)):
            with about(item.title):
                self._check_fit(item, scope)

    def _check_fit(self, item: Item, scope: Scope) -> None:
        """Each of these calls raises if the model does not suit the item."""
        if isinstance(item, Marker):
            item.size(scope)
        elif isinstance(item, Constraint):
            item.row_count(self.sizes(item, scope))
        elif isinstance(item, TorsionalSpringDamper) and item.unwrap:
            self.winding(item, scope)

    def _add_marker(self, marker: Marker, scope: Draft) -> str:
        if isinstance(marker, Tendon):
            if marker.name in scope.joints:
                raise ModelError(f'the name "{marker.name}" is taken by a joint')
            marker = marker.with_markers(partial(self._held_marker, scope))
        marker.size(scope)
        taken = self._targets(scope)
        if marker.name in taken:
            raise ModelError(
                f'the name "{marker.name}" is taken (links and markers share their names)'
            )
        name = marker.name or scope.free_name("marker", taken.__contains__)
        self.markers[name] = replace(marker, name=name)
        return name

    def _add_item(self, item: Item, scope: Draft) -> str:
        self._check_fit(item, scope)
        by_name(item.parameters, scope.parameters)
        if (item.noun, item.name) in self.items:
            raise ModelError(f'another {item.noun} is named "{item.name}"')
        name = item.name or self._default_name(item, scope)
        self.items[item.noun, name] = replace(item, name=name)
        return name

    def _default_name(self, item: Item, scope: Draft) -> str:
        """That of a contact's target or a scene item's joint, or else a numbered one."""
        own = getattr(item, "target" if isinstance(item, RigidContact) else "joint", None)
        own = getattr(own, "name", own)  # A tendon's, or a marker's.

        def is_taken(name: str) -> bool:
            return (item.noun, name) in self.items

        if isinstance(own, str) and not is_taken(own):
            return own
        if not isinstance(item, SceneItem):
            return scope.free_name(type(item).__name__, is_taken)
        numbered = (f"{item.noun}{number}" for number in count(scope.counts[item.noun]))
        return next(filterfalse(is_taken, numbered))

    def _resolved(self, item: Item | AnyLoad, scope: Draft) -> Item:
        """The item with names for its markers, which provide what it needs."""
        if isinstance(item, SceneItem):
            item = self._with_tendon(item, scope)
            return item.with_markers(scope, partial(self._held_marker, scope)).resolved(scope)
        if isinstance(item, AnyLoad):
            target, needs, kind, *vectors = item._record()
            return PermanentLoad(self._providing([target], (needs,), scope)[0], int(kind), *vectors)
        if isinstance(item, Pair):
            if item.second_needs:
                ends = self._providing([item.marker0], item.needs, scope)
                ends += self._providing([item.marker1], item.second_needs, scope)
            else:
                ends = self._providing([item.marker0, item.marker1], item.needs, scope)
            if ends[0] == ends[1]:
                raise ModelError(f'both ends are "{ends[0]}"')
            item = replace(item, marker0=ends[0], marker1=ends[1])
        if isinstance(item, RigidContact):
            item = replace(item, target=self._providing([item.target], item.needs, scope)[0])
        if isinstance(item, ForceLaw):
            item = replace(item, inputs=self._inputs(item.inputs, scope))
            self._check_symbols(item.tension.names, item.inputs, "length", "rate")
            if item.energy is not None:
                self._check_symbols(item.energy.names, item.inputs, "length", rates=False)
        if isinstance(item, StateEquation):
            name = self._name(item.marker, scope)
            if not isinstance(self.markers.get(name), MarkerNodeODE1Coordinate):
                raise ModelError(f'it needs a MarkerNodeODE1Coordinate, and "{name}" is not one')
            item = replace(item, marker=name, inputs=self._inputs(item.inputs, scope))
            self._check_symbols(item.rate.names, item.inputs)
        return item

    def _with_tendon(self, item: SceneItem, scope: Draft) -> SceneItem:
        """If its `joint` is a spatial tendon or names one, with that tendon and its markers."""
        given = getattr(item, "joint", None)
        if isinstance(given, str) and given not in scope.joints:
            given = self.markers.get(given)
        if not isinstance(given, Tendon):
            return item
        changes: dict[str, Any] = {"joint": given.with_markers(partial(self._held_marker, scope))}
        return replace(item, **changes)

    def _held_marker(self, scope: Draft, given: str | Marker, needs: tuple[str, ...]) -> Marker:
        """For a tendon or actuator, which holds it. So one without a name need not be added."""
        if isinstance(given, Marker) and not given.name and set(needs) <= set(given.provides):
            return given
        (name,) = self._providing([given], (needs,), scope)
        return self.markers.get(name) or MarkerBodyRigid(name)

    def _providing(
        self, markers: list[MarkerLike], needs: tuple[tuple[str, ...], ...], scope: Draft
    ) -> list[str]:
        names = [self._name(marker, scope) for marker in markers]
        for name in names:
            fitting = tuple(need for need in needs if set(need) <= set(self.provides(name)))
            if not fitting:
                kind = self.markers[name].title if name in self.markers else f'the link "{name}"'
                raise ModelError(
                    f"it needs markers that provide {', or '.join(map(' and '.join, needs))}, "
                    f"but {kind} provides {' and '.join(self.provides(name))}"
                )
            needs = fitting
        return names

    def _name(self, marker: Any, scope: Draft) -> str:
        if isinstance(marker, Marker):
            is_added = self.markers.get(marker.name or "") == marker
            return str(marker.name) if is_added else self._add_marker(marker, scope)
        if marker is GROUND:
            raise ModelError(
                "GROUND is not a marker: use one on it, such as MarkerBodyRigid(GROUND)"
            )
        known = self._targets(scope)
        if not isinstance(marker, str) or marker not in known:
            raise ModelError(f"there is no marker or link {marker!r}.{suggestion(marker, known)}")
        return marker

    def _frame(self, target: str, scope: Scope) -> tuple[Anchor, Placement]:
        marker = self.markers.get(target)
        return (marker and marker.attachment(scope)) or (target, Placement())

    def _targets(self, scope: Scope) -> Mapping[str, object]:
        return ChainMap[str, Any](self.markers, scope.links)

    def _inputs(self, inputs: Inputs, scope: Draft) -> Inputs:
        return {
            name: source
            if isinstance(source, Parameter)
            else self._providing([source], (("coordinate",),), scope)[0]
            for name, source in dict(inputs).items()
        }

    def _check_symbols(self, used: set[str], inputs: Inputs, *own: str, rates: bool = True) -> None:
        known = [*own, *self._input_symbols(inputs, rates)]
        if len(set(known)) < len(known):
            raise ModelError(f"the symbols {listing(known)} need different names")
        known += {TIME}.difference(known)
        if unknown := sorted(used.difference(known)):
            raise ModelError(
                f"the formula has the unknown symbols {listing(unknown)}. "
                f"It may use {listing(known)}. "
                "Substitute numbers for the others, or name them in inputs="
            )

    def _input_symbols(self, inputs: Inputs, rates: bool) -> Iterator[str]:
        for name, source in dict(inputs).items():
            yield name
            if rates and isinstance(source, str) and "rate" in self.provides(source):
                yield f"{name}_rate"
