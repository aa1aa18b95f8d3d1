"""Turns the text of an export's C into CUDA C++ for host and device.

The C is taken as a compiler without extensions reads it, so without SIMD lanes and assembly. It may
be any that is also C++, and in which only declarations at file scope start in the first column.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from kinegen.emit.names import CPP_KEYWORDS

#: With an indeterminable evaluation method, sines and cosines come from the target's library.
_TERMS = {"1": True, "0": False, "!1": False, "!0": True}
_TERMS |= {"FLT_EVAL_METHOD != 0": True, "FLT_EVAL_METHOD != 16": True}
_RENAMED = {word: f"{word}_" for word in CPP_KEYWORDS}
_RENAMED |= {"restrict": "__restrict", "= {0};": "= {};"}
#: In the header, macros must not clash with a program's own.
_RENAMED |= {"KERNEL": "KG_KERNEL", "SINGLE": "KG_SINGLE", "TABLE": "KG_LONG_TABLE"}
#: NVRTC has no C library.
_RENAMED |= {
    "memcpy": "kg_memcpy",
    "strcmp": "kg_strcmp",
    "NULL": "nullptr",
    "INFINITY": "kg_infinity",
    "CHAR_BIT": "8",
    "INT_MAX": "2147483647",
    "UINT32_C": "uint32_t",
    "UINT64_C": "uint64_t",
    "FLT_EPSILON": "1.1920929e-07f",
    "FLT_MAX": "3.4028234e+38f",
    "DBL_EPSILON": "2.220446049250313e-16",
    "DBL_MAX": "1.7976931348623157e+308",
}

#: Comments and strings match whole, so that the model's names within them are left alone.
_TOKEN = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"|\w+|= \{0\};', re.DOTALL)
_DIRECTIVE = re.compile(r"#(\w+) *(.*)", re.DOTALL)
_FUNCTION = re.compile(
    r"^(?!typedef )(?:(?:static|inline|KG_INLINE|KG_OUT_OF_LINE) )*(?=\w[\w *]*[ *]\w+\()",
    re.MULTILINE,
)
_TABLE = re.compile(
    r"^(?:static )?const (\w+) (?:TABLE\()?(\w+)\)?\[\] = \{$(.*?)^\};", re.MULTILINE | re.DOTALL
)
_EXTERNAL_TABLE = re.compile(r"^extern const \w+ TABLE\(.*\n#define .*\n", re.MULTILINE)
_PROTOTYPE = re.compile(r"^(?:/\*.*\n(?: \*.*\n)*)?KG_FUNCTION [^(]*?(\w+)\([^;]*;\n", re.MULTILINE)


class Reader:
    """Reads C files as one translation unit, each once, and resolves their conditionals."""

    def __init__(self, files: Mapping[str, str], defined: Iterable[str] = ()) -> None:
        self._unread = dict(files)
        #: The macros that are defined so far, in order.
        self.macros = list(defined)

    def read(self, *paths: str) -> str:
        """With the export's own headers in place of their #include, and without the system's."""
        return "\n".join(line for path in paths for line in self._lines(path))

    def _lines(self, path: str) -> Iterator[str]:
        # For each open conditional: whether this branch is taken, and whether one has been.
        branches: list[tuple[bool, bool]] = []
        for line in re.split(r"(?<!\\)\n", self._unread.pop(path, "")):
            directive, operand = match.groups() if (match := _DIRECTIVE.match(line)) else ("", "")
            if directive in ("if", "ifdef", "ifndef", "elif", "else"):
                was_taken = directive.startswith("el") and branches.pop()[1]
                is_reached = not was_taken and all(is_taken for is_taken, _ in branches)
                is_taken = is_reached and self._holds(directive, operand)
                branches.append((is_taken, was_taken or is_taken))
            elif directive == "endif":
                branches.pop()
            elif not all(is_taken for is_taken, _ in branches):
                continue
            elif directive == "include":
                folder = posixpath.dirname(path)
                yield from self._lines(posixpath.normpath(f"{folder}/{operand[1:-1]}"))
            else:
                self.macros += [re.split(r"\W", operand)[0]] if directive == "define" else []
                yield line

    def _holds(self, directive: str, operand: str) -> bool:
        if directive == "else":
            return True
        if directive in ("ifdef", "ifndef"):
            return (operand.split()[0] in self.macros) == (directive == "ifdef")
        text = re.sub(r"defined\((\w+)\)", lambda x: str(int(x[1] in self.macros)), operand)
        return _is_true(text.replace("\\\n", "").partition("/*")[0])


def _is_true(condition: str) -> bool:
    """For `_TERMS` joined by &&, || and parentheses."""
    while "(" in condition:
        condition = re.sub(r"\(([^()]*)\)", lambda x: str(int(_is_true(x[1]))), condition)
    clauses = (clause.split("&&") for clause in condition.split("||"))
    return any(all(_TERMS[term.strip()] for term in clause) for clause in clauses)


def for_host_and_device(text: str) -> str:
    """Marks each function with KG_FUNCTION, and declares each table by KG_TABLE."""
    text = _TABLE.sub(r"KG_TABLE(\1, \2,\3)", _EXTERNAL_TABLE.sub("", text))
    text = _TOKEN.sub(lambda token: _RENAMED.get(token[0], token[0]), text)
    return re.sub(r"\n{3,}", "\n\n", _FUNCTION.sub("KG_FUNCTION ", text)).strip()


def split_prototypes(header: str) -> tuple[str, dict[str, str]]:
    """A marked header's types and constants, and each function's comment and prototype by name."""
    prototypes = {match[1]: match[0].strip() for match in _PROTOTYPE.finditer(header + "\n")}
    return re.sub(r"\n{3,}", "\n\n", _PROTOTYPE.sub("", header + "\n")).strip(), prototypes
