"""Booleans, and integers that differ by lane, against plain Python on one entry at a time."""

import itertools
from typing import Annotated

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.emit.c_function import PART_LENGTH
from kinegen.emit.c_kernels import CKernels
from kinegen.program.arrays import Array, Table, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.linearize import linearized
from kinegen.program.primitives import Select
from kinegen.program.recorder import broadcast, let, loop, require, unless
from kinegen.program.routine import In, Out, Routine
from kinegen.program.vjp import vector_jacobian
from kinegen_runtime.package.abi import Status
from support.extras import optional
from support.programs import Compiled, Subject

Four, FourOut = Annotated[Array, In(4)], Annotated[Array, Out(4)]
X = sp.Symbol("length")
POINTS = Table("points", "Three points.", [[1, 2], [3, 5], [7, 11]])
FOLLOWING = Table("following", "A cycle.", [2, 0, 1], noun="point")


def conditions(a, b, equal, different, negated):
    comparisons = [a > b, a >= b, a < b, a <= b, equal(a, b), different(a, b)]
    joined = [(a > 0) & (b > 0) & (a < 2), (a > 0) | (b < 0), (a > 0) ^ (b > 1), negated(a > b)]
    return [*comparisons, *joined, equal(b, b + 1), different(b, b + 1)]


@Routine
def logic(subject, x: Annotated[Array, In(2)], y: Annotated[Array, Out(12)]):
    kept = scratch("kept", 12).booleans
    for n, condition in enumerate(conditions(*x, sp.Eq, sp.Ne, lambda c: ~let(c))):
        kept[n] = condition
        y[n] = Select(kept[n], 1, 0)


@Routine
def long_lived(subject, x: Four, y: FourOut):
    """A boolean is used in a later part of the C than the one that binds it."""
    is_larger, total = let(x[0] > x[1]), x[2]
    for _ in range(2 * PART_LENGTH):
        total = let(total + 1)
    y.write([Select(is_larger, total, 0), Select(~is_larger, 1, 0), 0, 0])


@Routine
def walk(subject, x: Four, y: FourOut):
    """Follows the cycle from x[0] to the point 0, and fails from outside the table."""
    at, passes, status = stored("at", [x[0]]), stored("passes", [0]), scratch("status", 1)
    with iterate(5, Status.NOT_ASSEMBLED, status=status):
        require((at[0] >= 0) & (at[0] < 3), Status.SINGULAR)
        until(sp.Eq(at[0], 0))
        at[0] = FOLLOWING.gather(at[0])
        passes.add_at(0, 1)
    y.write([passes[0], status[0], *POINTS.gather(x[0])])


@Routine
def shuffle(subject, x: Four, y: FourOut):
    """Packs the positive entries, and then reads and overwrites at indices that the data choose."""
    y.write([0.5] * 4)
    count, best = stored("count", [0]), stored("best", [0])
    with loop(0, 4) as i:
        with unless(x[i] <= 0):
            y.scatter(Select(x[i] > 0, count[0], -1), x[i] * y.gather(count[0] - 1) + x[i] ** 2)
        count.add_at(0, Select(x[i] > 0, 1, 0))
        best[0] = Select(x[i] > x.gather(best[0]), broadcast(i), best[0])
    first, second = y.reshaped(2, 2).gather(sp.floor(best[0] / 2))
    y[1:].scatter(best[0], first * second * x.gather(best[0]), accumulate=True)
    y.reshaped(2, 2).scatter(count[0] - 3, [y.gather(2) * y.gather(7), x.gather(1) * first])


