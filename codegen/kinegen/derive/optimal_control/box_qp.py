"""The change of one knot's inputs: min ½ kᵀ Huu k + guᵀk, for lower ≤ u + k ≤ upper.

It is the primal active-set method (Nocedal and Wright, 16.5), from k = 0. An input that is held at
a bound gets the inverse pivot zero, which takes its row and column out of the factorization.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.dense import inverse_if
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.optimal_control.problem import Inputs, InputsOut, Number, Problem
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, loop, note, round_off
from kinegen.program.reductions import clipped
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

#: Each pass holds or releases an input. At the limit, k is still feasible and a descent direction.
_PASSES_PER_INPUT = 4
#: A pivot below this many round-offs of its diagonal entry is of an input that has no effect of its
#: own, and is left unchanged.
_LEAST_PIVOT = 100


@Routine
def solve_box_qp(
    problem: Problem,
    H: Annotated[Array, In("quadratic", "width")],
    inputs: Inputs,
    lower: Inputs,
    upper: Inputs,
    damping: Number,
    L: Annotated[Array, Out("inputs", "inputs")],
    change: InputsOut,
    sums: Annotated[Array, Out(2)],
) -> None:
    """The change, and the factors of Huu for the inputs that are free. Huu's diagonal is multiplied
    by 1 + damping (Marquardt), so that the regularisation does not depend on units.
    """
    n, m = problem.state_count, problem.input_count
    Huu, g = [row[n : n + m] for row in H[n : n + m]], H[n + m][n : n + m]
    diagonal = stored("diagonal", (Huu[i][i] * let(1 + damping[0]) for i in range(m)))
    least = stored("least", (bound - u for bound, u in zip(lower, inputs, strict=True)))
    most = stored("most", (bound - u for bound, u in zip(upper, inputs, strict=True)))
    gradient, free, step = stored("gradient", g), scratch("is_free", m), scratch("step", m)
    change.clear()

    def may_move(i: int) -> sp.Basic:
        """Whether the gradient points inwards, or the input is at neither bound."""
        at, slope = change[i], gradient[i]
        is_inside = ((at > least[i]) | (slope < 0)) & ((at < most[i]) | (slope > 0))
        return let(is_inside & (least[i] < most[i]))

    def invert(i: int, pivot: Scalar) -> Scalar:
        return inverse_if(
            free.booleans[i] & (pivot > _LEAST_PIVOT * round_off() * Huu[i][i]), pivot
        )

    for i in range(m):
        free.booleans[i] = may_move(i)
    with iterate(_PASSES_PER_INPUT * m + 1, Status.OK):
        note("Newton's step for the free inputs.")
        factors = ldl.Unrolled.factor(
            ldl.EliminationTree(m), lambda i, j: diagonal[i] if i == j else Huu[i][j], invert, L
        )
        newton = factors.solve({i: -gradient[i] for i in range(m)})
        step.write(newton[i] for i in range(m))
        ends = [let(change[i] + newton[i]) for i in range(m)]
        is_blocked = let(sp.Or(*((x < least[i]) | (x > most[i]) for i, x in enumerate(ends))))
        with branch(is_blocked):
            _step_to_bound(change, step, least, most, free)
        with branch(~is_blocked):
            change.write(ends)
            until(sp.Eq(let(sum(free)), m))

        note("The gradient there. At a minimum for the free inputs, release others that it allows.")
        Huu_k = _symmetric_product(H[n : n + m], n, diagonal, change)
        gradient.write(g[i] + Huu_k[i] for i in range(m))
        with branch(~is_blocked):
            before = let(sum(free))
            for i in range(m):
                free.booleans[i] = free.booleans[i] | may_move(i)
            until(sp.Eq(let(sum(free)), before))
    sums.add([dot(g, change), dot((Huu[i][i] * inputs[i] for i in range(m)), inputs)])


def _step_to_bound(change: Array, step: Array, least: Array, most: Array, free: Array) -> None:
    note("Go as far as the first bound, and hold the input that meets it.")
    reach, fraction = scratch("reach", len(step)), stored("fraction", [1])
    with loop(0, len(step)) as i:
        room = let(Select(step[i] < 0, least[i], most[i]) - change[i])
        reach[i] = own = let(
            Select(sp.Eq(step[i], 0), 2, room * inverse_if(sp.Ne(step[i], 0), step[i]))
        )
        fraction[0] = Select(own < fraction[0], own, fraction[0])
    with loop(0, len(step)) as i:
        meets = let(reach[i] <= fraction[0])
        inside = clipped(change[i] + fraction[0] * step[i], least[i], most[i])
        change[i] = Select(meets, Select(step[i] < 0, least[i], most[i]), inside)
        free[i] = Select(meets, 0, free[i])


def _symmetric_product(rows: Array, first: int, diagonal: Array, x: Array) -> list[Scalar]:
    """For the matrix whose lower triangle starts at a column of the rows."""
    values = list(x)

    def entry(i: int, j: int) -> Scalar:
        return diagonal[i] if i == j else rows[max(i, j)][first + min(i, j)]

    return [dot((entry(i, j) for j in range(len(x))), values) for i in range(len(x))]
