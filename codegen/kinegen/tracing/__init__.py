"""Runs a user's function once, on a symbolic robot, and keeps what it computed as a `Trace`."""
