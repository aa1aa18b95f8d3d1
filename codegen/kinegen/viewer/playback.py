"""A run as the viewer plays it: its rollouts side by side, and its forces as arrows."""

from __future__ import annotations

import math
import os
import warnings
from itertools import zip_longest

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime import Robot, Run
from kinegen_runtime.mechanism import calls

#: A browser draws this many robots smoothly.
MOST_ROLLOUTS = 16
#: The length of the median force's arrow, as a fraction of the robot's size. None is longer than 1.
_MEDIAN_LENGTH = 0.3


def checked_run(run: Run | str | os.PathLike[str]) -> Run:
    """The run as a batch with one leading dimension, of at most `MOST_ROLLOUTS`."""
    if isinstance(run, str | os.PathLike):
        run = Run.load(run)
    if not isinstance(run, Run):
        raise TypeError(f"run must be a Run or the path of a saved one, not {type(run).__name__}")
    lead = run.q.shape[:-2]
    if not (count := math.prod(lead)):
        raise ValueError("the run is a batch without rollouts")
    if count > MOST_ROLLOUTS:
        warnings.warn(
            f"the viewer shows the first {MOST_ROLLOUTS} of {count} rollouts. "
            "Index the run to choose others, as in run[16:32]",
            stacklevel=4,
        )

    def flattened(values: Matrix) -> Matrix:
        return values.reshape(count, *values.shape[len(lead) :])[:MOST_ROLLOUTS]

    sensors = {name: flattened(values) for name, values in run.sensors.items()}
    # A rollout that diverged stays where it last was.
    q = flattened(run.q)
    latest = np.maximum.accumulate(np.isfinite(q).all(axis=-1) * np.arange(len(run.t)), axis=1)
    q = np.take_along_axis(q, latest[..., None], axis=1)
    model = run.model and run.model.indexed(lead, flattened)
    return Run(run.t, q, flattened(run.qd), flattened(run.aux), sensors, run.labels, model)


def robot_of(run: Run, robot: Robot, fingerprint: str) -> Robot:
    """The robot with the parameters of each rollout. Refuses the run of another model."""
    for ours, theirs in zip_longest(calls.labels(robot)["q"], run.labels["q"]):
        if ours != theirs:
            raise ValueError(
                f'the run has the coordinate {theirs!r} where robot "{robot.name}" has {ours!r}. '
                "Give the model that made it, with the same floating_base, joint_order and lock"
            )
    return run.model.applied_to(robot, fingerprint) if run.model else robot


def side_by_side(count: int, pitch: Matrix) -> Matrix:
    """The places of some robots, in rows along y that follow one another along -x."""
    rows, columns = np.divmod(np.arange(count), math.ceil(math.sqrt(count)))
    return np.asarray(pitch * np.column_stack([-rows, columns, 0 * rows]))


def arrows(robot: Robot, run: Run, size: float) -> Matrix | None:
    """Their tails and heads, as (times, rollouts, arrows, 2, 3). None if the run has no forces."""
    points, forces, q = [], [], run.q.swapaxes(0, 1)
    robot = calls.with_rank(robot, 2)  # Its parameters belong to the last axis.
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
