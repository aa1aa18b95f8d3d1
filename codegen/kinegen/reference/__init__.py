"""Plain NumPy mechanics that share nothing with `derive`, and the checks that use them."""
