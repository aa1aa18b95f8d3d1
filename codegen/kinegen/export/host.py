"""Compiles a library for this computer, and calls its public functions."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kinegen.build import toolchain
from kinegen.build.output import write_files
from kinegen.emit.c_interface import Entry
from kinegen.export.library import ExportLibrary
from kinegen.verify.subject import SPHERES, ControlPlan, ControlProblem, IkProblem
from kinegen_runtime import BuildError, IkOptions
from kinegen_runtime.package.abi import LOAD_FIELDS, LoadKind
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.sphere_tree import Node

#: Unoptimised code compiles quickly, and rounds the same way on every processor.
_FLAGS = ["-O0", "-fPIC", "-ffp-contract=off"]


class Load(NamedTuple):
    """In the order of `LOAD_FIELDS`."""

    link_id: int
    torque: Array
    force: Array
    kind: LoadKind
    point: Array


class Result(NamedTuple):
    status: int
    outputs: list[Array]


class HostLibrary:
    def __init__(self, library: ExportLibrary) -> None:
        self.library, self._compiled = library, _compile(library)
        self._number = ctypes.c_float if library.float32 else ctypes.c_double
        self._real = real = np.dtype(self._number)
        self._scratch = np.empty(library.counts["SCRATCH_COUNT"], real)
        held = [(part.name, real, (part.size,)) for part in library.held_settings]
        pointed = [(part.name, np.uintp) for part in library.pointed_settings]
        fields = [("size", np.uintp), *held, ("scratch", np.uintp), *pointed]
        fields += [("time", real)] * library.tree.settings.time.size
        fields += [(SPHERES, np.uintp)] * library.has_spheres
        fields += [(name, np.uintp) for name in library.private_pointers]
        self._context = np.dtype(fields, align=True)
        self._load = np.dtype(
            [(f.name, real, (f.size,)) if f.size else (f.name, np.intc) for f in LOAD_FIELDS],
            align=True,
        )

    def entry(self, name: str) -> Entry:
        return next(entry for entry in self.library.entries if entry.name == name)

    def call(
        self,
        entry: Entry,
        inputs: Sequence[Array],
        settings: Mapping[str, ArrayLike],
        target: Any,
        loads: Sequence[Load],
    ) -> Result:
        """The arguments are those of `Subject.call`. Settings left out have their defaults."""
        context, _arrays = self._filled_context(settings)
        given = (np.ascontiguousarray(values, self._real) for values in inputs)
        passed, outputs = [context.ctypes], []
        for argument in entry.arguments:
            match argument.kind:
                case "input":
                    passed.append(next(given).ctypes)
                case "number":
                    passed.append(self._number(next(given).item()))
                case "target":
                    passed.append(int(target))
                case "targets":
                    passed += _with_length(target, np.intc)
                case "loads":
                    passed += _with_length(loads, self._load)
                case "output":
                    outputs.append(np.zeros(argument.dimensions(np.size(target)), self._real))
                    passed.append(outputs[-1].ctypes)
        status = self._compiled[f"{self.library.name}_{entry.name}"](*passed)
        return Result(status, [output.astype(float).ravel() for output in outputs])

    def solve_ik(self, problem: IkProblem) -> Result:
        """The outputs are q and the residual."""
        real, (context, _arrays) = self._real, self._filled_context(problem.settings)
        matrices = [("pose", real, (4, 4)), ("tool", real, (4, 4)), ("weights", real, 6)]
        goal = np.dtype([("target", np.intc), *matrices, ("in_goal_axes", np.intc)], align=True)
        in_goal_axes = problem.axes == "goal"
        records = [
            (i, pose, problem.tool.get(i, np.eye(4)), problem.weights.get(i, 1), in_goal_axes)
            for i, pose in problem.goals.items()
        ]
        # The array `hold` has at least one entry, and `hold_base` follows it.
        hold = [joint in problem.hold for joint in [*(self.library.joint_names or [""]), ""]]
        fields: list[Any] = [("max_iterations", np.intc), ("restarts", np.intc)]
        fields += [(name, real) for name, x in asdict(IkOptions()).items() if isinstance(x, float)]
        fields += [("clearance", real)] * bool(self.library.clear_ik)
        options = np.zeros((), np.dtype([*fields, ("hold", np.ubyte, (len(hold),))], align=True))
        for name, value in (asdict(problem.options) | {"hold": hold}).items():
            options[name] = value
        if self.library.clear_ik:
            options["clearance"] = -np.inf if problem.clearance is None else problem.clearance
        q, residual = np.array(problem.q0, real), np.zeros(1, real)
        posture = None if problem.posture is None else np.array(problem.posture, real).ctypes
        goals = _with_length(records, goal)
        status = self._compiled[f"{self.library.name}_solve_ik"](
            context.ctypes, q.ctypes, *goals, options.ctypes, posture, q.ctypes, residual.ctypes
        )
        return Result(status, [q.astype(float), residual.astype(float)])

    def optimize(self, problem: ControlProblem, loads: Sequence[Load]) -> tuple[int, ControlPlan]:
        """With the status."""
        optimizer, steps, warm = self.library.optimizer, len(problem.guess), problem.warm_start
        assert optimizer
        given = [*(problem.bounds or ([], [])), *[problem.active] * (problem.active is not None)]
        given += [*problem.running.values(), *problem.final.values()]
        series = [np.ascontiguousarray(x, float) for x in given] + [np.array(loads, self._load)]
        fields: list[Any] = [("clock", float, 2), ("series", np.uintp, (len(series), 2))]
        fields += [("warm_start", np.intc), ("shift", np.uintp), ("max_iterations", np.intc)]
        options = bool(warm), 0, problem.max_iterations, problem.tolerance
        record = (problem.dt, problem.time), [(x.ctypes.data, x.size) for x in series], *options
        whole = np.array(record, np.dtype([*fields, ("tolerance", float)], align=True))

        arrays = {name: np.zeros((steps + more, *shape)) for name, more, shape in optimizer.arrays}
        for name, array in arrays.items():
            array[...] = getattr(warm, name) if warm else problem.guess if name == "inputs" else 0
        places = [array.ctypes.data for array in arrays.values() if array.size]
        fields = [("arrays", np.uintp, 1 + len(places)), ("cost", float), ("outcome", np.intc, 2)]
        plan = np.array(([steps, *places], 0, 0), np.dtype(fields, align=True))

        context, _arrays = self._filled_context(problem.settings)
        start = (np.array(x, float).ctypes for x in (problem.q0, problem.qd0))
        memory = _with_length(np.zeros(optimizer.memory[0] + steps * optimizer.memory[1]), float)
        status = self._compiled[f"{self.library.name}_optimize"](
            context.ctypes, *start, whole.ctypes, plan.ctypes, *memory
        )
        cost, converged = plan["cost"].item(), bool(plan["outcome"][1])
        return status, ControlPlan(**arrays, cost=cost, converged=converged)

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
        if SPHERES in settings:
            values[SPHERES] = self._sorted(np.asarray(settings[SPHERES]))
            context[SPHERES] = values[SPHERES].ctypes.data
        return context, values

    def _sorted(self, spheres: Array) -> Array:
        """The tree of rows that have a centre and a radius."""
        tree = np.zeros((2 * len(spheres) + 1, Node.SIZE), self._real)
        given = *_with_length(spheres[:, :3], self._real), *_with_length(spheres[:, 3], self._real)
        if status := self._compiled[f"{self.library.name}_sort_spheres"](*given, tree.ctypes):
            raise ValueError(self.status_message(status))
        return tree


def _with_length(items: Sequence[Any] | Array, dtype: DTypeLike) -> list[Any]:
    """A C array and its length, as two arguments."""
    return [np.array(items, dtype).ctypes, ctypes.c_size_t(len(items))]


def _compile(library: ExportLibrary) -> ctypes.CDLL:
    files, arguments = library.for_host()
    with tempfile.TemporaryDirectory(prefix="kinegen-") as folder:
        write_files(files, Path(folder))
        # The last -O counts, so that of the link comes first.
        command = [*toolchain.compiler(), *arguments, *toolchain.link_flags(), *_FLAGS]
        toolchain.run([*command, "-o", "all.so"], Path(folder))
        try:
            return ctypes.CDLL(str(Path(folder, "all.so")))
        except OSError as error:
            raise BuildError(
                "an export runs the robot here to get its reference values, so CC must compile "
                f"for this computer ({error})"
            ) from None
