"""Closed loops that are hard to get right, which several test files share."""

import numpy as np
from scipy.spatial.transform import Rotation

import kinegen as kg
from support.rigs import X, Y, Z


def rod(model, name, direction, length=1.0, width=1e-6):
    """A uniform bar of 1 kg from the link's origin. Its square section is `width` of its length."""
    across = np.eye(3) - np.outer(direction, direction)
    inertia = length**2 * (across * (1 - width**2) + 2 * width**2 * np.eye(3)) / 12
    return model.add_link(name, mass=1, com=length / 2 * direction, inertia=inertia)


def double_four_bar():
    """IFToMM's benchmark: five rods of 1 m and 1 kg, which lie flat twice a turn. Gravity is -y."""
    model = kg.Model("double_four_bar")
    for i in range(3):
        model.add_joint(
            f"foot{i}", "continuous", kg.GROUND, rod(model, f"crank{i}", Y), xyz=i * X, axis=Z
        )
    for i, (parent, place) in enumerate([("crank0", Y), ("coupler0", X)]):
        model.add_joint(
            f"pin{i}", "continuous", parent, rod(model, f"coupler{i}", X), xyz=place, axis=Z
        )
        ends = kg.MarkerBodyPosition(f"coupler{i}", X), kg.MarkerBodyPosition(f"crank{i + 1}", Y)
        model.add(kg.JointSpherical(*ends, axes=(1, 1, 0)))
    return model


#: The double four-bar's motion on its parallelogram branch.
PARALLEL = np.array([1.0, 1, 1, -1, 0])

#: Six corners of a unit cube, along six of its edges. The first and the last are on the ground.
BRICARD = np.array([(0, 0, 0), (1, 0, 0), (1, -1, 0), (1, -1, 1), (0, -1, 1), (0, 0, 1)], float)


def bricard():
    """IFToMM's benchmark: five rods of 1 m and 1 kg on six hinges, which by counting cannot move.

    Each hinge is normal to the two rods that it joins. Gravity is -y.
    """
    model, parent = kg.Model("bricard"), kg.GROUND
    edges = np.roll(BRICARD, -1, axis=0) - BRICARD
    axes = np.abs(np.cross(np.roll(edges, 1, axis=0), edges))
    for i, place in enumerate([BRICARD[0], *edges[:4]]):
        child = rod(model, f"rod{i}", edges[i], width=0.1)
        model.add_joint(f"hinge{i}", "continuous", parent, child, xyz=place, axis=axes[i])
        parent = child
    model.join("revolute", kg.GROUND, parent, point=BRICARD[5], axis=axes[5], name="hinge5")
    return model


def parallelogram(right_angle=np.pi / 2, unit=1.0, joined=False, **options):
    """Cranks of 0.4 m on a base of 1 m in a tilted plane, upright at zero. It lies flat at ±π/2,
    where it can also go on as an antiparallelogram.

    The rocker's frame is turned by `right_angle`, as a CAD exporter would. Lengths are in `unit`
    metres, and each link's mass and inertia are parameters. With `joined`, the last hinge is fitted
    to the links as they are.
    """
    links = "crank", "coupler", "rocker"
    model = kg.Model("parallelogram", variable_inertia=links, **options)
    short, long = 0.4 / unit, 1 / unit
    model.add_joint("mount", "fixed", kg.GROUND, model.add_link("frame"), rpy=(0.2, 0, 0.5))
    for name, direction, length in zip(links, (Z, X, Y), (short, long, short), strict=True):
        rod(model, name, direction, length)
    model.add_joint("a", "continuous", "frame", "crank", axis=Y)
    model.add_joint("b", "continuous", "crank", "coupler", xyz=short * Z, axis=Y)
    turned = {"xyz": long * X, "rpy": (right_angle, 0, 0)}
    model.add_joint("d", "continuous", "frame", "rocker", axis=-Z, **turned)
    if joined:
        R = Rotation.from_euler("xyz", (0.2, 0, 0.5)).as_matrix()
        point = R @ (long * X + short * Z)
        model.join("revolute", "coupler", "rocker", point=point, axis=R @ Y, name="c")
        return model
    ends = (
        kg.MarkerBodyRigid("coupler", long * X, rpy=(np.pi / 2, 0, 0)),
        kg.MarkerBodyRigid("rocker", short * Y),
    )
    model.add(kg.JointRevoluteZ(*ends, name="c"))
    return model


#: The parallelogram's motion on its own branch.
SWING = np.array([1.0, -1, 1])


def scaled_inertia(robot, link, factor):
    names = [name for name in robot.parameters if name.startswith(link) and ".com" not in name]
    scaled = robot.fork()
    scaled.set_parameters({name: factor * robot.parameters[name] for name in names})
    return scaled


def geared_hoist(ratio=100.0):
    """A load of 100 kg that is held, and elsewhere a tiny rotor that turns a drum by two gears."""
    model = kg.Model("geared_hoist")
    model.add_joint("lift", "prismatic", kg.GROUND, model.add_link("load", mass=100), axis=Z)
    for name, inertia in ("rotor", 1e-7), ("idler", 0), ("drum", 2):
        model.add_link(name, inertia=[inertia] * 3)
        model.add_joint(name, "continuous", kg.GROUND, name, axis=Z)
    still, lift, rotor, idler, drum = map(
        kg.MarkerNodeCoordinate, (kg.GROUND, "lift", "rotor", "idler", "drum")
    )
    model.add(kg.ConnectorCoordinate(still, lift, name="brake"))
    model.add(kg.ConnectorCoordinate(rotor, idler, factor1=ratio))
    model.add(kg.ConnectorCoordinate(idler, drum, factor1=ratio))
    return model
