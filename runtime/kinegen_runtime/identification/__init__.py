"""Fits a robot's inertial parameters to logged motion."""

from kinegen_runtime.identification.base_parameters import BaseParameters
from kinegen_runtime.identification.fit import Fit

#: Stored pickles name these here.
__all__ = ["BaseParameters", "Fit"]
