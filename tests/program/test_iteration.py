"""Each lane of an iteration stops by itself, and its result does not depend on the others."""

import itertools
from typing import Annotated

import numpy as np
import pytest

from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.recorder import let, loop, require
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status
from support.programs import Compiled, Subject

Given, Result = Annotated[Array, In(1)], Annotated[Array, Out(1)]


@Routine
def spend(subject, left: Result, passes: Result):
    """Writes before its check and after it."""
    passes.add_at(0, 1)
    require(left[0] > 0, Status.SINGULAR, 3)
    left.add_at(0, -1)


@Routine
def countdown(subject, start: Given, goal: Given, left: Result, passes: Result, status: Result):
    left[0], passes[0] = start[0], 0
    with iterate(6, Status.NOT_ASSEMBLED, status=status):
        passes.add_at(0, 0.25)
        until(goal[0] > left[0])
        spend(subject, left, passes)


def counted_down(start, goal):
    """What `countdown` must give."""
    left, passes = start, 0
    for _ in range(6):
        if goal > left:
            return left, passes + 0.25, Status.OK
        if not left > 0:
            return left, passes, Status.SINGULAR + 3
        left, passes = left - 1, passes + 1.25
    return left, passes, Status.NOT_ASSEMBLED


@Routine
def strict(subject, start: Given, goal: Given, left: Result):
    left[0], passes = start[0], stored("passes", [0])
    with iterate(6, Status.NOT_ASSEMBLED):
        until(goal[0] > left[0])
        spend(subject, left, passes)


@Routine
def rollout(subject, start: Given, goal: Given, total: Result, status: Result):
    """Three countdowns to ever lower goals, each with its own iteration."""
    total[0], lower = 0, stored("lower", goal)
    with iterate(3, Status.OK, status=status):
        left = scratch("left", 1)
        strict(subject, start, lower, left)
        total.add_at(0, left[0])
        lower.add_at(0, -2)


@Routine
def square_root(subject, a: Given, x: Result):
    x[0] = 1
    with iterate(60, Status.NOT_ASSEMBLED):
        x[0] = let(x[0] + a[0] / x[0]) / 2
        until(x[0] ** 2 - a[0] < 1e-4 * a[0])


ROUTINES = countdown, strict, rollout, square_root
#: They finish at once, soon and late, fail soon and late, reach the limit, and hold NaN.
CASES = [(1, 5), (3, 2.5), (5, 0.5), (0, -9), (3, -9), (50, 0), (np.nan, 0)]
#: In which every case is the neighbour of every other.
ROWS = np.array([case for pair in itertools.product(CASES, repeat=2) for case in pair])


@pytest.fixture(scope="module")
def programs():
    subject = Subject()
    return {routine: routine.program(subject) for routine in ROUTINES}


@pytest.fixture(scope="module", params=["double", "float32 on wide lanes"])
def compiled(request, programs, tmp_path_factory):
    wide = {"float32": True, "flags": ("-O2", "-march=native")}
    options = {} if request.param == "double" else wide
    return Compiled(programs.values(), tmp_path_factory.mktemp("iteration"), **options)


@pytest.fixture(params=["singly", "on_lanes"])
def run(request, compiled, programs):
    return lambda routine, **inputs: getattr(compiled, request.param)(programs[routine], **inputs)


def test_a_lane_fails_while_the_others_finish(run):
    statuses, out = run(countdown, start=ROWS[:, 0], goal=ROWS[:, 1])
    assert not any(statuses)
    expected = np.array([counted_down(*row) for row in ROWS])
    assert set(expected[:, 2]) == {Status.OK, Status.NOT_ASSEMBLED, Status.SINGULAR + 3}
    np.testing.assert_array_equal(np.transpose([*out.values()]), expected)


def test_a_status_becomes_that_of_the_kernel(run):
    # The first lane would fail its `require` in the passes that the second still needs.
    statuses, out = run(strict, start=[0, 5], goal=[5, 0.5])
    assert not any(statuses) and out["left"].tolist() == [0, 0]
    assert max(run(strict, start=[5, 3], goal=[0.5, -9])[0]) == Status.SINGULAR + 3
    assert max(run(strict, start=[50, 5], goal=[0, 0.5])[0]) == Status.NOT_ASSEMBLED


def test_a_failure_in_an_inner_iteration_stops_only_its_lane_of_the_outer(run):
    statuses, out = run(rollout, start=[5, 5, 5, 20, 5], goal=[4.5, 2.5, -1, 16.5, 6])
    assert not any(statuses)
    assert out["total"].tolist() == [4 + 2 + 0, 2 + 0, 0, 16, 5 + 3 + 1]
    failed = Status.SINGULAR + 3
    assert out["status"].tolist() == [0, failed, failed, Status.NOT_ASSEMBLED, 0]


def test_a_lane_that_has_converged_is_not_refined_for_its_neighbour(compiled, programs):
    program = programs[square_root]
    alone = compiled.on_lanes(program, a=[2, 2])[1]["x"][0]
    beside = compiled.on_lanes(program, a=[2, 1e12])[1]["x"]
    assert beside[0] == alone and 1e-6 < alone - 2**0.5 < 1e-4
    assert beside[1] == pytest.approx(1e6, rel=1e-4)


def test_until_is_refused_outside_the_body_of_an_iteration():
    @Routine
    def misplaced(subject, x: Result):
        with iterate(3, Status.OK), loop(0, 2):
            until(x[0] > 0)

    with pytest.raises(TypeError, match="outside any inner loop"):
        misplaced.program(Subject())
