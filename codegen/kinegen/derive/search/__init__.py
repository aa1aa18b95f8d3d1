"""The search behind inverse kinematics and `assemble`: least squares within the joints' limits."""
