"""The arm of docs/planning.md, whose kernels the tests share with that page."""

import numpy as np

import kinegen as kg
from support.project import ARM


def arm_at_sheet(*, has_sheet=True):
    model, along_x = kg.Model.from_urdf(ARM), (0, np.pi / 2, 0)
    model.add(kg.Shape("upper_arm", "capsule", (0.03, 0.2), (0.2, 0, 0), along_x, name="upper_arm"))
    model.add(kg.Shape("forearm", "capsule", (0.02, 0.15), (0.15, 0, 0), along_x, name="forearm"))
    if has_sheet:
        model.add(kg.Shape(kg.GROUND, "box", (0.2, 0.0005, 0.2), (0.7, 0, 0.2), name="sheet"))
    return model


def capsule_distances(robot, q, points):
    """By row of q, capsule and point."""
    links = "upper_arm", "forearm", "tool"
    joints = np.stack([robot.forward_kinematics(q, link).translation for link in links], axis=1)
    axes, offsets = np.diff(joints, axis=1)[:, :, None], points - joints[:, :2, None]
    along = ((offsets * axes).sum(axis=-1) / (axes**2).sum(axis=-1)).clip(0, 1)
    return np.linalg.norm(offsets - along[..., None] * axes, axis=-1) - [[0.03], [0.02]]
