"""Dataclasses to and from the plain data of JSON."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

_field_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def to_document(value: Any) -> Any:
    """A field that has its default is left out."""
    if dataclasses.is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: to_document(x) for field, x in given if x != field.default}
    return [to_document(entry) for entry in value] if isinstance(value, tuple) else value


def from_document(record: type[T], document: dict[str, Any]) -> T:
    """Keys that a later kinegen added are ignored."""
    known = _field_types(record)
    return record(**{key: _value(known[key], x) for key, x in document.items() if key in known})


def _value(annotation: Any, value: Any) -> Any:
    if get_origin(annotation) is tuple:
        entry = get_args(annotation)[0]
        return (
            tuple(value) if entry in (float, int, str) else tuple(_value(entry, x) for x in value)
        )
    if isinstance(annotation, types.UnionType):
        return None if value is None else _value(get_args(annotation)[0], value)
    if isinstance(annotation, enum.EnumType):
        return annotation(value)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return from_document(annotation, value)
    return value
