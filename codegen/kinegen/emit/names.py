"""The only ways by which a model's names reach generated code."""

from __future__ import annotations

import keyword
import re
import sys
from collections.abc import Iterable, Sequence

from kinegen_runtime.package.catalog import KernelSpec
from kinegen_runtime.package.manifest import kernel_name

_TAKEN = {"kinegen", "kinegen_runtime", "kinegen_templates", "kinegen_abi", "kg", "numpy"}
#: PARAMETER_COUNT is a size, and POSIX has a macro LINK_MAX.
_TAKEN_ENDINGS = {"COUNT", "MAX"}
_LONGEST = 48


def comment(text: str) -> str:
    """Text that cannot open, end, continue or reorder a C comment, or make a trigraph in it."""
    return _escaped(text, r"\\|(?<=/)\*|\*(?=/)|(?<=\?)\?")


def quotable(text: str) -> str:
    """A name that may stand between quotes or backticks, in any language's comment or docstring.

    Nor can it declare the file's encoding, as "coding:utf-7" would to Python and Cython.
    """
    return _escaped(text, r'[\\*?"`${}]|(?<=coding)[:=]')


def c_string(text: str) -> str:
    """A C literal of the text in UTF-8. Octal escapes end by themselves; "?" makes trigraphs."""
    encoded = text.encode(errors="replace").decode("latin-1")
    return '"' + re.sub(r'[^ -~]|["?\\]', lambda match: f"\\{ord(match[0]):03o}", encoded) + '"'


def rust_string(text: str) -> str:
    valid = text.encode(errors="replace").decode()
    return '"' + re.sub(r'[^ -~]|["\\]', lambda match: f"\\u{{{ord(match[0]):x}}}", valid) + '"'


def type_name(function: str) -> str:
    """In CamelCase. An underscore stays before a digit, so that different names stay different."""
    return re.sub(r"(?:^|_)([a-z])", lambda match: match[1].upper(), function)


def identifiers(names: Iterable[str]) -> list[str]:
    """A different upper-case identifier for each name, to follow a prefix."""
    result: dict[str, None] = {}
    for position, name in enumerate(names):
        identifier = _word(name).upper() or "UNNAMED"
        while identifier in result or identifier in _TAKEN_ENDINGS:
            identifier += f"_{position}"
        result[identifier] = None
    return list(result)


def constants(prefix: str, names: Sequence[str]) -> dict[str, str]:
    """The names, by the constant that stands for the index of each."""
    return {f"{prefix}_{x}": name for x, name in zip(identifiers(names), names, strict=True)}


def function_name(kernel: KernelSpec, targets: Sequence[str]) -> str:
    """A kernel's public name, with a marker's identifier among the `targets` for its id."""
    variant = [targets[x].lower() if isinstance(x, int) else x for x in kernel.variant]
    return kernel_name(kernel.family.name, variant)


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


def _escaped(text: str, unsafe: str) -> str:
    """With the code point in place of each character that matches `unsafe` or is not printable."""
    places = {match.start() for match in re.finditer(unsafe, text)}
    return "".join(
        c if c.isprintable() and i not in places else f"<U+{ord(c):04X}>"
        for i, c in enumerate(text)
    )
