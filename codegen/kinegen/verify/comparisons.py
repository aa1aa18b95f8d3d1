"""The ways to compare a kernel's outputs with the reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference import differences
from kinegen.reference.contacts import held_rows
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft.steps import soft_step
from kinegen.verify.states import State
from kinegen_runtime.package.manifest import Kernel

#: Shorter steps are tried if a longer one disagrees, since it may have crossed into another branch.
_STEPS = differences.STEP / np.array([1, 30, 900])
#: A soft constraint's pieces are less than a millimetre long, so its steps are this much shorter.
SOFT_SHARE = 0.1
#: In radians or metres: a step whose new velocity goes this much further in dt is all round-off.
_RUNAWAY = 10

#: Takes the reference, a kernel's variant, its arguments, and `target` and `loads` by name. It
#: gives one output, all in order, or all by name.
Function: TypeAlias = Callable[..., Any]


class NoAnswerError(Exception):
    """The reference cannot say what a kernel should give in some state."""


@dataclass(frozen=True)
class Call:
    """What a kernel was given, and how its outputs are to be measured."""

    state: State
    variant: tuple[int | str, ...]
    arguments: Sequence[Matrix]
    keywords: Mapping[str, Any]
    #: What an error is measured against where a result should vanish.
    least_size: float
    tolerance: float
    rng: np.random.Generator
    kernel: Kernel

    def of(self, function: Function, reference: FlexibleReference | None = None) -> Any:
        reference = reference or self.state.reference
        try:
            return function(reference, *self.variant, *self.arguments, **self.keywords)
        except np.linalg.LinAlgError:
            raise NoAnswerError("the reference has no answer") from None

    def error(self, actual: Matrix, expected: Matrix, scale: Matrix | float = 0.0) -> float:
        if not np.isfinite(expected).all():
            raise NoAnswerError("a formula is undefined")
        size = max(np.max(np.abs(expected), initial=self.least_size), np.max(scale, initial=0.0))
        error = float(np.max(np.abs(actual - expected), initial=0.0) / size)
        return np.inf if np.isnan(error) else error


#: By name. Each has a leading dimension: a row for the single call, and one for each lane.
Outputs: TypeAlias = Mapping[str, Matrix]
#: Gives the worst error, relative to the size of the results.
Comparison: TypeAlias = Callable[[Call, Outputs], float]


def values(function: Function) -> Comparison:
    """Entry by entry."""

    def compare(call: Call, outputs: Outputs) -> float:
        expected = call.of(function)
        if isinstance(expected, dict):
            expected = tuple(expected[name] for name in outputs)
        parts = expected if isinstance(expected, tuple) else (expected,)
        return max(
            call.error(actual, np.reshape(part, actual.shape[1:]))
            for actual, part in zip(outputs.values(), parts, strict=True)
        )

    return compare


def unless_diverged(compare: Comparison) -> Comparison:
    """For a soft step. Runge-Kutta's stages can run away from shapes deep in one another."""

    def checked(call: Call, outputs: Outputs) -> float:
        error = compare(call, outputs)
        if error > call.tolerance:
            _, qd, _, _, dt = inputs = call.arguments[:5]
            change = replace(call, arguments=inputs).of(soft_step)[1] - qd
            if np.abs(change * dt).max() > _RUNAWAY:
                raise NoAnswerError("the step diverges")
        return error

    return checked


def whole_body_terms(call: Call, outputs: Outputs) -> float:
    """A drift is measured against the terms that it sums, which cancel for a free body."""
    expected, speed = call.of(FlexibleReference.whole_body_terms), np.abs(call.state.qd)
    matrices = {"drifts": "jacobians", "centroidal_drift": "centroidal_momentum_matrix"}
    scales = {
        drift: np.abs(expected[matrix]) * speed.max(initial=0.0) ** 2
        for drift, matrix in matrices.items()
    }
    return max(
        call.error(actual, np.reshape(expected[name], actual.shape[1:]), scales.get(name, 0.0))
        for name, actual in outputs.items()
    )


def needed_efforts(call: Call, outputs: Outputs) -> float:
    """Accelerations by the efforts that they need, which leaves out the condition number of M."""
    (q, qd, forces), (qdd,), M = call.arguments, outputs.values(), call.state.mass_matrix
    bias = call.state.reference.inverse_dynamics(q, qd, 0 * qd, **call.keywords)
    return call.error(qdd @ M, forces - bias, np.abs(qdd[0]) @ np.abs(M))


def state_derivatives(function: Function) -> Comparison:
    """Matrices by the configuration and by each later argument."""

    def compare(call: Call, outputs: Outputs) -> float:
        direction = _direction(call, outputs)
        return along(call, outputs, direction, lambda h: _moved(call, direction, h).of(function))

    return compare


def with_contacts(compare: Comparison, place: int) -> Comparison:
    """For a kernel whose argument at this place says which contacts are active."""

    def checked(call: Call, outputs: Outputs) -> float:
        rows = held_rows(call.state.reference, call.arguments[0], call.arguments[place])
        if rows.is_nearly_singular:
            raise NoAnswerError("the contacts are nearly dependent")
        return compare(call, outputs)

    return checked


