"""The loop that batches of inverse kinematics and of implicit steps run on the C pool."""

import signal
import threading

import pytest

from kinegen_runtime.native.batch import for_each

PATIENCE = 30


def test_items_run_side_by_side_and_each_once():
    barrier, done, stops = threading.Barrier(3, timeout=PATIENCE), [], []

    def work(item):
        barrier.wait()
        for_each(done.append, [item], 2, stops.clear)  # The pool is taken, so this runs here.

    for_each(work, list(range(9)), 3, lambda: stops.append(True))
    assert sorted(done) == list(range(9)) and not stops


def test_a_failure_stops_the_other_items_and_is_raised():
    stopped, begun = threading.Event(), []

    def work(item):
        begun.append(item)
        if item == 1:
            raise KeyError(item)
        assert stopped.wait(PATIENCE)

    with pytest.raises(KeyError):
        for_each(work, list(range(9)), 2, stopped.set)
    assert sorted(begun) == [0, 1]


def test_a_signal_is_noticed_while_the_caller_waits_for_another_thread():
    barrier, stopped, waits = threading.Barrier(2, timeout=PATIENCE), threading.Event(), []

    def work(_):
        barrier.wait()
        if threading.current_thread() is not threading.main_thread():
            stopped.wait(0.1)  # By then the caller's own item has ended.
            signal.raise_signal(signal.SIGUSR1)
            waits.append(stopped.wait(PATIENCE))

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            for_each(work, [0, 1], 2, stopped.set)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert waits == [True]
