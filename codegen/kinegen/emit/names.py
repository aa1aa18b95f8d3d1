"""The only ways by which a model's names reach generated code."""

from __future__ import annotations

import keyword
import re
import sys
from collections.abc import Iterable

_TAKEN = {"kinegen", "kinegen_runtime", "kinegen_templates", "kinegen_abi", "kg", "numpy"}
_LONGEST = 48


def comment(text: str) -> str:
    """Text that cannot end, continue or reorder a comment or a docstring."""
    return re.sub(r"[^\w .,:;()\[\]<>=+'/#@!&|^~%-]", _code_point, text, flags=re.ASCII)


def identifiers(names: Iterable[str]) -> list[str]:
    """A different upper-case identifier for each name, to follow a prefix."""
    result: dict[str, None] = {}
    for position, name in enumerate(names):
        identifier = _word(name).upper() or "UNNAMED"
        while identifier in result:
            identifier += f"_{position}"
        result[identifier] = None
    return list(result)


def package_name(robot: str, chosen: str | None = None) -> str:
    """A package's name, which also starts its C symbols: as chosen, or made from the robot's."""
    if chosen is None:
        name = _word(robot).lower()
        return name if _is_usable(name) else f"robot_{name}".rstrip("_")
    if not _is_usable(chosen):
        raise ValueError(
            f"{chosen!r} cannot name a package. Start with a letter, use ASCII letters, digits and "
            "underscores, and avoid Python's keywords and modules"
        )
    return chosen


def _is_usable(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name in sys.stdlib_module_names or name.lower() in _TAKEN
    return bool(re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII)) and not reserved


def _word(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:_LONGEST].strip("_")


def _code_point(match: re.Match[str]) -> str:
    return f"<U+{ord(match[0]):04X}>"
