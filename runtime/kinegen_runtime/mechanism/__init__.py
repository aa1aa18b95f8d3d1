"""What a robot is, and all that one call of a kernel gives. The solvers are built on this."""
