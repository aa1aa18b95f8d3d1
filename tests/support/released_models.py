"""Models for `join`, and those whose pickles are in tests/data/dd49be9."""

import numpy as np

import kinegen as kg
from support import flexible_rigs, rigs

JOINTS = ["revolute", "continuous", "prismatic", "fixed"]
JOINTS += ["planar", "translation", "spherical", "floating"]


def joined_everywhere(seed):
    """`join` behind each type of joint, a mimic, a lock and a bent link, at a random q."""
    rng = np.random.default_rng(seed)
    model = kg.Model("joined", floating_base=bool(seed % 2), lock={"locked": 0.3})
    beam = kg.ModalLink.beam("beam", length=1, mass_per_length=1, bending_stiffness=(30, 50))
    model.add(beam)
    parent = model.add(kg.MarkerSuperElementRigid("beam", beam.nodes_at(x=1), offset=(0, 0.1, 0)))
    for name in *JOINTS, "locked", "follower":
        xyz, rpy, axis = rng.normal(size=(3, 3))
        mimic = kg.Mimic("revolute", -1.5, 0.2) if name == "follower" else None
        kind, child = name if name in JOINTS else "revolute", rigs.body(model, f"after {name}")
        model.add_joint(name, kind, parent, child, xyz=xyz, rpy=rpy, axis=axis, mimic=mimic)
        parent = child
    q = rng.normal(size=24 + 7 * (seed % 2))
    for kind in "revolute", "prismatic", "spherical", "fixed":
        point, axis = rng.normal(size=(2, 3))
        model.join(kind, kg.GROUND, parent, point=point, axis=axis, q=q)
        model.join(kind, "beam", parent, point=point, axis=axis)
    return model


def to_pickle():
    """Between them, these hold a class from each module that a pickle can name."""
    return {
        "everything": rigs.everything(),
        "constrained": rigs.constrained(),
        "planar_items": flexible_rigs.planar_items(),
        "beam": kg.ModalLink.beam("b", length=1, mass_per_length=1, bending_stiffness=2, modes=1),
        "row": kg.DHRow(a=0.3, mass=1.0),
    }
