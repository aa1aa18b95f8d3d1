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
    base = "quaternion" if subject.floating else None
    robot = frax.Robot(str(subject.path), joint_ordering=joints(subject), floating_base=base)
    return lambda q, qd, x: robot.forward_dynamics(q, qd, x, None)


def joints(subject: Subject) -> list[str]:
    return list(subject.pinocchio.model.names)[1 + subject.floating :]


def states(subject: Subject, library: str) -> list[Any]:
    """A floating base is level and at rest, where only its quaternion's order differs."""
    count, rng = len(joints(subject)), np.random.default_rng(0)
    arrays = rng.uniform(-1, 1, (3, ROWS, count))
    if subject.floating:
        level = (0, 0, 0, 0, 0, 0, 1) if library == "kinegen" else (0, 0, 0, 1, 0, 0, 0)
        bases = np.tile(level, (ROWS, 1)), np.zeros((ROWS, 6)), np.zeros((ROWS, 6))
        arrays = [np.hstack(parts) for parts in zip(bases, arrays, strict=True)]
    return [jax.device_put(array) for array in arrays]


def compared(subject: Subject) -> Iterator[Result]:
    count, timers, found = len(joints(subject)), {}, {}
    assert joints(subject) == subject.robot.joint_names
    for library, load in ("kinegen", with_kinegen), ("MJX", with_mjx), ("frax", with_frax):
        arrays, began = states(subject, library), time.perf_counter()
        batch = jax.vmap(load(subject))

        def cost(*arrays: Any, batch: Any = batch) -> Any:
            return (batch(*arrays)[:, -count:] ** 2).sum()

        for case, function in ("values", batch), ("gradients", jax.grad(cost, (0, 1, 2))):
            compiled = jax.jit(function)
            result = jax.tree.leaves(jax.block_until_ready(compiled(*arrays)))
            FIRST_CALLS.setdefault((subject.name, case), {})[library] = time.perf_counter() - began
            joined = np.hstack([part[:, -count:] for part in result])
            assert_close(joined, found.setdefault(case, joined), 1e-6)
            timer = statement("wait(f(*x))", wait=jax.block_until_ready, f=compiled, x=arrays)
            timers.setdefault(case, {})[library] = timer
            began = time.perf_counter()
    for case, own in timers.items():
        times = {name: seconds / ROWS for name, seconds in interleaved(own, 7, 0.03).items()}
        yield Result(subject.name, f"{case}, {ROWS:,} rows", times, 5)


def results() -> Iterator[Result]:
    kg.set_num_threads(2)
    for subject in SUBJECTS[:2]:  # G1 would take the peers minutes to compile.
        subject.robot  # noqa: B018  The other benchmarks share it, so it is not built in the folder.
        with (
            jax.enable_x64(True),
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, KINEGEN_CACHE=empty),
        ):
            yield from compared(subject)


def lines() -> Iterator[str]:
    yield "\nSeconds to the first result, with nothing cached. Values include loading the model.\n"
    yield row("robot", "case", "kinegen", "MJX", "frax")
    yield "|---|---|--:|--:|--:|"
    for (robot, case), seconds in FIRST_CALLS.items():
        yield row(robot, case, *(f"{x:.1f}" for x in seconds.values()))
    yield from ("", *single_calls(SUBJECTS[0]))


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
