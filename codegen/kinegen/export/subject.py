"""An export's C, compiled for this computer, in the form that verification calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from kinegen.export.host import HostLibrary, Load
from kinegen.export.library import MOST_GOALS
from kinegen.verify.subject import ControlPlan, ControlProblem, IkProblem, TargetIds
from kinegen_runtime import SolverError
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.manifest import Kernel


class ExportSubject:
    """Calls go through the public functions, so their checks and contexts are verified too."""

    has_batches = False
    most_goals = MOST_GOALS

    def __init__(self, host: HostLibrary, features: Sequence[str]) -> None:
        library, self._host = host.library, host
        self.manifest = library.manifest(features)
        self.round_off = float(np.finfo(np.float32 if library.float32 else np.float64).eps)
        public = (kernel.name for kernel in library.kernels if kernel.family.is_public)
        self._entries = dict(zip(public, library.entries, strict=True))

    def call(
        self,
        kernel: Kernel,
        arguments: Sequence[Array],
        settings: Mapping[str, Array],
        target: TargetIds,
        loads: Sequence[AnyLoad],
    ) -> Sequence[Array]:
        entry = self._entries[kernel.name]
        result = self._host.call(entry, arguments, settings, target, self._records(loads))
        self._raise_for(result.status)
        return result.outputs

    def solve_ik(self, problem: IkProblem) -> tuple[Array, bool, float]:
        status, (q, residual) = self._host.solve_ik(problem)
        return q, status == Status.OK, residual.item()

    def optimize(self, problem: ControlProblem, loads: Sequence[AnyLoad]) -> ControlPlan:
        status, plan = self._host.optimize(problem, self._records(loads))
        self._raise_for(status)
        return plan

    def _records(self, loads: Sequence[AnyLoad]) -> list[Load]:
        ids = self._host.library.tree.target_ids
        return [
            Load(ids[name], torque, force, kind, point)
            for name, _, kind, torque, force, point in (load._record() for load in loads)
        ]

    def _raise_for(self, status: int) -> None:
        if status:
            refusal = SolverError(self._host.status_message(status))
            refusal.status = status
            raise refusal
