"""Users' own functions: from a trace to a program, and its Jacobians."""
