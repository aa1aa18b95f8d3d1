"""Indices that the data decide, and calls per lane, against plain Python on one entry at a time."""

from typing import Annotated

import numpy as np
import pytest
import sympy as sp

from kinegen.emit.c_function import PART_LENGTH
from kinegen.program import statements as st
from kinegen.program.arrays import Array, Table, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.linearize import linearized
from kinegen.program.operands import Index
from kinegen.program.primitives import Select
from kinegen.program.recorder import (
    as_index,
    branch,
    broadcast,
    lane_max,
    let,
    loop,
    require,
    stop_gradient,
    when,
)
from kinegen.program.routine import INDEX, In, Out, Routine, piecewise_constant
from kinegen.program.vjp import vector_jacobian
from kinegen_runtime.package.abi import Status
from support.extras import optional
from support.programs import Compiled, Subject

One, OneOut = Annotated[Array, In(1)], Annotated[Array, Out(1)]
Six, SixOut = Annotated[Array, In(6)], Annotated[Array, Out(6)]
WEIGHTS = Table("weights", "A weight for each entry.", [2, 3, 5, 7, 11, 13])
PARTNER = Table("partner", "A permutation.", [3, 4, 5, 0, 1, 2], noun="other")
ENTRIES = np.random.default_rng(0).normal(-0.3, 1, size=(48, 6))


@Routine
def list_large(subject, x: Six, places: SixOut, count: OneOut):
    """Lists the entries that exceed 1 in any lane."""
    count[0] = 0
    with loop(0, 6) as i, branch(x[i] > 1):
        n = count.indices(5)[0]
        places.indices(5)[n] = i
        count.indices(6)[0] = n + 1


@Routine
def scale(subject, i: Annotated[Index, INDEX], x: One, y: OneOut):
    y[0] = Select(x[0] > 1, y[0] * WEIGHTS[i] * sp.sin(x[0]), y[0])


@Routine
def over_list(subject, x: Six, y: SixOut):
    places, count, product = scratch("places", 6), scratch("count", 1), stored("product", [1])
    list_large(subject, x, places, count)
    y.copy_from(x)
    with loop(0, count.indices(6)[0]) as n:
        i = places.indices(5)[n]
        product[0] = product[0] * Select(x[i] > 1, x[PARTNER[i]], 1)
        with when(i, "<", 4):
            scale(subject, i, x.reshaped(6, 1)[i], y.reshaped(6, 1)[i + 1])
    y[0] = product[0]


def listed(x):
    y, large = x.copy(), np.flatnonzero(x.real > 1)
    for i in large[large < 4]:
        y[i + 1] *= WEIGHTS.values[i] * np.sin(x[i])
    y[0] = np.prod(x[PARTNER.values[large]])
    return y


@Routine
def window(subject, x: Six, y: SixOut):
    """Indices, bounds and branches that differ from one entry to the next."""
    first, length = as_index(3 * x[0] ** 2, 4), as_index(2 * x[1] ** 2, 2)
    y[0] = sp.sin(x[first])
    with loop(first, first + length) as i:
        y[0] = y[0] * x[i]
    with branch(x[2] > 0):
        y[1] = y[1] * x[first + 1]


@Routine
def windows(subject, x: Six, y: SixOut):
    y.copy_from(x)
    window.per_lane(x[5] < 0, subject, x, y)


def windowed(x):
    y = x.copy()
    if x[5].real < 0:
        first, length = min(int(3 * x[0].real ** 2), 4), min(int(2 * x[1].real ** 2), 2)
        y[0] = np.sin(x[first]) * np.prod(x[first : first + length])
        y[1] *= x[first + 1] if x[2].real > 0 else 1
    return y


@piecewise_constant
@Routine
def climb(subject, x: Six, found: Annotated[Array, Out(2)]):
    """The first local maximum, and its height."""
    found[0] = 0
    with iterate(5, Status.OK):
        i = found.indices(4)[0]
        with branch(x[i + 1] < x[i]):
            until(True)
        found.indices(5)[0] = i + 1
    found[1] = x[found.indices(5)[0]]


@Routine
def summit(subject, x: Six, y: SixOut):
    found = stored("found", [0, x[3]])
    climb.per_lane(x[5] < 0, subject, x, found)
    y.write([x.gather(found[0]) ** 2, found[1] * x[0], stop_gradient(x[1]) * x[1], 0, 0, 0])


def climbed(x):
    i = next((i for i in range(5) if x[i + 1].real < x[i].real), 5) if x[5].real < 0 else 0
    height = x[i].real if x[5].real < 0 else x[3]
    return np.array([x[i] ** 2, height * x[0], x[1].real * x[1], 0, 0, 0])


@Routine
def check(subject, x: Six, y: OneOut):
    require(x[0] < 0, Status.SINGULAR)
    y.add_at(0, 1)


@Routine
def checks(subject, x: Six, y: SixOut):
    y.clear()
    with iterate(2, Status.OK, status=y[1:2]):
        check.per_lane(x[1] < 0, subject, x, y[0:1])


@Routine
def checks_once(subject, x: Six, y: SixOut):
    check.per_lane(x[1] < 0, subject, x, y[0:1])


@Routine
def clamps(subject, x: Six, y: SixOut):
    """The index is also used in a later part of the C than the one that binds it."""
    index, total = as_index(lane_max(x[0]), 4, -1), x[1]
    y[0] = broadcast(index)
    for _ in range(2 * PART_LENGTH):
        total = let(total + 1)
    y[1] = total + x[index + 1]


