"""Compiles a library for this computer, and calls its public functions."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinegen.build import toolchain
from kinegen.build.output import write_files
from kinegen.emit.c_interface import Entry
from kinegen.emit.c_library import CLibrary
from kinegen.export.samples import Array, Sample
from kinegen_runtime import BuildError

#: Unoptimised code compiles quickly, and rounds the same way on every processor.
_FLAGS = ["-O0", "-fPIC", "-ffp-contract=off"]


@dataclass(frozen=True)
class Result:
    status: int
    outputs: list[Array]


class HostLibrary:
    def __init__(self, library: CLibrary) -> None:
        self._name, self._compiled = library.name, _compile(library)
        self._real = real = np.dtype(np.float32 if library.float32 else np.float64)
        self._number = ctypes.c_float if library.float32 else ctypes.c_double
        self._scratch = np.empty(library.counts["SCRATCH_COUNT"], real)
        pointers = [(name, np.uintp) for name in ("scratch", "aux", "parameters")]
        self._context = np.dtype(
            [("size", np.uintp), ("settings", real, 15), *pointers], align=True
        )
        self._load = np.dtype(
            [("id", np.intc), ("wrench", real, 6), ("kind", np.intc), ("point", real, 3)],
            align=True,
        )
        self._defaults = library.tree.settings.layout.defaults[:15]

    def call(
        self, entry: Entry, sample: Sample, change: Callable[[Array], Array] = lambda x: x
    ) -> Result:
        """Run a function on a sample, after applying `change` to each input."""
        given = sample.settings
        settings = np.concatenate([*vars(given).values()]) if given else self._defaults
        context = (self._context.itemsize, settings, self._scratch.ctypes.data, 0, 0)
        passed: list[Any] = [np.array(context, self._context).ctypes]
        outputs = []
        for argument in entry.arguments:
            if argument.kind == "target":
                passed.append(sample.target.id)
            elif argument.kind == "loads":
                loads = [
                    (load.target.id, [*load.torque, *load.force], load.kind_number, load.point)
                    for load in sample.loads
                ]
                passed += [np.array(loads, self._load).ctypes, ctypes.c_size_t(len(loads))]
            elif argument.kind == "number":
                passed.append(self._number(sample.input(argument)[0]))
            elif argument.kind == "input":
                passed.append(self._reals(change(sample.input(argument))).ctypes)
            else:
                outputs.append(self._reals(np.zeros(argument.size)))
                passed.append(outputs[-1].ctypes)
        status = self._compiled[f"{self._name}_{entry.name}"](*passed)
        return Result(status, [output.astype(float) for output in outputs])

    def _reals(self, values: ArrayLike) -> NDArray[Any]:
        return np.array(values, self._real)


def _compile(library: CLibrary) -> ctypes.CDLL:
    files = library.sources()
    files["all.c"] = "".join(f'#include "{path}"\n' for path in files if path.endswith(".c"))
    with tempfile.TemporaryDirectory(prefix="kinegen-") as folder:
        write_files(files, Path(folder))
        command = [*toolchain.compiler(), *_FLAGS, "all.c", *toolchain.link_flags(), "-o", "all.so"]
        toolchain.run(command, Path(folder))
        try:
            return ctypes.CDLL(str(Path(folder, "all.so")))
        except OSError as error:
            raise BuildError(
                "an export runs the robot here to get its reference values, so CC must compile "
                f"for this computer ({error})"
            ) from None
