"""One step of the Riccati recursion, for a single call. Inner loops run along rows, on vectors.

With z = (δx, δu), the gap d, the next state δx′ = F z + d and its value ½ δx′ᵀ V δx′ + vᵀ δx′:

    H = JᵀJ + Fᵀ V F,    g = Jᵀr + Fᵀ (v + V d),    and δu = k + K δx minimises ½ zᵀ H z + gᵀ z.

Where q′ = q + dt q̇′, a row of F is that of the identity plus dt times a velocity's row. Such rows
are not stored: F = E (S; D), where S selects those positions and D has the stored rows. So only D
enters a product, with the blocks of EᵀVE.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.derivatives.jacobians import padded
from kinegen.derive.optimal_control.box_qp import solve_box_qp
from kinegen.derive.optimal_control.problem import (
    Gap,
    Inputs,
    InputsOut,
    Knot,
    Number,
    Problem,
    Quadratic,
)
from kinegen.program.arrays import Array, Table, each, scratch
from kinegen.program.recorder import branch, let, loop, note
from kinegen.program.reductions import total
from kinegen.program.routine import In, Out, Routine

ByState = Annotated[Array, In("state", "width")]
ByStateOut = Annotated[Array, Out("state", "width")]

#: A block of a product's left factor, which stays in registers.
_BLOCK_ROWS, _BLOCK_COLUMNS = 2, 6


@Routine
def optimize_riccati(
    problem: Problem,
    model: Annotated[Array, In("model")],
    knot: Knot,
    inputs: Inputs,
    lower: Inputs,
    upper: Inputs,
    gap: Gap,
    kept: Number,
    damping: Number,
    H: Quadratic,
    change: InputsOut,
    gains: Annotated[Array, Out("inputs", "state")],
    sums: Annotated[Array, Out(3)],
) -> None:
    """Replace the next knot's value function, in H, by this one's. The change of the inputs is k,
    and the gains are K. The gap d is `kept` times the given one. It adds gᵀk, Σ Hᵢᵢ uᵢ² and
    vᵀd + ½ dᵀVd to the sums.
    """
    n, m, width = problem.state_count, problem.input_count, problem.width
    D, J, gradient, entries, row_squares = problem.split_model(model)
    additive, stored, g = problem.additive, len(D), H[n + m]

    V, Z, inner = (scratch(name, n, width) for name in ("V", "Z", "inner"))
    symmetrize(problem, H, V)
    with branch(kept[0] > 0), loop(0, n) as i:
        note("v += V d.")
        pull = let(kept[0] * total(n, lambda j: V[i][j] * gap[j]))
        sums.add_at(2, kept[0] * gap[i] * let(g[i] + pull / 2))
        g.add_at(i, pull)

    note("g = Jᵀr + Fᵀv.")
    slopes = [problem.pulled_back(g, row, knot[0]) for row in problem.stored_rows]
    with loop(0, width) as j:
        g[j] = gradient[j] + problem.is_additive[j] * g[j] + dot(slopes, (row[j] for row in D))

    note("H = FᵀVF.")
    congruence(problem, knot, V, inner, Z, H)
    if additive:
        add_product(problem, additive[-1] + 1, stored, True, Z, D, H)
    add_product(problem, stored, stored, False, inner, D, Z)
    add_product(problem, n + m, stored, True, D, Z, H)

    note("H += JᵀJ.")
    for rows in _parts(len(J), _BLOCK_COLUMNS):
        # The rows of a penalty are zero wherever it is inactive.
        with branch(sp.Ne(let(sum(row_squares[r] for r in rows)), 0)):
            part = J[rows.start : rows.stop]
            add_product(problem, n + m, len(rows), True, part, part, H)
    places = [i * width + j for i, j in problem.running.entries]
    place = Table(f"{problem.prefix}place", "Where in H an entry of JᵀJ is.", places, noun="place")
    for e in each(len(places)):
        H.flat.add_at(place[e], entries[e])

    L, K, by_input = scratch("L", m, m), scratch("K", m, width), H[n : n + m]
    solve_box_qp(problem, H, inputs, lower, upper, damping, L, change, sums)
    feedback(problem, L, by_input, change, K, g)
    note("V = Hxx + HuxᵀK.")
    add_product(problem, n, m, True, by_input, K, H)
    with loop(0, m) as i:
        gains[i].copy_from(K[i][:n])


@Routine
def symmetrize(problem: Problem, lower: ByState, V: ByStateOut) -> None:
    """The symmetric matrix that has a lower triangle."""
    V.flat.copy_from(lower)
    with loop(1, len(V)) as i, loop(0, i) as j:
        V[j][i] = lower[i][j]


@Routine
def congruence(
    problem: Problem, knot: Knot, V: ByStateOut, inner: ByStateOut, Z: ByStateOut, H: Quadratic
) -> None:
    """The blocks of EᵀVE: H for the positions that add, `inner` for the stored rows, and Z between
    the two. V is overwritten.
    """
    nv, dt, stored, adds = problem.tree.nv, knot[0], problem.stored_rows, problem.is_additive
    with loop(0, padded(len(V))) as j:
        for i in problem.additive:
            V[nv + i][j] = problem.pulled_back([row[j] for row in V], nv + i, dt)
    Z[: len(stored)].flat.clear()
    H[:-1].flat.clear()
    with loop(0, padded(nv) if problem.additive else 0) as j:
        for i in problem.additive:
            H[i][j] = adds[j] * V[i][j]
        for a, row in enumerate(stored):
            Z[a][j] = adds[j] * V[row][j]
    with loop(0, len(stored)) as a:
        row = V[problem.stored_row[a]]
        inner[a][: len(stored)].write(problem.pulled_back(row, s, dt) for s in stored)


@Routine
def feedback(
    problem: Problem,
    L: Annotated[Array, In("inputs", "inputs")],
    by_input: Annotated[Array, In("inputs", "width")],
    change: Inputs,
    K: Annotated[Array, Out("inputs", "width")],
    g: Annotated[Array, Out("width")],
) -> None:
    """K = -Huu⁻¹ Hux, whose rows are zero for inputs at a bound, and v = gx + Huxᵀk."""
    factors = ldl.Unrolled.read(ldl.EliminationTree(len(L)), L)
    with loop(0, padded(problem.state_count)) as j:
        column = [row[j] for row in by_input]
        g[j] = g[j] + dot(change, column)
        for i, gain in factors.solve(dict(enumerate(column))).items():
            K[i][j] = -gain


@Routine
def add_product(
    problem: Problem,
    rows: int,
    inner: int,
    is_symmetric: bool,
    left: Annotated[Array, In("inner", "width")],
    right: Annotated[Array, In("inner", "width")],
    out: Annotated[Array, Out("rows", "width")],
) -> None:
    """out += leftᵀ right. Of a symmetric result, only the vectors that hold the lower triangle."""
    height = padded(1) if is_symmetric else rows
    for first in range(0, rows, height):
        stop = min(first + height, rows)
        whole, rest = divmod(stop - first, _BLOCK_ROWS)
        columns = padded(stop) if is_symmetric else problem.width
        for part in _parts(inner, _BLOCK_COLUMNS):
            for start, count, size in (
                (first, whole, _BLOCK_ROWS),
                (stop - rest, min(rest, 1), rest),
            ):
                with loop(0, count) as block, loop(0, columns) as j:
                    for i in (start + block * size + r for r in range(size)):
                        out[i][j] = let(out[i][j] + sum(left[k][i] * right[k][j] for k in part))


def _parts(count: int, most: int) -> list[range]:
    """Ranges of nearly equal length."""
    parts = -(-count // most)
    return [range(p * count // parts, (p + 1) * count // parts) for p in range(parts)]
