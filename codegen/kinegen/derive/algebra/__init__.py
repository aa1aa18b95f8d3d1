"""Vectors, rotations and spatial algebra, over the values of a program."""
