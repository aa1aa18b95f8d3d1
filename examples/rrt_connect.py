"""A Panda moves its hand between compartments of a shelf, by RRT-Connect on batches of motions."""

from importlib.metadata import distribution

import numpy as np

import kinegen as kg

DATA = distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data")
URDF, SRDF = (DATA / f"robots/panda_description/{x}/panda.{x}" for x in ("urdf", "srdf"))
#: The margin that the path keeps, the samples in a round, and the longest edge of a tree.
MARGIN, BATCH, STEP = 0.005, 32, 0.5

model = kg.Model.from_urdf(URDF, collision=True, srdf=SRDF)
for name, half_sizes, centre in [
    ("table", (0.7, 0.7, 0.02), (0.3, 0, -0.02)),
    ("back", (0.01, 0.4, 0.45), (0.86, 0, 0.45)),
    ("left", (0.175, 0.01, 0.45), (0.675, 0.41, 0.45)),
    ("right", (0.175, 0.01, 0.45), (0.675, -0.41, 0.45)),
    ("low", (0.175, 0.4, 0.01), (0.675, 0, 0.29)),
    ("middle", (0.175, 0.4, 0.01), (0.675, 0, 0.59)),
    ("top", (0.175, 0.4, 0.01), (0.675, 0, 0.89)),
]:
    model.add(kg.Shape(kg.GROUND, "box", half_sizes, centre, name=name))
robot, rng = kg.build(model), np.random.default_rng(0)


def extend(tree, targets):
    """Adds a step towards each target where that is free. Returns the new nodes, and which are."""
    nodes, parents = np.array(tree[0]), tree[1]
    nearest = np.linalg.norm(targets[:, None] - nodes, axis=-1).argmin(axis=1)
    ways = nodes[nearest] - targets
    lengths = np.linalg.norm(ways, axis=1, keepdims=True)
    ends = targets + ways * (1 - STEP / np.maximum(lengths, STEP))
    is_free = ~robot.collides(nodes[nearest], MARGIN, to=ends)
    tree[0].extend(ends[is_free])
    parents.extend(nearest[is_free])
    return ends[is_free], is_free


def branch(tree, q):
    """The nodes from the root to the one at q."""
    places = [np.linalg.norm(tree[0] - q, axis=1).argmin()]
    while places[0]:
        places.insert(0, tree[1][places[0]])
    return [tree[0][place] for place in places]


def plan(start, goal):
    trees = ([start], [0]), ([goal], [0])
    for turn in range(1000):
        samples = rng.uniform(robot.lower_limits, robot.upper_limits, (BATCH, len(start)))
        samples[:, -1] = start[-1]  # The fingers stay as they are.
        targets, _ = extend(trees[turn % 2], samples)
        while len(targets):  # The other tree goes for each new node until it arrives or is blocked.
            ends, is_free = extend(trees[1 - turn % 2], targets)
            targets = targets[is_free]
            for q in ends[(ends == targets).all(axis=1)]:
                return np.array(branch(trees[0], q) + branch(trees[1], q)[-2::-1])
    raise RuntimeError("no path was found")


def shortened(path):
    """From each waypoint, it goes to the last one that a free motion reaches."""
    is_free, kept = ~robot.collides(path[:, None], MARGIN, to=path), [0]
    while kept[-1] < len(path) - 1:
        kept.append(max(kept[-1] + 1, np.flatnonzero(is_free[kept[-1]])[-1]))
    return path[kept]


forwards = (0.5**0.5, 0, 0.5**0.5, 0)  # The hand's z is the world's x.
goals = kg.Pose([(0.7, -0.2, 0.44), (0.7, 0.2, 0.74)], forwards)
ready = [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.02]
found = robot.solve_ik(ready, {"panda_hand_tcp": goals}, clearance=2 * MARGIN)
assert found.solved.all() and robot.collides(found.q[0], to=found.q[1])
path = shortened(plan(*found.q))
assert not robot.collides(path[:-1], MARGIN, to=path[1:]).any()
print(f"{len(path)} waypoints, {np.linalg.norm(np.diff(path, axis=0), axis=1).sum():.1f} rad")
