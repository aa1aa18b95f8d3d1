"""Fills the templates."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

import jinja2

from kinegen.emit.names import c_string, comment, quotable, rust_string
from kinegen_runtime.package.abi import LoadField

_WIDTH = 100


def render(template: str, **context: Any) -> str:
    return _environment().get_template(f"{template}.jinja").render(context)


def as_json(document: dict[str, Any]) -> str:
    """With a line for each key, or for each record in a list."""

    def value(item: Any) -> str:
        if isinstance(item, list) and item and isinstance(item[0], dict):
            return "[\n" + ",\n".join(f"  {json.dumps(record)}" for record in item) + "\n ]"
        return json.dumps(item)

    return (
        "{\n" + ",\n".join(f' "{key}": {value(item)}' for key, item in document.items()) + "\n}\n"
    )


def _listed(items: Iterable[object], indent: int = 4) -> str:
    """Separated by commas and wrapped, never within an item."""
    text = ", ".join(str(item).replace(" ", "\0") for item in items)
    lines = textwrap.wrap(text, _WIDTH - indent - 3, break_long_words=False, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines).replace("\0", " ")


def _declaration(field: LoadField, real: str) -> str:
    return f"{real} {field.name}[{field.size}]" if field.size else f"int {field.name}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kinegen_templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"comment": comment, "quotable": quotable, "listed": _listed}
    environment.filters |= {"c_string": c_string, "rust_string": rust_string}
    environment.filters["declaration"] = _declaration
    return environment
