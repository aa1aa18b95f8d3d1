"""Compares a run under a compiled controller with one under the same law in Python."""

from support.peers import assert_close


def assert_same_run(ours, theirs, tolerance=1e-11):
    assert ours.sensors.keys() == theirs.sensors.keys() and ours.q.shape == theirs.q.shape
    for name in "q", "qd", "aux":
        if getattr(ours, name).size:
            assert_close(getattr(ours, name), getattr(theirs, name), tolerance)
    for name, values in ours.sensors.items():
        assert_close(values, theirs.sensors[name], 100 * tolerance)
