"""Compiles generated sources, and keeps the results."""
