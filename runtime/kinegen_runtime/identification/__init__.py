"""Fits a robot's inertial parameters to logged motion."""

from kinegen_runtime.identification.regression import BaseParameters, Fit

#: Stored pickles name these here.
__all__ = ["BaseParameters", "Fit"]
