"""The array in which kernels take a set of spheres. `c/sphere_tree.h` describes and fills it."""

from __future__ import annotations

import enum

#: The most levels below the root. float32 holds the number of each node exactly.
DEPTH = 22
MOST_SPHERES = 2**DEPTH
#: In metres. The squares of larger numbers come near to overflowing float32.
LARGEST = 1e15


class Node(enum.IntEnum):
    """Where the parts of a row start."""

    CENTRE = 0
    RADIUS = 3
    NUMBER = 4
    HALF_SIZES = 5
    REACH = 8
    SIZE = 9
