"""Plain NumPy mechanics that share nothing with `derive`."""
