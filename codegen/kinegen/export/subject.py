"""An export's C, compiled for this computer, in the form that verification calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from kinegen.export.host import HostLibrary
from kinegen.export.library import MOST_GOALS
from kinegen.export.samples import Array, Load
from kinegen.verify.subject import IkProblem
from kinegen_runtime import SolverError
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.package.abi import LoadKind, Status
from kinegen_runtime.package.manifest import Kernel


class ExportSubject:
    """Calls go through the public functions, so their checks and contexts are verified too."""

    has_batches = False
    most_goals = MOST_GOALS

    def __init__(self, host: HostLibrary, features: Sequence[str]) -> None:
        library = host.library
        self.manifest = library.manifest(features)
        self.round_off = float(np.finfo(np.float32 if library.float32 else np.float64).eps)
        self._host = host
        pairs = zip(self.manifest.kernels, library.kernels, strict=True)
        public = (described for described, kernel in pairs if kernel.family.is_public)
        self._entries = dict(zip(public, library.entries, strict=True))
        self._targets = {target.name: target for target in library.targets}

    def call(
        self,
        kernel: Kernel,
        arguments: Sequence[Array],
        settings: Mapping[str, Array],
        target: int | tuple[int, ...] | None,
        loads: Sequence[AnyLoad],
    ) -> Sequence[Array]:
        entry, numbers = self._entries[kernel], iter(arguments)
        others = {
            "target": target,
            "targets": target,
            "loads": [self._load(load) for load in loads],
        }
        given = [others[a.kind] if a.kind in others else next(numbers) for a in entry.given]
        result = self._host.call(entry, given, settings)
        if result.status:
            refusal = SolverError(self._host.status_message(result.status))
            refusal.status = result.status
            raise refusal
        return result.outputs

    def solve_ik(self, problem: IkProblem) -> tuple[Array, bool, float]:
        result = self._host.solve_ik(problem)
        q, residual = result.outputs
        return q, result.status == Status.OK, residual.item()

    def _load(self, load: AnyLoad) -> Load:
        target, _, kind, torque, force, point = load._record()
        return Load(LoadKind(kind), self._targets[target], torque, force, point)
