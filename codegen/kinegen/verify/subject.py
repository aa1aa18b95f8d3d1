"""What is verified: anything that can call a model's kernels.

To verify something other than a `Robot`, such as an export's C, give `trial.verify_subject` an
object with the members of `Subject`. Its manifest lists only the kernels that it has. It needs no
batches and no solver, since the reference finds the states that constraints allow.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime import IkOptions, Robot, SolverError, Spheres
from kinegen_runtime.mechanism import calls, plans
from kinegen_runtime.mechanism.functions import CompiledFunction
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.package import catalog
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.manifest import Kernel, Manifest
from kinegen_runtime.package.optimize import CONTROLS, FORCES, TOLERANCE, Formulation
from kinegen_runtime.package.signature import Role
from kinegen_runtime.solvers.optimize import Trajectory

#: An id for a kernel that takes a target, and a tuple for one that takes a list of them.
TargetIds: TypeAlias = int | tuple[int, ...] | None
#: Among the settings of a kernel that takes spheres: a centre and a radius in each row.
SPHERES = "spheres"


@dataclass(frozen=True)
class IkProblem:
    """The arguments of `Robot.solve_ik`. Goals and tools are homogeneous matrices, by target id."""

    q0: Matrix
    goals: Mapping[int, Matrix]
    options: IkOptions
    settings: Mapping[str, Matrix]
    posture: Matrix | None = None
    weights: Mapping[int, Matrix] = field(default_factory=dict)
    axes: str = "world"
    hold: Sequence[str] = ()
    tool: Mapping[int, Matrix] = field(default_factory=dict)
    clearance: float | None = None


class ControlPlan(NamedTuple):
    """As a `Trajectory`, with whichever inputs were optimised."""

    q: Matrix
    qd: Matrix
    aux: Matrix
    inputs: Matrix
    gains: Matrix
    wrenches: Matrix
    cost: float
    converged: bool


@dataclass(frozen=True)
class ControlProblem:
    """The arguments of `Robot.optimize`."""

    formulation: Formulation
    q0: Matrix
    qd0: Matrix
    guess: Matrix
    dt: float
    settings: Mapping[str, Matrix]
    #: The costs' own arguments, in their order.
    running: Mapping[str, Matrix]
    final: Mapping[str, Matrix]
    active: Matrix | None
    bounds: tuple[Matrix, Matrix] | None = None
    time: float = 0.0
    max_iterations: int = 0
    tolerance: float = TOLERANCE
    #: It takes the place of the guess.
    warm_start: ControlPlan | None = None


class Subject(Protocol):
    manifest: Manifest
    #: The machine epsilon of its numbers, which the tolerances follow.
    round_off: float
    #: Whether `call` takes arguments and settings with a leading dimension, and runs them on lanes.
    has_batches: bool
    #: How many goals `solve_ik` takes.
    most_goals: int

    def call(
        self,
        kernel: Kernel,
        arguments: Sequence[Matrix],
        settings: Mapping[str, Matrix],
        target: TargetIds,
        loads: Sequence[AnyLoad],
    ) -> Sequence[Matrix]:
        """An array for each of `kernel.outputs`, flat or in its shape.

        There is an argument for each of `kernel.arguments`, and a flat value for each name in
        `manifest.settings`. A load's `_record()` is its target's name, what that must provide, its
        kind, torque, force and point. A refusal is a `SolverError` whose `status` is what the C
        function returned.
        """

    def solve_ik(self, problem: IkProblem) -> tuple[Matrix, bool, float]:
        """As `Robot.solve_ik` for one batch entry. It is called if the manifest has its kernel."""

    def optimize(self, problem: ControlProblem, loads: Sequence[AnyLoad]) -> ControlPlan:
        """As `Robot.optimize`. It is called if the manifest has the formulation's kernels."""


