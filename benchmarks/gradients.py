"""What a gradient costs, in calls of its function, on 4,096 rows and one thread."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch

import kinegen as kg
from kinegen_runtime.mechanism import calls, plans
from kinegen_runtime.package.catalog import gradient_name
from subjects import SUBJECTS
from support.legged import go2_on_points
from support.mujoco_models import mujoco_model
from timing import Timer, interleaved, row, statement

ROWS = 4096


def line(
    name: str, robot: kg.Robot, method: str, kernel: str, /, *arrays: Any, **fixed: Any
) -> str:
    """The cost is the sum of the last result's squares."""

    def cost(own: Any, *arrays: Any) -> Any:
        return (jax.tree.leaves(getattr(own, method)(*arrays, **fixed))[-1] ** 2).sum()

    in_jax, in_torch, own = kg.for_jax(robot), kg.for_torch(robot), calls.kernel(robot, kernel)
    by_jax = jax.jit(jax.grad(lambda *x: cost(in_jax, *x), range(len(arrays))))
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    names = {
        "x": arrays,
        "fixed": fixed,
        "wait": jax.block_until_ready,
        "grad": torch.autograd.grad,
    }
    timers = {
        "NumPy": statement("f(*x, **fixed)", f=getattr(robot, method), **names),
        "JAX": statement("wait(f(*y))", f=by_jax, y=jax.device_put(arrays), **names),
        "PyTorch": statement("grad(f(own, *y), y)", f=cost, own=in_torch, y=tensors, **names),
    }
    assert all(np.isfinite(part).all() for part in by_jax(*arrays))
    family = own.description.family
    backward = calls.kernel(robot, kernel.replace(family, gradient_name(family), 1))
    given = [*arrays, *(fixed[p.name] for p in own.description.arguments if p.name in fixed)]
    timers |= {k.name: bare(robot, k, given, fixed.get("target")) for k in (own, backward)}
    plain, *others, forwards, backwards = interleaved(timers, 9, 0.02).values()
    # An iteration counts as if it reached its limit, which says nothing.
    operations = backward.description.operations / own.description.operations
    counted = "" if robot.control_count else f"{operations:.1f}"
    ratios = (f"{x:.1f}" for x in (backwards / forwards, *(seconds / plain for seconds in others)))
    return row(name, kernel.replace("_", " "), f"{plain / ROWS * 1e9:,.0f}", counted, *ratios)


def bare(robot: kg.Robot, kernel: Any, given: list[Any], target: str | None) -> Timer:
    """A kernel alone, into arrays that exist. A gradient's weights are all one."""
    own = kernel.description
    outputs = [output for output in own.outputs if not output.is_per_load]
    arrays = [np.atleast_1d(x) for x in given]
    arrays += (np.ones((ROWS, p.size)) for p in (*own.arguments[len(given) :], *outputs))
    index = None if target is None else robot.link_id(target)
    plan = plans.plan(robot, kernel, plans.whole([*own.arguments, *outputs]), target=index)
    assert plan(arrays) is None
    return statement("f(x)", f=plan, x=arrays)


def lines() -> Iterator[str]:
    kg.set_num_threads(1)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    yield row(
        "robot", "function", "NumPy, ns", "kernel, operations", "kernel, time", "JAX", "PyTorch"
    )
    yield "|---|---|--:|--:|--:|--:|--:|"
    with jax.enable_x64(True):
        for subject in SUBJECTS:
            name, robot = subject.name, subject.robot
            q = np.array([robot.random_configuration(rng) for _ in range(ROWS)])
            qd, x = rng.normal(size=(2, ROWS, robot.generalized_count))
            for method in "inverse_dynamics", "forward_dynamics":
                yield line(name, robot, method, method, q, qd, x)
            if name == "Go2":
                method = "forward_velocity_kinematics"
                yield line(name, robot, method, method, q, qd, target=subject.tip)
                yield line(name, robot, "step", "step_rk4", q, qd, x, dt=1e-3)
                robot, method = kg.build(go2_on_points()), "contact_dynamics"
                yield line(name, robot, method, method, q, qd, x, active=np.ones(4))
        robot = kg.build(kg.Model.from_mjcf(mujoco_model("go1")))
        qd, x = rng.normal(size=(2, ROWS, robot.generalized_count))
        q, method = robot.integrate(robot.keyframe("home"), 0.002 * x), "semi_implicit_euler"
        fixed = {"controls": robot.keyframe("home")[7:], "dt": robot.timestep, "method": method}
        yield line("Go1, standing", robot, "step", f"step_{method}", q, 0.1 * qd, x, **fixed)
