"""A robot in JAX and in PyTorch. Both hand their own arrays to the C core."""