class RobotSubject:
    has_batches = True

    def __init__(self, robot: Robot) -> None:
        """For a robot that compiles on demand: the usual kernels, its features', and all it ran."""
        library, self._robot = calls.library(robot), robot
        if not (own := library.manifest).kernels:
            library.load([kernel.name for kernel in catalog.kernels(own, own.features)])
        kernels = sorted(library.loaded, key=lambda kernel: kernel.family)
        self.manifest = replace(own, kernels=tuple(kernels))
        self.round_off = float(np.finfo(robot.dtype).eps)
        self.most_goals = len(self.manifest.targets)
        self._forks: dict[bytes, Robot] = {}

    def call(
        self,
        kernel: Kernel,
        arguments: Sequence[Matrix],
        settings: Mapping[str, Matrix],
        target: TargetIds,
        loads: Sequence[AnyLoad],
    ) -> Sequence[Matrix]:
        robot = self._with(settings)
        try:
            if kernel.outputs[0].adjoint_of:
                return run_gradient(robot, kernel, arguments, target, loads)
            if kernel.takes(Role.SPHERES):
                result = robot._call_among(kernel.name, tuple(arguments), _spheres(settings))
            else:
                given = loads or None
                result = calls.call(robot, kernel.name, *arguments, target=target, loads=given)
        except ValueError as error:
            if getattr(error, "status", None) != Status.OFF_CONSTRAINTS:
                raise
            refusal = SolverError(str(error))
            refusal.status = Status.OFF_CONSTRAINTS
            raise refusal from None
        return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]

    def solve_ik(self, problem: IkProblem) -> tuple[Matrix, bool, float]:
        arguments = dict(vars(problem))
        robot = self._with(arguments.pop("settings"))
        q, is_solved, residual = robot.solve_ik(**arguments, spheres=_spheres(problem.settings))
        return q.astype(float), is_solved, residual

    def optimize(self, problem: ControlProblem, loads: Sequence[AnyLoad]) -> ControlPlan:
        robot, own, warm = self._with(problem.settings), problem.formulation, problem.warm_start
        running, final = (
            None if index is None else CompiledFunction(robot, index, bound)
            for index, bound in ((own.running, problem.running), (own.final, problem.final))
        )
        plan = robot.optimize(
            problem.q0,
            problem.qd0,
            Trajectory(*warm[:4], *warm[3:7], 0, False) if warm else problem.guess,
            problem.dt,
            running=running,
            final=final,
            method=own.method,
            bounds=problem.bounds,
            active=problem.active,
            max_iterations=problem.max_iterations,
            tolerance=problem.tolerance,
            by=(by := CONTROLS if own.inputs == CONTROLS else FORCES),
            loads=loads or None,
            time=problem.time,
        )
        inputs = getattr(plan, by)
        return ControlPlan(*plan[:3], inputs, plan.gains, plan.wrenches, plan.cost, plan.converged)

    def _with(self, settings: Mapping[str, Matrix]) -> Robot:
        settings = {name: values for name, values in settings.items() if name != SPHERES}
        key = b"".join(values.tobytes() for values in settings.values())
        if key not in self._forks:
            robot = self._robot
            for name, values in settings.items():
                robot = calls.with_setting(robot, name, values if values.size else None)
            self._forks[key] = robot
        return self._forks[key]


def _spheres(settings: Mapping[str, Matrix]) -> Spheres | None:
    rows = settings.get(SPHERES)
    return None if rows is None else Spheres(rows[:, :3], rows[:, 3])


def output_shapes(kernel: Kernel, target: TargetIds, load_count: int) -> list[tuple[int, ...]]:
    count = target_count(target)
    return [
        (load_count, *p.shape) if p.is_per_load else p.for_targets(count).shape
        for p in kernel.outputs
    ]


def target_count(target: TargetIds) -> int:
    return len(target) if isinstance(target, tuple) else 0


def run_gradient(
    robot: Robot,
    kernel: Kernel,
    arguments: Sequence[Matrix],
    target: TargetIds,
    loads: Sequence[AnyLoad],
) -> list[Matrix]:
    """Through a plan, as the bindings do, since a robot has no method for it."""
    settings, own = calls.settings(robot), kernel.named(Role.SETTINGS)
    parts = [
        plans.Part(own, settings.layout[n].start, settings.layout[n].size) for n in settings.by_row
    ]
    sizes = list(map(math.prod, output_shapes(kernel, target, len(loads))))
    parts += plans.whole(kernel.arguments, target_count(target))
    parts += (plans.Part(p.name, 0, size) for p, size in zip(kernel.outputs, sizes, strict=True))
    results = [np.empty((*arguments[0].shape[:-1], size)) for size in sizes]
    plan = plans.plan(robot, calls.kernel(robot, kernel.name), parts, loads, target)
    if refusal := plan([*settings.by_row.values(), *arguments, *results]):
        raise refusal
    return results
