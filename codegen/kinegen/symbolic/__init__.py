"""A model's equations as SymPy expressions, for reading."""
