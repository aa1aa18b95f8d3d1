"""Native work beside signals, forks and limits on the number of cores."""

import _thread
import multiprocessing
import os
import sys
import threading
import time

import numpy as np
import pytest

import kinegen as kg
from kinegen_runtime import threads
from kinegen_runtime.package import processors
from kinegen_runtime.simulation.implicit import ImplicitStepper
from support import flexible_rigs

forks = pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")


@pytest.fixture
def ctrl_c():
    """Comes a moment after the test has begun."""
    return threading.Timer(0.2, _thread.interrupt_main)


def test_ctrl_c_stops_a_search_without_an_end(arm, ctrl_c):
    options = kg.IkOptions(restarts=2**31 - 1)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        arm.inverse_kinematics(arm.neutral(), "tool", (9, 9, 9), options)


@pytest.mark.parametrize("count", [1, 3])
def test_ctrl_c_stops_a_batch_without_an_end(arm, ctrl_c, count, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", count)
    rows = 2**40  # All are one row in memory, and checking them alone would take hours.
    q, out = np.broadcast_to(np.zeros(3), (rows, 3)), np.zeros(3 + 2**10)
    out = np.lib.stride_tricks.as_strided(out, (2,) * 40 + (3,), (8,) * 41)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        arm.gravity(q.reshape(out.shape), out=out)
    assert arm.gravity(q[:5]).shape == (5, 3)


def test_ctrl_c_does_not_wait_for_one_long_call(ctrl_c):
    release, stops = threading.Event(), []
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        threads.run_aside(release.wait, lambda: stops.append(release.is_set()))
    release.set()
    assert stops == [False]


@pytest.fixture
def cable(unoptimised):
    return kg.build(flexible_rigs.cantilever(700))


def test_a_cable_whose_slopes_are_zero_is_refused(cable):
    zero = np.zeros(cable.generalized_count)
    for use in (
        lambda q: cable.forward_dynamics(q, zero, zero),
        lambda q: cable.inverse_dynamics(q, zero, zero),
        lambda q: cable.passive_forces(q, zero),
        lambda q: cable.potential_energy(q),
        lambda q: cable.step(q, zero, zero, 1e-3),
    ):
        for q in zero, [cable.neutral(), zero]:
            with pytest.raises(kg.SolverError):
                use(q)


@pytest.mark.parametrize("rows", [1, 3])
def test_ctrl_c_stops_implicit_steps_without_an_end(cable, ctrl_c, rows, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", 2)
    cable.set_gravity((0, -9.81, 0))
    q = np.tile(cable.neutral(), (rows, 1))
    start = {"q": q, "qd": 0 * q, "aux": q[:, :0]}
    given = {"time": np.zeros((1, 1)), "dt": np.full((1, 1), 1e-3), "forces": 0 * q[:1]}

    def endless(part):
        """Every step is one row in memory."""
        shape, strides = (len(part), 2**40, part.shape[1]), (part.strides[0], 0, 8)
        return np.lib.stride_tricks.as_strided(part.copy(), shape, strides)

    inputs, ends = ({name: endless(x) for name, x in parts.items()} for parts in (given, start))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        ImplicitStepper(cable, None, None).roll_out(start, inputs["time"][0, :, 0], inputs, ends)


def test_a_large_kernel_runs_aside_until_it_has_been_quick(cable, monkeypatch):
    robot, asides = cable, []
    monkeypatch.setattr(threads, "run_aside", lambda work, stop: asides.append(work()))
    q, rest = robot.neutral(), np.zeros(robot.generalized_count)
    first = robot.forward_dynamics(q, rest, rest)
    for _ in range(50):
        assert np.array_equal(robot.forward_dynamics(q, rest, rest), first)
    assert 1 <= len(asides) < 50


@pytest.mark.parametrize("method", ["rk4", "implicit"])
def test_a_buffer_cannot_change_under_a_simulation(arm, method):
    buffer = arm.load_buffer()

    def meddle(t, q, qd):
        buffer.set("tool", force=(1, 2, 3))

    with pytest.raises(RuntimeError, match="cannot be changed"):
        arm.simulate(arm.neutral(), None, 0.01, loads=buffer, forces=meddle, method=method)
    buffer.set("tool", force=(1, 2, 3))
    assert len(buffer) == 1


@forks
def test_a_forked_child_may_change_a_buffer_that_its_parent_is_using(arm):
    buffer, exits = arm.load_buffer(), []

    def child():
        buffer.set("tool", force=(1, 2, 3))
        arm.gravity(np.zeros((9, 3)), buffer)
        buffer.clear()

    def fork(t, q, qd):
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(60)
        exits.append(process.exitcode)
        return qd

    arm.simulate(arm.neutral(), None, 1e-3, loads=buffer, forces=fork, method="semi_implicit_euler")
    assert exits == [0]


@pytest.mark.parametrize(
    ("variable", "expected"), [("1", 1), (" 3,2", 3), ("64", 8), ("", 8), ("0", 8), ("all", 8)]
)
def test_threads_follow_openmps_variable(variable, expected, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert threads.limit() == expected
    kg.set_num_threads(5)
    assert threads.limit() == 5


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 2),
        ("0::/outside", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
        ("3:cpuset:/a", {"cpu/a/cpu.max": "100 100"}, None),
    ],
)
def test_the_quota_of_a_container(groups, files, expected, tmp_path):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (paths | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert processors.quota(str(tmp_path)) == expected


@forks
def test_threads_follow_an_affinity_that_is_set_late(arm):
    def child():
        threads._chosen, q = None, np.zeros((200_000, 3))
        os.sched_setaffinity(0, [core := min(os.sched_getaffinity(0))])
        arm.gravity(q)
        assert len(os.listdir("/proc/self/task")) == 1
        os.sched_setaffinity(0, everywhere)
        kg.set_num_threads(2)
        arm.gravity(q)
        os.sched_setaffinity(0, [core])
        deadline = time.monotonic() + 50
        while any(
            os.sched_getaffinity(int(task)) != {core} for task in os.listdir("/proc/self/task")
        ):
            arm.gravity(q)  # A helper moves when it next takes part.
            if time.monotonic() > deadline:
                sys.exit(1)

    everywhere = os.sched_getaffinity(0)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
