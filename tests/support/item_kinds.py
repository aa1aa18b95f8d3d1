"""A mechanism that takes an item of each kind in docs/methods.md, alone or all together.

It has pendulums a to e about y, and one that mimics a. At `Q` each item acts: the limit and the
shapes are slightly penetrated, and gravity presses on both. The loops hold at `Q` and `QD`.
"""

import numpy as np
import sympy as sp

import kinegen as kg
from kinegen.model.functions import FunctionParameter
from kinegen.model.items.assembly import PermanentLoad
from kinegen.model.items.connectors import Connector
from kinegen.model.items.constraints import Constraint
from kinegen.model.items.loops import CouplingLoop, WeldLoop
from kinegen.model.items.markers import Marker
from kinegen.model.records import Placement
from kinegen.model.soft import joint_items, model_items, sensors
from kinegen.model.soft.actuators import SharedForceLimit
from kinegen.model.soft.fluid import Fluid
from support.rigs import X, Y, Z

Q = np.array([0.3, 0.4, 0.3, 0.3, 0.5])
QD = np.array([-0.2, -0.5, 0.4, 0.4, -0.3])
#: A position that keeps every limit and loop.
FEASIBLE = np.array([0.1, 0.6, 0.1, 0.1, 0.632])
#: One that keeps the limits, while the nearest that closes the loops does not.
OPEN = np.array([0.3, 0.3, 0.3, 0.19, 0.503])
DT = 0.002


def _tip(x, angle):
    return np.array([x - 0.4 * np.sin(angle), 0, -0.4 * np.cos(angle)])


def _limits(model):
    model.add(kg.JointLimit("e", (Q[4] + 0.002, 2), name="stop"))


def _forces(model):
    anchor = kg.MarkerBodyPosition(kg.GROUND, (-0.5, 0, -0.2), name="anchor")
    model.add(kg.SpringDamper(anchor, "b_tip", stiffness=3, damping=0.2, reference_length=0.3))
    model.add(kg.JointSpringDamper("c", stiffness=2, damping=0.1, rest=0.2))
    model.add(model_items.GravityCompensation("d", 0.3))
    model.add(kg.Force("d_tip", (0.5, 0, 0)))
    model.add(kg.FirstOrderNode("muscle", reference=[0.5]))
    level, active = sp.Symbol("level"), kg.MarkerNodeODE1Coordinate("muscle", name="active")
    model.add(kg.StateEquation(active, 1 - level, inputs={"level": "active"}))
    model.add(kg.ForceLaw("anchor", "c_tip", 1 + level, inputs={"level": "active"}))


def _loops(model):
    model.add(kg.ConnectorDistance("c_tip", "d_tip", 0.5, name="rod"))


def _equalities(model):
    model.add(joint_items.SoftCoupling("e", "b", Q[[4, 1]], (0, 0.6, 0.3), name="gear"))


def _mocap_welds(model):
    places = Placement((0, 0, -0.4)), Placement(tuple(_tip(1, Q[2] + 0.004)))
    model.add(model_items.SoftWeld(("c", kg.GROUND), places, is_drive=True, name="hand"))


def _shapes(model):
    """A wall keeps a from swinging down."""
    normal = np.array([-np.cos(Q[0]), 0, np.sin(Q[0])])
    place = {"xyz": _tip(0, Q[0]) - 0.0493 * normal, "rpy": (0, Q[0] - np.pi / 2, 0)}
    model.add(kg.Shape(kg.GROUND, "plane", **place, name="wall"))
    model.add(kg.Shape("a", "sphere", 0.05, xyz=-0.4 * Z, name="bumper"))


def _actuators(model):
    model.add(kg.Servo("d", kp=20, kv=1))
    model.add(kg.Actuator("b"))


def _flexible_bodies(model):
    section = {"mass_per_length": 3, "bending_stiffness": 4, "axial_stiffness": 300}
    model.add(kg.Cable2D("whip", start=(0, 1), end=(1, 1), elements=1, clamp_start=True, **section))


#: By column of the table: what adds such items, and the words of which a refusal must have one.
KINDS = {
    "Limits": (_limits, "limit"),
    "Forces": (_forces, ""),
    "Damping": (lambda model: None, ""),  # It comes with the joints.
    "Loops": (_loops, "rod"),
    "Equalities": (_equalities, "gear|coupling"),
    "Mocap welds": (_mocap_welds, "hand|weld"),
    "Rigid contacts": (lambda model: model.add(kg.RigidContact("b_tip", "point")), ""),
    "Shapes": (_shapes, "bumper|contact"),
    "Dry friction": (lambda model: model.add(kg.DryFriction("b", 5.0, name="brake")), "friction"),
    "Actuators": (_actuators, ""),
    "Flexible bodies": (_flexible_bodies, "flexible|whip"),
}

#: The column of each class of item. A base class covers its subclasses.
CLASSES = {
    "Limits": [kg.JointLimit],
    "Forces": [
        *(Connector, PermanentLoad, kg.JointSpringDamper, model_items.GravityCompensation),
        *(kg.FirstOrderNode, kg.StateEquation, Fluid),
    ],
    "Loops": [Constraint],
    "Equalities": [joint_items.SoftCoupling, model_items.SoftWeld, CouplingLoop, WeldLoop],
    "Mocap welds": [model_items.SoftWeld],
    "Rigid contacts": [kg.RigidContact],
    "Shapes": [kg.Shape, kg.ShapePair, kg.NoContact],
    "Dry friction": [kg.DryFriction],
    "Actuators": [kg.Actuator, kg.Servo, kg.Muscle, joint_items.EffortLimit, SharedForceLimit],
    "Flexible bodies": [kg.Cable2D, kg.Cable3D, kg.ModalLink],
    # These exert nothing: they are part of the tree, or say how other items act.
    "": [
        Marker,
        FunctionParameter,
        kg.PointMass,
        kg.StepOptions,
        model_items.Keyframe,
        sensors.Sensor,
        sensors.Visible,
        model_items.GivenInverseInertias,
    ],
}


def mechanism(kinds):
    model = kg.Model("pendulums")
    places = {"a": 0 * X, "b": -0.4 * Z, "c": X, "d": 1.5 * X, "e": 2 * X, "echo": -X}
    for name, xyz in places.items():
        length = kg.Parameter("reach", -0.4) if name == "b" else -0.4
        model.add_link(name, mass=1, com=(0.01, 0, -0.3), inertia=(0.02, 0.02, 0.01))
        own = {"damping": 0.3, "friction": 0.01} if "Damping" in kinds else {}
        if name == "d" and "Limits" in kinds:
            own["limits"] = (-1, 0.2)
        if name == "echo":
            own["mimic"] = kg.Mimic("a", 0.5)
        parent = "a" if name == "b" else kg.GROUND
        model.add_joint(name, "revolute", parent, name, xyz=xyz, axis=Y, armature=0.01, **own)
        end = model.add_link(f"{name}_tip", mass=0.1)
        model.add_joint(f"{name}_end", "fixed", name, end, xyz=(0, 0, length))
    for kind, (add, _) in KINDS.items():
        if kind in kinds:
            add(model)
    return model
