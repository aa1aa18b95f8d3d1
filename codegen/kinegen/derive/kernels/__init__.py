"""Which routines users can call."""
