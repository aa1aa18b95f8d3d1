"""What markers, connectors and constraints have in common."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, cast, get_args, get_origin, get_type_hints

from kinegen.model import values
from kinegen.model.parameters import Parameter, has_time, within
from kinegen.model.values import Check, Name


@dataclass(frozen=True)
class Item:
    """An immutable part of a model. Without a name, `Model.add` gives it one."""

    name: Name | None = field(default=None, kw_only=True)

    #: Its namespace: names must differ only among items of the same `noun`.
    noun: ClassVar[str] = "item"

    def __post_init__(self) -> None:
        kind: type = type(self)
        with values.about(self.title):
            for name, check in field_checks(kind).items():
                object.__setattr__(self, name, check(getattr(self, name), name))

    @property
    def title(self) -> str:
        return type(self).__name__ + (f' "{self.name}"' if self.name else "")

    @property
    def parameters(self) -> Iterator[Parameter]:
        return within([getattr(self, f.name) for f in fields(self)])

    @property
    def has_activation(self) -> bool:
        """Whether it has a first-order state of its own."""
        return False

    @property
    def has_time(self) -> bool:
        return has_time(tuple(getattr(self, f.name) for f in fields(self)))


@cache
def field_checks(kind: type[Item]) -> dict[str, Check]:
    """The checks that the fields' annotations give. A user's subclass cannot replace them."""
    ours = next(base for base in kind.__mro__ if base.__module__.startswith("kinegen."))
    hints = get_type_hints(ours, include_extras=True)
    return {f.name: check for f in fields(ours) if (check := _check_of(hints[f.name]))}


def _check_of(hint: Any) -> Check | None:
    """For `Annotated[T, check]`, a `Literal`, `bool` or `float`, and any of those or None."""
    parts = get_args(hint)
    if get_origin(hint) is Annotated:
        return cast(Check, parts[-1])
    if get_origin(hint) is Literal:
        return values.one_of(*parts)
    if NoneType in parts and (check := _check_of(parts[0])):
        return lambda value, what: None if value is None else check(value, what)
    return values.flag if hint is bool else values.number if hint is float else None
