"""Finds the C compiler, chooses its flags, and runs it."""

from __future__ import annotations

import errno
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from kinegen_runtime import BuildError

#: How a tool says that a disk is full.
_NO_ROOM = {errno.ENOSPC: "No space left on device", errno.EDQUOT: "quota exceeded"}


def instruction_sets() -> list[str]:
    """The flags of those that are worth an extension of their own, the widest first.

    Every 64-bit Arm has fused multiply-adds, and the vectors that kernels use there.
    """
    return ["-mavx512f -mavx512vl -mavx512dq -mfma", "-mavx2 -mfma"] if _is_x86() else []


def flags(*, native: bool, instruction_set: str = "") -> list[str]:
    """Never -ffast-math: it would remove the checks for NaN."""
    common = "-O2 -fPIC -fvisibility=hidden -ffp-contract=fast -fno-math-errno -fno-trapping-math"
    # Tuned for Intel's cores, gcc spills into integer registers, and kernels run 10% slower.
    target = "-march=native -mtune=generic" if _is_x86() else "-mcpu=native"
    extra = shlex.split(os.environ.get("KINEGEN_CFLAGS", ""))
    return [*common.split(), *(target if native else instruction_set).split(), *extra]


def _is_x86() -> bool:
    return platform.machine() in ("x86_64", "AMD64")


def link_flags() -> list[str]:
    if sys.platform == "darwin":
        return ["-bundle", "-undefined", "dynamic_lookup"]
    # These undo -Ofast, -ffast-math and -funsafe-math-optimizations. For any of those the linker
    # adds code by which the whole process flushes subnormal numbers to zero.
    exact = ["-O2", "-fno-fast-math", "-fno-unsafe-math-optimizations"]
    return ["-shared", *exact, "-Wl,-Bsymbolic", "-lm"]


def chosen_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", ""))


def compiler() -> list[str]:
    """The command that compiles C, from any folder: $CC, or the first compiler on the path."""
    if chosen := chosen_compiler():
        program, *arguments = chosen
        if not shutil.which(program):
            raise BuildError(f'the C compiler "{program}" that CC names was not found')
        return [os.path.abspath(program) if os.sep in program else program, *arguments]
    for candidate in "cc", "gcc", "clang":
        if shutil.which(candidate):
            return [candidate]
    raise BuildError("no C compiler was found: install gcc or clang, or name one in CC")


def compiler_files() -> list[tuple[str, int, int]]:
    """The real path, size and date of the compiler and of any launcher, as in "ccache gcc".

    They tell compilers apart without running one. The list is empty if there is none.
    """
    try:
        found = filter(None, map(shutil.which, compiler()))
    except BuildError:
        return []
    files = [Path(program).resolve() for program in found]
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def macros(command: list[str]) -> set[str]:
    """What a compiler with its flags predefines: who it is, and the instructions it may use."""
    definitions = run([*command, "-dM", "-E", "-x", "c", os.devnull], Path(sys.prefix))
    return {line.split()[1] for line in definitions.splitlines() if line.startswith("#define")}


def python_headers() -> Path:
    folder = Path(sysconfig.get_paths()["include"])
    if not (folder / "Python.h").exists():
        raise BuildError(
            f"the Python headers are missing (no Python.h in {folder}): install python3-dev"
        )
    return folder


def run(command: list[str], folder: Path) -> str:
    """Run a build tool and return what it printed. A full disk raises OSError, as a write does."""
    in_english = os.environ | {"LANGUAGE": "C"}
    try:
        result = subprocess.run(
            command, cwd=folder, env=in_english, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise BuildError(f"{command[0]} cannot be run: {error.strerror}") from None
    if result.returncode:
        for number, complaint in _NO_ROOM.items():
            if complaint in result.stderr:
                raise OSError(number, os.strerror(number))
        output = "\n".join((result.stderr or result.stdout).splitlines()[:20])
        raise BuildError(f"{shlex.join(command)} failed with status {result.returncode}:\n{output}")
    return result.stdout
