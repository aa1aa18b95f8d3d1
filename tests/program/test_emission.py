"""What the C does better than a literal translation must not change any result."""

import itertools
from typing import Annotated

import numpy as np
import pytest
import sympy as sp

from kinegen.program.arrays import Array, Table, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, loop
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status
from support.programs import Compiled, Subject

Two = Annotated[Array, In(2)]
SQUARES = Table("squares", "The first squares.", np.arange(3000) ** 2)
PAIRS = np.array(list(itertools.product([-2, 0, 1, 3, np.inf, np.nan], repeat=2)))


def selections(a, b, select):
    extremes = select(a > b, a, b), select(a <= b, b, a), select(a < b, a, b), select(a > 2, 2, a)
    magnitudes = select(a > 0, a, -a), select(a < 0, -a, a), select(a < 0, a, -a)
    return [*extremes, *magnitudes, select(a > b, a, -a)]


@Routine
def selects(subject, x: Two, y: Annotated[Array, Out(8)]):
    y.write(selections(*x, Select))


@Routine
def looks_up(subject, x: Two, y: Annotated[Array, Out(2)]):
    total = stored("total", [0])
    with loop(0, 2) as i:
        total.add_at(0, SQUARES.gather(x[i]))
    y.write([total[0], 0])


@Routine
def halves(subject, x: Two, y: Annotated[Array, Out(2)]):
    """Only `value` is used after the iteration."""
    value, others = stored("value", [x[0]]), scratch("others", 100)
    others.clear()
    with iterate(20, Status.OK):
        until(sp.Abs(value[0]) < 1)
        others.copy_from(others)
        value[0] = value[0] / 2 + others[7]
    y.write([value[0], 0])


@Routine
def roots(subject, x: Two, y: Annotated[Array, Out(2)]):
    """Only the branch uses the first root. It tests the second, and the third is used after it."""
    first, second, third = (let(sp.sqrt(x[0] + n)) for n in range(3))
    y[0] = 0
    with branch(second > 1):
        y[0] = Select(second > 1, first + second + third, 0)
    y[1] = third


@pytest.fixture(scope="module")
def programs():
    subject = Subject()
    return {routine: routine.program(subject) for routine in (selects, looks_up, halves, roots)}


@pytest.fixture(scope="module", params=["-O0", "-O1 -march=native"])
def compiled(request, programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("emission")
    return Compiled(programs.values(), folder, flags=request.param.split())


@pytest.fixture(params=["singly", "on_lanes"])
def run(request, compiled, programs):
    return lambda key, x: getattr(compiled, request.param)(programs[key], x=x)[1]["y"]


def test_maxima_minima_and_magnitudes(run, compiled, programs):
    np.testing.assert_equal(run(selects, PAIRS), np.transpose(selections(*PAIRS.T, np.where)))
    body = compiled.code.units[programs[selects]].main.body
    assert [body.count(f"kg_{name}(") for name in ("max", "min", "abs")] == [2, 2, 2]


def test_a_long_table_is_defined_once(run, compiled):
    assert run(looks_up, [[3, 2999], [3000, 4]])[:, 0].tolist() == [9 + 2999**2, 16]
    for texts in compiled.code.separate_sources(())[1], compiled.code.sources("x", "").values():
        assert sum(f"{2999**2}.0" in text for text in texts) == 1


def test_what_only_a_branch_uses_is_computed_in_it(run, compiled, programs):
    expected = [[0, 2**0.5], [3 + 10**0.5 + 11**0.5, 11**0.5]]
    assert run(roots, [[0, 0], [9, 0]]) == pytest.approx(np.array(expected))
    parts = compiled.code.units[programs[roots]].main.body.split("if (")
    assert [part.count("kg_sqrt") for part in parts] == [2, 1]


def test_a_short_array_is_a_local_variable(compiled, programs):
    assert compiled.code.units[programs[looks_up]].work == 0


def test_an_iteration_sets_aside_only_what_is_used_after_it(run, compiled, programs):
    assert run(halves, [[0.5, 0], [6, 0], [-80, 0]])[:, 0].tolist() == [0.5, 0.75, -0.625]
    assert compiled.code.units[programs[halves]].work == 100 + 1
