"""Compiles a library for this computer, and calls its public functions."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.build import toolchain
from kinegen.build.output import write_files
from kinegen.emit.c_interface import Argument, Entry
from kinegen.export.library import ExportLibrary
from kinegen.export.samples import Array
from kinegen.verify.subject import IkProblem
from kinegen_runtime import BuildError, IkOptions
from kinegen_runtime.package.abi import LOAD_FIELDS

#: Unoptimised code compiles quickly, and rounds the same way on every processor.
_FLAGS = ["-O0", "-fPIC", "-ffp-contract=off"]


@dataclass(frozen=True)
class Result:
    status: int
    outputs: list[Array]


class HostLibrary:
    def __init__(self, library: ExportLibrary) -> None:
        self.library, self._compiled = library, _compile(library)
        self._real = real = np.dtype(np.float32 if library.float32 else np.float64)
        self._scratch = np.empty(library.counts["SCRATCH_COUNT"], real)
        held = [(part.name, real, (part.size,)) for part in library.held_settings]
        pointed = [(part.name, np.uintp) for part in library.pointed_settings]
        fields = [("size", np.uintp), *held, ("scratch", np.uintp), *pointed]
        fields += [("time", real)] * library.tree.settings.time.size
        self._context = np.dtype(fields, align=True)
        self._load = np.dtype(
            [(f.name, real, (f.size,)) if f.size else (f.name, np.intc) for f in LOAD_FIELDS],
            align=True,
        )

    def call(self, entry: Entry, given: Sequence[Any], settings: Mapping[str, ArrayLike]) -> Result:
        """`given` has a value for each of `entry.given`. Settings left out have their defaults."""
        context, _arrays = self._filled_context(settings)
        for argument, value in zip(entry.given, given, strict=True):
            if argument.kind == "targets":
                entry = entry.for_targets(len(value))
        outputs = [np.zeros(output.size, self._real) for output in entry.outputs]
        arguments = dict(zip([*entry.given, *entry.outputs], [*given, *outputs], strict=True))
        passed = [x for a in entry.arguments for x in self._passed(a, arguments[a])]
        status = self._compiled[f"{self.library.name}_{entry.name}"](context.ctypes, *passed)
        return Result(status, [output.astype(float) for output in outputs])

    def solve_ik(self, problem: IkProblem) -> Result:
        """The outputs are q and the residual."""
        real, (context, _arrays) = self._real, self._filled_context(problem.settings)
        matrices = [("pose", real, (4, 4)), ("tool", real, (4, 4)), ("weights", real, 6)]
        goal = np.dtype([("target", np.intc), *matrices, ("in_goal_axes", np.intc)], align=True)
        records = [
            (
                i,
                pose,
                problem.tool.get(i, np.eye(4)),
                problem.weights.get(i, 1),
                problem.axes == "goal",
            )
            for i, pose in problem.goals.items()
        ]
        fields: list[Any] = [("max_iterations", np.intc), ("restarts", np.intc)]
        fields += [(name, real) for name, x in asdict(IkOptions()).items() if isinstance(x, float)]
        # The array `hold` has at least one entry, and `hold_base` follows it.
        joints = [*([joint.name for joint in self.library.named_joints] or [""]), ""]
        own = np.zeros((), np.dtype([*fields, ("hold", np.ubyte, (len(joints),))], align=True))
        for name, value in asdict(problem.options).items():
            own[name] = value
        own["hold"] = [joint in problem.hold for joint in joints]
        q, residual = np.array(problem.q0, real), np.zeros(1, real)
        posture = None if problem.posture is None else np.array(problem.posture, real).ctypes
        listed = np.array(records, goal).ctypes, ctypes.c_size_t(len(records))
        status = self._compiled[f"{self.library.name}_solve_ik"](
            context.ctypes, q.ctypes, *listed, own.ctypes, posture, q.ctypes, residual.ctypes
        )
        return Result(status, [q.astype(float), residual.astype(float)])

    def status_message(self, status: int) -> str:
        function = self._compiled[f"{self.library.name}_status_message"]
        function.restype = ctypes.c_char_p
        return str(function(status).decode())

    def _filled_context(self, settings: Mapping[str, ArrayLike]) -> tuple[Any, object]:
        """With the arrays that it points to, which must outlive the call."""
        values = {
            part.name: np.array(settings.get(part.name, part.defaults), self._real)
            for part in self.library.tree.settings.layout
        }
        context = np.zeros((), self._context)
        context["size"], context["scratch"] = context.itemsize, self._scratch.ctypes.data
        for part in self.library.held_settings:
            context[part.name] = values[part.name]
        for part in self.library.pointed_settings:
            context[part.name] = values[part.name].ctypes.data
        for time in values["time"]:
            context["time"] = time
        return context, values

    def _passed(self, argument: Argument, value: Any) -> list[Any]:
        """An argument as the C function takes it."""
        if argument.kind == "target":
            return [int(value)]
        if argument.kind == "targets":
            return [np.array(value, np.intc).ctypes, ctypes.c_size_t(len(value))]
        if argument.kind == "loads":
            records = [tuple(getattr(load, field.name) for field in LOAD_FIELDS) for load in value]
            return [np.array(records, self._load).ctypes, ctypes.c_size_t(len(records))]
        if argument.kind == "number":
            number = ctypes.c_float if self.library.float32 else ctypes.c_double
            return [number(np.asarray(value).item())]
        return [np.ascontiguousarray(value, self._real).ctypes]


def _compile(library: ExportLibrary) -> ctypes.CDLL:
    files = library.sources()
    files["all.c"] = "".join(f'#include "{path}"\n' for path in files if path.endswith(".c"))
    with tempfile.TemporaryDirectory(prefix="kinegen-") as folder:
        write_files(files, Path(folder))
        # The last -O counts, so that of the link comes first.
        command = [*toolchain.compiler(), "all.c", *toolchain.link_flags(), *_FLAGS, "-o", "all.so"]
        toolchain.run(command, Path(folder))
        try:
            return ctypes.CDLL(str(Path(folder, "all.so")))
        except OSError as error:
            raise BuildError(
                "an export runs the robot here to get its reference values, so CC must compile "
                f"for this computer ({error})"
            ) from None
