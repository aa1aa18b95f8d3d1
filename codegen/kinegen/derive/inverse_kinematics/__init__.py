"""Inverse kinematics and `assemble`: nonlinear least squares within the joints' limits."""
