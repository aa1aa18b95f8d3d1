"""Runs every kernel in a robot's manifest beside the reference."""

from __future__ import annotations

import contextlib
import math
import re
from typing import Any

import numpy as np

from kinegen.model.builder import BaseModel
from kinegen.model.records import Matrix
from kinegen.reference import differences
from kinegen.reference.sensitivity import FeatureReference
from kinegen.verify.report import Check, Report
from kinegen_runtime import CoordinateForce, Force, Load, MassLoad, Pose, Robot, SolverError, Torque
from kinegen_runtime.mechanism import calls
from kinegen_runtime.package.manifest import Kernel, Target

TOLERANCE = 1e-9
#: A mass matrix whose condition number, with a unit diagonal, is past this may be refused.
_SINGULAR = 1e11

#: With constraints, the reference takes a derivative in these by differences.
_CONSTRAINED = ("constraint", "forward_dynamics", "project", "step")

_IN_KILOGRAMS = re.compile("inverse_dyn|gravity|forces|mass_matrix|coriolis|momentum|energy")

Arguments = dict[str, Any]


def verify(robot: Robot, model: BaseModel, samples: int, seed: int) -> Report:
    if not isinstance(robot, Robot):
        raise TypeError(f"expected a Robot, not {type(robot).__name__}")
    if samples < 2:
        raise ValueError(f"samples must be at least 2, to make a batch, not {samples}")
    reference = FeatureReference(model)
    is_same = calls.manifest(robot).fingerprint == model.fingerprint
    remark = "" if is_same else "the robot was made from another model, or with other options"
    checks = [Check("model", 0.0 if is_same else math.inf, 0.0, remark)]
    shape = (robot.position_count, robot.generalized_count, robot.link_names)
    has_items = robot.marker_names or model._assembly.markers or calls.manifest(robot).items
    fits = shape == (reference.layout.position_count, reference.G, list(reference.layout.links))
    if is_same or (fits and not has_items):
        trial = _Trial(robot.fork(), reference, np.random.default_rng(seed), samples)
        checks += map(trial.check, calls.manifest(robot).kernels)
    return Report(model.name, tuple(checks))


