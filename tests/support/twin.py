"""A model's twin in Exudyn: a rigid body for each link, and a node for each joint's coordinates.

Our velocities map to Exudyn's as `T @ qd`, so its generalized forces map back as `T.T @ Q`.
"""

import exudyn as exu
import exudyn.itemInterface as items
import numpy as np
from exudyn.rigidBodyUtilities import EulerParameters2G, RotationMatrix2EulerParameters
from scipy.spatial.transform import Rotation

import kinegen as kg
from kinegen.reference import differences

Output = exu.OutputVariableType


def transform(xyz=(0, 0, 0), R=None):
    return kg.Pose(xyz, Rotation.from_matrix(np.eye(3) if R is None else R).as_quat()).matrix


def turn_of(marker):
    if marker.quat_xyzw is not None:
        return Rotation.from_quat(marker.quat_xyzw).as_matrix()
    return Rotation.from_euler("xyz", marker.rpy or (0, 0, 0)).as_matrix()


class Twin:
    """At the state (q, qd), with the model's markers. Its other items are added on request."""

    def __init__(self, model, robot, q, qd, aux=()):
        self.container = exu.SystemContainer()
        self.mbs = mbs = self.container.AddSystem()
        self.model, self.robot, self.qd, self.rows = model, robot, qd, []
        self.joints = {joint.name: joint for joint in model.joints}
        self.bodies = {kg.GROUND: mbs.AddObject(items.ObjectGround())}
        self.body_nodes, self.nodes = {}, {kg.GROUND: mbs.AddNode(items.NodePointGround())}
        points = [joint.child for joint in model.joints if joint.type == "translation"]
        for link in model.links:
            self.add_body(link, q, link.name in points)
        self.add_joint_nodes(q)
        for name, reference in model._first_order.items():
            values = np.subtract(aux, reference)
            node = items.NodeGenericODE1("", reference, values, len(reference))
            self.nodes[name] = mbs.AddNode(node)
            rates = np.zeros((len(values),) * 2)
            mbs.AddObject(items.ObjectGenericODE1("", [self.nodes[name]], rates, 0 * values))
        self.T = np.vstack(self.rows)
        self.markers = {name: self.frame(name) for name in self.body_nodes if name not in points}
        for name, marker in model._assembly.markers.items():
            self.markers[name] = mbs.AddMarker(self.marker(marker))

    def add_node(self, kind, reference, value, rows, **options):
        self.rows.append(rows)
        start = np.subtract(value, reference)
        return self.mbs.AddNode(kind("", list(reference), start, rows @ self.qd, **options))

    def add_body(self, link, q, is_point):
        pose, J = self.robot.forward_kinematics(q, link.name), self.robot.jacobian(q, link.name)
        if is_point:
            node = self.add_node(items.NodePoint, pose.translation, pose.translation, J[3:])
            body = items.ObjectMassPoint(mass=link.mass, nodeNumber=node)
        else:
            e, c = RotationMatrix2EulerParameters(pose.rotation), np.array(link.com)
            rows = np.vstack([J[3:], EulerParameters2G(e).T @ J[:3] / 4])
            node = self.add_node(items.NodeRigidBodyEP, *[[*pose.translation, *e]] * 2, rows)
            I = link.inertia + link.mass * (c @ c * np.eye(3) - np.outer(c, c))
            body = items.ObjectRigidBody(
                "", link.mass, I[(0, 1, 2, 1, 0, 0), (0, 1, 2, 2, 2, 1)], c, node
            )
        self.body_nodes[link.name], self.bodies[link.name] = node, self.mbs.AddObject(body)

    def add_joint_nodes(self, q):
        robot, masses = self.robot, []
        rates = differences.jacobian(lambda dq: robot.integrate(q, dq), len(self.qd))
        for name in robot.joint_names:
            part, joint = robot.position_slice(name), self.joints[name]
            size = joint.position_count
            self.nodes[name] = self.add_node(
                items.NodeGenericODE2,
                *(joint.neutral, q[part], rates[part]),
                numberOfODE2Coordinates=size,
            )
            masses += [float(size > 1)] * size  # `connect` ties the others to their bodies.
        nodes = [self.nodes[name] for name in robot.joint_names]
        self.tree = self.mbs.AddObject(items.ObjectGenericODE2("", nodes, np.diag(masses)))

    def frame(self, body, matrix=None):
        local = np.eye(4) if matrix is None else matrix
        return self.mbs.AddMarker(items.MarkerBodyRigid("", self.bodies[body], localHT=local))

    def marker(self, m):
        kind, node = getattr(items, type(m).__name__), getattr(m, "node", None)
        joint = self.joints.get(node)
        carried = self.body_nodes[joint.child] if joint else None
        match m:
            case kg.MarkerBodyMass():
                return kind("", self.bodies[m.body])
            case kg.MarkerBodyPosition():
                return kind("", self.bodies[m.body], m.xyz)
            case kg.MarkerBodyRigid():
                local = transform(m.xyz, turn_of(m))
                return items.MarkerBodyRigid("", self.bodies[m.body], localHT=local)
            case kg.MarkerNodePosition():
                return kind("", carried)
            case kg.MarkerNodeRigid():
                return kind("", carried, localHT=transform(R=turn_of(m)))
            case kg.MarkerNodeCoordinate() if joint and joint.type == "translation":
                self.nodes[node] = carried  # Only its rate is compared: the references differ.
                return kind("", carried, m.coordinate)
            case kg.MarkerNodeCoordinate() | kg.MarkerNodeODE1Coordinate():
                return kind("", self.nodes[node], m.coordinate)
            case kg.MarkerNodeCoordinates():
                return kind("", self.nodes[node])
            case kg.MarkerNodeRotationCoordinate():
                return kind("", carried, m.coordinate)
            case kg.MarkerObjectODE2Coordinates():
                return kind("", self.tree)
        pair = [self.bodies[m.body0], self.bodies[m.body1]]
        points = {f"localPosition{i}": getattr(m, f"xyz{i}", (0, 0, 0)) for i in (0, 1)}
        return kind("", pair, axis0=m.axis, offset=m.offset, **points)

    def add_item(self, item, **options):
        """A connector or constraint, whose settings Exudyn spells in camel case."""
        kind = type(item).__name__
        kind = "Object" + "Connector" * kind.endswith("Damper") + kind
        if isinstance(item, kg.ConnectorCoordinateVector) and item.quadratic1 is None:
            options["quadraticTermMarker1"] = np.zeros_like(item.scaling1)
        for name, value in vars(item).items():
            if name not in ("name", "marker0", "marker1") and value is not None:
                first, *rest = SPELLINGS.get(name, name).split("_")
                value = value.value if isinstance(value, kg.Parameter) else value
                value = np.array(value, int if name == "axes" else None).tolist()
                options[first + "".join(map(str.title, rest))] = value
        ends = [self.markers[end] for end in item.ends]
        return self.mbs.AddObject(getattr(items, kind)(markerNumbers=ends, **options))

    def connect(self):
        """Add the tree's revolute and fixed joints as constraints, and gravity."""
        mbs = self.mbs
        for link in self.model.links:
            mass = mbs.AddMarker(items.MarkerBodyMass("", self.bodies[link.name]))
            mbs.AddLoad(items.LoadMassProportional("", mass, [0, 0, -9.80665]))
        for joint in self.model.joints:
            if joint.type in ("revolute", "fixed"):
                axes = transform(R=joint.basis)
                ends = [self.frame(joint.parent, joint.origin.matrix @ axes)]
                ends += [self.frame(joint.child, axes)]
                mbs.AddObject(items.ObjectJointGeneric("", ends, [1] * 5 + [joint.type == "fixed"]))
            if joint.type == "revolute":
                pair = [self.bodies[joint.parent], self.bodies[joint.child]]
                turn = items.MarkerBodiesRelativeRotationCoordinate("", pair, axis0=joint.axis)
                own = items.MarkerNodeCoordinate("", self.nodes[joint.name], 0)
                ends = [mbs.AddMarker(turn), mbs.AddMarker(own)]
                mbs.AddObject(items.ObjectConnectorCoordinate("", ends))

    def read(self, marker, quantity):
        return np.atleast_1d(self.mbs.GetMarkerOutput(self.markers[marker], quantity))

    def jacobian(self, marker, quantity):
        """Of a velocity, which is linear in qd."""
        columns = []
        for velocity in [*self.T.T, self.T @ self.qd]:
            self.mbs.systemData.SetODE2Coordinates_t(velocity)
            columns.append(self.read(marker, quantity))
        return np.transpose(columns[:-1])

    def generalized_forces(self):
        """Of everything added so far, inertial terms included."""
        self.mbs.Assemble()
        solver = exu.MainSolverStatic()
        solver.InitializeSolver(self.mbs, quiet_settings())
        solver.ComputeODE2RHS(self.mbs)
        return self.T.T @ solver.GetSystemResidual()[: len(self.T)]

    def poses_after(self, duration, steps):
        """Each link's position, with the error of the trapezoidal rule extrapolated away."""
        results = []
        for count in steps, 2 * steps:
            settings = quiet_settings()
            time = settings.timeIntegration
            time.endTime, time.numberOfSteps, time.adaptiveStep = duration, count, False
            time.newton.relativeTolerance = time.newton.absoluteTolerance = 1e-10
            settings.linearSolver.solverType = exu.LinearSolverType.EigenDense
            self.mbs.Assemble()
            self.mbs.SolveDynamic(settings, exu.DynamicSolverType.TrapezoidalIndex2)
            nodes = self.body_nodes.values()
            results.append(np.array([self.mbs.GetNodeOutput(n, Output.Position) for n in nodes]))
        return (4 * results[1] - results[0]) / 3


SPELLINGS = {
    "axes": "constrained_axes",
    **{f"scaling{end}": f"scaling_marker{end}" for end in (0, 1)},
    **{f"quadratic{end}": f"quadratic_term_marker{end}" for end in (0, 1)},
}


def quiet_settings():
    settings = exu.SimulationSettings()
    settings.solution.file.write = False
    settings.staticSolver.verboseMode = 0
    return settings
