"""The kernels of `Robot.optimize`: what differential dynamic programming does at one knot."""
