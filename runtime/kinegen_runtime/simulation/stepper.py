"""The interface of steppers, their errors, and the checks of what a user's function returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.arrays import finite_copy
from kinegen_runtime.native.batch import Batch
from kinegen_runtime.native.load_buffer import LoadBuffer, leading_shapes
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.own_step import DIVERGED

#: Gives the efforts from (t, q, qd).
Controller: TypeAlias = Callable[[float, Array, Array], ArrayLike]
#: Gives the loads from (t, q, qd).
LoadFunction: TypeAlias = Callable[[float, Array, Array], Loads]
#: q, qd and aux, under the names that the step's kernel gives them.
State: TypeAlias = Mapping[str, Array]
#: A step's other inputs: forces, controls, dt, and the time at its start. Each is (..., steps, n).
Inputs: TypeAlias = Mapping[str, Array]
#: For each rollout, the step at which it failed, or -1.
FailedSteps: TypeAlias = NDArray[np.intp]


class Stepper(Protocol):
    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        """Take a step from each of the times, and write the states after them to `ends`, which are
        (..., steps, n). The next call must continue from the last of those.
        """


def stopped(time: float, cause: SolverError | None = None, where: str = "") -> SolverError:
    """The error of a simulation that cannot go on. Without a cause, it has diverged."""
    if cause is None or cause.status == Status.OVERFLOW:
        problem = f"diverged at t = {time:g} s. Try a smaller dt"
    else:
        problem = f"stopped at t = {time:g} s: {cause}. If it diverged, try a smaller dt"
    residual = cause.residual if cause else None
    error = SolverError(f"{where}the simulation {problem}", residual, float(time))
    error.status = cause.status if cause else Status.OVERFLOW.value
    return error


def failure(batch: Batch, time: float) -> SolverError:
    """Why a kernel failed within a step. If it refused an input, that state has diverged."""
    cause = batch.cause()
    solver_error = cause if isinstance(cause, SolverError) else None
    return stopped(time, solver_error, row_label(batch.failed_row))


def refuse_diverged(time: float, state: State) -> None:
    for part in state.values():
        if len(beyond := np.argwhere(~(np.abs(part) < DIVERGED))):
            raise stopped(time, None, row_label(beyond[0][:-1]))


def checked_efforts(
    time: float, given: ArrayLike, shape: tuple[int, ...], name: str = "forces"
) -> Array:
    """What a controller returned, as an array that broadcasts to a shape."""
    try:
        efforts = finite_copy(given, name, shape[-1])
        if efforts.shape != shape and np.broadcast_shapes(efforts.shape, shape) != shape:
            wanted = "qd has" if name == "forces" else "the run needs"
            raise ValueError(f"{name} have shape {efforts.shape}, but {wanted} {shape}")
    except (TypeError, ValueError) as error:
        raise _in_answer(time, error) from None
    return efforts


def checked_loads(
    time: float, given: Loads, robot: Description, lead: tuple[int, ...]
) -> LoadBuffer:
    """What a function returned, as a copy whose rows broadcast to those of the batch."""
    try:
        loads = calls.copy_of_loads(robot, given)
        for shape in leading_shapes(loads):
            if np.broadcast_shapes(shape, lead) != lead:
                raise ValueError(f"a load has rows of shape {shape}, but the states have {lead}")
    except (TypeError, ValueError) as error:
        raise _in_answer(time, error) from None
    return loads


def _in_answer(time: float, error: Exception) -> Exception:
    return type(error)(f"at t = {time:g} s, in what the function returned: {error}")
