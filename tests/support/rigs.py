"""Models with items, which several test files share so that each is compiled once."""

import numpy as np
import sympy as sp

import kinegen as kg

X, Y, Z = np.eye(3)


def body(model, name, mass=1.0):
    inertia = mass * np.array([0.05, 0.004, -0.003, 0.04, 0.002, 0.06])
    return model.add_link(name, mass=mass, com=(0.1, 0.02, -0.03), inertia=inertia)


def everything(**options):
    """Each marker, connector and load, on an arm, a free body and a point mass."""
    model = kg.Model("everything", **options)
    for name, mass in ("base", 2), ("upper", 1.5), ("lower", 1), ("slider", 0.5), ("free", 0.8):
        body(model, name, mass)
    model.add_joint(
        "shoulder", "revolute", "base", "upper", xyz=(0, 0, 0.3), axis=Z, reference=0.2, damping=0.1
    )
    model.add_joint(
        "elbow", "revolute", "upper", "lower", xyz=(0.4, 0, 0), rpy=(0.3, 0.1, 0), axis=Y
    )
    model.add_joint("slide", "prismatic", "lower", "slider", xyz=(0.3, 0, 0), axis=(1, 1, 0))
    model.add_joint("fly", "floating", kg.GROUND, "free", xyz=(1, 0, 0.5))
    model.add(kg.PointMass("bob", 0.3, xyz=(0.5, 1, 0)))
    model.add(kg.FirstOrderNode("valve", (0.5, 1.0)))
    for marker in [
        kg.MarkerBodyMass("lower", name="mass"),
        kg.MarkerBodyPosition(kg.GROUND, (0.5, 0.6, 0.9), name="anchor"),
        kg.MarkerBodyRigid("slider", (0.1, 0, 0.05), (0.2, -0.4, 0.3), name="tip"),
        kg.MarkerKinematicTreeRigid("upper", (0.2, 0.1, 0), name="mid"),
        kg.MarkerNodePosition("bob", name="ball"),
        kg.MarkerNodeRigid("fly", rpy=(0.1, 0.2, 0.3), name="hull"),
        kg.MarkerNodeCoordinate("shoulder", name="angle"),
        kg.MarkerNodeCoordinate(kg.GROUND, name="zero"),
        kg.MarkerNodeCoordinates("fly", name="pose"),
        kg.MarkerNodeODE1Coordinate("valve", 1, name="pressure"),
        kg.MarkerNodeRotationCoordinate("elbow", 2, name="heading"),
        kg.MarkerBodiesRelativeTranslationCoordinate(
            "upper", "free", xyz1=(0.1, 0, 0), axis=Y, offset=0.1, name="gap"
        ),
        kg.MarkerBodiesRelativeRotationCoordinate(
            "lower", "free", axis=Z, offset=0.5, unwrap=False, name="twist"
        ),
        kg.MarkerBodiesRelativeRotationCoordinate(
            "base", "upper", axis=-Z, unwrap=True, name="turns"
        ),
        kg.MarkerObjectODE2Coordinates(name="all"),
    ]:
        model.add(marker)
    length, rate, p, k, a_rate = sp.symbols("length rate p k a_rate")
    stiffness = kg.Parameter("stiffness", 12.0)
    coupled = np.diag([9.0, 8, 7, 3, 2, 1]) + 0.2
    for item in [
        kg.SpringDamper(
            "anchor",
            "tip",
            stiffness=stiffness,
            damping=0.3,
            reference_length=0.5,
            force=1,
            velocity_offset=0.1,
        ),
        kg.CartesianSpringDamper(
            "ball", "mid", stiffness=(5, 6, 7), damping=0.2, offset=(0.1, 0, 0)
        ),
        kg.CoordinateSpringDamper("angle", "gap", stiffness=4, damping=0.1, offset=0.2),
        kg.TorsionalSpringDamper(
            "mid", "hull", stiffness=2, damping=0.1, offset=0.1, torque=0.3, velocity_offset=0.2
        ),
        kg.RigidBodySpringDamper("tip", "hull", stiffness=coupled, damping=0.1, offset=0.05),
        kg.ForceLaw(
            "ball",
            "hull",
            k * length**3 + sp.tanh(rate) + p,
            inputs={"p": "pressure", "k": stiffness},
        ),
        kg.ForceLaw("zero", "heading", sp.Max(length - 0.1, 0) ** 3 + sp.Abs(rate) * rate / 10),
        kg.StateEquation("pressure", a_rate - 2 * p, inputs={"p": "pressure", "a": "angle"}),
        kg.Force("tip", (0, 1, 2), body_fixed=True),
        kg.Torque("hull", (0.1, 0, 0.2)),
        kg.CoordinateForce("twist", 0.4),
        kg.MassLoad("mass", (1, 0, 0)),
    ]:
        model.add(item)
    return model


def four_bar(rpy=(0.4, 0.3, 0.2)):
    """A crank-rocker in a tilted plane, closed by a joint that has three equations too many."""
    model = kg.Model("four_bar")
    for name in "crank", "coupler", "rocker":
        body(model, name)
    model.add_link("frame")
    model.add_joint("mount", "fixed", kg.GROUND, "frame", rpy=rpy)
    model.add_joint("a", "revolute", "frame", "crank", axis=Y)
    model.add_joint("b", "revolute", "crank", "coupler", xyz=(0, 0, 0.2), axis=Y)
    model.add_joint("d", "revolute", "frame", "rocker", xyz=(0.6, 0, 0), axis=Y)
    R = np.array(model.joints[0].origin.rotation)
    model.join("revolute", "coupler", "rocker", point=R @ (0.6, 0, 0.45), axis=R @ Y, name="c")
    return model


