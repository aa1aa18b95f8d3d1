"""Inverse kinematics from Python on one thread, from mid-range to random reachable poses."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import optik

import kinegen as kg
from support.peers import PANDA, ROBOTS
from timing import Result, row

TALOS = ROBOTS / "talos_data/robots/talos_reduced.urdf"
HAND, HANDS = "panda_hand", ("arm_left_7_link", "arm_right_7_link")
#: The contenders take turns of so many goals.
TURN, TIMED_GOALS = 500, 6000


@cache
def panda() -> kg.Robot:
    return kg.build(PANDA)


def middle(robot: kg.Robot) -> np.ndarray:
    return (robot.lower_limits + robot.upper_limits) / 2


def reachable(robot: kg.Robot, targets: Sequence[str], count: int) -> dict[str, np.ndarray]:
    shape = count, robot.position_count
    q = np.random.default_rng(0).uniform(robot.lower_limits, robot.upper_limits, shape)
    return {target: robot.forward_kinematics(q, target).matrix for target in targets}


def timed(solve: Callable[[Any], Any], goals: Sequence[Any]) -> tuple[float, list[Any]]:
    answers: list[Any] = []
    return timeit.timeit(lambda: answers.extend(map(solve, goals)), number=1), answers


def results() -> Iterator[Result]:
    """The mean over all goals, since the hard ones are what a solver's time goes to."""
    robot, peer = panda(), optik.Robot.from_urdf_file(str(PANDA), "panda_link0", HAND)
    kg.set_num_threads(1)
    peer.set_parallelism(1)
    start, goals = middle(robot), list(reachable(robot, [HAND], TIMED_GOALS)[HAND])
    config, peers_start = optik.SolverConfig(), start[:7].tolist()
    contenders = {
        "kinegen": (lambda goal: robot.solve_ik(start, {HAND: goal}), goals),
        "OptIK": (lambda goal: peer.ik(config, goal, peers_start), [g.tolist() for g in goals]),
    }
    times, answers = dict.fromkeys(contenders, 0.0), {name: [] for name in contenders}
    for first in range(0, len(goals), TURN):
        for name, (solve, own_goals) in contenders.items():
            seconds, found = timed(solve, own_goals[first : first + TURN])
            times[name] += seconds / len(goals)
            answers[name] += found

    solutions = {
        "kinegen": [found.q if found.solved else None for found in answers["kinegen"]],
        "OptIK": [found and found[0] for found in answers["OptIK"]],
    }
    remarks = []
    for name, found in solutions.items():  # Both are judged by the peer's own kinematics.
        pairs = [(q, goal) for q, goal in zip(found, goals, strict=True) if q is not None]
        error = max(np.abs(peer.fk(list(q[:7])) - goal).max() for q, goal in pairs)
        remarks.append(f"{name} solved {len(pairs):,} of {len(goals):,}, to {error:.0e}")
    yield Result("Panda", "one pose", times, 10, "; ".join(remarks))


def lines() -> Iterator[str]:
    kg.set_num_threads(1)
    yield "\n" + row("robot", "goals", "rows", "solved", "one call, µs", "in a batch, µs")
    yield "|---|---|--:|--:|--:|--:|"
    cases = ("Panda", panda(), [HAND], 100_000), ("Talos", kg.build(TALOS), HANDS, 20_000)
    for name, robot, targets, count in cases:
        start, goals = middle(robot), reachable(robot, targets, count)
        batch, (found,) = timed(lambda goals, r=robot, q=start: r.solve_ik(q, goals), [goals])
        is_met = found.solved.copy()
        for target, goal in goals.items():
            error = robot.forward_kinematics(found.q, target).error(goal)
            is_met &= np.abs(error).max(axis=-1) < 2e-9
        rows = [{target: goals[target][i] for target in targets} for i in range(TIMED_GOALS)]
        single, _ = timed(lambda goals, r=robot, q=start: r.solve_ik(q, goals), rows)
        times = f"{1e6 * single / len(rows):.0f}", f"{1e6 * batch / count:.1f}"
        yield row(name, ", ".join(targets), f"{count:,}", f"{is_met.mean():.3%}", *times)
