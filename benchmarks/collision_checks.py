"""A Panda before a table and a shelf, in free configurations, against MuJoCo and coal."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import mujoco
import numpy as np
import pinocchio as pin

import kinegen as kg
from support.peers import PANDA
from support.shelf import BOXES, Coal, panda_at_shelf, random_configurations
from timing import Result, interleaved, statement

#: Calls go through this many configurations, so that no branch predictor learns them.
CALLS, ROWS = 512, 4096
#: A motion has this many states, with at most 0.03 rad between two in any joint.
STATES, STEP = 32, 0.03
#: A link gets a sphere for each such length, which makes about 60.
SPACING = 0.036


def results() -> Iterator[Result]:
    kg.set_num_threads(1)
    yield from _with_hulls(model := panda_at_shelf())
    yield from _with_spheres(_of_spheres(model))


def _with_hulls(model: kg.Model) -> Iterator[Result]:
    robot, peer, coal = kg.build(model), _Mujoco(model), Coal()
    drawn = random_configurations(robot, 3 * ROWS)
    rows = drawn[~robot.collides(drawn)][:ROWS]
    manager = pin.BroadPhaseManager_DynamicAABBTreeCollisionManager(
        coal.model, coal.geometry, coal.geometry_data
    )
    for q in drawn[:100]:
        near, with_fingers = robot.distance(q), np.append(q, q[-1])
        by_coal = pin.computeCollisions(coal.model, coal.data, manager, with_fingers, True)
        assert robot.collides(q) == peer.collides(q) == by_coal
        assert abs(near.distance - coal.distance(q)) < 1e-6
    for request in coal.geometry_data.distanceRequests:  # Its defaults, which are quicker.
        request.gjk_tolerance = request.epa_tolerance = 1e-6

    names = {"pin": pin, "mujoco": mujoco, "robot": robot, "m": peer.m, "d": peer.d}
    names |= {"ours": list(rows[:CALLS]), "theirs": [np.append(q, q[-1]) for q in rows[:CALLS]]}
    names |= {"qpos": peer.d.qpos, "pairs": peer.pairs, "manager": manager, "rows": rows}
    names |= {"model": coal.model, "data": coal.data, "placed": coal.arguments(rows[0])[:-1]}
    placed = "for q in theirs:\n qpos[:] = q\n mujoco.mj_kinematics(m, d)\n"
    checks = {
        "kinegen": "for q in ours: robot.collides(q)",
        "batch": "robot.collides(rows)",
        "MuJoCo": placed + " mujoco.mj_collision(m, d)",
        "coal": "for q in theirs: pin.computeCollisions(model, data, manager, q, True)",
    }
    times = _per_state(checks, names)
    batch = times.pop("batch")
    remark = f"{len(peer.pairs)} pairs of {len(robot.shape_names)} shapes"
    yield Result("Panda, hulls", "collides, one call", times, 3, remark)
    yield Result("Panda, hulls", "collides, a row of a batch", times | {"kinegen": batch}, 8)
    distances = {
        "kinegen": "for q in ours: robot.distance(q)",
        "MuJoCo": placed + " for a, b in pairs: mujoco.mj_geomDistance(m, d, a, b, 1.0, None)",
        "coal": "for q in theirs: pin.computeDistances(*placed, q)",
    }
    times = _per_state(distances, names)
    yield Result("Panda, hulls", "distance with its gradient, one call", times, 15)


def _with_spheres(model: kg.Model) -> Iterator[Result]:
    robot, peer = kg.build(model, float32=True), _Mujoco(model)
    drawn = random_configurations(robot, 8 * ROWS).astype(np.float32)
    assert np.mean(robot.collides(drawn[:200]) == [*map(peer.collides, drawn[:200])]) == 1
    steps = np.random.default_rng(1).uniform(-STEP, STEP, (ROWS, 1, 8)) * [*[1] * 7, 0]
    motions = (drawn[:ROWS, None] + np.arange(STATES)[:, None] * steps).astype(np.float32)
    cases = {
        "along motions": np.concatenate(motions[~robot.collides(motions).any(axis=1)])[:ROWS],
        "at random": drawn[~robot.collides(drawn)][:ROWS],
    }
    checks = {
        "batch": "robot.collides(rows)",
        "MuJoCo": "for q in theirs:\n qpos[:] = q\n mujoco.mj_kinematics(m, d)\n"
        " mujoco.mj_collision(m, d)",
    }
    count = len(robot.shape_names) - len(BOXES)
    for case, rows in cases.items():
        assert len(rows) == ROWS
        names = {"mujoco": mujoco, "robot": robot, "m": peer.m, "d": peer.d, "qpos": peer.d.qpos}
        names |= {"rows": rows, "theirs": [np.append(q, q[-1]).astype(float) for q in rows[:CALLS]]}
        times = _per_state(checks, names)
        times = {"kinegen": times.pop("batch"), **times}
        yield Result(f"Panda, {count} spheres", f"collides in float32, a row {case}", times)


def _per_state(codes: dict[str, str], names: dict[str, object]) -> dict[str, float]:
    times = interleaved({name: statement(code, **names) for name, code in codes.items()}, 11)
    return {name: time / (ROWS if name == "batch" else CALLS) for name, time in times.items()}


def _of_spheres(hulls: kg.Model) -> kg.Model:
    """The same links may touch, and each is a row of spheres along its longest axis."""
    model, pairs = kg.Model.from_urdf(PANDA), hulls._scene().pairs
    geoms = {geom.name: geom for pair in pairs for geom in (pair.first, pair.second)}
    points: dict[str, list[np.ndarray]] = {}
    for geom in geoms.values():
        if geom.link is kg.GROUND:
            model.add(kg.Shape(kg.GROUND, "box", *BOXES[geom.name], name=geom.name))
        else:
            corners = np.array(
                geom.vertices or np.vstack([np.diag(geom.size), -np.diag(geom.size)])
            )
            in_link = corners @ np.transpose(geom.placement.rotation) + geom.placement.xyz
            points.setdefault(geom.link, []).append(in_link)
    for link, parts in points.items():
        own = np.vstack(parts)
        axes = np.linalg.eigh(np.cov(own.T)).eigenvectors
        lower, upper = (own @ axes).min(axis=0), (own @ axes).max(axis=0)
        radius, middle = (upper - lower)[:2].mean() / 2, (upper + lower) / 2
        count = round((upper - lower)[2] / SPACING)
        for along in np.linspace(lower[2] + radius, upper[2] - radius, count):
            model.add(kg.Shape(link, "sphere", radius, axes @ (*middle[:2], along)))
    for first, second in _excluded(hulls):
        model.add(kg.NoContact(first, second))
    return model


def _excluded(model: kg.Model) -> Iterator[tuple[str, str]]:
    """The links with shapes that may not touch each other."""
    paired = {frozenset((pair.first.link, pair.second.link)) for pair in model._scene().pairs}
    links = sorted(frozenset().union(*paired) - {kg.GROUND})
    return (ends for ends in combinations(links, 2) if frozenset(ends) not in paired)


class _Mujoco:
    """The same joints, shapes and pairs. Exclusions choose the pairs, so its broad phase works."""

    def __init__(self, model: kg.Model) -> None:
        spec, pairs = mujoco.MjSpec(), model._scene().pairs
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MULTICCD  # One point is enough.
        root = model.joints[0].parent
        bodies = {kg.GROUND: spec.worldbody, root: spec.worldbody.add_body(name=root)}
        for joint in model.joints:
            body = bodies[joint.parent].add_body(name=joint.child, **_pose(joint.origin))
            if joint.type != "fixed":
                kind = "mjJNT_SLIDE" if joint.type == "prismatic" else "mjJNT_HINGE"
                body.add_joint(type=getattr(mujoco.mjtJoint, kind), axis=joint.axis)
            bodies[joint.child] = body
        for geom in {x.name: x for pair in pairs for x in (pair.first, pair.second)}.values():
            if is_mesh := geom.kind == "hull":
                spec.add_mesh(name=geom.name, uservert=np.ravel(geom.vertices))
            bodies[geom.link].add_geom(
                name=geom.name,
                type=getattr(mujoco.mjtGeom, f"mjGEOM_{'MESH' if is_mesh else geom.kind.upper()}"),
                size=geom.size,
                meshname=geom.name if is_mesh else "",
                **_pose(geom.placement),
            )
        for first, second in _excluded(model):
            spec.add_exclude(bodyname1=first, bodyname2=second)
        self.m = spec.compile()
        self.d = mujoco.MjData(self.m)
        self.pairs = [[self.m.geom(x.name).id for x in (p.first, p.second)] for p in pairs]

    def collides(self, q: np.ndarray) -> bool:
        self.d.qpos[:] = np.append(q, q[-1])
        mujoco.mj_kinematics(self.m, self.d)
        mujoco.mj_collision(self.m, self.d)
        return bool(self.d.ncon)


def _pose(placement) -> dict[str, np.ndarray]:
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, np.ravel(placement.rotation).astype(float))
    return {"pos": np.array(placement.xyz), "quat": quat}
