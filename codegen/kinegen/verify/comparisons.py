"""The ways to compare a kernel's outputs with the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference import differences
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify.states import State
from kinegen_runtime.package.manifest import Kernel

#: Shorter steps are tried if a longer one disagrees, since it may have crossed into another branch.
_STEPS = differences.STEP / np.array([1, 30, 900])
#: A soft constraint's pieces are less than a millimetre long, so its steps are scaled by this.
_SOFT_SCALE = 0.1

#: Takes the reference, a kernel's variant, its arguments, and `target` and `loads` by name. It
#: gives one output, all in order, or all by name.
Function: TypeAlias = Callable[..., Any]
#: By name. Each has a leading dimension: an entry for the single call, and one for each lane.
Outputs: TypeAlias = Mapping[str, Matrix]


class NoAnswerError(Exception):
    """The reference cannot say what a kernel should give in some state."""


@dataclass(frozen=True)
class KernelCall:
    """What a kernel was given, and how its outputs are to be measured."""

    kernel: Kernel
    #: What the kernel computes, or gives the derivatives of.
    function: Function
    state: State
    variant: tuple[int | str, ...]
    arguments: Sequence[Matrix]
    keywords: Mapping[str, Any]
    #: What an error is measured against where a result should vanish.
    least_size: float
    tolerance: float
    rng: np.random.Generator

    def expected(self, reference: FlexibleReference | None = None) -> Any:
        reference = reference or self.state.reference
        try:
            return self.function(reference, *self.variant, *self.arguments, **self.keywords)
        except np.linalg.LinAlgError:
            raise NoAnswerError("the reference has no answer") from None

    def error(self, actual: Matrix, expected: Matrix, scale: Matrix | float = 0.0) -> float:
        if not np.isfinite(expected).all():
            raise NoAnswerError("a formula is undefined")
        size = max(np.max(np.abs(expected), initial=self.least_size), np.max(scale, initial=0.0))
        error = float(np.max(np.abs(actual - expected), initial=0.0) / size)
        return np.inf if np.isnan(error) else error

    def direction(self, jacobians: Outputs) -> list[Matrix]:
        """A random vector for each Jacobian to multiply."""
        is_soft = any(argument.name == "controls" for argument in self.kernel.arguments)
        scale = _SOFT_SCALE if is_soft else 1.0
        return [self.rng.normal(0, scale, (J.shape[-1],)) for J in jacobians.values()]

    def moved(self, direction: Sequence[Matrix], h: float) -> KernelCall:
        """With the configuration and the next few arguments changed by h · direction."""
        (q, *rest), (dq, *changes) = self.arguments, direction
        moved: list[Any] = [x + h * change for x, change in zip_longest(rest, changes, fillvalue=0)]
        return replace(self, arguments=[self.state.reference.integrate(q, h * dq), *moved])


#: Gives the worst error, relative to the size of the results.
Comparison: TypeAlias = Callable[[KernelCall, Outputs], float]


def in_order(result: Any, names: Iterable[str]) -> tuple[Matrix, ...]:
    """The outputs of a `Function`."""
    if isinstance(result, dict):
        return tuple(result[name] for name in names)
    return result if isinstance(result, tuple) else (result,)


def values(call: KernelCall, outputs: Outputs) -> float:
    """Entry by entry."""
    pairs = zip(outputs.values(), in_order(call.expected(), outputs), strict=True)
    return max(call.error(actual, np.reshape(part, actual.shape[1:])) for actual, part in pairs)


def whole_body_terms(call: KernelCall, outputs: Outputs) -> float:
    """A drift is measured against the terms that it sums, which cancel for a free body."""
    expected, speed = call.expected(), np.abs(call.state.qd).max(initial=0.0)
    matrices = {"drifts": "jacobians", "centroidal_drift": "centroidal_momentum_matrix"}
    scales = {drift: np.abs(expected[matrix]) * speed**2 for drift, matrix in matrices.items()}
    return max(
        call.error(actual, np.reshape(expected[name], actual.shape[1:]), scales.get(name, 0.0))
        for name, actual in outputs.items()
    )


def needed_efforts(call: KernelCall, outputs: Outputs) -> float:
    """Compares M q̈ with τ - bias, which leaves out the condition number of M."""
    (q, qd, forces), (qdd,), M = call.arguments, outputs.values(), call.state.mass_matrix
    bias = call.state.reference.bias_forces(q, qd, **call.keywords)
    return call.error(qdd @ M, forces - bias, np.abs(qdd[0]) @ np.abs(M))


def inertial_efforts(call: KernelCall, outputs: Outputs) -> float:
    """Compares M q̈, which leaves out the condition number of M."""
    (qdd,), M = outputs.values(), call.state.mass_matrix
    return call.error(qdd @ M, call.expected() @ M, np.abs(qdd[0]) @ np.abs(M))


def state_derivatives(
    call: KernelCall, outputs: Outputs, measure: Callable[[Any], Matrix] = np.asarray
) -> float:
    """Jacobians of measure(result), by the configuration and by the next arguments."""
    change = call.direction(outputs)
    return along(call, outputs, change, lambda h: measure(call.moved(change, h).expected()))


def contact_derivatives(call: KernelCall, outputs: Outputs) -> float:
    """The first half are those of the motion, and the second those of the contacts' wrenches."""
    jacobians = [(name, J.reshape(len(J), -1, J.shape[-1])) for name, J in outputs.items()]
    half = len(jacobians) // 2
    return max(
        state_derivatives(call, dict(jacobians[:half]), lambda result: result[0]),
        state_derivatives(call, dict(jacobians[half:]), lambda result: result[1].ravel()),
    )


