"""Compiles the sources of a package into its extension modules."""

from __future__ import annotations

import json
import shlex
import shutil
import sys
import sysconfig
import tempfile
from dataclasses import asdict
from pathlib import Path

from kinegen.build import toolchain
from kinegen_runtime.package import files
from kinegen_runtime.package.machine import cpu_features, features_behind
from kinegen_runtime.package.manifest import BuildRecord, TunedExtension

#: Small files are compiled together up to this many bytes, to start the compiler less often.
_BATCH_BYTES = 120_000


def kernel_flags(cc: list[str], *, native: bool, instruction_set: str = "") -> list[str]:
    own = toolchain.flags(native=native, instruction_set=instruction_set)
    return [*toolchain.tuning_flags(cc), *own]


def compile_package(package: Path, *, native: bool) -> None:
    """Add the extensions, and the record of how they were built, to a folder of sources."""
    package, cc = package.resolve(), toolchain.compiler()
    variants = _variants(cc, native=native)
    with tempfile.TemporaryDirectory(dir=package) as temporary:
        folder = Path(temporary)
        units = _write_units(package, folder)
        compiles = [
            [*cc, *flags, "-c", f"{unit}.c", "-o", f"{unit}_{number}.o"]
            for unit in units
            for number, flags in enumerate(variants.values())
        ]
        toolchain.run_all([_binding_command(package, folder, cc), *compiles], folder, "compiling")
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


def _write_units(package: Path, folder: Path) -> list[str]:
    """The files to compile, by their stems: each batch of sources singly and on lanes."""
    units = []
    for number, batch in enumerate(_batches(package / "src")):
        for kind, define in ("single", ""), ("lanes", "#define KG_LANES\n"):
            names = [path.name for path in batch if not define or path.name != "interface.c"]
            includes = "".join(f'#include "../src/{name}"\n' for name in names)
            units.append(f"{kind}{number}")
            (folder / f"{units[-1]}.c").write_text(define + includes)
    return units


def _install(module: Path, package: Path) -> str:
    """Loading a changed library under an old name would silently run the old code."""
    name = f"_kernels_{files.checksum(module)[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"
    module.rename(package / name)
    return name


def _batches(folder: Path) -> list[list[Path]]:
    """The C files in groups, the largest first so that no core is left waiting for it."""
    batches: list[list[Path]] = []
    free = 0
    for path in sorted(folder.glob("*.c"), key=lambda path: (-path.stat().st_size, path.name)):
        if path.stat().st_size > free:
            batches.append([])
            free = _BATCH_BYTES
        batches[-1].append(path)
        free -= path.stat().st_size
    return batches


def _binding_command(package: Path, folder: Path, cc: list[str]) -> list[str]:
    """Cython and then the compiler, as one job that runs beside the kernels'."""
    name = files.MODULE
    for suffix in "pyx", "pxd":
        shutil.copy(package / f"kernels.{suffix}", folder / f"{name}.{suffix}")
    cython = [sys.executable, "-m", "cython", "--module-name", name, f"{name}.pyx"]
    flags = ["-O0", "-fPIC", "-fvisibility=hidden", f"-I{toolchain.python_headers()}"]
    commands = cython, [*cc, *flags, "-c", f"{name}.c", "-o", "binding.o"]
    return ["/bin/sh", "-c", " && ".join(map(shlex.join, commands))]
