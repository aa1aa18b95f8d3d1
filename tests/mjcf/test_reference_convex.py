"""The reference's contacts of convex shapes are MuJoCo's, and its distance is the least."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft.collision import box_distance, collide, sphere_distance
from kinegen.reference.soft.points import Placed
from kinegen.reference.soft.separation import nearest
from kinegen.reference.soft.solids import solid
from support.two_shapes import two_shapes

KINDS = [
    *(("sphere", kind) for kind in ("ellipsoid", "hull")),
    *(("capsule", kind) for kind in ("ellipsoid", "cylinder", "hull")),
    *(("ellipsoid", kind) for kind in ("ellipsoid", "cylinder", "box", "hull")),
    *(("cylinder", kind) for kind in ("cylinder", "box", "hull")),
    *((kind, "hull") for kind in ("box", "hull")),
]
TIGHT = '<option ccd_tolerance="1e-13" ccd_iterations="500"/>'


def shapes(m, d):
    (pair,) = FlexibleReference(kg.Model.from_mjcf(m)).soft.pairs

    def at(position, rotation):
        d.qpos = [*position, *rotation.as_quat(scalar_first=True)]
        mujoco.mj_forward(m, d)
        link = rotation.as_matrix()
        first, second = pair.first.placement, pair.second.placement
        return (
            Placed(pair.first, np.array(first.rotation), np.array(first.xyz)),
            Placed(pair.second, link @ second.rotation, position + link @ second.xyz),
        )

    return at


def table(points):
    return np.array([[x.distance, *x.point, *x.normal] for x in points])


@pytest.mark.parametrize("kinds", KINDS, ids="-".join)
def test_contacts_are_mujocos(kinds):
    """Every second pose lies nearly flat. Round-off decides which corners of a cap MuJoCo takes."""
    m, rng = (
        mujoco.MjModel.from_xml_string(two_shapes(*kinds, 'margin="0.002"', TIGHT)),
        np.random.default_rng(0),
    )
    at, counts = shapes(m, d := mujoco.MjData(m)), set()
    for n in range(12):
        tilt = Rotation.from_euler("xyz", [rng.normal(np.pi / 2 * (n % 4 == 2), 0.01), 0.01, n])
        rotation = Rotation.random(rng=rng) if n % 2 else tilt
        position = rng.normal(0, 0.05, 3) if n % 2 else rng.normal((0, 0, 0.1), 0.01)
        deepest = nearest(*at(position, rotation))
        position += deepest.normal * (rng.uniform(-0.004, 0.001) - deepest.distance)
        ours = table(collide(*at(position, rotation), 0.002))
        theirs = np.column_stack([d.contact.dist, d.contact.pos, d.contact.frame[:, :3]])
        assert len(ours) == len(theirs)
        counts.add(len(ours))
        compared = slice(4, 7) if len(ours) == 4 and "cylinder" in kinds else slice(7)
        differences = np.abs(ours[:, None] - theirs)[..., compared].max(axis=-1)
        assert differences.min(axis=0).max() < 1e-4
    assert min(max(counts), 3) == (
        1 if {"sphere", "ellipsoid"} & {*kinds} else 2 if "capsule" in kinds else 3
    )


@pytest.mark.parametrize("kinds", KINDS, ids="-".join)
def test_no_direction_separates_more_than_the_normal(kinds, rng):
    """From far apart to nearly concentric. Bounding volumes never exceed a positive distance."""
    m = mujoco.MjModel.from_xml_string(two_shapes(*kinds))
    at = shapes(m, mujoco.MjData(m))

    def separations(a, b, n):
        extents = (solid(x.geom).support(s * n @ x.R)[1] @ x.R.T for x, s in ((a, 1), (b, -1)))
        between = b.p - a.p - next(extents) + next(extents)
        return np.sum(between * n, axis=-1) - solid(a.geom).radius - solid(b.geom).radius

    for spread in 0.3, 0.06, 0.02:
        a, b = at(rng.normal(0, spread, 3), Rotation.random(rng=rng))
        contact = nearest(a, b)
        others = contact.normal + rng.normal(size=(3000, 3)) * np.logspace(-7, 2, 3000)[:, None]
        others /= np.linalg.norm(others, axis=1, keepdims=True)
        assert separations(a, b, contact.normal) == pytest.approx(contact.distance, abs=1e-13)
        assert separations(a, b, others).max() < contact.distance + 1e-13
        assert max(sphere_distance(a, b), box_distance(a, b)) < contact.distance + 1e-13
