"""Flexible models, which several test files share so that each is compiled once."""

import numpy as np
from scipy import sparse

import kinegen as kg
from support.rigs import Y, Z, body

CABLE = {"mass_per_length": 3, "bending_stiffness": 400, "axial_stiffness": 1e6}


def build(rig):
    return kg.build(rig())


def cantilever(elements=8):
    model = kg.Model("cantilever")
    beam = model.add(
        kg.Cable2D("beam", start=(0, 0), end=(2, 0), elements=elements, clamp_start=True, **CABLE)
    )
    model.add(kg.MarkerNodePosition(beam.node(elements), name="tip"))
    model.add(kg.MarkerNodeRigid(beam.node(-1), name="end"))
    model.add(kg.MarkerBodyMass(beam, name="mass"))
    return model


def hung(elements, *, is_pinned, **section):
    """A bare cable from the origin, which a clamp or two constraints hold there."""
    model, line = kg.Model("hung"), {"start": (0, 0), "end": (2, 0), "elements": elements}
    cable = model.add(kg.Cable2D("cable", **line, clamp_start=not is_pinned, **CABLE | section))
    if is_pinned:
        ground = model.add(kg.MarkerNodeCoordinate(kg.GROUND))
        for axis in range(2):
            model.add(kg.ConnectorCoordinate(ground, kg.MarkerNodeCoordinate(cable.node(0), axis)))
    return model


def planar_items():
    """An oblique damped cable with each of its markers, a circle against it and a bead on it."""
    model = kg.Model("planar_items")
    rope = model.add(
        kg.Cable2D(
            "rope",
            start=(0, 0),
            end=(1.6, 1.2),
            elements=3,
            mass_per_length=0.5,
            bending_stiffness=2,
            axial_stiffness=300,
            clamp_start=True,
            reference_strain=-0.01,
            reference_curvature=0.05,
            reduced_integration=1,
            axial_damping=0.5,
            bending_damping=0.02,
        )
    )
    model.add(kg.PointMass("bead", 0.4, xyz=(0.4, 0.3, 0)))
    model.add(kg.PointMass("disc", 0.6, xyz=(1.1, 1.0, 0)))
    for marker in [
        kg.MarkerBodyRigid(rope, (1.5, 0.05, 0), (0, 0, 0.3), name="clip"),
        kg.MarkerNodeCoordinate(rope.node(3), 1, name="height"),
        kg.MarkerNodeCoordinates(rope.node(0), name="root"),
        kg.MarkerNodeRotationCoordinate(rope.node(2), 2, name="angle"),
        kg.MarkerObjectODE2Coordinates(rope.element(1), name="middle"),
        kg.MarkerBodyCable2DShape(rope, segments=2, offset=0.02, name="outline"),
        kg.MarkerBodyCable2DCoordinates(rope, name="track"),
    ]:
        model.add(marker)
    model.add(kg.ContactCircleCable2D("disc", "outline", radius=0.3, stiffness=50, damping=0.5))
    model.add(kg.JointSliding2D("bead", "track"))
    model.add(kg.CoordinateSpringDamper("height", "angle", stiffness=3))
    model.add(kg.MassLoad(model.add(kg.MarkerBodyMass(rope, name="mass")), (0.3, -1, 0)))
    return model


def zip_line():
    """A taut cable in space, clamped at both ends, with a rider."""
    model = kg.Model("zip_line")
    line = model.add(
        kg.Cable3D(
            "line",
            start=(0, 0, 1),
            end=(3, 1, 0.5),
            elements=4,
            mass_per_length=0.2,
            bending_stiffness=1,
            axial_stiffness=2e3,
            reference_strain=-0.05,
            clamp_start=True,
            clamp_end=True,
        )
    )
    model.add(kg.PointMass("rider", 0.5, xyz=(0.6, 0.2, 0.9)))
    model.add(kg.MarkerBodyPosition(line, (1.0, 0, 0), name="knot"))
    model.add(kg.JointSliding("rider", kg.MarkerBodyBeamShape(line, name="track")))
    return model


def lattice(cells, spring=2e4):
    """A bar of 2 x 2 nodes in section, with a spring and a shared mass between near nodes."""
    grid = np.indices((cells + 1, 2, 2)).reshape(3, -1).T
    positions = grid * (0.8 / cells, 0.08, 0.12) + (0, -0.04, -0.05)
    count = len(grid)
    pairs = [
        (i, j)
        for i in range(count)
        for j in range(i + 1, min(i + 8, count))
        if grid[j, 0] - grid[i, 0] < 2
    ]
    i, j = np.transpose(pairs)
    ends = sparse.eye_array(count, format="csr")
    along = positions[j] - positions[i]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    stretch = sum(
        sparse.kron(sparse.diags_array(along[:, a]) @ (ends[j] - ends[i]), np.eye(3)[a : a + 1])
        for a in range(3)
    )
    shared = (ends[i] + ends[j]).T @ (ends[i] + ends[j]) + ends[i].T @ ends[i] + ends[j].T @ ends[j]
    return {
        "positions": positions,
        "mass_matrix": sparse.kron(shared * (2 / shared.sum()), sparse.eye_array(3)),
        "stiffness_matrix": spring * stretch.T @ stretch,
    }


def flexible_arm(spring=2e4, damping=1e-3):
    """A meshed link on a two-axis shoulder, which carries a rigid wrist."""
    model = kg.Model("flexible_arm")
    body(model, "base")
    body(model, "turret")
    link = kg.ModalLink("boom", modes=3, clamped=range(4), damping=damping, **lattice(4, spring))
    model.add(link)
    model.add_joint("pan", "revolute", "base", "turret", axis=Z)
    model.add_joint(
        "lift", "revolute", "turret", "boom", xyz=(0.1, 0, 0.2), rpy=(0.2, 0, 0), axis=Y
    )
    model.add(
        kg.MarkerSuperElementRigid("boom", link.nodes_at(x=0.8), offset=(0.02, 0, 0), name="flange")
    )
    model.add(kg.MarkerSuperElementPosition("boom", (8, 9, 13), (0.5, 0.3, 0.2), name="gauge"))
    body(model, "hand", 0.3)
    model.add_joint("wrist", "revolute", "flange", "hand", xyz=(0.05, 0, 0), axis=(0, 1, 1))
    model.add(kg.MarkerNodeCoordinate("boom.modes", 1, name="second"))
    model.add(kg.MarkerObjectODE2Coordinates("boom", name="own"))
    return model