@Routine
def branches(subject, x: Six, y: SixOut):
    y.copy_from(x)
    with branch(x[0] > 0):
        scale.per_lane(x[1] < 0, subject, 2, stored("argument", [2 + x[2]]), y[3:4])


DIFFERENTIABLE = {over_list: listed, windows: windowed, summit: climbed}


def jacobian(function, x):
    """By the complex step."""
    return np.array([function(x + 1e-30j * unit).imag * 1e30 for unit in np.eye(6)]).T


@pytest.fixture(scope="module")
def programs():
    subject = Subject()
    made = {r: r.program(subject) for r in (*DIFFERENTIABLE, checks, checks_once, clamps)}
    for routine in DIFFERENTIABLE:
        made[routine, "forward"] = linearized(subject, made[routine])
        made[routine, "reverse"] = vector_jacobian(subject, made[routine], ["x"])
    return made


@pytest.fixture(scope="module", params=["double", "float32 on wide lanes"])
def compiled(request, programs, tmp_path_factory):
    wide = {"float32": True, "flags": ("-O1", "-march=native")}
    options = {"flags": ["-O0"]} if request.param == "double" else wide
    return Compiled(programs.values(), tmp_path_factory.mktemp("integers"), **options)


@pytest.fixture(params=["singly", "on_lanes"])
def run(request, compiled, programs):
    return lambda key, **inputs: getattr(compiled, request.param)(programs[key], **inputs)[1]


@pytest.mark.parametrize("routine", DIFFERENTIABLE, ids=lambda routine: routine.name)
def test_values_and_derivatives(routine, run, compiled, rng):
    function, seeds = DIFFERENTIABLE[routine], rng.normal(size=ENTRIES.shape)
    jacobians = np.array([jacobian(function, x) for x in ENTRIES])
    tolerance = dict.fromkeys(("rel", "abs"), 100 * float(np.finfo(compiled.dtype).eps))
    values = np.array([*map(function, ENTRIES)])
    assert run(routine, x=ENTRIES)["y"] == pytest.approx(values, **tolerance)
    forward = run((routine, "forward"), x=ENTRIES, d_x=seeds)["d_y"]
    assert forward == pytest.approx(np.einsum("nij,nj->ni", jacobians, seeds), **tolerance)
    reverse = run((routine, "reverse"), x=ENTRIES, y_bar=seeds)["by_x"]
    assert reverse == pytest.approx(np.einsum("nij,ni->nj", jacobians, seeds), **tolerance)


def test_the_tape_has_the_most_passes_that_the_bounds_allow(programs):
    (per_lane,) = st.called(programs[windows, "reverse"].callees[0].body, per_lane=True)
    assert max(b.size for b in per_lane.scratch if b.name.startswith("kept")) == 2


def test_a_failure_per_lane_stops_that_lane(run):
    is_called, fails = ENTRIES[:, 1] < 0, (ENTRIES[:, 1] < 0) & (ENTRIES[:, 0] >= 0)
    expected = np.column_stack([2 * (is_called & ~fails), Status.SINGULAR * fails])
    assert run(checks, x=ENTRIES)["y"][:, :2].tolist() == expected.tolist()


def test_outside_an_iteration_it_ends_the_kernel(compiled, programs):
    x = np.zeros((2, compiled.lane_count, 6))
    x[1, -1, 1] = -1
    assert compiled.on_lanes(programs[checks_once], x=x.reshape(-1, 6))[0] == [0, Status.SINGULAR]


def test_an_index_is_clamped(compiled, programs):
    x = [[first, 1, 2, 3, 4, 5] for first in (0.5, 2.9, 7, np.inf, -3, np.nan)]
    found = compiled.singly(programs[clamps], x=x)[1]["y"]
    assert found[:, 0].tolist() == [0, 2, 4, 4, -1, -1]
    assert (found[:4, 1] - 2 * PART_LENGTH).tolist() == [2, 4, 6, 6]
    assert len(compiled.code.units[programs[clamps]].parts) == 2


def test_the_greatest_of_the_lanes(compiled, programs):
    x = np.zeros((compiled.lane_count, 6))
    x[-1, 0] = 3
    assert set(compiled.on_lanes(programs[clamps], x=x)[1]["y"][:, 0]) == {3}


def test_what_runs_only_per_lane_is_not_compiled_for_lanes(compiled):
    texts = compiled.code.separate_sources(())[1]
    defining = [text for text in texts if "KG_NOINLINE int KERNEL(climb)" in text]
    assert [text.startswith("#define KG_LANES") for text in defining] == [False]


def test_casadi(programs):
    ca = optional("casadi")
    from kinegen.casadi_backend.replay import Replay
    from kinegen.casadi_backend.values import Searches
    from kinegen.program.inline import Memory

    def replayed(program, x):
        y = [np.nan] * 6
        Replay().call(program, [Memory([]), Memory(x), Memory(y)])
        return y

    symbols = ca.SX.sym("x", 6)
    y = replayed(branches.program(Subject()), symbols.elements())
    function = ca.Function("f", [symbols], [y[3]])
    for x in ENTRIES:
        is_scaled = x[0] > 0 and x[1] < 0 and x[2] > -1
        assert float(function(x)) == pytest.approx(
            x[3] * (5 * np.sin(2 + x[2]) if is_scaled else 1)
        )
        assert replayed(programs[over_list], x.tolist()) == pytest.approx(listed(x))
        assert replayed(programs[windows], x.tolist()) == pytest.approx(windowed(x))
    with pytest.raises(Searches):
        replayed(programs[over_list], symbols.elements())
