"""The feature of that name: vector-Jacobian kernels, and the adjoints of what is solved for."""
