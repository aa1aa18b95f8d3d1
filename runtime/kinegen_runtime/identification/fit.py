"""The least-squares fit of base parameters to a logged motion."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.identification.base_parameters import DISTINCT, BaseParameters, reduce
from kinegen_runtime.identification.regressor import Regressor
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.package.coordinates import Array

#: A singular value of the regressor below this fraction of the largest is not excited at all.
_UNEXCITED = 1e-7
#: A weakly excited value is undecided if its standard error exceeds this fraction of ‖values‖.
_UNCERTAIN = 1e-2
#: Unless the log shows it to differ from the model's by this many standard errors.
_SIGNIFICANT = 5.0
#: Each joint's noise is taken to be at least this fraction of the noisiest joint's.
_QUIETEST = 1e-2


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Estimates of base parameters. What the motion does not decide keeps the model's value."""

    base: BaseParameters
    values: Array
    #: For noise that is independent between samples. Infinite for what was not excited.
    standard_errors: Array
    covariance: Array
    #: The logged efforts less the fitted ones, and their root mean square by coordinate.
    residuals: Array
    rms: Array

    @property
    def unexcited(self) -> list[str]:
        """The base parameters that the motion does not decide."""
        return [self.base.names[i] for i in np.flatnonzero(np.isinf(self.standard_errors))]

    def __repr__(self) -> str:
        lines = [f"{'estimate':>12}  {'std. error':>11}  {'model':>12}  parameter"]
        for name, x, error, model in zip(
            self.base.names, self.values, self.standard_errors, self.base.values, strict=True
        ):
            spread = "not excited" if np.isinf(error) else f"{error:.2g}"
            lines.append(f"{x:12.6g}  {spread:>11}  {model:12.6g}  {name}")
        return "\n".join([*lines, f"rms residual: {' '.join(f'{x:.3g}' for x in self.rms)}"])


def identify(
    robot: Mechanics,
    q: ArrayLike,
    qd: ArrayLike,
    qdd: ArrayLike,
    forces: ArrayLike,
    loads: Loads = None,
    *,
    friction: bool = False,
    armature: bool = False,
    offsets: bool = False,
    links: Iterable[str] | None = None,
    time: ArrayLike = 0,
) -> Fit:
    """Fit `base_parameters` to logged rows of motion and efforts, by weighted least squares.

    The `Fit` has the residuals, the uncertainty, and what the motion did not excite.
    """
    regressor = Regressor(robot, friction, armature, offsets)
    if robot.constraint_names:
        raise ValueError(
            f"identify cannot count the constraint {listing(robot.constraint_names)}: the efforts "
            "of a closed chain hide its reactions. Identify its open tree"
        )
    reduction = reduce(regressor, links)
    base, units, scales = reduction.base, reduction.units, regressor.scales
    expected = robot.inverse_dynamics(q, qd, qdd, loads, time=time)
    forces = calls.tangents(robot, "forces", forces)
    if forces.shape != expected.shape or not forces.size:
        raise ValueError(
            f"forces must have a row for each sample, {expected.shape}, not {forces.shape}"
        )
    # Fit the difference from the model, which already explains loads and connectors.
    error = (forces - expected).reshape(-1, len(scales)) * scales
    Y = regressor.matrix(q, qd, qdd) @ reduction.transform * scales[:, None]
    Y = np.broadcast_to(Y, (*forces.shape, Y.shape[-1])).reshape(*error.shape, Y.shape[-1])

    # Joints differ in their noise, so weigh each by its residual in a first fit.
    size = float(np.linalg.norm(base.values * units))
    noise = _rms(error - Y @ _least_squares(Y, error, size)[0])
    noise = np.maximum(noise / noise.max(), _QUIETEST) if noise.any() else np.ones_like(noise)
    change, covariance, is_decided = _least_squares(Y / noise[:, None], error / noise, size)

    residuals, count = (error - Y @ change) / scales, len(base)
    covariance = covariance[:count, :count] / np.outer(units, units)
    return Fit(
        base,
        base.values + change[:count] / units,
        np.where(is_decided[:count], np.sqrt(np.diag(covariance)), np.inf),
        covariance,
        residuals.reshape(forces.shape),
        _rms(residuals),
    )


def _least_squares(Y: Array, b: Array, size: float) -> tuple[Array, Array, Array]:
    """The solution, its covariance, and which of its entries are decided.

    It is zero along directions that the data do not decide. What it could be there is at most the
    parameters' `size`, and counts in the covariance.
    """
    count = Y.shape[-1]
    padded = np.vstack([Y.reshape(b.size, count), np.zeros((count, count))])
    U, excitation, directions = np.linalg.svd(padded, full_matrices=False)
    best = excitation.max(initial=0.0)
    is_excited = excitation > _UNEXCITED * best
    basis, excited = U[: b.size, is_excited], excitation[is_excited]
    explained, spare = b.ravel() @ basis, b.size - len(excited)
    noise = np.linalg.norm(b.ravel() - basis @ explained) / np.sqrt(spare) if spare else np.nan

    amounts, errors = np.zeros(count), np.full(count, np.inf)
    amounts[is_excited], errors[is_excited] = explained / excited, noise / excited
    is_faint = excitation <= DISTINCT * best
    size = max(size, float(np.linalg.norm(amounts[~is_faint]))) or 1.0
    is_noise = (errors > _UNCERTAIN * size) & (np.abs(amounts) < _SIGNIFICANT * errors)
    is_open = is_faint & is_noise
    errors[is_open] = np.minimum(np.hypot(errors, amounts), size)[is_open]
    amounts[is_open] = 0
    spread = directions * errors[:, None]
    uncertainty = np.linalg.norm(spread[is_open], axis=0)
    return amounts @ directions, spread.T @ spread, uncertainty <= _UNCERTAIN * size


def _rms(residuals: Array) -> Array:
    return np.asarray(np.sqrt((residuals**2).mean(axis=0)))
