"""Runs the packages that kinegen generates. It needs NumPy alone."""

from kinegen_runtime._native import Force, Load, LoadBuffer, MassLoad, Pose, Robot, Torque
from kinegen_runtime.errors import BuildError, KinegenError, ModelError, ModelWarning, SolverError
from kinegen_runtime.options import IkOptions
from kinegen_runtime.threads import set_num_threads

__all__ = [
    "BuildError",
    "Force",
    "IkOptions",
    "KinegenError",
    "Load",
    "LoadBuffer",
    "MassLoad",
    "ModelError",
    "ModelWarning",
    "Pose",
    "Robot",
    "SolverError",
    "Torque",
    "set_num_threads",
]
