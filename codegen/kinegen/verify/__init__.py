"""Compares a robot's kernels with the reference."""
