"""A run as the viewer plays it."""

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
