"""The hash that tells whether a package was made from a model.

It is taken over the records as `repr` writes them. Packages keep it, so the text of a model that a
release accepted must never change: give a record a new field only through `later_field`.
"""

from __future__ import annotations

import hashlib
from dataclasses import field, fields
from typing import Any, TypeVar

T = TypeVar("T")

#: What renamed records were released as. They are hashed, and numbered, under these names.
_RELEASED_NAMES = {"PermanentLoad": "KeptLoad"}


def later_field(default: T) -> T:
    """A keyword field that a released record lacked. Its `default` means "as released".

    At that value it stays out of the fingerprint. The default is also an attribute of the class,
    which is what a record from an older pickle reads.
    """
    return field(default=default, kw_only=True, metadata={"later": True})


def released_name(class_name: str) -> str:
    return _RELEASED_NAMES.get(class_name, class_name)


def fingerprint(content: tuple[Any, ...]) -> str:
    return hashlib.sha256(_written(content).encode()).hexdigest()


def _written(value: Any) -> str:
    kind = type(value)
    if kind is tuple:
        entries = ", ".join(map(_written, value))
        return f"({entries},)" if len(value) == 1 else f"({entries})"
    if kind is list:
        return f"[{', '.join(map(_written, value))}]"
    if kind is dict:
        entries = ", ".join(f"{key!a}: {_written(entry)}" for key, entry in value.items())
        return f"{{{entries}}}"
    if hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.repr:
        return _record(value)
    return ascii(value)


def _record(record: Any) -> str:
    entries = []
    for part in fields(record):
        if part.repr:
            text = _written(getattr(record, part.name))
            if "later" not in part.metadata or text != _written(part.default):
                entries.append(f"{part.name}={text}")
    return f"{released_name(type(record).__qualname__)}({', '.join(entries)})"
