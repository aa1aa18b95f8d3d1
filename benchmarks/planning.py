"""What a planner asks of a Panda at a shelf: whole motions, a point cloud, and clear goals."""

from __future__ import annotations

import timeit
from collections.abc import Iterator

import mujoco
import numpy as np
import optik
from scipy.spatial import KDTree

import kinegen as kg
from collision_checks import _Mujoco, _of_spheres
from support.peers import PANDA
from support.shelf import (
    BOXES,
    HAND,
    READY,
    cloud_of_shelf,
    panda_at_shelf,
    poses_in_shelf,
    random_configurations,
)
from timing import Result, interleaved, statement

#: Each motion is 1 rad long. A check that samples it takes this many steps, as VAMP's does.
MOTIONS, STEPS = 128, 32
POINTS, RADIUS, ROWS = 10_000, 0.005, 512
GOALS, RESTARTS = 200, 30


def results() -> Iterator[Result]:
    kg.set_num_threads(1)
    hulls = panda_at_shelf()
    robot, peer = kg.build(hulls), _Mujoco(hulls)
    yield _motions("Panda, hulls", robot, peer)
    yield _goals(robot, peer)
    spheres = _of_spheres(hulls)
    robot, peer = kg.build(spheres, float32=True), _Mujoco(spheres)
    name = f"Panda, {len(robot.shape_names) - len(BOXES)} spheres"
    yield _motions(name, robot, peer)
    yield from _cloud(name, robot, peer)


def _motions(name: str, robot: kg.Robot, peer: _Mujoco) -> Result:
    starts = random_configurations(robot, 4 * MOTIONS).astype(robot.dtype)
    ways = np.random.default_rng(1).normal(size=starts.shape) * [*[1] * 7, 0]
    ends = (starts + ways / np.linalg.norm(ways, axis=1, keepdims=True)).astype(robot.dtype)
    free = np.flatnonzero(~robot.collides(starts, to=ends))[:MOTIONS]
    starts, ends = starts[free], ends[free]
    samples = np.linspace(starts, ends, STEPS + 1, axis=1).astype(robot.dtype)[:, 1:].copy()
    rows = samples.reshape(-1, robot.position_count)
    assert len(free) == MOTIONS and not any(map(peer.collides, rows))
    names = {"robot": robot, "starts": starts, "ends": ends, "samples": samples, "mujoco": mujoco}
    names |= {"m": peer.m, "d": peer.d, "qpos": peer.d.qpos}
    names |= {"theirs": [np.append(q, q[-1]).astype(float) for q in rows]}
    codes = {
        "kinegen": "robot.collides(starts, to=ends)",
        "sampled": "robot.collides(samples)",
        "MuJoCo": "for q in theirs:\n qpos[:] = q\n mujoco.mj_kinematics(m, d)\n"
        " mujoco.mj_collision(m, d)",
    }
    times = _per_item(codes, names, MOTIONS)
    remark = (
        f"{name}: MuJoCo samples {STEPS} configurations of a motion. A batch of the same samples "
        f"takes kinegen {times.pop('sampled') * 1e9:,.0f} ns"
    )
    return Result(name, "a whole free motion of 1 rad", times, remark=remark)


def _cloud(name: str, robot: kg.Robot, peer: _Mujoco) -> Iterator[Result]:
    """SciPy is given the centres of the robot's spheres, and checks no other pair."""
    points = cloud_of_shelf(POINTS)
    cloud, tree = kg.Spheres(points, RADIUS), KDTree(points)
    drawn = random_configurations(robot, 2 * ROWS).astype(robot.dtype)
    drawn, moves = drawn[~robot.collides(drawn)], peer.m.body_weldid[peer.m.geom_bodyid] > 0
    centres = np.array([(peer.collides(q), peer.d.geom_xpos[moves])[1] for q in drawn])
    radii = peer.m.geom_size[moves, 0] + RADIUS
    is_hit = (tree.query(centres)[0] < radii).any(axis=1)
    assert (robot.collides(drawn, spheres=cloud) == is_hit).all()
    rows, centres = drawn[~is_hit][:ROWS], centres[~is_hit][:ROWS]
    names = {"robot": robot, "rows": rows, "cloud": cloud, "tree": tree, "centres": centres}
    names |= {"most": radii.max(), "kg": kg, "KDTree": KDTree, "points": points}
    codes = {
        "kinegen": "robot.collides(rows, spheres=cloud)",
        "SciPy": "tree.query(centres, distance_upper_bound=most)",
    }
    yield Result(name, f"collides with {POINTS:,} points, a row", _per_item(codes, names, ROWS))
    codes = {"kinegen": f"kg.Spheres(points, {RADIUS})", "SciPy": "KDTree(points)"}
    yield Result(name, f"sorting {POINTS:,} points", _per_item(codes, names, 1))


def _goals(robot: kg.Robot, peer: _Mujoco) -> Result:
    """OptIK starts again from a random position while MuJoCo finds that its answer collides."""
    goals, solver = (
        poses_in_shelf(robot, GOALS, 0),
        optik.Robot.from_urdf_file(str(PANDA), "panda_link0", HAND),
    )
    solver.set_parallelism(1)
    config = optik.SolverConfig()
    starts = [READY[:7].tolist(), *random_configurations(robot, RESTARTS)[:, :7].tolist()]

    def ours(goal: np.ndarray) -> bool:
        return bool(robot.solve_ik(READY, {HAND: goal}, clearance=0).solved)

    def theirs(goal: np.ndarray) -> bool:
        answers = (solver.ik(config, goal.tolist(), start) for start in starts)
        return any(x and not peer.collides(np.append(x[0], READY[-1])) for x in answers)

    ours(goals[0])
    times, solved = {}, dict[str, list[bool]]()
    for name, solve in ("kinegen", ours), ("OptIK", theirs):
        start = timeit.default_timer()
        solved[name] = [*map(solve, goals)]
        times[name] = (timeit.default_timer() - start) / GOALS
    rates = " and ".join(f"{name} {np.mean(x):.1%}" for name, x in solved.items())
    remark = f"Of the feasible poses in the shelf, the solvers find a clear answer to: {rates}"
    return Result("Panda, hulls", "solve_ik with a clearance, one call", times, remark=remark)


def _per_item(codes: dict[str, str], names: dict[str, object], count: int) -> dict[str, float]:
    times = interleaved({name: statement(code, **names) for name, code in codes.items()}, 7)
    return {name: time / count for name, time in times.items()}
