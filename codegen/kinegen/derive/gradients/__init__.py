"""The feature of that name: vector-Jacobian kernels."""
