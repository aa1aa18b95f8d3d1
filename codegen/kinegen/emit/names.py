"""The only ways by which a model's names reach generated code."""

from __future__ import annotations

import keyword
import re
import sys
from collections.abc import Iterable, Sequence

_CPP_KEYWORDS = """
    alignas alignof and and_eq asm bitand bitor bool catch char8_t char16_t char32_t class co_await
    co_return co_yield compl concept const_cast consteval constexpr constinit decltype delete
    dynamic_cast explicit export false friend mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public reinterpret_cast requires static_assert static_cast
    template this thread_local throw true try typeid typename using virtual wchar_t xor xor_eq
"""
_C_AND_RUST_KEYWORDS = """
    auto break case char const continue default do double else enum extern float for goto if inline
    int long register restrict return short signed sizeof static struct switch typedef typeof union
    unsigned void volatile while
    abstract as async await become box crate dyn final fn gen impl in let loop macro match mod move
    mut override priv pub ref self super trait type unsafe unsized use where yield
"""
#: Those of C++ that C99 lacks, and those of C, C++ and Rust together.
CPP_KEYWORDS = frozenset(_CPP_KEYWORDS.split())
KEYWORDS = CPP_KEYWORDS.union(_C_AND_RUST_KEYWORDS.split())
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
        identifier = word(name).upper() or "UNNAMED"
        while identifier in result or identifier in _TAKEN_ENDINGS:
            identifier += f"_{position}"
        result[identifier] = None
    return list(result)


def constants(prefix: str, names: Sequence[str]) -> dict[str, str]:
    """The names, by the constant that stands for the index of each."""
    return {f"{prefix}_{x}": name for x, name in zip(identifiers(names), names, strict=True)}


def package_name(robot: str, chosen: str | None = None) -> str:
    """A package's name, which also starts its C symbols: as chosen, or made from the robot's."""
    if chosen is None:
        name = word(robot).lower()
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


def word(name: str) -> str:
    """Its ASCII letters and digits, with one underscore for each run of other characters."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:_LONGEST].strip("_")


def _escaped(text: str, unsafe: str) -> str:
    """With the code point in place of each character that matches `unsafe` or is not printable."""
    places = {match.start() for match in re.finditer(unsafe, text)}
    return "".join(
        c if c.isprintable() and i not in places else f"<U+{ord(c):04X}>"
        for i, c in enumerate(text)
    )
