"""The forces of a run, as arrows."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime import Robot, Run
from kinegen_runtime.mechanism import calls

#: The length of the median force's arrow, as a fraction of the robot's size. None is longer than 1.
_MEDIAN_LENGTH = 0.3


def arrows(robot: Robot, run: Run, size: float) -> Matrix | None:
    """Their tails and heads, as (times, rollouts, arrows, 2, 3). None if the run has no forces."""
    points, forces, q = [], [], run.q.swapaxes(0, 1)  # Parameters broadcast over the last axis.
    for link in robot.link_names:
        if (force := _recorded(run, link, "ContactForce")) is not None:
            point = robot.forward_kinematics(q, link).translation
            if (torque := _recorded(run, link, "ContactTorque")) is not None:
                # Move to the force's line of action.
                squares = (force**2).sum(axis=-1, keepdims=True)
                point = point + np.cross(force, torque) / np.where(squares > 0, squares, 1)
            points.append(point)
            forces.append(force)
    for item in calls.manifest(robot).items:
        if (reaction := _recorded(run, item.name, "Reaction")) is not None:
            points.append(robot.marker(item.ends[1], q).position)
            forces.append(reaction[..., 3:])
    if not forces:
        return None
    tails, vectors = np.stack(points, axis=2), np.stack(forces, axis=2)
    newtons = np.linalg.norm(vectors, axis=-1, keepdims=True)
    median = np.median(newtons[newtons > 0]) if newtons.any() else 1.0
    heads = tails + size * vectors / np.maximum(median / _MEDIAN_LENGTH, newtons)
    return np.stack([tails, heads], axis=-2)


def _recorded(run: Run, subject: str, quantity: str) -> Matrix | None:
    """A sensor's values by its default name, with the quantity in any of its spellings."""
    for name, values in run.sensors.items():
        own_subject, _, own_quantity = name.rpartition(".")
        if own_subject == subject and own_quantity.replace("_", "").lower() == quantity.lower():
            return np.asarray(np.nan_to_num(values), dtype=float).swapaxes(0, 1)
    return None
