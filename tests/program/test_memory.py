"""Working memory is shared between what is never live at once, and between nothing else."""

from typing import Annotated

import numpy as np
import pytest

from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import loop, when
from kinegen.program.routine import In, Out, Routine
from support.programs import Compiled, Subject

SIZE = 80
Given, Result = Annotated[Array, In(SIZE)], Annotated[Array, Out(SIZE)]


def reverse(source, destination):
    """In place, this would give a wrong result."""
    with loop(0, SIZE) as i:
        destination[i] = 2 * source[SIZE - 1 - i] + 1
    return destination


@Routine
def twice(subject, x: Given, y: Result):
    reverse(reverse(x, scratch("between", SIZE)), y)


@Routine
def stages(subject, x: Given, y: Result):
    for n in range(6):
        x = reverse(x, scratch(f"stage_{n}", SIZE))
    twice(subject, x, y)


@Routine
def remembers(subject, x: Given, y: Result):
    """Only the loop uses `kept`. Its last use comes before the first use of the others."""
    kept, other = scratch("kept", SIZE), scratch("other", SIZE)
    with loop(0, 3) as n:
        with when(n, "==", 0):
            reverse(x, kept)
        reverse(kept, y)
        twice(subject, x, other)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    subject = Subject()
    programs = {routine: routine.program(subject) for routine in (stages, remembers)}
    return Compiled(programs.values(), tmp_path_factory.mktemp("memory")), programs


@pytest.mark.parametrize(("routine", "times", "arrays"), [(stages, 8, 2), (remembers, 2, 3)])
def test_sharing(built, rng, routine, times, arrays):
    (compiled, programs), x = built, rng.normal(size=(2, SIZE))
    for run in compiled.singly, compiled.on_lanes:
        np.testing.assert_allclose(run(programs[routine], x=x)[1]["y"], 2**times * (x + 1) - 1)
    assert compiled.code.units[programs[routine]].work == arrays * SIZE
