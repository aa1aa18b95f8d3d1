import gc
import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import kinegen as kg
from kinegen_runtime.package.processors import cpu_count
from support.calls import call, every_method, states
from support.peers import assert_close


@pytest.fixture
def four_threads():
    kg.set_num_threads(4)
    yield
    kg.set_num_threads(cpu_count())


def assert_rows(robot, method, arguments, lead):
    """The batch has these leading dimensions, and each row is what a single call gives."""
    batch = call(robot, method, arguments)
    single = call(robot, method, states(robot, method, np.random.default_rng(0)))
    assert batch.shape == (*lead, *single.shape)
    whole = {name: np.broadcast_to(x, (*lead, x.shape[-1])) for name, x in arguments.items()}
    for row in np.ndindex(lead):
        assert_close(batch[row], call(robot, method, {n: x[row] for n, x in whole.items()}), 1e-11)


@every_method
def test_any_length(hopper, method, rng):
    for lead in (0,), (1,), (2,), (7,), (33,), (3, 0), (2, 1, 3):
        assert_rows(hopper, method, states(hopper, method, rng, lead), lead)


@every_method
def test_any_strides(hopper, method, rng):
    arguments = states(hopper, method, rng, (3, 5))
    for view in (
        np.asfortranarray,
        lambda x: x[::-1, ::-1, ::-1],
        lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
    ):
        assert_rows(hopper, method, {name: view(x) for name, x in arguments.items()}, (3, 5))


def test_broadcasting(arm, rng):
    q, qd, qdd = (rng.normal(size=(*lead, 3)) for lead in [(4, 1), (5,), ()])
    assert_rows(arm, "inverse_dynamics", {"q": q, "qd": qd, "qdd": qdd}, (4, 5))
    with pytest.raises(ValueError, match=r"do not broadcast: q \(4, 3\), qd \(5, 3\)"):
        arm.inverse_dynamics(q[:, 0], qd, qdd)


def test_loads_by_row(hopper, rng):
    q, qd, forces = states(hopper, "forward_dynamics", rng).values()
    a, b, c = rng.normal(size=(5, 3)), rng.normal(size=(2, 1, 3)), rng.normal(size=3)

    def accelerations(a, b):
        loads = [kg.Load("shin", a, b), kg.Force("body", c), kg.Torque("thigh", b, True)]
        loads += [kg.Force("foot", a, point=c), kg.MassLoad("shin", a)]
        return hopper.forward_dynamics(q, qd, forces, loads)

    expected = [[accelerations(x, y) for x in a] for (y,) in b]
    assert_close(accelerations(a, b), expected, 1e-12)
    with pytest.raises(ValueError, match=r"loads\[0\] \(5, 3\)"):
        hopper.gravity([q, q], [kg.Force("foot", a)])


@pytest.mark.parametrize(
    "overlap",
    [lambda x: (x[:-1], x[1:]), lambda x: (x[1:], x[:-1]), lambda x: (x, x[::-1, ::-1])],
    ids=["later", "earlier", "reversed"],
)
def test_out_may_overlap_an_input(arm, overlap, rng):
    q, out = overlap(rng.normal(size=(50, 3)))
    expected = arm.gravity(q)
    assert_close(arm.gravity(q, out=out), expected, 1e-13)


def test_out_may_hold_an_input_that_all_rows_share(arm, rng):
    q, out = rng.normal(size=(2, 50, 3))
    expected = arm.inverse_dynamics(q, out[0], out)
    assert_close(arm.inverse_dynamics(q, out[0], out, out=out), expected, 1e-13)


def test_the_first_failing_row_is_named(arm, four_threads):
    qd = np.ones((200_000, 3))
    qd[[123_457, 199_999], 1] = 1e200
    with pytest.raises(kg.SolverError, match=r"^row 123457: .* not finite"):
        arm.velocity_product_forces([1, 1, 1], qd)
    qd[60_001] = np.nan
    with pytest.raises(ValueError, match=r"^row \(60, 1\): qd must be finite"):
        arm.velocity_product_forces([1, 1, 1], qd.reshape(200, 1000, 3))


def test_the_number_of_threads_changes_no_bit(hopper, rng, four_threads):
    arguments = states(hopper, "forward_dynamics", rng, (20_001,))
    shared = hopper.forward_dynamics(**arguments)
    kg.set_num_threads(1)
    assert np.array_equal(hopper.forward_dynamics(**arguments), shared)
    for count, error in (0, ValueError), (-1, ValueError), (2.0, TypeError):
        with pytest.raises(error):
            kg.set_num_threads(count)


def test_threads_share_a_robot(hopper, rng, four_threads):
    jobs = [states(hopper, "forward_dynamics", rng, lead) for lead in [(), (), (5,), (9000,)] * 2]
    loads = [kg.Force("foot", (1, 2, 3))]

    def repeat(arguments, times=1):
        rounds = range(times if arguments["q"].ndim > 1 else 300 * times)
        return {hopper.forward_dynamics(**arguments, loads=loads).tobytes() for _ in rounds}

    with ThreadPoolExecutor(len(jobs)) as pool:
        assert list(pool.map(repeat, jobs, [10] * len(jobs))) == list(map(repeat, jobs))


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_a_forked_process_can_use_threads_again(hopper, rng, four_threads):
    arguments = states(hopper, "forward_dynamics", rng, (20_000,))
    expected = hopper.forward_dynamics(**arguments)

    def child():
        sys.exit(not np.array_equal(hopper.forward_dynamics(**arguments), expected))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_memory_does_not_grow(arm, rng):
    q, batch, out = rng.normal(size=3), rng.normal(size=(9, 3)), np.empty((9, 3))

    def use(times):
        for _ in range(times):
            buffer = arm.fork().load_buffer()
            buffer.add("tool", force=q)
            arm.inverse_dynamics(q, [1, 2, 3], q, buffer)
            arm.forward_dynamics(batch, q, q, [kg.Force("tool", batch)], out=out)
            arm.control_terms(q, q, "tool")
            arm.inverse_kinematics(q, "tool", (0.4, 0, 0.4))
            for bad in [np.nan] * 3, batch * np.nan, q[1:]:
                with suppress(ValueError):
                    arm.gravity(bad, buffer)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, references = use(200), sys.getrefcount(q)
        assert use(1000) - before < 8000  # The smallest leak, on each round, would be more.
        assert sys.getrefcount(q) == references
    finally:
        tracemalloc.stop()


def test_a_batch_needs_no_memory_by_the_row(arm):
    q, out = np.ones((2, 200_000, 3))
    tracemalloc.start()
    try:
        arm.inverse_dynamics(q, q[0], out, out=out)
        assert tracemalloc.get_traced_memory()[1] < len(q)
    finally:
        tracemalloc.stop()
