"""A compiler for robot dynamics: `build` turns a model into a `Robot`."""

# `build` is also a subpackage. Importing `api` loads that first, so the function keeps the name.
from kinegen.api import build, generate, verify
from kinegen.model.builder import Model
from kinegen.model.denavit_hartenberg import DHRow
from kinegen.model.records import GROUND, Mimic
from kinegen_runtime import (
    BuildError,
    Force,
    IkOptions,
    KinegenError,
    Load,
    LoadBuffer,
    MassLoad,
    ModelError,
    ModelWarning,
    Pose,
    Robot,
    SolverError,
    Torque,
    set_num_threads,
)

__all__ = [
    "GROUND",
    "BuildError",
    "DHRow",
    "Force",
    "IkOptions",
    "KinegenError",
    "Load",
    "LoadBuffer",
    "MassLoad",
    "Mimic",
    "Model",
    "ModelError",
    "ModelWarning",
    "Pose",
    "Robot",
    "SolverError",
    "Torque",
    "build",
    "generate",
    "set_num_threads",
    "verify",
]
