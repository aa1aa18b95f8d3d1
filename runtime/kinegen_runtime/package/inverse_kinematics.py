"""The arrays of `ik_iteration`, the kernel behind inverse kinematics and `assemble`.

An attempt is one run of the Levenberg-Marquardt method. Attempt 0 starts at q0, and attempts 1 to
`restarts` at quasi-random points. The first that is solved gives the answer. If none is, the one of
least cost is continued as the attempt `LAST`, unless there was no other.

A host begins an attempt by setting `q` to q0, or to what it continues, and `Progress.ITERATIONS`
to zero. It then calls the kernel until `Progress.DONE` is one.
"""

from __future__ import annotations

import enum

KERNEL = "ik_iteration"
#: The same, with the further inputs `clearance` and `spheres`.
CLEAR_KERNEL = "clear_ik_iteration"
LAST = -1


class Option(enum.IntEnum):
    """The entries of `options`. The first six are those of `IkOptions`."""

    MAX_ITERATIONS = 0
    TRANSLATION_TOLERANCE = 1
    ROTATION_TOLERANCE = 2
    DAMPING = 3
    MAX_STEP_NORM = 4
    RESTARTS = 5
    HAS_POSTURE = 6
    #: One to ignore limits and whole turns, and to obey `alignment`.
    ASSEMBLES = 7


class Progress(enum.IntEnum):
    """The entries of `progress`. All but the first two describe `q`, the best point so far."""

    ITERATIONS = 0
    DONE = 1
    SOLVED = 2
    #: The sum of the squares of the weighted errors.
    COST = 3
    #: The norm of the errors that count, without their weights.
    RESIDUAL = 4
    #: The largest scaled residual of an independent constraint equation.
    VIOLATION = 5


class Goal(enum.IntEnum):
    """Where the parts of a row of `goals` start."""

    #: The frame's rotation, by rows, and its position in the target's body.
    OFFSET = 0
    #: The first three rows of the homogeneous matrix that it should have.
    DESIRED = 12
    #: Angular first. An axis of weight zero is free.
    WEIGHTS = 24
    #: One if the weights are along the axes of the desired frame, and zero for the world's.
    IN_GOAL_AXES = 30
    SIZE = 31