def integrate_derivatives(call: KernelCall, outputs: Outputs) -> float:
    """In the tangent space at the result."""
    end = call.expected()
    return state_derivatives(call, outputs, lambda q: call.state.reference.difference(end, q))


def difference_derivatives(call: KernelCall, outputs: Outputs) -> float:
    """Both arguments move along tangents."""
    reference, direction = call.state.reference, call.direction(outputs)

    def difference(h: float) -> Matrix:
        pairs = zip(call.arguments, direction, strict=True)
        return reference.difference(*(reference.integrate(q, h * dq) for q, dq in pairs))

    return along(call, outputs, direction, difference)


def step_derivatives(call: KernelCall, outputs: Outputs) -> float:
    """By the whole state, by the efforts, and by any controls."""
    reference, dt, q_next = call.state.reference, call.arguments[-1], call.expected()[0]
    dx, du, *dc = call.direction(outputs)
    du *= 1e-2 / dt  # The efforts act only for a moment.
    dq, dqd, daux = np.split(dx, [reference.dof, 2 * reference.dof])

    def state(h: float) -> Matrix:
        moved = call.moved([dq, dqd, du, *dc], h)
        q, *rest = moved.expected(reference.with_aux(reference.aux + h * daux))
        return np.concatenate([reference.difference(q_next, q), *rest])

    return along(call, outputs, [dx, du, *dc], state)


def parameter_derivatives(
    call: KernelCall, outputs: Outputs, measure: Callable[[Any], Matrix] = np.asarray
) -> float:
    """The Jacobian of measure(result) by the run-time parameters."""
    state, (direction,) = call.state, call.direction(outputs)
    direction *= parameter_scales(state)

    def changed(h: float) -> Matrix:
        numbers = state.settings["parameters"] + h * direction
        return measure(call.expected(state.reference.with_parameters(numbers)))

    return along(call, outputs, [direction], changed)


def parameter_scales(state: State) -> Matrix:
    """Small parameters get small steps, and zero ones a step that keeps every inertia positive."""
    least = np.diag(state.mass_matrix).min(initial=1e-2)
    return np.asarray(np.abs(state.settings["parameters"]) + least)


def pose_parameter_derivatives(call: KernelCall, outputs: Outputs) -> float:
    """As a rotation in world axes, and a displacement."""
    R = call.expected()[:3, :3]

    def displacement(pose: Matrix) -> Matrix:
        turn = pose[:3, :3] @ R.T
        return np.array([turn[2, 1], turn[0, 2], turn[1, 0], *pose[:3, 3]])

    return parameter_derivatives(call, outputs, displacement)


def along(
    call: KernelCall, jacobians: Outputs, direction: Sequence[Matrix], f: Callable[[float], Matrix]
) -> float:
    """Compares Σ J · direction, which any wrong entry would change, with f′(0) by differences.

    One direction costs a few evaluations, and all would cost that many for each coordinate.
    """
    pairs = list(zip(jacobians.values(), direction, strict=True))
    actual = np.sum([J @ change for J, change in pairs], axis=0)
    scale = np.sum([np.abs(J[0]) @ np.abs(change) for J, change in pairs], axis=0)
    earlier = None
    for step in _STEPS:
        expected = differences.slope(f, step)
        error = call.error(actual, expected, scale)
        has_converged = earlier is not None and call.error(earlier, expected, scale) < error / 10
        if error <= call.tolerance or has_converged:
            return error
        earlier = expected
    raise NoAnswerError("finite differences do not settle")