class _Trial:
    """Random settings and states, in which the robot and the reference should agree."""

    def __init__(
        self, robot: Robot, reference: FeatureReference, rng: np.random.Generator, samples: int
    ) -> None:
        self.robot, self.reference, self.rng = robot, reference, rng
        reference.g = reference.g + rng.normal(size=3)
        robot.set_gravity(reference.g)
        # Constraints may tie the robot to the ground, and then its base has to stay.
        if calls.manifest(robot).has_base_frame and not robot.constraint_names:
            reference.base = Pose(rng.normal(size=3), rng.normal(size=4)).matrix
            robot.set_base_frame(reference.base)
        if nominal := reference.parameters:
            numbers = np.array(list(nominal.values())) * rng.uniform(1, 1.02, len(nominal))
            reference.set_parameters(numbers + rng.uniform(0, 1e-4, len(nominal)))
            robot.set_parameters(reference.parameters)
        reference.aux = reference.aux + rng.uniform(0, 0.1, robot.aux_count)
        self.robot = calls.with_setting(robot, "aux", reference.aux)
        self.states = [self._state() for _ in range(samples)]
        self.loads = [
            load for target in calls.manifest(robot).targets for load in self._loads(target)
        ]
        masses = [reference.mass_matrix(state["q"]) for state in self.states]
        self.least_inertia = min(1.0, 1e2 * np.abs(np.diag(masses[0])).min(initial=1.0))
        self.is_singular = any(map(_is_singular, masses))
        self.inertia = float(np.max(np.abs(masses), initial=0.0)) or 1.0

    def check(self, kernel: Kernel) -> Check:
        name = label = kernel.name
        # What an error is measured against where the result should vanish.
        self.least_size = 1e-3 * (self.inertia if _IN_KILOGRAMS.search(name) else 1.0)
        if name.startswith("marker_"):
            label = f"marker {self._marker(name)!r}"
        has_constraints = bool(self.robot.constraint_names)
        is_differenced = (
            "derivatives" in name
            or name == "element_matrices"
            or (has_constraints and name.startswith(_CONSTRAINED))
        )
        tolerance = differences.TOLERANCE if is_differenced else TOLERANCE
        try:
            return Check(label, self._worst_error(kernel), tolerance)
        except SolverError as refusal:
            expected = self._should_refuse(str(refusal))
            return Check(label, 0.0 if expected else math.inf, tolerance, f"refused: {refusal}")

    def _should_refuse(self, message: str) -> bool:
        if "no state nearby" in message:  # The constraints contradict one another.
            return any(
                np.linalg.norm(self.reference.equations(s["q"])[0]) > 1e-9 for s in self.states
            )
        return (
            not self.reference.mass
            if "no mass" in message
            else "singular" in message and self.is_singular
        )

    def _worst_error(self, kernel: Kernel) -> float:
        """Over single calls and a batch, which run different machine code."""
        name = kernel.name
        parameters = [parameter.name for parameter in kernel.parameters if not parameter.is_output]
        inputs = [parameter for parameter in parameters if parameter in self.states[0]]
        variants: list[Arguments] = [{}]
        if "body" in parameters:
            frames = [
                t.name for t in calls.manifest(self.robot).targets if "position" in t.provides
            ]
            variants = [
                {"target": frame} for frame in (frames[-1:] if "loads" in parameters else frames)
            ]
        if "loads" in parameters:
            variants += [variant | {"loads": self.loads} for variant in variants]
        stacked = [np.array([state[key] for state in self.states]) for key in inputs]
        batches = [
            _arrays(calls.call(self.robot, name, *stacked, **variant)) for variant in variants
        ]
        errors = [0.0]
        # Differences of a step's differences are slow, so those get one state.
        for row, state in enumerate(self.states[:1] if "step_derivatives" in name else self.states):
            arguments = {key: state[key] for key in inputs}
            for variant, batch in zip(variants, batches, strict=True):
                single = _arrays(calls.call(self.robot, name, *arguments.values(), **variant))
                results = [single, [part[row] if inputs else part for part in batch]]
                errors += self._errors(name, arguments | variant, results)
        return float(np.nan_to_num(np.max(errors), nan=math.inf))

    def _errors(self, name: str, arguments: Arguments, results: list[list[Matrix]]) -> list[float]:
        if name == "forward_dynamics" and not self.robot.constraint_names:
            # The efforts that the answer needs measure it without the condition number of M.
            motion = {key: value for key, value in arguments.items() if key != "forces"}
            M = np.abs(self.reference.mass_matrix(arguments["q"]))
            needed = [self.reference.inverse_dynamics(qdd=qdd, **motion) for (qdd,) in results]
            return [
                self._error(tau, arguments["forces"], M @ np.abs(results[0][0])) for tau in needed
            ]
        if "derivatives" in name:
            return self._derivative_errors(name, arguments, results)
        if name.startswith("marker_"):
            state = self.reference.marker(self._marker(name), **arguments)
            expected = [
                state[output.name] for output in calls.kernel(self.robot, name).description.outputs
            ]
        else:
            expected = _arrays(getattr(self.reference, name)(**arguments))
        return [
            self._error(*pair) for result in results for pair in zip(result, expected, strict=True)
        ]

    def _derivative_errors(
        self, name: str, arguments: Arguments, results: list[list[Matrix]]
    ) -> list[float]:
        """Along a random direction, which any wrong entry of the matrices would change."""
        if name.startswith("coordinate"):
            arguments = arguments | {"target": self._marker(name)}
        direction = [self.rng.normal(size=(matrix.shape[1],)) for matrix in results[0]]
        if "parameter" in name:  # Small parameters get small steps.
            direction[0] *= (
                np.abs(list(self.reference.parameters.values())) + 1e-2 * self.least_inertia
            )
        elif name.startswith("step"):  # The efforts act only for a moment.
            direction[1] *= 1e-2 / arguments["dt"]
        expected = self.reference.directional(name, arguments, direction)
        errors = []
        for matrices in results:
            terms = np.hstack(
                [matrix * step for matrix, step in zip(matrices, direction, strict=True)]
            )
            errors.append(self._error(terms.sum(axis=1), expected, np.abs(terms).sum(axis=1)))
        return errors

    def _error(self, actual: Matrix, expected: Matrix, scale: Matrix | float = 0.0) -> float:
        size = max(np.max(np.abs(expected), initial=self.least_size), np.max(scale, initial=0.0))
        return float(np.max(np.abs(actual - expected), initial=0.0) / size)

    def _marker(self, kernel: str) -> str:
        return calls.target(self.robot, int(kernel.rpartition("_")[2])).name

    def _state(self) -> Arguments:
        robot, G, scale = self.robot, self.reference.G, self.reference.spread
        # Limits do not bind the kernels, and some files have limits of zero.
        state = {key: self.rng.normal(size=G) for key in ("qd", "qdd", "dq", "forces")}
        for key in "q", "q0", "q1":
            state[key] = self.reference.integrate(
                robot.neutral(), self.rng.uniform(-1.5, 1.5, G) * scale
            )
        for spread in (0.5, 0.2, 0.05, 1.5, 3.0) if robot.constraint_names else ():
            with contextlib.suppress(SolverError):
                near = self.reference.integrate(
                    robot.neutral(), self.rng.uniform(-spread, spread, G) * scale
                )
                state["q"], state["qd"] = robot.assemble(near, state["qd"])
                break
        # A step in which no velocity changes by much more than a tenth.
        with contextlib.suppress(np.linalg.LinAlgError):
            response = np.linalg.inv(self.reference.mass_matrix(state["q"]))
            longest = self.reference.longest_step(state["q"])
            state["dt"] = np.array([min(1e-3, longest, 0.01 / np.abs(response).max(initial=1.0))])
        return {"dt": np.array([1e-3]), "weights": np.array([1.0, 0.7, 30.0])} | state

    def _loads(self, target: Target) -> list[Any]:
        name, provides = target.name, target.provides
        a, b, c = self.rng.normal(size=(3, 3))
        loads: dict[str, list[Any]] = {
            "position": [Force(name, a)],
            "orientation": [
                Load(name, a, b),
                Force(name, c, True, a),
                Torque(name, b),
                Torque(name, c, True),
            ],
            "mass": [MassLoad(name, b)],
            "coordinate": [CoordinateForce(name, a[0])],
        }
        return [load for quantity in provides for load in loads.get(quantity, ())]


def _arrays(result: Any) -> list[Matrix]:
    return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]


def _is_singular(M: Matrix) -> bool:
    diagonal = np.abs(np.diag(M))
    if not len(M) or diagonal.min() <= 1e-14 * diagonal.max():
        return bool(len(M))
    return bool(np.linalg.cond(M / np.sqrt(np.outer(diagonal, diagonal))) > _SINGULAR)
