"""Signed distances of the pairs of shapes that may touch, and whether any collide."""
