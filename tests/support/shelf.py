"""A Panda with its own hulls before a table and a shelf, and coal's answers for it.

The benchmarks use this too.
"""

import coal
import numpy as np
import pinocchio as pin

import kinegen as kg
from support.peers import PANDA, ROBOTS

PANDA_SRDF = ROBOTS / "panda_description/srdf/panda.srdf"
HAND = "panda_hand_tcp"
#: Seven angles, and the opening of a finger, which the other finger follows.
READY = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.02])
#: Each obstacle's half sizes and centre. The robot stands on the table, and the boards are 2 cm.
BOXES = {
    "table": ((0.7, 0.7, 0.02), (0.3, 0, -0.02)),
    "back": ((0.01, 0.4, 0.45), (0.86, 0, 0.45)),
    "left": ((0.175, 0.01, 0.45), (0.675, 0.41, 0.45)),
    "right": ((0.175, 0.01, 0.45), (0.675, -0.41, 0.45)),
    "low": ((0.175, 0.4, 0.01), (0.675, 0, 0.29)),
    "middle": ((0.175, 0.4, 0.01), (0.675, 0, 0.59)),
    "top": ((0.175, 0.4, 0.01), (0.675, 0, 0.89)),
}


def panda_at_shelf(**options):
    """It may touch the obstacles, and itself where its SRDF allows that."""
    model = kg.Model.from_urdf(
        PANDA, collision=True, self_collision=True, srdf=PANDA_SRDF, **options
    )
    for name, (half_sizes, centre) in BOXES.items():
        model.add(kg.Shape(kg.GROUND, "box", half_sizes, centre, name=name))
    return model


def random_configurations(robot, count, seed=0):
    """Uniform within the limits, whether they collide or not."""
    size = count, robot.position_count
    return np.random.default_rng(seed).uniform(robot.lower_limits, robot.upper_limits, size)


def poses_in_shelf(robot, count, clearance):
    """Matrices of the hand between the boards, each from a configuration that keeps a clearance."""
    q = random_configurations(robot, 300 * count)
    q[:, -1] = READY[-1]
    poses = robot.forward_kinematics(q, HAND).matrix
    x, y, z = poses[:, :3, 3].T
    is_inside = (x > 0.5) & (abs(y) < 0.4) & (z < 0.89)
    feasible = poses[is_inside][~robot.collides(q[is_inside], clearance)]
    assert len(feasible) >= count
    return feasible[:count]


def cloud_of_shelf(count):
    """About `count` points, spread evenly over the two large faces of each box."""
    rng, points = np.random.default_rng(0), []
    areas = [np.prod(half_sizes) / min(half_sizes) for half_sizes, _ in BOXES.values()]
    for area, (half_sizes, centre) in zip(areas, BOXES.values(), strict=True):
        own = rng.uniform(-1, 1, (round(count * area / sum(areas)), 3))
        own[:, np.argmin(half_sizes)] = rng.choice([-1, 1], len(own))
        points.append(centre + own * half_sizes)
    return np.vstack(points)


class Coal:
    """The same scene, read by Pinocchio from the same files. Shapes have kinegen's names."""

    def __init__(self, boxes=BOXES):
        self.model = pin.buildModelFromUrdf(str(PANDA))
        self.geometry = pin.buildGeomFromUrdf(
            self.model, str(PANDA), pin.COLLISION, package_dirs=[str(ROBOTS.parents[1])]
        )
        self.names = []
        for shape in self.geometry.geometryObjects:
            self.names.append(".".join(shape.name.rsplit("_", 1)))
            if isinstance(shape.geometry, coal.BVHModelBase):
                shape.geometry.buildConvexHull(True, "Qt")
                shape.geometry = shape.geometry.convex
        for name, (half_sizes, centre) in boxes.items():
            box = coal.Box(2 * np.array(half_sizes))
            placement = pin.SE3(np.eye(3), np.array(centre, dtype=float))
            self.geometry.addGeometryObject(pin.GeometryObject(name, 0, 0, placement, box))
            self.names.append(name)
        self.geometry.addAllCollisionPairs()
        pin.removeCollisionPairs(self.model, self.geometry, str(PANDA_SRDF))
        self.pairs = [
            (self.names[pair.first], self.names[pair.second])
            for pair in self.geometry.collisionPairs
        ]
        self.data, self.geometry_data = self.model.createData(), self.geometry.createData()
        for request in self.geometry_data.distanceRequests:
            request.gjk_tolerance = request.epa_tolerance = 1e-10

    def arguments(self, q):
        """Those of Pinocchio's `computeCollisions` and `computeDistances`."""
        both_fingers = np.append(q, q[-1]).astype(float)
        return self.model, self.data, self.geometry, self.geometry_data, both_fingers

    def collides(self, q):
        return pin.computeCollisions(*self.arguments(q), True)

    def distances(self, q):
        """The signed distance of each of `pairs`."""
        pin.computeDistances(*self.arguments(q))
        return np.array([result.min_distance for result in self.geometry_data.distanceResults])

    def distance(self, q):
        return self.distances(q).min()
