"""Touch and contact sensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.sensor_layout import pair_signs, sorting_direction
from kinegen.model.soft.sensors import ContactSensor, TouchSensor
from kinegen.reference.markers import Scene
from kinegen.reference.soft import rays
from kinegen.reference.soft.points import Placed
from kinegen.reference.soft.steps import SolvedContact


def touch(sensor: TouchSensor, contacts: Sequence[SolvedContact], state: Scene) -> float:
    zone, total = Placed.of(sensor.zone, state.links), 0.0
    for pair, x, wrench in contacts:
        for geom, outward in (pair.first, x.normal), (pair.second, -x.normal):
            if geom.link == sensor.zone.link and rays.cast(zone, x.point, outward) < np.inf:
                total += float(wrench[3:] @ x.normal)
    return total


def contact_slots(sensor: ContactSensor, contacts: Sequence[SolvedContact], state: Scene) -> Matrix:
    """Without a reduction, they are in the order of the scene's pairs."""
    numbers = {id(x.pair): n for n, x in enumerate(contacts)}
    contacts = sorted(
        contacts, key=lambda x: (numbers[id(x.pair)], x.contact.point @ sorting_direction(x.pair))
    )
    signs = pair_signs(sensor, [x.pair for x in contacts], state.scope)
    zone = sensor.zone and Placed.of(sensor.zone, state.links)
    matches = [
        _data(x, sign, state)
        for x, sign in zip(contacts, signs, strict=True)
        if sign and (not zone or rays.contains(zone, x.contact.point))
    ]
    count = len(matches)
    if sensor.reduce == "mindist":
        matches.sort(key=lambda x: x["dist"].item())
    elif sensor.reduce == "maxforce":
        matches.sort(key=lambda x: -float(np.linalg.norm(x["force"])))
    elif sensor.reduce == "netforce" and matches:
        matches = [_net(matches)]
    slots = np.zeros((sensor.size // sensor.slot_size, sensor.slot_size))
    for slot, data in zip(slots, matches, strict=False):
        slot[:] = np.hstack([count if name == "found" else data[name] for name in sensor.data])
    return slots.ravel()


def _data(solved: SolvedContact, sign: int, state: Scene) -> dict[str, Matrix]:
    pair, x, wrench = solved
    axes = x.axes * [[sign], [sign], [1]]
    frames = (state.links[geom.link] for geom in (pair.first, pair.second))
    first, second = (f.carrying((x.point - f.p) @ f.R).J @ state.qd for f in frames)
    vectors = sign * np.reshape([wrench, second - first], (4, 3)) @ axes.T
    data = dict(zip(("torque", "force", "angvel", "linvel"), vectors, strict=True))
    place = {"dist": np.array(x.distance), "pos": x.point, "normal": axes[0], "tangent": axes[1]}
    return data | place | {"wrench": sign * wrench}


def _net(matches: Sequence[dict[str, Matrix]]) -> dict[str, Matrix]:
    points, wrenches = (np.array([x[name] for x in matches]) for name in ("pos", "wrench"))
    torques, forces = np.split(wrenches, 2, axis=1)
    weights = np.linalg.norm(forces, axis=1)
    centre = weights @ points / (weights.sum() or 1)
    torque = (torques + np.cross(points - centre, forces)).sum(axis=0)
    axes = {"dist": np.zeros(1), "normal": np.eye(3)[0], "tangent": np.eye(3)[1]}
    return {"force": forces.sum(axis=0), "torque": torque, "pos": centre} | axes
