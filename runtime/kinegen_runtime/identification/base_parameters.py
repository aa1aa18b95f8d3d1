"""Finds the combinations of parameters that the efforts depend on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kinegen_runtime.identification.regressor import Regressor
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import INERTIAL
from kinegen_runtime.package.coordinates import Array

#: A column is independent if its part orthogonal to the others has this scaled RMS at some joint.
#: An angle that is off by ε radians gives about ε, and 3.14 is off by 0.0016.
DISTINCT = 1e-2
#: In the same measure, this is round-off.
_EXACT = 1e-9
#: A revolute joint regroups these into the parent's, so they are the last to lead a combination.
_REGROUPED = ("m", "mz", "Iyy")


@dataclass(frozen=True, eq=False, repr=False)
class BaseParameters:
    """The fewest combinations of parameters that decide the efforts.

    With Y the regressor and p all its parameters, Y @ p == Y[..., columns] @ (matrix @ p), but
    for what acts only through the rounding of an angle.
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


@dataclass(frozen=True, eq=False)
class Reduction:
    """A regressor's base parameters, with all that a fit needs to explain the efforts exactly."""

    base: BaseParameters
    #: Takes the regressor to columns without units: one for each base parameter, and then one for
    #: each faint effect that they leave out.
    transform: Array
    #: What each base parameter is multiplied by to lose its unit.
    units: Array


def reduce(regressor: Regressor, links: Iterable[str] | None) -> Reduction:
    calls.require_one_model(regressor.robot, "identification")
    calls.require_float64(regressor.robot, "identification")
    names, wanted = regressor.names, regressor.columns_of(links)
    by_joint, units = regressor.in_random_states()
    if links is None:
        inertial = len(regressor.robot.inertial_parameters)
        wanted.sort(key=lambda i: i < inertial and INERTIAL[i % 10] in _REGROUPED)
    distinct, faint = _independent(by_joint, wanted)
    Y = by_joint.reshape(len(by_joint) * by_joint.shape[1], len(names))

    # Every column is exactly a sum of the distinct and the faint ones.
    exact = np.zeros((len(distinct) + len(faint), len(names)))
    exact[:, wanted] = _coefficients(Y[:, distinct + faint], Y[:, wanted])
    # Each faint one is nearly a sum of distinct ones, and counts with those.
    nearly = np.zeros((len(distinct), len(faint)))
    for k, column in enumerate(faint):
        sizeable = np.abs(_coefficients(Y[:, distinct], Y[:, column])) * _sizes(by_joint)[distinct]
        (chosen,) = np.nonzero(sizeable > DISTINCT / 10)
        nearly[chosen, k] = _coefficients(Y[:, distinct][:, chosen], Y[:, column])
    combined = exact[: len(distinct)] + nearly @ exact[len(distinct) :]
    combined[np.abs(combined) < _EXACT] = 0

    matrix = combined * units / units[distinct, None]
    written = [_written(row, own, names) for row, own in zip(matrix, distinct, strict=True)]
    base = BaseParameters(written, distinct, matrix, matrix @ regressor.values)
    select = np.diag(1 / units)
    transform = np.hstack([select[:, distinct], select[:, faint] - select[:, distinct] @ nearly])
    return Reduction(base, transform, units[distinct])


def _independent(by_joint: Array, order: list[int]) -> tuple[list[int], list[int]]:
    """The columns that are distinct from those before them, and more that complete their span."""
    rest, distinct, faint = by_joint.copy(), [], []

    def take(column: int) -> None:
        unit = rest[..., column] / np.linalg.norm(rest[..., column])
        rest[...] -= np.multiply.outer(unit, np.tensordot(unit, rest))

    for column in order:
        if _sizes(rest[..., column]) > DISTINCT:
            distinct.append(column)
            take(column)
    # The largest go first, so that no column is a large multiple of a fainter one.
    while order and (sizes := _sizes(rest)[order]).max() > _EXACT:
        faint.append(order[sizes.argmax()])
        take(faint[-1])
    return sorted(distinct), faint


def _sizes(by_joint: Array) -> Array:
    """Each column's root mean square at the joint where it is largest."""
    return np.asarray(np.sqrt(np.mean(by_joint**2, axis=0)).max(axis=0, initial=0.0))


def _coefficients(columns: Array, sums: Array) -> Array:
    return np.asarray(np.linalg.lstsq(columns, sums, rcond=np.finfo(float).eps)[0], dtype=float)


def _written(row: Array, own: int, names: list[str]) -> str:
    text = names[own]
    for i in np.flatnonzero(row):
        if i != own:
            size = f"{abs(row[i]):.4g} "
            text += f" {'-' if row[i] < 0 else '+'} {size if size != '1 ' else ''}{names[i]}"
    return text
