"""Forward dynamics and its gradient under `jax.jit`, against MJX and frax, in float64."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import frax
import jax
import numpy as np
from mujoco import mjx

import kinegen as kg
from rollouts import mujoco_model
from subjects import SUBJECTS, Subject
from support.peers import assert_close
from timing import Result, interleaved, row, statement

ROWS, GRAVITY = 4096, (0, 0, -9.81)  # frax has no other gravity.
#: A larger robot would take MJX minutes to compile.
SUBJECT = SUBJECTS[0]
#: frax's are those that it recommends. Without its own, MJX is hundreds of times slower.
XLA_OPTIONS = {
    "MJX": {"xla_cpu_use_fusion_emitters": False},
    "frax": {
        "xla_cpu_multi_thread_eigen": False,
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    },
}
#: The seconds until the first result, by robot, case and library.
FIRST_CALLS: dict[tuple[str, str], dict[str, float]] = {}


def with_kinegen(subject: Subject) -> Callable[..., Any]:
    robot = kg.build(subject.model)
    robot.set_gravity(GRAVITY)
    return kg.for_jax(robot).forward_dynamics


def with_mjx(subject: Subject) -> Callable[..., Any]:
    model = mujoco_model(subject)
    model.opt.gravity = GRAVITY
    own, data = mjx.put_model(model, impl="jax"), mjx.make_data(model, impl="jax")
    return lambda q, qd, x: mjx.forward(own, data.replace(qpos=q, qvel=qd, qfrc_applied=x)).qacc


def with_frax(subject: Subject) -> Callable[..., Any]:
    robot = frax.Robot(str(subject.path), joint_ordering=subject.robot.joint_names)
    return lambda q, qd, x: robot.forward_dynamics(q, qd, x, None)


def compared(subject: Subject) -> Iterator[Result]:
    shape, timers, found = (3, ROWS, subject.robot.generalized_count), {}, {}
    arrays = list(jax.device_put(np.random.default_rng(0).uniform(-1, 1, shape)))
    for library, load in ("kinegen", with_kinegen), ("MJX", with_mjx), ("frax", with_frax):
        began = time.perf_counter()
        batch = jax.vmap(load(subject))

        def cost(*arrays: Any, batch: Any = batch) -> Any:
            return (batch(*arrays) ** 2).sum()

        for case, function in ("values", batch), ("gradients", jax.grad(cost, (0, 1, 2))):
            compiled = jax.jit(function, compiler_options=XLA_OPTIONS.get(library))
            result = jax.tree.leaves(jax.block_until_ready(compiled(*arrays)))
            FIRST_CALLS.setdefault((subject.name, case), {})[library] = time.perf_counter() - began
            joined = np.hstack(result)
            assert_close(joined, found.setdefault(case, joined), 1e-6)
            timer = statement("wait(f(*x))", wait=jax.block_until_ready, f=compiled, x=arrays)
            timers.setdefault(case, {})[library] = timer
            began = time.perf_counter()
    for case, own in timers.items():
        times = {name: seconds / ROWS for name, seconds in interleaved(own, 5, 0.03).items()}
        yield Result(subject.name, f"{case}, {ROWS:,} rows", times, 5)


def results() -> Iterator[Result]:
    kg.set_num_threads(2)
    SUBJECT.robot  # noqa: B018  The other benchmarks share it, so it is not built in the folder.
    with (
        jax.enable_x64(True),
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict(os.environ, KINEGEN_CACHE=empty),
    ):
        yield from compared(SUBJECT)


def lines() -> Iterator[str]:
    yield "\nSeconds to the first result, with nothing cached. Values include loading the model.\n"
    yield row("robot", "case", "kinegen", "MJX", "frax")
    yield "|---|---|--:|--:|--:|"
    for (robot, case), seconds in FIRST_CALLS.items():
        yield row(robot, case, *(f"{x:.1f}" for x in seconds.values()))
    yield from ("", *single_calls(SUBJECT))


def single_calls(subject: Subject) -> Iterator[str]:
    own, count = kg.for_jax(subject.robot), 1000

    def repeated(q: Any, qd: Any, x: Any) -> Any:
        return jax.lax.fori_loop(0, count, lambda _, x: own.inverse_dynamics(q, qd, 1e-3 * x), x)

    with jax.enable_x64(True):
        names = {"wait": jax.block_until_ready, "x": jax.device_put(subject.state)}
        timers = {
            "NumPy": statement("f(*x)", f=subject.robot.inverse_dynamics, x=subject.state),
            "jitted": statement("wait(f(*x))", f=jax.jit(own.inverse_dynamics), **names),
            "in a loop": statement("wait(f(*x))", f=jax.jit(repeated), **names),
        }
        plain, jitted, loop = (seconds * 1e9 for seconds in interleaved(timers).values())
    yield (
        f"One call of {subject.name}'s inverse dynamics takes {jitted:,.0f} ns jitted, "
        f"{loop / count:,.0f} ns within a compiled loop, and {plain:,.0f} ns from NumPy."
    )
