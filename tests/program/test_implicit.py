"""Derivatives of a solve by the implicit function theorem, against the closed form."""

from typing import Annotated

import numpy as np
import pytest

from kinegen.program.arrays import Array, scratch
from kinegen.program.implicit import Root, copy, implicit
from kinegen.program.iteration import iterate, until
from kinegen.program.linearize import linearized
from kinegen.program.recorder import let
from kinegen.program.routine import In, Out, Routine
from kinegen.program.vjp import vector_jacobian
from kinegen_runtime.package.abi import Status
from support.programs import Compiled, Subject

Pair, PairOut = Annotated[Array, In(2)], Annotated[Array, Out(2)]


@Routine
def residual(subject, a: Pair, x: Pair, r: PairOut):
    """Its Jacobian is not symmetric."""
    r.write([x[0] ** 3 + x[0] - a[0], x[1] - a[1] * x[0]])


def newton(subject, a, x):
    x[0] = 0
    with iterate(100, Status.NOT_ASSEMBLED):
        step = let((x[0] ** 3 + x[0] - a[0]) / (3 * x[0] ** 2 + 1))
        x.add_at(0, -step)
        until(step**2 < 1e-26)
    x[1] = a[1] * x[0]


def root_at(subject, a, x, results=None):
    def solve(r):
        r[0] = -r[0] / (3 * x[0] ** 2 + 1)
        r[1] = a[1] * r[0] - r[1]

    def solve_transposed(r):
        r[1] = -r[1]
        r[0] = (a[1] * r[1] - r[0]) / (3 * x[0] ** 2 + 1)

    r = scratch("r", 2)
    return Root([x], [r], [residual.call(subject, a, x, r)], solve, solve_transposed, results)


@Routine
def solved_once(subject, a: Pair, x: PairOut):
    newton(subject, a, x)


@Routine
def solved_again(subject, a: Pair, x: PairOut):
    newton(subject, a, x)


implicit(solved_once)(root_at)


@implicit(solved_again)
def _(subject, a, out):
    newton(subject, a, x := scratch("own_x", 2))
    return root_at(subject, a, x, copy.call(subject, 2, x, out))


@pytest.mark.parametrize("routine", [solved_once, solved_again])
def test_both_modes_give_the_jacobian_of_the_root(routine, tmp_path, rng):
    subject = Subject()
    program = routine.program(subject)
    forward, reverse = linearized(subject, program), vector_jacobian(subject, program, ["a"])
    compiled = Compiled([forward, reverse], tmp_path, flags=["-O0"])
    x, b, u, v = rng.normal(size=(4, 5))
    a, seed, slope = np.c_[x**3 + x, b], np.c_[u, v], 1 / (3 * x**2 + 1)
    for run in compiled.singly, compiled.on_lanes:
        out = run(forward, a=a, d_a=seed)[1]
        assert out["x"] == pytest.approx(np.c_[x, b * x])
        assert out["d_x"] == pytest.approx(np.c_[slope * u, b * slope * u + x * v])
        by_a = run(reverse, a=a, x_bar=seed)[1]["by_a"]
        assert by_a == pytest.approx(np.c_[slope * (u + b * v), x * v])
