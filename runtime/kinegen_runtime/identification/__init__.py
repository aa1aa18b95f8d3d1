"""Fits a robot's inertial parameters to logged motion."""