def shuffled(x):
    y, count = np.full(4, 0.5, x.dtype), 0
    for value in x[x.real > 0]:
        y[count] = value * (y[count - 1] if count else 0) + value**2
        count += 1
    best = np.argmax(x.real)
    first, second = y.reshape(2, 2)[best // 2]
    if best < 3:
        y[1 + best] += first * second * x[best]
    if count >= 3:
        y.reshape(2, 2)[count - 3] = 0, x[1] * first
    return y


def jacobian(x):
    """By the complex step."""
    return np.array([shuffled(x + 1e-30j * unit).imag * 1e30 for unit in np.eye(4)]).T


PAIRS = np.array(list(itertools.product([-1, 0, 1, 3, np.inf, np.nan], [-1, 0, 1, 3])))
ENTRIES = np.random.default_rng(0).normal(0.3, 1, size=(48, 4))


def expected_logic(a, b):
    return conditions(a, b, np.equal, np.not_equal, np.logical_not)


@pytest.fixture(scope="module")
def programs():
    subject = Subject()
    made = {routine: routine.program(subject) for routine in (logic, long_lived, walk, shuffle)}
    made["forward"] = linearized(subject, made[shuffle])
    return made | {"reverse": vector_jacobian(subject, made[shuffle], ["x"])}


@pytest.fixture(scope="module", params=["double", "float32 on wide lanes"])
def compiled(request, programs, tmp_path_factory):
    wide = {"float32": True, "flags": ("-O1", "-march=native")}
    options = {"flags": ["-O0"]} if request.param == "double" else wide
    return Compiled(programs.values(), tmp_path_factory.mktemp("lanes"), **options)


@pytest.fixture(params=["singly", "on_lanes"])
def run(request, compiled, programs):
    return lambda key, **inputs: getattr(compiled, request.param)(programs[key], **inputs)[1]


def approx(compiled, expected):
    tolerance = 100 * float(np.finfo(compiled.dtype).eps)
    return pytest.approx(np.array(expected), rel=tolerance, abs=tolerance)


def test_comparisons_and_logic(run):
    assert run(logic, x=PAIRS)["y"].tolist() == [expected_logic(*pair) for pair in PAIRS]


def test_a_boolean_crosses_the_parts_of_a_function(run, compiled, programs):
    assert len(compiled.code.units[programs[long_lived]].parts) == 2
    found = run(long_lived, x=[[1, 0, 5, 0], [0, 1, 5, 0]])["y"]
    assert found[:, :2].tolist() == [[5 + 2 * PART_LENGTH, 0], [0, 1]]


def test_each_lane_walks_a_table_and_none_reads_outside_it(run):
    starts = [0, 1, 2, 3, -1, 1e30, -np.inf, np.nan]
    found = run(walk, x=[[start, 0, 0, 0] for start in starts])["y"].tolist()
    assert found == [[0, 0, 1, 2], [1, 0, 3, 5], [2, 0, 7, 11], *[[0, Status.SINGULAR, 0, 0]] * 5]


def test_gather_and_scatter(run, compiled):
    assert run(shuffle, x=ENTRIES)["y"] == approx(compiled, [*map(shuffled, ENTRIES)])


def test_their_derivatives(run, compiled, rng):
    jacobians, seeds = np.array([*map(jacobian, ENTRIES)]), rng.normal(size=ENTRIES.shape)
    forward = run("forward", x=ENTRIES, d_x=seeds)["d_y"]
    assert forward == approx(compiled, np.einsum("nij,nj->ni", jacobians, seeds))
    reverse = run("reverse", x=ENTRIES, y_bar=seeds)["by_x"]
    assert reverse == approx(compiled, np.einsum("nij,ni->nj", jacobians, seeds))


def test_casadi(programs):
    ca = optional("casadi")
    from kinegen.casadi_backend.replay import Replay
    from kinegen.program.inline import Memory

    def replayed(routine, x, size):
        y = [np.nan] * size
        Replay().call(programs[routine], [Memory([]), Memory(x), Memory(y)])
        return y

    x = ca.SX.sym("x", 4)
    y = ca.vcat(replayed(shuffle, x.elements(), 4))
    function = ca.Function("f", [x], [y, ca.jacobian(y, x)])
    for entry in ENTRIES:
        assert replayed(shuffle, entry.tolist(), 4) == pytest.approx(shuffled(entry))
        assert function(entry)[0].full().ravel() == pytest.approx(shuffled(entry))
        assert function(entry)[1].full() == pytest.approx(jacobian(entry))
    function = ca.Function("g", [x[:2]], [ca.vcat(replayed(logic, x.elements()[:2], 12))])
    for pair in PAIRS:
        assert function(pair).elements() == expected_logic(*pair)


def test_refusals():
    @Routine
    def counts(subject, x: Four, y: FourOut):
        y[0] = let(x[0] > 0) + x[1]

    @Routine
    def tests_a_number(subject, x: Four, y: FourOut):
        y[0] = Select(x[0], 1, 2)

    @Routine
    def too_long(subject, x: Four, y: FourOut):
        y[0] = scratch("terrain", 2**24 + 1).gather(x[0])

    subject = Subject()
    with pytest.raises(TypeError, match="a condition is no number"):
        CKernels([counts.program(subject)], subject.settings.layout)
    with pytest.raises(TypeError, match="a number is no condition"):
        CKernels([tests_a_number.program(subject)], subject.settings.layout)
    with pytest.raises(kg.BuildError, match="terrain has more than 2²⁴ entries"):
        too_long.program(subject)


@pytest.mark.parametrize("condition", [sp.Eq(X, 1), X, (X > 0) & sp.Symbol("rate")])
def test_a_formula_switches_by_inequalities_only(condition):
    with pytest.raises(kg.ModelError, match=r"the condition .* cannot be compiled"):
        kg.ForceLaw("a", "b", sp.Piecewise((1, condition), (0, True)))
