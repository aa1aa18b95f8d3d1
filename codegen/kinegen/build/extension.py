"""Compiles the sources of a package into its extension modules."""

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
from kinegen_runtime.package.manifest import BuildRecord, TunedExtension
from kinegen_runtime.package.processors import cpu_count

#: Small files are compiled together up to this many bytes, to start the compiler less often.
_BATCH_BYTES = 120_000
#: For straight-line code gcc's own reordering adds spills, and its vectoriser adds shuffles.
_GCC_FLAGS = [
    "-fno-tree-ter",
    "-fno-tree-sink",
    "-fno-tree-slp-vectorize",
    "-ftree-loop-vectorize",
    "-fvect-cost-model=dynamic",
]
_CLANG_FLAGS = ["-fno-slp-vectorize"]

Job = Callable[[], object]

#: The object code of each binding compiled so far.
_bindings: dict[str, bytes] = {}


def kernel_flags(cc: list[str], *, native: bool, instruction_set: str = "") -> list[str]:
    own = _CLANG_FLAGS if "__clang__" in toolchain.macros(cc) else _GCC_FLAGS
    return [*own, *toolchain.flags(native=native, instruction_set=instruction_set)]


def compile_package(package: Path, *, native: bool, bare_binding: str | None = None) -> None:
    """Add the extensions, and the record of how they were built, to a folder of sources.

    `bare_binding` is C that takes the place of the Cython binding, in a package that only the
    runtime will open. That needs no public C functions either, and halves a small robot's build.
    """
    package, cc = package.resolve(), toolchain.compiler()
    variants = _variants(cc, native=native)
    with tempfile.TemporaryDirectory(dir=package) as temporary:
        folder = Path(temporary)
        units = _write_units(package, folder, is_public=not bare_binding)
        jobs: list[Job] = [partial(_compile_binding, package, folder, cc, bare_binding)]
        for unit in units:
            for number, flags in enumerate(variants.values()):
                command = [*cc, *flags, "-c", f"{unit}.c", "-o", f"{unit}_{number}.o"]
                jobs.append(partial(toolchain.run, command, folder))
        _run_all(jobs)
        extensions = []
        for number, (features, flags) in enumerate(variants.items()):
            objects = ["binding.o", *(f"{unit}_{number}.o" for unit in units)]
            toolchain.run([*cc, *objects, *flags, *toolchain.link_flags(), "-o", "module"], folder)
            extensions.append(TunedExtension(_install(folder / "module", package), features))
    plain, *tuned = extensions
    checked = [*(each.extension for each in extensions), files.MANIFEST]
    checksums = {name: files.checksum(package / name) for name in checked}
    record = BuildRecord(plain.extension, checksums, plain.cpu_features, tuple(tuned))
    (package / files.BUILD_RECORD).write_text(json.dumps(asdict(record), indent=1) + "\n")


def _variants(cc: list[str], *, native: bool) -> dict[tuple[str, ...], list[str]]:
    """The flags of each extension by the CPU features that it needs, the plainest first.

    Further instruction sets are of no use to a build that is not optimised.
    """
    flags = kernel_flags(cc, native=native)
    macros = toolchain.macros([*cc, *flags])
    needed = features_behind(macros) | (cpu_features() if native else set())
    variants = {tuple(sorted(needed)): flags}
    if not native and "__OPTIMIZE__" in macros:
        for instruction_set in toolchain.instruction_sets():
            flags = kernel_flags(cc, native=False, instruction_set=instruction_set)
            needed = features_behind(toolchain.macros([*cc, *flags]))
            variants.setdefault(tuple(sorted(needed)), flags)
    return variants


def _write_units(package: Path, folder: Path, *, is_public: bool) -> list[str]:
    """The files to compile, by their stems: each batch of sources singly and on lanes."""
    units = []
    for number, batch in enumerate(_batches(package / "src")):
        for kind, define in ("single", ""), ("lanes", "#define KG_LANES\n"):
            has_interface = is_public and not define
            names = [path.name for path in batch if has_interface or path.name != "interface.c"]
            includes = "".join(f'#include "../src/{name}"\n' for name in names)
            units.append(f"{kind}{number}")
            (folder / f"{units[-1]}.c").write_text(define + includes)
    return units


def _run_all(jobs: list[Job]) -> None:
    pool = ThreadPoolExecutor(cpu_count())
    try:
        for job in steps([pool.submit(job) for job in jobs], "compiling"):
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _install(module: Path, package: Path) -> str:
    """Loading a changed library under an old name would silently run the old code."""
    name = f"_kernels_{files.checksum(module)[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"
    module.rename(package / name)
    return name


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
