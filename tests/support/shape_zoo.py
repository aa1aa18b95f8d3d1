"""Shapes of every kind on a free body and on the ground, and the peers' distances between them."""

import coal
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import kinegen as kg

_rng = np.random.default_rng(0)
PEBBLE = _rng.normal(size=(40, 3)).astype(np.float32).astype(float) * (1 / 16, 1 / 32, 1 / 64)
SIZES = {
    "sphere": (0.07,),
    "capsule": (0.04, 0.1),
    "ellipsoid": (0.05, 0.08, 0.12),
    "cylinder": (0.06, 0.09),
    "box": (0.05, 0.08, 0.11),
    "hull": (),
}
#: By name: a kind, a position and a quaternion. Those of the free body end in "on_body".
SHAPES = {
    f"{kind}_{where}": (kind, _rng.normal(0, 0.05, 3), Rotation.random(rng=_rng).as_quat())
    for where in ("on_ground", "on_body")
    for kind in SIZES
} | {"floor": ("plane", np.array([0, 0, -0.2]), Rotation.from_rotvec([0.1, 0.2, 0]).as_quat())}
#: A box on a mocap body, and one on a free body.
CART = """<mujoco><worldbody>
  <body name="cart" mocap="true" pos="0 0.5 0"><geom name="cart" type="box" size=".1 .1 .1"/></body>
  <body name="body"><freejoint/><geom name="crate" type="box" size=".05 .06 .07"/></body>
</worldbody></mujoco>"""


def free_body():
    model = kg.Model("zoo")
    model.add_link("body", mass=1, inertia=(0.01, 0.01, 0.01))
    model.add_joint("free", "floating", kg.GROUND, "body")
    return model


def zoo():
    model = free_body()
    for name, (kind, xyz, xyzw) in SHAPES.items():
        link = "body" if name.endswith("on_body") else kg.GROUND
        options = {"quat_xyzw": xyzw, "vertices": PEBBLE if kind == "hull" else (), "name": name}
        model.add(kg.Shape(link, kind, SIZES.get(kind, ()), xyz, **options))
    return model


def poses(count, spread=0.12, seed=0):
    """Of the free body. With the default spread, about a quarter of the pairs overlap."""
    rng = np.random.default_rng(seed)
    return np.hstack([rng.normal(0, spread, (count, 3)), Rotation.random(count, rng).as_quat()])


def in_world(name, q):
    _, xyz, xyzw = SHAPES[name]
    q = q if name.endswith("on_body") else np.array([0, 0, 0, 0, 0, 0, 1.0])
    body = Rotation.from_quat(q[3:])
    return (body * Rotation.from_quat(xyzw)).as_matrix(), q[:3] + body.apply(xyz)


def _coal_shape(kind):
    if kind == "hull":
        points = coal.StdVec_Vec3s()
        points.extend(PEBBLE)
        return coal.Convex.convexHull(points, True, "Qt")
    size = SIZES.get(kind)
    return {
        "plane": lambda: coal.Halfspace(np.array([0.0, 0, 1]), 0),
        "sphere": lambda: coal.Sphere(*size),
        "capsule": lambda: coal.Capsule(size[0], 2 * size[1]),
        "cylinder": lambda: coal.Cylinder(size[0], 2 * size[1]),
        "ellipsoid": lambda: coal.Ellipsoid(*size),
        "box": lambda: coal.Box(2 * np.array(size)),
    }[kind]()


def coal_distances(pairs, q):
    """For each row of q and each pair of names."""
    request = coal.DistanceRequest()
    request.gjk_tolerance, request.epa_tolerance = 1e-9, 1e-7  # Below that, its EPA may fail.
    request.gjk_max_iterations = request.epa_max_iterations = 1000
    shapes = {name: _coal_shape(kind) for name, (kind, *_) in SHAPES.items()}

    def between(names, row):
        a, b = ([shapes[name], coal.Transform3s(*in_world(name, row))] for name in names)
        if isinstance(a[0], coal.Sphere) and isinstance(b[0], coal.Cylinder):
            a[0] = coal.Ellipsoid(*[a[0].radius] * 3)  # Its closed form fails for a centre inside.
        return coal.distance(*a, *b, request, coal.DistanceResult())

    return np.array([[between(names, row) for names in pairs] for row in q])


def mujoco_distances(pairs, q):
    spec = mujoco.MjSpec()
    spec.option.ccd_tolerance, spec.option.ccd_iterations = 1e-10, 1000
    spec.add_mesh(name="pebble", uservert=PEBBLE.ravel())
    body = spec.worldbody.add_body()
    body.add_freejoint()
    for name, (kind, xyz, xyzw) in SHAPES.items():
        (body if name.endswith("on_body") else spec.worldbody).add_geom(
            name=name,
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{'MESH' if kind == 'hull' else kind.upper()}"),
            size=[*SIZES.get(kind, ()), 1, 1, 1][:3],
            meshname="pebble" if kind == "hull" else "",
            pos=xyz,
            quat=np.roll(xyzw, 1),
        )
    m = spec.compile()
    d, ids, rows = mujoco.MjData(m), [[m.geom(name).id for name in pair] for pair in pairs], []
    for row in q:
        d.qpos = [*row[:3], *np.roll(row[3:], 1)]
        mujoco.mj_kinematics(m, d)
        rows.append([mujoco.mj_geomDistance(m, d, a, b, 10, None) for a, b in ids])
    return np.array(rows)
