"""Base parameters, and their least-squares fit to a logged motion."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import suggestion
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import INERTIAL, Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.settings import FRICTION_SPEED

#: A column this near to the span of others depends on them.
_DEPENDENT = 1e-8
#: A direction that a motion excites this much less than its best one is not excited.
_UNEXCITED = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class BaseParameters:
    """The fewest combinations of parameters that decide the efforts.

    With Y the regressor and p all its parameters, Y @ p == Y[..., columns] @ (matrix @ p).
    """

    #: Each combination written out, such as "link2.Ixx - link2.Iyy + 0.1 link3.m".
    names: list[str]
    columns: list[int]
    matrix: Array
    #: The model's values of the combinations.
    values: Array

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return "\n".join(
            f"{x:12.6g}  {name}" for name, x in zip(self.names, self.values, strict=True)
        )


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


class Regression:
    """The columns of a regressor: the links' inertias, then what is asked for of the joints."""

    def __init__(self, robot: Mechanics, friction: bool, armature: bool) -> None:
        self.robot = robot
        asked = {"damping": friction, "friction": friction, "armature": armature}
        kinds = [kind for kind, is_asked in asked.items() if is_asked]
        joints = [joint for joint in calls.manifest(robot).joints if joint.velocity_count == 1]
        self.extras = [(kind, joint) for kind in kinds for joint in joints]

    def matrix(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> Array:
        Y = calls.call(self.robot, "regressor", q, qd, qdd)
        qd, qdd = calls.tangents(self.robot, "qd", qd), calls.tangents(self.robot, "qdd", qdd)
        factors = {"damping": qd, "friction": np.tanh(qd / FRICTION_SPEED), "armature": qdd}
        extra = np.zeros((*Y.shape[:-1], len(self.extras)))
        for column, (kind, joint) in enumerate(self.extras):
            k = self.robot.velocity_slice(joint.name).start
            extra[..., k, column] = factors[kind][..., k]
        return np.concatenate([Y, extra], axis=-1)

    def base(self, links: Iterable[str] | None) -> tuple[BaseParameters, Array]:
        """The base parameters, and the size of each one's column in a random motion."""
        robot, rng = self.robot, np.random.default_rng(0)
        calls.require_one_model(robot, "identification")
        inertial = robot.inertial_parameters
        names = [
            *robot.inertial_parameter_names,
            *(f"{j.name}.{kind}" for kind, j in self.extras),
        ]
        dq, qd, qdd = rng.normal(size=(3, 60, robot.generalized_count))
        Y = self.matrix(robot.integrate(robot.neutral(), dq), qd, qdd).reshape(qd.size, len(names))
        wanted = [*self._columns_of(links), *range(len(inertial), len(names))]
        sizes = np.linalg.norm(Y, axis=0)
        acting = [i for i in wanted if sizes[i] > 1e-3 * _DEPENDENT * sizes.max()]
        # Keep inboard parameters first, and those that a revolute joint hands inboard last.
        is_handed = [
            i < len(inertial) and INERTIAL[i % 10] in ("m", "mz", "Iyy") for i in range(len(names))
        ]
        order = sorted(acting, key=lambda i: links is None and is_handed[i])
        columns = sorted(_independent(Y / np.where(sizes, sizes, 1), order))
        shares = np.linalg.lstsq(Y[:, columns] / sizes[columns], Y[:, acting] / sizes[acting])[0]
        matrix = np.zeros((len(columns), len(names)))
        matrix[:, acting] = (
            shares * (np.abs(shares) > _DEPENDENT) * sizes[acting] / sizes[columns, None]
        )
        values = matrix @ [*inertial, *(getattr(joint, kind) for kind, joint in self.extras)]
        written = [_written(row, own, names) for row, own in zip(matrix, columns, strict=True)]
        return BaseParameters(written, columns, matrix, values), sizes[columns]

    def fit(
        self,
        motion: tuple[ArrayLike, ...],
        forces: ArrayLike,
        loads: Loads,
        links: Iterable[str] | None,
        time: ArrayLike,
    ) -> Fit:
        robot, (q, qd, qdd) = self.robot, motion
        if robot.constraint_names:
            raise ValueError(
                "the efforts of a closed chain hide its reactions: identify its open tree"
            )
        base, sizes = self.base(links)
        # Fit the difference from the model, which already explains loads and connectors.
        expected, forces = (
            robot.inverse_dynamics(q, qd, qdd, loads, time=time),
            calls.tangents(robot, "forces", forces),
        )
        if forces.shape != expected.shape or not forces.size:
            raise ValueError(
                f"forces must have a row for each sample, {expected.shape}, not {forces.shape}"
            )
        error = (forces - expected).reshape(-1, robot.generalized_count)
        Y = self.matrix(q, qd, qdd)[..., base.columns] / sizes
        Y = np.broadcast_to(Y, (*forces.shape, len(base))).reshape(*error.shape, len(base))

        # Joints differ in their noise, so weigh each by its residual in a first fit.
        change, _, undecided = _least_squares(Y, error)
        noise = _rms(error - Y @ change)
        noise = np.maximum(noise, 1e-2 * noise.max()) if noise.any() else np.ones_like(noise)
        change, covariance, _ = _least_squares(
            Y / noise[:, None], error / noise, undecided.shape[0]
        )
        residuals = error - Y @ change
        spare = error.size - len(base) + len(undecided)
        variance = ((residuals / noise) ** 2).sum() / spare if spare > 0 else np.nan
        covariance = covariance * variance / np.outer(sizes, sizes)
        is_decided = np.linalg.norm(undecided, axis=0) < 1e-4
        errors = np.where(is_decided, np.sqrt(np.diag(covariance)), np.inf)
        return Fit(
            base,
            base.values + change / sizes,
            errors,
            covariance,
            residuals.reshape(forces.shape),
            _rms(residuals),
        )

    def _columns_of(self, links: Iterable[str] | None) -> list[int]:
        moving = calls.manifest(self.robot).moving_links
        chosen = moving if links is None else [links] if isinstance(links, str) else list(links)
        for link in chosen:
            if link not in moving:
                raise ValueError(
                    f'"{link}" is not the child of a moving joint; a fixed link counts with the '
                    f"one that carries it.{suggestion(link, moving)}"
                )
        return [10 * n + k for n, link in enumerate(moving) if link in chosen for k in range(10)]


def _independent(Y: Array, order: list[int]) -> list[int]:
    """Each of the unit columns, in order, that is outside the span of those before."""
    basis, kept = np.zeros((len(Y), 0)), []
    for i in order:
        rest = Y[:, i] - basis @ (basis.T @ Y[:, i])
        rest -= basis @ (basis.T @ rest)
        if (size := np.linalg.norm(rest)) > _DEPENDENT:
            basis = np.column_stack([basis, rest / size])
            kept.append(i)
    return kept


def _least_squares(Y: Array, b: Array, lacking: int | None = None) -> tuple[Array, Array, Array]:
    """The least solution, its covariance for unit noise, and the directions left undecided."""
    count = Y.shape[-1]
    padded = np.vstack([Y.reshape(b.size, count), np.zeros((count, count))])
    U, sizes, V = np.linalg.svd(padded, full_matrices=False)
    rank = np.count_nonzero(sizes > _UNEXCITED * sizes[:1]) if lacking is None else count - lacking
    inverse = V[:rank].T / sizes[:rank]
    return inverse @ (U[: b.size, :rank].T @ b.ravel()), inverse @ inverse.T, V[rank:]


def _rms(residuals: Array) -> Array:
    return np.asarray(np.sqrt((residuals**2).mean(axis=0)))


def _written(row: Array, own: int, names: list[str]) -> str:
    text = names[own]
    for i in np.flatnonzero(row):
        if i != own:
            size = f"{abs(row[i]):.4g} "
            text += f" {'-' if row[i] < 0 else '+'} {size if size != '1 ' else ''}{names[i]}"
    return text
