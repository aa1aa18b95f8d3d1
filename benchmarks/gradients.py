"""What a gradient by all the inputs costs, in calls of the function from NumPy, on 4,096 rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch

import kinegen as kg
from kinegen.bindings.gradients import gradient_kernel
from kinegen_runtime.mechanism import calls
from subjects import SUBJECTS
from support.legged import go2_on_points
from support.mujoco_models import mujoco_model
from timing import interleaved, row, statement

ROWS = 4096


def line(name: str, robot: kg.Robot, method: str, kernel: str, *arrays: Any, **fixed: Any) -> str:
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
    plain, *others = interleaved(timers, 9, 0.02).values()
    backward = gradient_kernel(calls.library(robot), own.description).description
    # An iteration counts as if it reached its limit, which says nothing.
    operations = backward.operations / own.description.operations
    counted = "" if robot.control_count else f"{operations:.1f}"
    ratios = (f"{seconds / plain:.1f}" for seconds in others)
    return row(name, kernel.replace("_", " "), f"{plain / ROWS * 1e9:,.0f}", counted, *ratios)


def lines() -> Iterator[str]:
    kg.set_num_threads(1)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    yield row("robot", "function", "NumPy, ns", "operations", "JAX", "PyTorch")
    yield "|---|---|--:|--:|--:|--:|"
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
        fixed = {"dt": robot.timestep, "method": method}
        yield line("Go1, standing", robot, "step", f"step_{method}", q, 0.1 * qd, x, **fixed)
