"""The binding to the C core, and the calls that are too quick to leave to Python."""
