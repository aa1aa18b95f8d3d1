"""The forces of a run, as arrows."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime import Robot, Run
from kinegen_runtime.mechanism import calls

#: This share of the forces get arrows shorter than half the robot. Impacts would dwarf the rest.
_USUAL = 0.9


def arrows(robot: Robot, run: Run, size: float) -> Matrix | None:
    """Their tails and heads, as (rollouts, times, arrows, 2, 3). None if the run has no forces."""
    points, forces = [], []
    for item in calls.manifest(robot).items:
        if (reaction := run.sensors.get(f"{item.name}.Reaction")) is not None:
            points.append(robot.marker(item.ends[1], run.q).position[:, :, None])
            forces.append(reaction[:, :, None, 3:])
    if not forces:
        return None
    tails, vectors = np.concatenate(points, axis=2), np.concatenate(forces, axis=2)
    newtons = np.linalg.norm(vectors, axis=-1, keepdims=True)
    usual = np.quantile(newtons[newtons > 0], _USUAL) if newtons.any() else 1.0
    heads = tails + size * vectors / np.maximum(2 * usual, newtons)
    return np.stack([tails, heads], axis=-2)
