"""Runs every kernel in a robot's manifest beside the reference."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kinegen.model.builder import Model
from kinegen.model.records import Matrix
from kinegen.reference.mechanics import Reference
from kinegen.reference.report import Check, Report
from kinegen_runtime import Force, Load, MassLoad, Pose, Robot, SolverError, Torque

TOLERANCE = 1e-9
#: A mass matrix whose condition number, with a unit diagonal, is past this may be refused.
_SINGULAR = 1e11

Arguments = dict[str, Any]


def verify(robot: Robot, model: Model, samples: int, seed: int) -> Report:
    if not isinstance(robot, Robot):
        raise TypeError(f"expected a Robot, not {type(robot).__name__}")
    if samples < 2:
        raise ValueError(f"samples must be at least 2, to make a batch, not {samples}")
    reference = Reference(model)
    is_same = robot._manifest["fingerprint"] == model.fingerprint
    remark = "" if is_same else "the robot was made from another model, or with other options"
    checks = [Check("model", 0.0 if is_same else math.inf, 0.0, remark)]
    shape = (robot.position_count, robot.generalized_count, robot.link_names)
    if shape == (reference.layout.position_count, reference.G, list(reference.layout.links)):
        trial = _Trial(robot.fork(), reference, np.random.default_rng(seed), samples)
        checks += map(trial.check, robot._manifest["kernels"])
    return Report(model.name, tuple(checks))


class _Trial:
    """Random settings and states, in which the robot and the reference should agree."""

    def __init__(
        self, robot: Robot, reference: Reference, rng: np.random.Generator, samples: int
    ) -> None:
        self.robot, self.reference, self.rng = robot, reference, rng
        reference.g = reference.g + rng.normal(size=3)
        robot.set_gravity(reference.g)
        if robot._manifest["has_base_frame"]:
            reference.base = Pose(rng.normal(size=3), rng.normal(size=4)).matrix
            robot.set_base_frame(reference.base)
        self.states = [self._state() for _ in range(samples)]
        self.loads = [load for target in robot._manifest["targets"] for load in self._loads(target)]
        masses = [reference.mass_matrix(state["q"]) for state in self.states]
        self.is_singular = any(map(_is_singular, masses))
        #: What an error is measured against where the result should vanish.
        self.least_size = 1e-3 * np.max(np.abs(masses), initial=1.0)

    def check(self, kernel: dict[str, Any]) -> Check:
        name = kernel["name"]
        parameters = [
            parameter for parameter, kind, _ in kernel["parameters"][1:] if kind != "output"
        ]
        inputs = [parameter for parameter in parameters if parameter in self.states[0]]
        variants: list[Arguments] = [{}]
        if "body" in parameters:
            variants = [
                {"target": target} for target in self._targets(everything="loads" not in parameters)
            ]
        if "loads" in parameters:
            variants += [variant | {"loads": self.loads} for variant in variants]
        try:
            error = self._worst_error(name, inputs, variants)
        except SolverError as refusal:
            massless = "no mass" in str(refusal) and not self.reference.mass
            expected = massless or ("singular" in str(refusal) and self.is_singular)
            return Check(name, 0.0 if expected else math.inf, TOLERANCE, f"refused: {refusal}")
        return Check(name, error, TOLERANCE)

    def _worst_error(self, name: str, inputs: list[str], variants: list[Arguments]) -> float:
        """Over single calls and a batch, which run different machine code."""
        compiled: Callable[..., Any] = getattr(self.robot, name)
        stacked = {key: np.array([state[key] for state in self.states]) for key in inputs}
        batches = [_arrays(compiled(**stacked, **variant)) for variant in variants]
        errors = [0.0]
        for row, state in enumerate(self.states):
            for variant, batch in zip(variants, batches, strict=True):
                arguments = {key: state[key] for key in inputs} | variant
                results = [_arrays(compiled(**arguments)), [part[row] for part in batch]]
                errors += self._errors(name, arguments, results)
        return float(np.nan_to_num(np.max(errors), nan=math.inf))

    def _errors(self, name: str, arguments: Arguments, results: list[list[Matrix]]) -> list[float]:
        if name == "forward_dynamics":
            # The efforts that the answer needs measure it without the condition number of M.
            motion = {key: value for key, value in arguments.items() if key != "forces"}
            M = np.abs(self.reference.mass_matrix(arguments["q"]))
            return [
                self._error(
                    self.reference.inverse_dynamics(qdd=qdd, **motion),
                    arguments["forces"],
                    M @ np.abs(qdd),
                )
                for (qdd,) in results
            ]
        expected = _arrays(getattr(self.reference, name)(**arguments))
        return [
            self._error(*pair) for result in results for pair in zip(result, expected, strict=True)
        ]

    def _error(self, actual: Matrix, expected: Matrix, scale: Matrix | float = 0.0) -> float:
        size = max(np.max(np.abs(expected), initial=self.least_size), np.max(scale, initial=0.0))
        return float(np.max(np.abs(actual - expected), initial=0.0) / size)

    def _state(self) -> Arguments:
        robot, G = self.robot, self.reference.G
        # Limits do not bind the kernels, and some files have limits of zero.
        state = {key: self.rng.normal(size=G) for key in ("qd", "qdd", "dq", "forces")}
        for key in "q", "q0", "q1":
            state[key] = self.reference.integrate(robot.neutral(), self.rng.uniform(-1.5, 1.5, G))
        return state

    def _targets(self, *, everything: bool) -> list[str]:
        frames = [t["name"] for t in self.robot._manifest["targets"] if "position" in t["provides"]]
        return frames if everything else frames[-1:]

    def _loads(self, target: dict[str, Any]) -> list[Any]:
        name, provides, (a, b, c) = target["name"], target["provides"], self.rng.normal(size=(3, 3))
        loads: list[Any] = []
        if "position" in provides:
            loads.append(Force(name, a))
        if "orientation" in provides:
            loads += [
                Load(name, a, b),
                Force(name, c, True, a),
                Torque(name, b),
                Torque(name, c, True),
            ]
        if "mass" in provides:
            loads.append(MassLoad(name, b))
        return loads


def _arrays(result: Any) -> list[Matrix]:
    return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]


def _is_singular(M: Matrix) -> bool:
    diagonal = np.abs(np.diag(M))
    if not len(M) or diagonal.min() <= 1e-14 * diagonal.max():
        return bool(len(M))
    return bool(np.linalg.cond(M / np.sqrt(np.outer(diagonal, diagonal))) > _SINGULAR)
