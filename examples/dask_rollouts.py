"""Spreads batched rollouts over the processes of a local Dask cluster.

A robot pickles as its model and its settings. Workers that share a cache compile each kernel once,
and a worker on another machine compiles into its own.
"""

import logging
import tempfile

import numpy as np
from dask.distributed import Client, LocalCluster
from spring_arm import model

import kinegen as kg


def final_tips(pushes: np.ndarray, robot: kg.Robot) -> np.ndarray:
    """One batch of rollouts. Only the small result travels back."""
    kg.set_num_threads(1)  # Dask has shared out the cores already.
    run = robot.simulate(robot.neutral(), None, 1.0, 2e-3, loads=[kg.Force("tip", pushes)])
    return robot.marker("tip", run.q[:, -1]).position


if __name__ == "__main__":
    robot = kg.build(model)
    pushes = np.random.default_rng(0).normal(scale=3, size=(1000, 3))
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        parts = client.map(final_tips, np.array_split(pushes, 8), robot=robot)
        tips = np.concatenate(client.gather(parts))
    print(f"{len(tips)} rollouts: the tip scatters by {tips.std(axis=0).round(3)} m")
    is_same = np.allclose(tips, final_tips(pushes, robot), 0, 1e-12)
    print("the same as in this process:", is_same)
    assert is_same and tips.std(axis=0).min() > 1e-3
