"""Finds the C compiler, chooses its flags, and runs it."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from kinegen_runtime import BuildError


def flags(*, native: bool) -> list[str]:
    """Never -ffast-math: it would remove the checks for NaN."""
    common = "-O2 -fPIC -fvisibility=hidden -ffp-contract=fast -fno-math-errno -fno-trapping-math"
    # Tuned for Intel's cores, gcc spills into integer registers, and kernels run 10% slower.
    is_x86 = platform.machine() in ("x86_64", "AMD64")
    target = "-march=native -mtune=generic" if is_x86 else "-mcpu=native"
    extra = shlex.split(os.environ.get("KINEGEN_CFLAGS", ""))
    return [*common.split(), *(target.split() if native else []), *extra]


def link_flags() -> list[str]:
    if sys.platform == "darwin":
        return ["-bundle", "-undefined", "dynamic_lookup"]
    return ["-shared", "-Wl,-Bsymbolic", "-lm"]


def compiler() -> list[str]:
    """The command that compiles C: $CC, or the first compiler on the path."""
    if chosen := shlex.split(os.environ.get("CC", "")):
        if not shutil.which(chosen[0]):
            raise BuildError(f'the C compiler "{chosen[0]}" that CC names was not found')
        return chosen
    for candidate in "cc", "gcc", "clang":
        if shutil.which(candidate):
            return [candidate]
    raise BuildError("no C compiler was found: install gcc or clang, or name one in CC")


def python_headers() -> Path:
    folder = Path(sysconfig.get_paths()["include"])
    if not (folder / "Python.h").exists():
        raise BuildError(
            f"the Python headers are missing (no Python.h in {folder}): install python3-dev"
        )
    return folder


def run(command: list[str], folder: Path) -> str:
    """Run a build tool and return what it printed."""
    result = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode:
        output = "\n".join((result.stderr or result.stdout).splitlines()[:20])
        raise BuildError(f"{shlex.join(command)} failed with status {result.returncode}:\n{output}")
    return result.stdout
