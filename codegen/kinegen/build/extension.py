"""Compiles the sources of a package into its extension module."""

from __future__ import annotations

import hashlib
import json
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

from kinegen.build import toolchain
from kinegen.build.progress import steps
from kinegen_runtime.package import files
from kinegen_runtime.package.machine import cpu_features, features_behind
from kinegen_runtime.package.manifest import BuildRecord
from kinegen_runtime.package.processors import cpu_count

#: Small files are compiled together up to this many bytes, to start the compiler less often.
_BATCH_BYTES = 120_000
#: For straight-line code gcc's own reordering adds spills, and its vectoriser adds shuffles.
_GCC_FLAGS = [
    "-fno-tree-ter",
    "-fno-tree-slp-vectorize",
    "-ftree-loop-vectorize",
    "-fvect-cost-model=dynamic",
]
_CLANG_FLAGS = ["-fno-slp-vectorize"]

#: The object code of each binding compiled so far.
_bindings: dict[str, bytes] = {}


def kernel_flags(cc: list[str], *, native: bool) -> list[str]:
    is_clang = "__clang__" in toolchain.macros(cc)
    return [*(_CLANG_FLAGS if is_clang else _GCC_FLAGS), *toolchain.flags(native=native)]


def compile_package(package: Path, *, native: bool, bare_binding: str | None = None) -> None:
    """Add the extension, and the record of how it was built, to a folder of sources.

    `bare_binding` is C that takes the place of the Cython binding, in a package that only the
    runtime will open. That needs no public C functions either, and halves a small robot's build.
    """
    package, cc = package.resolve(), toolchain.compiler()
    flags = kernel_flags(cc, native=native)
    with tempfile.TemporaryDirectory(dir=package) as temporary:
        folder = Path(temporary)
        binding = partial(_compile_binding, package, folder, cc, bare_binding)
        jobs: list[Callable[[], object]] = [binding]
        for number, batch in enumerate(_batches(package / "src")):
            for variant, define in ("single", []), ("lanes", ["-DKG_LANES"]):
                unit = folder / f"{variant}{number}.c"
                is_public = not (define or bare_binding)
                sources = [path for path in batch if is_public or path.name != "interface.c"]
                unit.write_text("".join(f'#include "../src/{path.name}"\n' for path in sources))
                jobs.append(partial(toolchain.run, [*cc, *flags, *define, "-c", unit.name], folder))
        pool = ThreadPoolExecutor(cpu_count())
        try:
            for job in steps([pool.submit(job) for job in jobs], "compiling"):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
        objects = sorted(path.name for path in folder.glob("*.o"))
        toolchain.run([*cc, *objects, *flags, *toolchain.link_flags(), "-o", "module"], folder)
        # Loading a changed library under an old name would silently run the old code.
        checksum = files.checksum(folder / "module")
        name = f"_kernels_{checksum[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"
        (folder / "module").rename(package / name)
    needed = features_behind(toolchain.macros([*cc, *flags]))
    record = BuildRecord(
        extension=name,
        checksums={name: checksum, files.MANIFEST: files.checksum(package / files.MANIFEST)},
        cpu_features=tuple(sorted(needed | cpu_features() if native else needed)),
    )
    (package / files.BUILD_RECORD).write_text(json.dumps(asdict(record), indent=1) + "\n")


def _batches(folder: Path) -> list[list[Path]]:
    """The C files in groups, the largest first so that no core is left waiting for it."""
    batches: list[list[Path]] = []
    room = 0
    for path in sorted(folder.glob("*.c"), key=lambda path: (-path.stat().st_size, path.name)):
        if path.stat().st_size > room:
            batches.append([])
            room = _BATCH_BYTES
        batches[-1].append(path)
        room -= path.stat().st_size
    return batches


def _compile_binding(package: Path, folder: Path, cc: list[str], bare: str | None) -> None:
    in_cython = {kind: (package / f"kernels.{kind}").read_bytes() for kind in ("pyx", "pxd")}
    sources, name = {"c": bare.encode()} if bare else in_cython, files.MODULE
    flags = ["-O0", "-fPIC", "-fvisibility=hidden", f"-I{toolchain.python_headers()}"]
    key = hashlib.sha256(repr([cc, sources]).encode()).hexdigest()
    if key not in _bindings:
        for kind, source in sources.items():
            (folder / f"{name}.{kind}").write_bytes(source)
        if not bare:
            cython = [sys.executable, "-m", "cython", "--module-name", name, f"{name}.pyx"]
            toolchain.run(cython, folder)
        toolchain.run([*cc, *flags, "-c", f"{name}.c", "-o", "binding.o"], folder)
        _bindings[key] = (folder / "binding.o").read_bytes()
    (folder / "binding.o").write_bytes(_bindings[key])
