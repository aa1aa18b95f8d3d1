"""Runs the packages that kinegen generates. It needs NumPy alone."""

from kinegen_runtime.errors import BuildError, KinegenError, ModelError, ModelWarning, SolverError
from kinegen_runtime.mechanism.markers import MarkerState
from kinegen_runtime.mechanism.spheres import Spheres
from kinegen_runtime.moved import keep_former_names
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.native.loads import CoordinateForce, Force, Load, MassLoad, Torque
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.robot import Robot
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.simulation.sensors import SensorMarker, SensorObject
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
    "SensorObject",
    "SolverError",
    "Spheres",
    "Torque",
    "set_num_threads",
]

keep_former_names()
