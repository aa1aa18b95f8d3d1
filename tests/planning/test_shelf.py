"""The Panda at its shelf: the example's path and the answers of solve_ik, as coal judges them."""

import runpy
from itertools import pairwise

import numpy as np
import pytest

from support.project import ROOT
from support.shelf import HAND, READY, Coal, poses_in_shelf

EXAMPLE = ROOT / "examples/rrt_connect.py"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


def test_coal_confirms_the_planned_path(example):
    assert len(EXAMPLE.read_text("utf-8").splitlines()) < 80
    path, coal = example["path"], Coal()
    np.testing.assert_array_equal(path[[0, -1]], example["found"].q)
    steps = [np.linspace(a, b, 2 + int(np.abs(b - a).max() / 0.01)) for a, b in pairwise(path)]
    assert min(map(coal.distance, np.vstack(steps))) >= example["MARGIN"] - 1e-6
    assert any(map(coal.collides, np.linspace(path[0], path[-1], 100)))


def test_inverse_kinematics_solves_the_poses_in_the_shelf(example):
    robot, coal = example["robot"], Coal()
    goals = poses_in_shelf(robot, 200, clearance=0.005)
    found = robot.solve_ik(READY, {HAND: goals}, clearance=0.005)
    assert found.solved.mean() >= 0.98
    reached = robot.forward_kinematics(found.q, HAND).matrix
    np.testing.assert_allclose(reached[found.solved], goals[found.solved], rtol=0, atol=1e-8)
    assert min(map(coal.distance, found.q[found.solved])) >= 0.005
