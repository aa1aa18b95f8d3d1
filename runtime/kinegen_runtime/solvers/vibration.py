"""Small undamped vibrations about a configuration: K x = ω² M x, with G x = 0."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError, listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Out
from kinegen_runtime.native.arrays import delivered
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.applied import AppliedEfforts, checked_controls
from kinegen_runtime.solvers.equations import BatchEntries, MotionEquations, check_count
from kinegen_runtime.solvers.rank import position_rows
from kinegen_runtime.solvers.sparse import Triplets, solve_kkt

#: Up to this many coordinates, finding all modes costs no more than finding a few.
_DENSE = 100


def eigenfrequencies(
    robot: Mechanics,
    q: ArrayLike,
    loads: Loads = None,
    *,
    controls: Given = None,
    count: int | None = None,
    aux: Given = None,
    time: ArrayLike = 0,
    out: Out = None,
) -> Array:
    """Those of small undamped vibrations about q, in hertz and ascending.

    All of them, or the lowest `count`. Gravity, the loads, the constraints' reactions, the
    actuators at these `controls` and the soft constraints that act at q all add to the stiffness.
    A negative one stands for a mode that is unstable. Dry friction is a `ValueError`.
    """
    calls.require_float64(robot, "eigenfrequencies")
    hertz, _ = _of_batch(calls.for_call(robot, aux, time), q, loads, controls, count)
    return delivered((hertz,), out)[0]


def mode_shapes(
    robot: Mechanics,
    q: ArrayLike,
    loads: Loads = None,
    *,
    controls: Given = None,
    count: int | None = None,
    aux: Given = None,
    time: ArrayLike = 0,
    out: Out = None,
) -> Array:
    """A row x for each of `eigenfrequencies`: a tangent vector, scaled so that x·M·x = 1."""
    calls.require_float64(robot, "mode_shapes")
    _, shapes = _of_batch(calls.for_call(robot, aux, time), q, loads, controls, count)
    return delivered((shapes,), out)[0]


def _of_batch(
    robot: Mechanics, q: ArrayLike, loads: Loads, controls: Given, count: int | None
) -> tuple[Array, Array]:
    """The frequencies in hertz, and a row for each mode's shape."""
    if count is not None:
        check_count("count", count)
    nv = robot.generalized_count
    batch = BatchEntries(
        robot, loads, robot.integrate(q, np.zeros(nv)), checked_controls(robot, controls)
    )
    found = batch.map(lambda equations, q, controls: _modes(equations, q, controls, count))
    if len(counts := {len(hertz) for hertz, _ in found} or {count or nv}) > 1:
        raise SolverError("the rows differ in their number of modes; ask for a count")
    shape = (*batch.lead, *counts)
    hertz, shapes = ([row[part] for row in found] for part in range(2))
    return np.reshape(hertz, shape), np.reshape(shapes, (*shape, nv))


def _modes(
    equations: MotionEquations, q: Array, controls: Array, count: int | None
) -> tuple[Array, Array]:
    from kinegen_runtime.solvers.eigenvalues import Pencil, null_space  # It imports SciPy.

    nv, multipliers = equations.nv, equations.no_reactions
    applied = AppliedEfforts(equations.robot, equations.rest, controls)
    if frictions := applied.acting_dry_frictions(q):
        raise ValueError(
            f"frequencies and mode shapes cannot count the dry friction {listing(frictions)}: it "
            "sticks in a small motion, so that nothing vibrates. Take it out, or set its loss to 0"
        )
    added = applied.tangents(q)
    state, mass = equations.constraints(q), equations.mass(q).plus(added.mass)
    if equations.row_count:  # The reactions stiffen the model, as tension does a string.
        T, order = equations.independent(q), equations.residual.order
        G, efforts = T @ state.jacobian, applied.at(q) - equations.efforts(q)
        multipliers = solve_kkt(mass, G, G, efforts, np.zeros(len(T)), order)[1] @ T
    K = equations.stiffness(q, multipliers).plus(added.stiffness)
    stiffness = K.plus(Triplets(K.columns, K.rows, K.values)).times(0.5)
    B = equations.independent(q, position_rows) @ position_rows(state)
    if (count or 0) > (available := nv - len(B)):
        raise ValueError(f"count is {count}, but the model has {available} modes")
    free = null_space(B)
    pencil = Pencil(*(free.T @ A.matrix(nv) @ free for A in (stiffness, mass)))
    if count and available > max(_DENSE, 4 * count):
        reduced = pencil.lowest_modes(count)
    else:
        reduced = pencil.all_modes()[:, :count]
    shapes, squares = free @ reduced, pencil.eigenvalues(reduced)
    order = np.argsort(squares)
    for shape in shapes.T:
        shape *= np.sign(shape[np.abs(shape).argmax()])
    return (np.sign(squares) * np.sqrt(np.abs(squares)) / (2 * np.pi))[order], shapes.T[order]
