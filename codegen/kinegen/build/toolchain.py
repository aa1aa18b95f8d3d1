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
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from kinegen.build.progress import steps
from kinegen_runtime import BuildError
from kinegen_runtime.package.machine import cpu_features, cpu_model
from kinegen_runtime.package.processors import cpu_count

#: For straight-line code gcc's own reordering adds spills, and its vectoriser adds shuffles.
#: It would also turn a short loop that clears an array into a slow string instruction.
_GCC_FLAGS = [
    "-fno-tree-ter",
    "-fno-tree-sink",
    "-fno-tree-slp-vectorize",
    "-fno-tree-loop-distribute-patterns",
    "-ftree-loop-vectorize",
    "-fvect-cost-model=dynamic",
]
_CLANG_FLAGS = ["-fno-slp-vectorize"]
#: How a tool says that a disk is full.
_NO_ROOM = {errno.ENOSPC: "No space left on device", errno.EDQUOT: "quota exceeded"}
_POLL_SECONDS = 0.003


@dataclass(frozen=True)
class Toolchain:
    """The compiler and the flags for this CPU, as the environment named them at one time."""

    #: The compiler's command, or why there is none.
    found: tuple[str, ...] | str
    flags: tuple[str, ...]
    #: CC, the flags and the CPU, which are known even where no compiler is installed.
    request: str
    #: The real path, size and date of the compiler and of any launcher, as in "ccache gcc". They
    #: tell compilers apart without running one. It is empty if there is none.
    programs: str

    @staticmethod
    def chosen() -> Toolchain:
        own = tuple(flags(native=True))
        request = repr((os.environ.get("CC"), own, cpu_model(), sorted(cpu_features())))
        try:
            command = compiler()
        except BuildError as error:
            return Toolchain(str(error), own, request, "")
        files = [Path(program).resolve() for program in filter(None, map(shutil.which, command))]
        programs = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return Toolchain(tuple(command), own, request, repr(programs))

    def command(self) -> list[str]:
        if isinstance(self.found, str):
            raise BuildError(self.found)
        return list(self.found)

    @cache  # noqa: B019  A process has very few toolchains, and this runs the compiler.
    def kernel_command(self) -> list[str]:
        return [*self.command(), "-pipe", *tuning_flags(self.command()), *self.flags]


def tuning_flags(cc: list[str]) -> list[str]:
    return _CLANG_FLAGS if "__clang__" in macros(cc) else _GCC_FLAGS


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


def compiler() -> list[str]:
    """The command that compiles C, from any folder: $CC, or the first compiler on the path."""
    if chosen := shlex.split(os.environ.get("CC", "")):
        program, *arguments = chosen
        if not shutil.which(program):
            raise BuildError(f'the C compiler "{program}" that CC names was not found')
        return [os.path.abspath(program) if os.sep in program else program, *arguments]
    for candidate in "cc", "gcc", "clang":
        if shutil.which(candidate):
            return [candidate]
    raise BuildError("no C compiler was found: install gcc or clang, or name one in CC")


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
    return _Job(command, folder).output()


def run_all(commands: Sequence[list[str]], folder: Path, activity: str) -> None:
    """The same on all cores, in order of starting.

    It uses no thread pool, since Python refuses those to a thread that outlives the main one.
    """
    waiting, running, cores = list(reversed(commands)), list[_Job](), cpu_count()
    try:
        for _ in steps(commands, activity):
            while waiting and len(running) < cores:
                running.append(_Job(waiting.pop(), folder))
            while not (done := [job for job in running if job.process.poll() is not None]):
                time.sleep(_POLL_SECONDS)
            running.remove(done[0])
            done[0].output()
    finally:
        for job in running:
            job.process.kill()
            job.process.wait()
            job.printed.close()


class _Job:
    def __init__(self, command: list[str], folder: Path) -> None:
        self.command = command
        self.printed: IO[str] = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        in_english = os.environ | {"LANGUAGE": "C"}
        try:
            self.process = subprocess.Popen(
                command, cwd=folder, env=in_english, stdout=self.printed, stderr=self.printed
            )
        except OSError as error:
            self.printed.close()
            if not folder.is_dir():
                raise
            raise BuildError(f"{command[0]} cannot be run: {error.strerror}") from None

    def output(self) -> str:
        with self.printed:
            status = self.process.wait()
            self.printed.seek(0)
            text = self.printed.read()
        if status:
            for number, complaint in _NO_ROOM.items():
                if complaint in text:
                    raise OSError(number, os.strerror(number))
            start = "\n".join(text.splitlines()[:20])
            raise BuildError(f"{shlex.join(self.command)} failed with status {status}:\n{start}")
        return text
