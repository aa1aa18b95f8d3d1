"""An export's name: that of its headers, its C++ namespace, its CMake package or its crate."""

from __future__ import annotations

import tempfile
from pathlib import Path

from kinegen.build import toolchain
from kinegen.build.output import write_files
from kinegen.emit.names import KEYWORDS, package_name
from kinegen_runtime import BuildError

#: What CMake and cargo reserve, and names that every libc takes.
_NATIVE_WORDS = """
    abs all alloc alloca atan build clean clock complex core cos ctype deps div eigen endian
    examples exit exp features fenv floor free gamma help incremental index install inttypes j0 j1
    limits link linux log m main malloc memory package pow proc_macro pthread rand read remove round
    setjmp sin sqrt std stdarg stdbool stddef stdint stdio stdlib strings system tan test unistd
    unix wchar write y0 y1 nullptr_t
"""
#: The C headers that an export includes: itself, and in C++ by way of the standard library.
_INCLUDED = {
    "c": "limits math stddef stdint stdio string",
    "cpp": "ctype errno locale pthread stddef stdint stdio stdlib wchar",
}
#: Those that a program may include beside it. C++ adds nothing else to the global namespace.
_STANDARD = """
    assert complex ctype errno fenv float inttypes iso646 libintl limits locale math pthread
    semaphore setjmp signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib
    stdnoreturn string sys/syscall sys/time tgmath threads time uchar unistd wchar wctype
"""


def export_name(robot: str, chosen: str | None, lang: str) -> str:
    """A name that is made up suits any program. A chosen one need only suit the export itself."""
    name = package_name(robot, chosen)
    headers = _INCLUDED.get(lang, "") if chosen else _STANDARD
    is_taken = name.lower() in KEYWORDS.union(_NATIVE_WORDS.split())
    if not is_taken and _is_free(name, lang, headers.split()):
        return name
    if chosen is None:
        return f"robot_{name}"
    raise ValueError(f"{chosen!r} already means something in C, C++, CMake or Rust. Choose another")


def _is_free(name: str, lang: str, headers: list[str]) -> bool:
    """The compiler is asked, since each C library declares far more than the standard does."""
    if lang == "rust":  # Its headers are on no include path.
        return True
    try:
        _compile_beside(headers, name, lang)
    except BuildError:
        _compile_beside(headers, f"robot_{name}", lang)  # If this fails too, the name is not why.
        return False
    return True


def _compile_beside(headers: list[str], name: str, lang: str) -> None:
    """Fails if `name.h` would hide one of the headers, or if they take the namespace's name."""
    probe = f"int kinegen_{name};\n"  # Or ccache would answer for another name.
    probe += "".join(f"#if __has_include(<{h}.h>)\n#include <{h}.h>\n#endif\n" for h in headers)
    if lang == "cpp":  # As a namespace does, this conflicts with any macro, tag or declaration.
        probe += f"#ifdef {name}\n#error\n#endif\ntypedef enum {name} {{ KINEGEN_PROBE }} {name};\n"
    with tempfile.TemporaryDirectory(prefix="kinegen-") as folder:
        write_files({"probe.c": probe, f"include/{name}.h": "#error\n"}, Path(folder))
        flags = ["-fsyntax-only", "-w", "-D_GNU_SOURCE", "-Iinclude"]  # g++ defines the same.
        toolchain.run([*toolchain.compiler(), *flags, "probe.c"], Path(folder))