def contact_derivatives(function: Function) -> Comparison:
    """Those of a motion and then of its wrenches, by the first few arguments."""

    def compare(call: Call, outputs: Outputs) -> float:
        count, named, errors = len(outputs) // 2, list(outputs.items()), []
        moving, held = replace(call, arguments=call.arguments[:count]), call.arguments[count:]
        for part in 0, 1:

            def result(*arguments: Any, part: int = part, **keywords: Any) -> Matrix:
                return np.ravel(function(*arguments, *held, **keywords)[part])

            own = named[part * count :][:count]
            matrices = {name: x.reshape(len(x), -1, x.shape[-1]) for name, x in own}
            errors.append(state_derivatives(result)(moving, matrices))
        return max(errors)

    return compare


def integrate_derivatives(call: Call, outputs: Outputs) -> float:
    """A change of the result is measured from where it was."""
    end = call.of(FlexibleReference.integrate)

    def change(reference: FlexibleReference, q: Matrix, dq: Matrix) -> Matrix:
        return reference.difference(end, reference.integrate(q, dq))

    return state_derivatives(change)(call, outputs)


def difference_derivatives(call: Call, outputs: Outputs) -> float:
    """Both arguments move along tangents."""
    reference, direction = call.state.reference, _direction(call, outputs)

    def difference(h: float) -> Matrix:
        pairs = zip(call.arguments, direction, strict=True)
        return reference.difference(*(reference.integrate(q, h * dq) for q, dq in pairs))

    return along(call, outputs, direction, difference)


def step_derivatives(call: Call, outputs: Outputs) -> float:
    """A and B, by the whole state and by the efforts."""
    reference, dt = call.state.reference, call.arguments[-1]
    dx, du = _direction(call, outputs)
    du *= 1e-2 / dt  # The efforts act only for a moment.
    dq, dqd, daux = np.split(dx, [reference.dof, 2 * reference.dof])
    q_next = call.of(FlexibleReference.step)[0]

    def state(h: float) -> Matrix:
        moved = _moved(call, [dq, dqd, du, 0 * dt], h)
        q, *rest = moved.of(FlexibleReference.step, reference.with_aux(reference.aux + h * daux))
        return np.concatenate([reference.difference(q_next, q), *rest])

    return along(call, outputs, [dx, du], state)


def soft_step_derivatives(call: Call, outputs: Outputs) -> float:
    """The same with soft constraints, and by the controls too."""
    reference, dt = call.state.reference, call.arguments[-1]
    dx, du, dc = (SOFT_SHARE * change for change in _direction(call, outputs))
    du *= 1e-2 / dt
    q_next = call.of(soft_step)[0]

    def state(h: float) -> Matrix:
        q, qd, _ = _moved(call, [*np.split(dx, 2), du, dc, 0 * dt], h).of(soft_step)
        return np.append(reference.difference(q_next, q), qd)

    return along(call, outputs, [dx, du, dc], state)


def parameter_derivatives(function: Function) -> Comparison:
    """One matrix, by the run-time parameters."""

    def compare(call: Call, outputs: Outputs) -> float:
        numbers, (direction,) = call.state.settings["parameters"], _direction(call, outputs)
        # Small parameters get small steps, and zero ones a step that no inertia is upset by.
        direction *= np.abs(numbers) + np.diag(call.state.mass_matrix).min(initial=1e-2)
        changed = call.state.reference.with_parameters
        return along(
            call,
            outputs,
            [direction],
            lambda h: call.of(function, changed(numbers + h * direction)),
        )

    return compare


def pose_parameter_derivatives(call: Call, outputs: Outputs) -> float:
    """As a rotation in world axes, and a displacement."""
    R = call.of(FlexibleReference.forward_kinematics)[:3, :3]

    def displacement(reference: FlexibleReference, q: Matrix, target: str) -> Matrix:
        pose = reference.forward_kinematics(q, target)
        turn = pose[:3, :3] @ R.T
        return np.array([turn[2, 1], turn[0, 2], turn[1, 0], *pose[:3, 3]])

    return parameter_derivatives(displacement)(call, outputs)


def _direction(call: Call, outputs: Outputs) -> list[Matrix]:
    return [call.rng.normal(size=(matrices.shape[-1],)) for matrices in outputs.values()]


def _moved(call: Call, direction: Sequence[Matrix], h: float) -> Call:
    (q, *rest), (dq, *changes) = call.arguments, direction
    moved = [x + h * change for x, change in zip(rest, changes, strict=True)]
    return replace(call, arguments=[call.state.reference.integrate(q, h * dq), *moved])


def along(
    call: Call, outputs: Outputs, direction: Sequence[Matrix], function: Callable[[float], Matrix]
) -> float:
    """Matrices times a random direction, which any wrong entry would change, against differences.

    One direction costs a few evaluations, and all would cost that many for each coordinate.
    """
    pairs = list(zip(outputs.values(), direction, strict=True))
    actual = np.sum([matrices @ change for matrices, change in pairs], axis=0)
    scale = np.sum([np.abs(matrices[0]) @ np.abs(change) for matrices, change in pairs], axis=0)
    error_of = partial(call.error, scale=scale)
    earlier = None
    for step in _STEPS:
        expected = differences.slope(function, step)
        error = error_of(actual, expected)
        is_settled = earlier is not None and error_of(earlier, expected) < error / 10
        if error <= call.tolerance or is_settled:
            return error
        earlier = expected
    raise NoAnswerError("finite differences do not settle")
