"""Robots with rigid contacts, and Pinocchio's answers for them. The benchmarks use this too."""

import numpy as np
import pinocchio as pin

import kinegen as kg
from support.peers import ANGULAR_FIRST, G1, GO2, Pinocchio
from support.rigs import X, Y, Z, body

GO2_FEET = ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]
G1_FEET = ["left_ankle_roll_link", "right_ankle_roll_link"]


def go2_on_points():
    model = kg.Model.from_urdf(GO2, floating_base=True)
    for foot in GO2_FEET:
        model.add(kg.RigidContact(foot, "point"))
    return model


def g1_on_surfaces():
    model = kg.Model.from_urdf(G1, floating_base=True)
    for foot in G1_FEET:
        model.add(kg.RigidContact(foot, "surface"))
    return model


def one_leg():
    """A free trunk on a leg with a ball hip, whose ankle follows its knee.

    The sole has a contact at each corner and one as a whole, and the trunk has a damped hand.
    """
    model = kg.Model("one_leg", floating_base=True)
    for name in "trunk", "thigh", "shin", "foot":
        body(model, name)
    model.add_joint("hip", "spherical", "trunk", "thigh", xyz=0.1 * Y)
    model.add_joint("knee", "revolute", "thigh", "shin", xyz=-0.4 * Z, axis=Y)
    follows = kg.Mimic("knee", -0.5)
    model.add_joint("ankle", "revolute", "shin", "foot", xyz=-0.4 * Z, axis=X, mimic=follows)
    for n, (x, y) in enumerate([(1, 1), (1, -1), (-1, 1), (-1, -1)]):
        corner = kg.MarkerBodyPosition("foot", (0.1 * x, 0.04 * y, -0.03), name=f"corner{n}")
        model.add(kg.RigidContact(corner, "point"))
    model.add(kg.RigidContact("foot", "surface", damping=kg.Parameter("grip", 5.0)))
    model.add(kg.RigidContact(kg.MarkerBodyPosition("trunk", 0.3 * X, name="hand"), damping=2))
    return model


def linkage_leg():
    """A free trunk with a planar five-bar leg, whose two cranks are geared to each other."""
    model = kg.Model("linkage_leg", floating_base=True)
    body(model, "trunk")
    for side, x in ("front", 0.1), ("back", -0.1):
        crank, rod = body(model, f"{side}_crank"), body(model, f"{side}_rod")
        model.add_joint(side, "revolute", "trunk", crank, xyz=x * X, axis=Y)
        model.add_joint(f"{side}_knee", "revolute", crank, rod, xyz=x * X - 0.2 * Z, axis=Y)
    model.join("revolute", "front_rod", "back_rod", point=-0.45 * Z, axis=Y)
    model.add(kg.ConnectorCoordinate(*map(kg.MarkerNodeCoordinate, ("front", "back")), factor1=-1))
    model.add(kg.RigidContact(kg.MarkerBodyPosition("back_rod", (0.2, 0.02, -0.3), name="toe")))
    return model


class HeldByPinocchio(Pinocchio):
    """With some links held to the ground, as points or as surfaces."""

    def __init__(self, path, robot, q, qd, links, kind):
        super().__init__(path, robot, q, qd)
        self.size = 3 if kind == "point" else 6
        held = pin.ContactType.CONTACT_3D if kind == "point" else pin.ContactType.CONTACT_6D
        self.links, self.contacts = links, pin.StdVec_RigidConstraintModel()
        self.contact_data = pin.StdVec_RigidConstraintData()
        for link in links:
            frame = self.model.frames[self.frame(link)]
            where = frame.parentJoint, frame.placement, 0, pin.SE3(self.pose(link))
            contact = pin.RigidConstraintModel(held, self.model, *where, pin.LOCAL_WORLD_ALIGNED)
            self.contacts.append(contact)
            self.contact_data.append(contact.createData())
        self.held = self.contacts, self.contact_data
        pin.initConstraintDynamics(self.model, self.data, *self.held)

    def contact_dynamics(self, forces):
        a = pin.constraintDynamics(*self.state, self.v, self.T @ forces, *self.held)
        wrenches = np.zeros((len(self.links), 6))
        wrenches[:, : self.size] = self.data.lambda_c.reshape(-1, self.size)
        return self.T.T @ (a - self.T_dot @ self.qd), wrenches[:, ANGULAR_FIRST]

    def derivatives(self):
        """In Pinocchio's own coordinates, after `contact_dynamics`: those of a, then of λ."""
        return pin.computeConstraintDynamicsDerivatives(self.model, self.data, *self.held)
