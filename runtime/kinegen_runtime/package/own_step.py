"""The step that a model takes where a call does not choose one."""

from __future__ import annotations

from kinegen_runtime.package.integrators import DEFAULT_DT
from kinegen_runtime.package.manifest import Manifest

#: A state has diverged past this: far beyond any motion in SI units, and far from overflow.
DIVERGED = 1e10


def own_method(model: Manifest) -> str:
    return model.scene.method if model.scene else "implicit" if model.flexible else "rk4"


def own_timestep(model: Manifest) -> float:
    return model.scene.timestep if model.scene else DEFAULT_DT


def advance_kernels(model: Manifest) -> tuple[str, str]:
    """The kernel for each step of `advance` but the last, and for the last, which reads sensors."""
    step = f"step_{own_method(model)}"
    return step, f"sensed_{step}" if model.sensordata_size else step
