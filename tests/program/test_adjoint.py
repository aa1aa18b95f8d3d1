"""Reverse mode on small programs, against their own linearization and closed forms."""

from typing import Annotated

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.program.arrays import Array, Table, chain, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.linearize import linearized
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, unless, when
from kinegen.program.routine import In, Out, Routine, switch
from kinegen.program.vjp import vector_jacobian
from kinegen_runtime.package.abi import Status
from support.programs import Compiled, Subject

Four, FourOut = Annotated[Array, In(4)], Annotated[Array, Out(4)]
One, OneOut = Annotated[Array, In(1)], Annotated[Array, Out(1)]
INBOARD = Table("inboard", "A forest whose links go both ways.", [2, -1, 1, 1], noun="place")


@Routine
def stir(subject, gain: int, x: One, total: OneOut):
    total[0] = gain * total[0] * sp.sin(x[0]) + sp.exp(x[0] * subject.settings.gravity[2])


@Routine
def overwriting(subject, x: Four, y: FourOut):
    """Nested loops and calls that overwrite what they read, with a value from outside them."""
    y.copy_from(x)
    shared = let(sp.atan2(x[0], x[1]))
    with loop(0, 4) as i:
        with loop(0, i, reverse=True) as j:
            y[i] = sp.tanh(y[i] * y[j]) + shared / (2 + y[j] ** 2)
        entry = stored("entry", [y[3 - i]])
        switch(i, ((n, stir.call(subject, n, entry, y[n : n + 1])) for n in (1, 2)))
        with when(i, "==", 3):
            y[0] = sp.sqrt(y[0] ** 2 + shared**2)


@Routine
def chained(subject, x: Four, y: FourOut):
    """The order of a chain's passes matters, and some chains are empty."""
    y.copy_from(x)
    with loop(0, 4) as k, chain(INBOARD[k], INBOARD) as i:
        y[k] = sp.cos(y[k]) * y[i] + x[i] ** 3


@Routine
def branching(subject, x: Four, y: FourOut):
    """The branch that is not taken is NaN, and lanes differ in whether they need the shortcut."""
    y.copy_from(x)
    y[0] = Select(x[0] > 0, let(sp.sqrt(x[0]) * x[1]) * sp.log(x[0]), x[1] ** 2)
    with unless(x[2] > 0):
        y[1] = Select(x[2] > 0, y[1], y[1] * y[0] * x[3])


@Routine
def solve_cubic(subject, a: One, x: OneOut):
    x[0] = 0
    with iterate(50, Status.NOT_ASSEMBLED):
        residual = let(x[0] ** 3 + x[0] - a[0])
        x.add_at(0, -residual / (3 * x[0] ** 2 + 1))
        until(residual**2 < 1e-24)


@solve_cubic.adjoint
def solve_cubic_adjoint(subject, bar, a, x):
    bar(a).add_at(0, bar(x)[0] / (3 * x[0] ** 2 + 1))
    bar(x).clear()


@Routine
def twice(subject, a: One, y: OneOut):
    """The second solve overwrites the result that the first one's rule needs."""
    x = scratch("x", 1)
    solve_cubic(subject, a, x)
    solve_cubic(subject, stored("five_times", [5 * x[0]]), x)
    y[0] = x[0]


GENERAL = overwriting, chained, branching


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    subject, programs = Subject(), {}
    for routine in GENERAL:
        program = routine.program(subject)
        backward = vector_jacobian(subject, program, ["settings", "x"])
        programs[routine] = linearized(subject, program), backward
    programs[twice] = [vector_jacobian(subject, twice.program(subject), ["a"])]
    every = [program for some in programs.values() for program in some]
    return Compiled(every, tmp_path_factory.mktemp("adjoint"), flags=["-O0"]), programs


@pytest.mark.parametrize("routine", GENERAL, ids=lambda routine: routine.name)
@pytest.mark.parametrize("way", ["singly", "on_lanes"])
def test_the_adjoint_is_the_transpose(built, rng, routine, way):
    compiled, programs = built
    run, (forward, backward) = getattr(compiled, way), programs[routine]
    x, d_x, y_bar = rng.normal(size=(3, 16, 4))
    settings, d_settings = rng.normal(size=(2, 16, 15))
    _, tangents = run(forward, x=x, d_x=d_x, settings=settings, d_settings=d_settings)
    _, found = run(backward, x=x, y_bar=y_bar, settings=settings)
    actual = np.vecdot(found["by_x"], d_x) + np.vecdot(found["by_settings"], d_settings)
    assert actual == pytest.approx(np.vecdot(tangents["d_y"], y_bar), rel=1e-12)


def test_a_rule_stands_in_for_an_iteration(built):
    compiled, programs = built
    # 2³ + 2 is 10, which is also five times 2. So both solves have the slope 1 / 13.
    _, found = compiled.on_lanes(programs[twice][0], a=[10.0, 0.0], y_bar=[1.0, 3.0])
    assert found["by_a"] == pytest.approx([5 / 169, 15])


def test_an_iteration_without_a_rule_is_refused():
    subject = Subject()
    with pytest.raises(kg.BuildError, match="solve_cubic has no gradient: it iterates"):
        vector_jacobian(subject, Routine(solve_cubic.derivation).program(subject), ["a"])


def test_a_rule_counts_for_a_program_recorded_before_it():
    subject, late = Subject(), Routine(solve_cubic.derivation)
    program = late.program(subject)
    late.adjoint(solve_cubic_adjoint)
    gradient = vector_jacobian(subject, program, ["a"])
    assert [callee.name[:19] for callee in gradient.callees] == [
        "solve_cubic",
        "adjoint_solve_cubic",
    ]
