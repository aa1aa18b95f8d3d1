"""Models that vary in time."""

import sympy as sp

import kinegen as kg
from support import rigs

TIME = sp.Symbol("time")


def shaken():
    """A mass of 2 kg on a spring from a cart that is driven, and a state that is fed by time."""
    model = kg.Model("shaken")
    for link, mass in ("cart", 3), ("mass", 2):
        model.add_link(link, mass=mass, inertia=(1, 1, 1))
        model.add_joint(f"{link}_x", "prismatic", kg.GROUND, link, axis=(1, 0, 0))
        model.add(kg.MarkerNodeCoordinate(f"{link}_x", name=f"{link}_travel"))
    still = kg.MarkerNodeCoordinate(kg.GROUND)
    stroke = 2 * kg.Parameter("stroke", 0.1) * sp.sin(3 * TIME / 2) ** 2
    model.add(kg.ConnectorCoordinate(still, "cart_travel", offset=stroke, name="drive"))
    model.add(
        kg.CoordinateSpringDamper(
            "cart_travel", "mass_travel", stiffness=50, offset=TIME / 5, name="spring"
        )
    )
    model.add(kg.Force("mass", (4 * sp.sin(2 * TIME), 0, 0)))
    model.add(kg.FirstOrderNode("tank"))
    model.add(kg.StateEquation(kg.MarkerNodeODE1Coordinate("tank"), sp.cos(TIME)))
    return model


def restless():
    """Time or a parameter in every other place that takes one."""
    model, t, gain = kg.Model("restless"), TIME, kg.Parameter("gain", 1.5)
    model.add_link("arm", mass=1, com=(0.2, 0, 0), inertia=(0.1, 0.2, 0.25))
    model.add_joint("hinge", "revolute", kg.GROUND, "arm", axis=(0, 1, 0))
    for name, xyz in ("a", (1, 0, 0)), ("b", (1, 0.2, -1)):
        model.add(kg.PointMass(name, 0.5, xyz=xyz))
    angle, x, y = (
        model.add(kg.MarkerNodeCoordinate(node, i))
        for node, i in (("hinge", 0), ("a", 0), ("a", 1))
    )
    ramp = sp.Piecewise((t**2, t < 0.5), (t - 0.25, True))
    nowhere, b = kg.MarkerNodeCoordinates(kg.GROUND), kg.MarkerNodeCoordinates("b")
    for item in [
        kg.ConnectorDistance("a", "b", 1 + sp.sin(700 * t) / 500),
        kg.ConnectorCoordinate(x, angle, factor1=gain + t, offset=ramp / 4),
        kg.ConnectorCoordinate(y, angle, factor1=gain, offset=sp.exp(-t), velocity_level=True),
        kg.ConnectorCoordinateVector(
            nowhere, b, scaling1=[[t / 9, 1, 0]], quadratic1=[[0, gain, 0]], offset=[0.3 + t / 7]
        ),
        kg.SpringDamper("arm", "b", stiffness=gain * sp.Max(t, 0.3), reference_length=1 + t),
        kg.CartesianSpringDamper("arm", "a", stiffness=2, offset=(sp.sin(t), 0, gain)),
        kg.ForceLaw(x, y, gain * sp.Symbol("length") * sp.cos(t)),
        kg.Torque("arm", (0, sp.Abs(t - 0.4), 0), body_fixed=True),
        kg.Force("a", (0, 0, gain)),
        kg.MassLoad("arm", (t, 0, 0)),
        kg.CoordinateForce(angle, sp.floor(3 * t)),
    ]:
        model.add(item)
    return model


def tethered():
    """Two quaternions, friction, a mimic joint, and a load and a constraint that vary in time."""
    model = kg.Model("tethered")
    for name in "hull", "flap", "tab", "boom":
        rigs.body(model, name)
    model.add_joint("fly", "floating", kg.GROUND, "hull")
    model.add_joint(
        "hinge", "revolute", "hull", "flap", xyz=(0, 0.3, 0), damping=0.1, friction=0.05
    )
    model.add_joint("link", "revolute", "flap", "tab", axis=rigs.Y, mimic=kg.Mimic("hinge", -2))
    model.add_joint("ball", "spherical", "flap", "boom", xyz=(0.3, 0, 0))
    anchor = kg.MarkerBodyPosition(kg.GROUND, (0.3, 0.3, 1))
    model.add(kg.ConnectorDistance(anchor, "boom", 1 + sp.sin(2 * TIME) / 5))
    model.add(kg.Force("tab", (0, 4 * sp.cos(9 * TIME), 0), body_fixed=True))
    return model
