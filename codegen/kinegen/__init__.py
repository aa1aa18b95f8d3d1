"""A compiler for robot dynamics: `build` turns a model into a `Robot`."""

# `build` and `export` are also subpackages. `api` imports those first, so the functions keep the
# names.
from kinegen.api import build, export, generate, verify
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
    "export",
    "generate",
    "set_num_threads",
    "verify",
]
