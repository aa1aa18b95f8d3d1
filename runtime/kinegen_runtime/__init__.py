"""Runs the packages that kinegen generates. It needs NumPy alone."""

from kinegen_runtime._native import (
    CoordinateForce,
    Force,
    Load,
    LoadBuffer,
    MassLoad,
    Pose,
    Robot,
    Torque,
)
from kinegen_runtime.errors import BuildError, KinegenError, ModelError, ModelWarning, SolverError
from kinegen_runtime.markers import MarkerState, SensorMarker
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.solvers.options import IkOptions
from kinegen_runtime.threads import set_num_threads

__all__ = [
    "BuildError",
    "CoordinateForce",
    "Force",
    "IkOptions",
    "KinegenError",
    "Load",
    "LoadBuffer",
    "MarkerState",
    "MassLoad",
    "ModelError",
    "ModelWarning",
    "Pose",
    "Robot",
    "Run",
    "SensorMarker",
    "SolverError",
    "Torque",
    "set_num_threads",
]
