"""A step of rollouts in scenes where moving bodies touch, against MuJoCo's `rollout`.

MuJoCo's Newton solver runs to its default tolerance, from a warm start, and computes no sensors.
Each rollout has its own controls and starting velocity, so that lanes do not share their contacts.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from unittest.mock import patch

import mujoco
import numpy as np
from mujoco import rollout

import kinegen as kg
import timing
from builds import watched
from kinegen_runtime.package.machine import cpu_features
from support.mujoco_models import from_mujoco
from support.scenes import HOLD, NAMED, Scene
from timing import Result, interleaved, row, statement

ROLLOUTS, STEPS = 64, 500
#: The standard deviation of the starting velocities, in m/s or rad/s.
SPEED = 0.02
#: A single rollout's time is the mean over this many, one after another.
SINGLES = 8
#: The ratios to reach, in general and for the pile.
TARGETS = {"64 rollouts": (4, 2), "with AVX2": (2, 1), "one rollout": (1.2, 1)}

_COLD_BUILD = """
import time
import kinegen as kg
from support.scenes import NAMED
scene, began = NAMED[{name!r}](), time.perf_counter()
robot = kg.build(kg.Model.from_mjcf(scene.m))
robot.simulate([robot.neutral()] * 64, None, robot.timestep)
print(time.perf_counter() - began)
"""


class Rollouts:
    """The same rollouts for each contender. Ours give velocities, and MuJoCo's whole states."""

    def __init__(self, scene: Scene) -> None:
        self.m, rng, d = scene.m, np.random.default_rng(0), scene.start()
        self.m.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        self.m.opt.iterations, self.m.opt.ls_iterations = 100, 50  # Files for GPUs stop it early.
        self.model = kg.Model.from_mjcf(self.m)
        self.m.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        self.controls = scene.controls(rng, (ROLLOUTS, STEPS // HOLD))
        qpos = np.tile(d.qpos, (ROLLOUTS, 1))
        qvel = d.qvel + SPEED * rng.standard_normal((ROLLOUTS, self.m.nv))
        self.states = np.c_[np.zeros(ROLLOUTS), qpos, qvel]
        self.q, self.qd = from_mujoco(self.m, qpos, qvel)
        self.controls_by_step = np.repeat(self.controls, HOLD, axis=1)
        self.data = [mujoco.MjData(self.m) for _ in range(2)]

    def ours(self, robot: kg.Robot, rows: slice | int = np.s_[:]) -> np.ndarray:
        duration = STEPS * self.m.opt.timestep
        options = {"controls": self.controls[rows], "hold": HOLD} if self.m.nu else {}
        return robot.simulate(self.q[rows], self.qd[rows], duration, **options).qd[..., 1:, :]

    def theirs(self, pool: rollout.Rollout, rows: slice | int = np.s_[:]) -> np.ndarray:
        data, controls = self.data[: max(1, pool.nthread)], self.controls_by_step[rows]
        return pool.rollout(self.m, data, self.states[rows], controls, nstep=STEPS)[0]

    def check(self, robots: Mapping[str, kg.Robot], pool: rollout.Rollout) -> None:
        """Contact is chaotic, so this compares the median rollout after two periods of control."""
        state = self.theirs(pool)[:, 2 * HOLD]
        _, expected = from_mujoco(self.m, *np.split(state[:, 1:], [self.m.nq], axis=1))
        for case, robot in robots.items():
            error = np.median(abs(self.ours(robot)[:, 2 * HOLD] - expected).max(axis=1))
            assert error < (1e-2 if robot.dtype == np.float32 else 1e-3), (case, error)


def results() -> Iterator[Result]:
    for name, scene in NAMED.items():
        for case, times in _measure(Rollouts(scene())):
            yield Result(name, case, times, TARGETS.get(case, (None, None))[name == "pile"])


def _measure(job: Rollouts) -> Iterator[tuple[str, dict[str, float]]]:
    robots = {"64 rollouts": (robot := kg.build(job.model))}
    if "AVX512F" in cpu_features():
        with patch.dict(os.environ, KINEGEN_CFLAGS="-mno-avx512f"):
            robots["with AVX2"] = kg.build(job.model)
    robots["float32"] = kg.build(job.model, float32=True)

    kg.set_num_threads(1)
    with rollout.Rollout(nthread=0) as pool:
        job.check(robots, pool)
        ours = {case: lambda r=r: job.ours(r) for case, r in robots.items()}
        times = _per_step(ROLLOUTS, **ours, MuJoCo=lambda: job.theirs(pool))
        for case in robots:
            yield case, {"kinegen": times[case], "MuJoCo": times["MuJoCo"]}
        singles = {
            "kinegen": lambda: [job.ours(robot, i) for i in range(SINGLES)],
            "MuJoCo": lambda: [job.theirs(pool, i) for i in range(SINGLES)],
        }
        yield "one rollout", _per_step(SINGLES, **singles)

    kg.set_num_threads(2)
    with rollout.Rollout(nthread=2) as pool:
        both = {"kinegen": lambda: job.ours(robot), "MuJoCo": lambda: job.theirs(pool)}
        yield "2 threads", _per_step(ROLLOUTS, **both)


def _per_step(rollouts: int, **contenders: Callable[[], object]) -> dict[str, float]:
    times = interleaved({name: statement("f()", f=f) for name, f in contenders.items()}, rounds=3)
    return {name: time / (rollouts * STEPS) for name, time in times.items()}


def table(results: list[Result]) -> Iterator[str]:
    """A row for each scene."""
    cases = list(dict.fromkeys(result.case for result in results))
    yield row("scene", "MuJoCo, µs", "kinegen, µs", *cases, "build, s", "GB")
    yield "|---|" + "--:|" * (len(cases) + 4)
    for name, (first, *rest) in groupby(results, lambda result: result.robot):
        times = (f"{first.times[who] * 1e6:.1f}" for who in ("MuJoCo", "kinegen"))
        yield row(name, *times, *(each.printed_ratio for each in (first, *rest)), *_build(name))


def _build(name: str) -> tuple[str, str]:
    """The seconds to the first step with an empty cache, and the memory with two compilers."""
    if timing.is_rehearsal:
        return "", ""
    with tempfile.TemporaryDirectory() as cache:
        _, gigabytes, seconds = watched(_COLD_BUILD.format(name=name), cache)
    return f"{float(seconds):.0f}", f"{gigabytes:.2f}"