def constrained(quadratic=0.2):
    """The other constraints, on two free bodies and a geared arm."""
    model = kg.Model("constrained")
    for name in "one", "two", "wheel", "pinion":
        body(model, name)
    model.add_joint("first", "floating", kg.GROUND, "one")
    model.add_joint("second", "floating", kg.GROUND, "two", xyz=(1, 0, 0))
    model.add_joint("drive", "revolute", "one", "wheel", axis=Y)
    model.add_joint("driven", "revolute", "wheel", "pinion", xyz=(0.2, 0, 0), axis=Z)
    model.add(kg.PointMass("bob", 0.3, xyz=(1, 0, -0.5)))
    model.join("prismatic", "one", "two", point=(0.5, 0, 0), axis=(1, 1, 0))
    ground, bob = kg.MarkerBodyRigid(kg.GROUND), model.add(kg.MarkerNodePosition("bob"))
    model.add(kg.JointGeneric(ground, "one", axes=(1, 0, 1, 0, 1, 0)))
    model.add(kg.ConnectorDistance("two", bob, 0.5))
    model.add(kg.JointSpherical(kg.MarkerBodyPosition(kg.GROUND), bob, axes=(False, True, False)))
    heading = kg.MarkerNodeRotationCoordinate("first", 2)
    model.add(kg.ConnectorCoordinate(heading, kg.MarkerNodeCoordinate("drive"), factor1=2))
    wheels = kg.MarkerNodeCoordinates("drive"), kg.MarkerNodeCoordinates("driven")
    model.add(
        kg.ConnectorCoordinateVector(
            *wheels, scaling0=[[1]], quadratic0=[[quadratic]], scaling1=[[1.5]]
        )
    )
    still, x = kg.MarkerNodeCoordinate(kg.GROUND), kg.MarkerNodeCoordinate("bob", 0)
    model.add(kg.ConnectorCoordinate(still, x, offset=0.1, velocity_level=True))
    return model


def joints():
    """A free body in a gimbal on a rail, and one on a hinge: the other cases of JointGeneric."""
    model = kg.Model("joints")
    for name, x in ("one", 0), ("two", 1):
        model.add_joint(name, "floating", kg.GROUND, body(model, name), xyz=(x, 0, 0))
    ground = kg.MarkerBodyRigid(kg.GROUND, rpy=(0.1, 0.2, 0.3), name="rail")
    slide = kg.MarkerBodyRigid("one", rpy=(0.1, 0.2, 0.3), name="slide", show=False)
    model.add(kg.JointGeneric(ground, slide, axes=(0, 1, 0, 1, 0, 1)))
    hub = kg.MarkerBodyRigid("one", (1, 0, 0), name="hub")
    model.add(kg.JointGeneric(hub, "two", axes=(1, 1, 1, 1, 0, 0)))
    return model


def conservative():
    """Two bodies and a point mass in free flight, tied by springs with no damping."""
    model = kg.Model("conservative")
    model.add_joint("fly", "floating", kg.GROUND, body(model, "hull", 2))
    model.add_joint("ball", "spherical", "hull", body(model, "boom"), xyz=(0.3, 0, 0))
    model.add_joint("hinge", "continuous", "boom", body(model, "flap"), xyz=(0.3, 0, 0), axis=Z)
    model.add(kg.PointMass("bob", 0.5, xyz=(0, 0.6, 0)))
    tip = model.add(kg.MarkerBodyPosition("flap", (0.2, 0, 0.1), name="$tip_{$"))
    turns = kg.MarkerBodiesRelativeRotationCoordinate("boom", "flap", axis=Z, unwrap=True)
    length = sp.Symbol("length")
    model.add(kg.SpringDamper("hull", tip, stiffness=20, reference_length=0.6))
    model.add(kg.ForceLaw("bob", tip, 5 * length**3 - 2))
    model.add(kg.ForceLaw("bob", "hull", sp.sinh(length), energy=sp.cosh(length)))
    model.add(kg.CoordinateSpringDamper(kg.MarkerNodeCoordinate(kg.GROUND), turns, stiffness=0.5))
    model.add(kg.TorsionalSpringDamper("boom", "flap", stiffness=0.3, offset=0.2))
    return model


def geared():
    """Two wheels about the vertical, geared through an angle that wraps."""
    model = kg.Model("geared")
    for name in "drive", "driven":
        model.add_joint(name, "continuous", kg.GROUND, body(model, name), axis=Z)
    angles = kg.MarkerNodeRotationCoordinate("drive", 2), kg.MarkerNodeCoordinate("driven")
    model.add(kg.ConnectorCoordinate(*angles, factor1=2))
    return model


def state(robot, rng, lead=(), spread=0.7):
    """Random q and qd, short of any angle's wrap."""
    shape = (*lead, robot.generalized_count)
    q = robot.integrate(robot.neutral(), rng.uniform(-spread, spread, shape))
    return q, rng.normal(size=shape)
