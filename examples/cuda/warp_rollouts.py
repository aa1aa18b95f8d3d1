"""Rolls out 4,096 controlled arms in one NVIDIA Warp kernel, on PyTorch's tensors.

It runs on the GPU if PyTorch and Warp find one, and otherwise on Warp's CPU device.
"""

from pathlib import Path

import numpy as np
import torch
import warp as wp

import kinegen as kg

ROWS, STEPS, DT = 4096, 500, 0.002
STIFFNESS, DAMPING = 100.0, 20.0

model = kg.Model.from_urdf(Path(__file__).parents[1] / "robots/arm.urdf")
functions = ["inverse_dynamics", "step_semi_implicit_euler"]
folder = kg.export(model, "build/arm_cuda", lang="cuda", functions=functions, float32=True)

# As a preamble the header is part of what Warp hashes, so its cache follows the model.
header = (folder / "include/arm.cuh").read_text("utf-8")
options = wp.ModuleBuildOptions(extra_cuda_preamble=header, extra_cpu_preamble=header)
wp.set_module_options({"extra_build_options": options, "enable_backward": False})


@wp.func_native("return arm_inverse_dynamics(nullptr, q.c, qd.c, qdd.c, nullptr, 0, efforts.c);")
def inverse_dynamics(q: wp.vec3, qd: wp.vec3, qdd: wp.vec3, efforts: wp.ref[wp.vec3]) -> int: ...


@wp.func_native(
    """return arm_step_semi_implicit_euler(
        nullptr, q.c, qd.c, efforts.c, dt, nullptr, 0, q.c, qd.c, nullptr);"""
)
def step(q: wp.ref[wp.vec3], qd: wp.ref[wp.vec3], efforts: wp.vec3, dt: float) -> int: ...


@wp.kernel
def roll_out(goals: wp.array[wp.vec3], ends: wp.array[wp.vec3], statuses: wp.array[int]):
    row = wp.tid()
    q, qd, efforts = wp.vec3(), wp.vec3(), wp.vec3()
    for _ in range(STEPS):
        status = inverse_dynamics(q, qd, STIFFNESS * (goals[row] - q) - DAMPING * qd, efforts)
        if status == 0:
            status = step(q, qd, efforts, DT)
        if status != 0:
            statuses[row] = status
            return
    ends[row] = q


wp.init()
device = "cuda" if torch.cuda.is_available() and wp.is_cuda_available() else "cpu"
goals = torch.rand(ROWS, 3, generator=torch.Generator().manual_seed(0)).to(device) * 2 - 1
ends, statuses = torch.zeros_like(goals), torch.zeros(ROWS, dtype=torch.int32, device=device)
arrays = wp.from_torch(goals, wp.vec3), wp.from_torch(ends, wp.vec3), wp.from_torch(statuses)
wp.launch(roll_out, dim=ROWS, inputs=arrays, device=device)
wp.synchronize_device(device)
assert not statuses.any()

# Computed torque leaves each joint a spring and a damper, which needs no dynamics to check.
q, qd = np.zeros((2, ROWS, 3))
for _ in range(STEPS):
    qd += DT * (STIFFNESS * (goals.cpu().numpy() - q) - DAMPING * qd)
    q += DT * qd
error = np.abs(ends.cpu().numpy() - q).max()
print(f'{ROWS} rollouts on the device "{device}" end within {error:.0e} rad of the ideal response')
assert error < 1e-4
