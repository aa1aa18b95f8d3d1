"""An environment's step: five of the model's steps and its sensors, against `mujoco.batch`.

MuJoCo's Newton solver runs to its default tolerance, from a warm start. Both run on one thread,
and each row has its own controls and starting velocity.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from unittest.mock import patch

import mujoco
import numpy as np
from mujoco.batch import Batch

import kinegen as kg
from kinegen_runtime.package.machine import cpu_features
from support.mujoco_models import from_mujoco
from support.scenes import Scene, census_file, census_scene
from timing import Result, interleaved, row, statement

ROWS, STEPS, CALLS = 256, 5, 20
#: The standard deviation of the starting velocities, in m/s or rad/s.
SPEED = 0.02
#: The most that sensors may add to a call.
SENSOR_COST = 0.15
#: Each scene's file, the spread of its controls, and the ratios to reach.
SCENES = {
    "Go1": (
        "go1/xmls/scene_mjx_feetonly_flat_terrain.xml",
        0.05,
        {"256 rows": 10 if "AVX512F" in cpu_features() else 5, "with AVX2": 5, "one row": 2},
    ),
    "MyoSuite hand": ("hand/myohand_pose.xml", 0.2, {"256 rows": 3}),
}


class Episodes:
    """The same short episodes for each contender. Both give the last velocities and sensors."""

    def __init__(self, scene: Scene, rows: int) -> None:
        self.m, rng, d = scene.m, np.random.default_rng(0), scene.start()
        self.m.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        self.m.opt.iterations, self.m.opt.ls_iterations = 100, 50  # Files for GPUs stop it early.
        self.controls = scene.controls(rng, (CALLS, rows))
        self.batch = Batch(self.m, rows, nthread=1)
        self.batch.qpos, self.batch.act = d.qpos, d.act
        self.batch.qvel = d.qvel + SPEED * rng.standard_normal((rows, self.m.nv))
        self.sensordata, self.start = self.batch.bind("sensordata"), self.batch.state.copy()
        self.state = *from_mujoco(self.m, self.batch.qpos, self.batch.qvel), self.batch.act.copy()

    def ours(self, robot: kg.Robot, calls: int = CALLS) -> tuple[np.ndarray, np.ndarray]:
        q, qd, aux = self.state
        for controls in self.controls[:calls]:
            q, qd, aux, sensordata, _ = robot.advance(q, qd, controls, STEPS, aux)
        return qd, sensordata

    def theirs(self, calls: int = CALLS) -> tuple[np.ndarray, np.ndarray]:
        batch, ctrl = self.batch, self.batch.ctrl
        batch.state[:] = self.start
        for controls in self.controls[:calls]:
            ctrl[:] = controls
            batch.step(nstep=STEPS)
        return batch.qvel, self.sensordata

    def check(self, robot: kg.Robot) -> None:
        """Contact is chaotic, so this compares the median row after two calls."""
        qvel, sensordata = self.theirs(2)
        expected = from_mujoco(self.m, self.batch.qpos, qvel)[1], sensordata
        for found, wanted in zip(self.ours(robot, 2), expected, strict=True):
            errors = (abs(found - wanted) / (1 + abs(wanted))).max(axis=1, initial=0)
            assert np.median(errors) < 1e-3, np.median(errors)
        assert np.isfinite(self.ours(robot)[0]).all()


def results() -> Iterator[Result]:
    kg.set_num_threads(1)
    for name, (file, spread, targets) in SCENES.items():
        for case, times in _measure(file, spread):
            target = 1 / (1 + SENSOR_COST) if case == "sensors" else targets.get(case)
            yield Result(name, case, times, target)


def _measure(file: str, spread: float) -> Iterator[tuple[str, dict[str, float]]]:
    scene = census_scene(file, spread)
    many, one = Episodes(scene, ROWS), Episodes(scene, 1)
    robot = kg.build(model := kg.Model.from_mjcf(scene.m))
    cases = {"256 rows": (many, robot)}
    if "AVX512F" in cpu_features():
        with patch.dict(os.environ, KINEGEN_CFLAGS="-mno-avx512f"):
            cases["with AVX2"] = many, kg.build(model)
    for case, (job, own) in (cases | {"one row": (one, robot)}).items():
        job.check(own)
        yield case, _per_call(job, kinegen=lambda j=job, r=own: j.ours(r), MuJoCo=job.theirs)

    if scene.m.nsensor:
        spec = mujoco.MjSpec.from_file(str(census_file(file)))
        for sensor in spec.sensors:
            spec.delete(sensor)
        blind = kg.build(kg.Model.from_mjcf(spec.compile()))
        both = {"kinegen": lambda: many.ours(robot), "without sensors": lambda: many.ours(blind)}
        yield "sensors", _per_call(many, **both)


def _per_call(job: Episodes, **contenders: Callable[[], object]) -> dict[str, float]:
    """Seconds for each row of a call."""
    times = interleaved({name: statement("f()", f=f) for name, f in contenders.items()}, rounds=5)
    return {name: time / (CALLS * job.batch.nsim) for name, time in times.items()}


def table(results: list[Result]) -> Iterator[str]:
    yield row("scene", "case", "kinegen, µs", "against", "its µs", "ratio")
    yield "|---|---|--:|---|--:|--:|"
    for result in results:
        ((peer, time),) = result.peers.items()
        ours, theirs = (f"{x * 1e6:.1f}" for x in (result.times["kinegen"], time))
        yield row(result.robot, result.case, ours, peer, theirs, result.printed_ratio)
