"""A step of rollouts with contact, against MuJoCo's `rollout` and `batch` on as many threads.

The robots stumble: their servos' targets are redrawn at 50 Hz. MuJoCo's Newton solver runs to its
default tolerance, from a warm start, and computes no sensors.
"""

from __future__ import annotations

from collections.abc import Iterator

import mujoco
import numpy as np
from mujoco import rollout
from mujoco.batch import Batch

import kinegen as kg
from support.mujoco_models import from_mujoco, mujoco_model
from support.mujoco_steps import PERIOD, random_controls, start, trajectories
from support.peers import assert_close
from timing import THREADS, Result, interleaved, statement

DURATION = 0.5
#: Rollouts, threads and whether in float32.
CASES = [(64, 1, False), (64, 2, False), (1, 1, False), (64, 1, True)]
TARGETS = {"go1": 8, "g1": 5}


def results() -> Iterator[Result]:
    for name in TARGETS:
        m = mujoco_model(name)
        m.opt.iterations, m.opt.ls_iterations = 100, 50  # The files stop it early, for a GPU.
        model = kg.Model.from_mjcf(m)
        for count, threads, float32 in CASES:
            times = measure(kg.build(model, float32=float32), m, name, count, threads)
            case = f"{count} rollouts, {THREADS[threads]}" if count > 1 else "one rollout"
            target = None if float32 else TARGETS[name] if count > 1 else 2
            yield Result(name.title(), case + ", float32" * float32, times, target)
        if name == "go1":
            yield Result("Go1", "derivatives of a step", derivatives(m, name))
            m.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
            times = measure(kg.build(kg.Model.from_mjcf(m)), m, name, 64, 1)
            yield Result("Go1", "64 rollouts, 1 thread, elliptic cones", times)


def derivatives(m: mujoco.MjModel, name: str) -> dict:
    """By the state and the controls, against MuJoCo's forward differences."""
    robot = kg.build(kg.Model.from_mjcf(m))
    steps, d = trajectories(m, name, count=1, steps=50), mujoco.MjData(m)
    d.qpos, d.qvel, d.ctrl = steps.qpos[-1], steps.qvel[-1], steps.controls[-1]
    state, controls = from_mujoco(m, d.qpos, d.qvel), steps.controls[-1]
    A, B = np.empty((2 * m.nv, 2 * m.nv)), np.empty((2 * m.nv, m.nu))
    mujoco.mj_forward(m, d)
    d.qacc_warmstart = d.qacc

    def ours() -> tuple[np.ndarray, np.ndarray]:
        return robot.step_derivatives(
            *state, None, m.opt.timestep, controls=controls, by="controls"
        )

    def theirs() -> None:
        mujoco.mjd_transitionFD(m, d, 1e-6, False, A, B, None, None)

    theirs()
    joints = np.s_[m.nv + 6 :]  # The base's coordinates are in other axes.
    assert_close(ours()[0][joints, joints], A[joints, joints], 1e-3)
    assert_close(ours()[1][joints], B[joints], 1e-3)
    return interleaved({"kinegen": statement("f()", f=ours), "MuJoCo": statement("f()", f=theirs)})


def measure(robot: kg.Robot, m: mujoco.MjModel, name: str, count: int, threads: int) -> dict:
    hold, periods = round(PERIOD / m.opt.timestep), round(DURATION / PERIOD)
    controls = random_controls(m, name, np.random.default_rng(0), (count, periods))
    d, by_step = start(m, name), np.repeat(controls, hold, axis=1)
    q, qd = from_mujoco(m, d.qpos, d.qvel)
    state = np.tile([0, *d.qpos, *d.qvel], (count, 1))
    data, batch = [mujoco.MjData(m) for _ in range(threads)], Batch(m, count, nthread=threads)
    qpos, qvel, ctrl = map(batch.bind, ("qpos", "qvel", "ctrl"))
    kg.set_num_threads(threads)

    def ours() -> np.ndarray:
        return robot.simulate(q, qd, DURATION, controls=controls, hold=hold).q

    def batched(periods: int = periods) -> np.ndarray:
        qpos[:], qvel[:] = d.qpos, d.qvel
        for k in range(periods):
            ctrl[:] = controls[:, k]
            batch.step(nstep=hold)
        return qpos

    with rollout.Rollout(nthread=threads if threads > 1 else 0) as pool:

        def rolled() -> np.ndarray:
            return pool.rollout(m, data, state, by_step)[0]

        # Stumbling is chaotic, so they are compared after a tenth of a second.
        early, tolerance = ours()[:, 5 * hold, 7:], 1e-2 if robot.dtype == np.float32 else 1e-5
        assert_close(rolled()[:, 5 * hold - 1, 8 : 1 + m.nq], early, tolerance)
        assert_close(batched(5)[:, 7:], early, tolerance)
        contenders = {"kinegen": ours, "rollout": rolled, "batch": batched}
        times = interleaved({k: statement("f()", f=f) for k, f in contenders.items()}, 7, 0.05)
    return {k: time / (count * periods * hold) for k, time in times.items()}
