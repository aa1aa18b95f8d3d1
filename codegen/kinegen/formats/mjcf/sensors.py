"""MuJoCo's sensors. One that has no counterpart here does not stop the model from being read."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.formats.mjcf.geoms import KINDS, elevation
from kinegen.formats.mjcf.tendons import tendon
from kinegen.model import values
from kinegen.model.items.assembly import SceneItem
from kinegen.model.soft import sensors
from kinegen.model.soft.scene import UNBOUNDED, Geom, Heights, Range
from kinegen.model.soft.sensors import CONTACT_DATA, Frame, Sensor, ShapeFilter

_INERTIAL: dict[str, Any] = {"gyro": "angvel", "velocimeter": "linvel", "accelerometer": "linacc"}
_REDUCTIONS: tuple[Any, ...] = "none", "mindist", "maxforce", "netforce"
#: Each ray is tested against every triangle of the meshes that it comes near.
_MOST_TRIANGLES = 20_000


class _UnsupportedError(Exception):
    pass


def sensor_items(source: Compiled) -> Iterator[SceneItem]:
    m, has_rays = source.m, False
    for s, name in enumerate(source.sensors):
        common: dict[str, Any] = {"name": name, "size": int(m.sensor_dim[s])}
        try:
            sensor = _sensor(source, s)(bounds=_bounds(source, s), **common)
        except _UnsupportedError as error:
            sensor = sensors.UnsupportedSensor(str(error), **common)
        has_rays |= isinstance(sensor, sensors.Rangefinder)
        yield sensor
    for g in _visible(source) if has_rays else ():
        yield sensors.Visible(_visible_geom(source, g), name=source.geoms[g])


def _bounds(source: Compiled, s: int) -> Range:
    """Axes, quaternions and contacts have no cutoff."""
    m, cutoff = source.m, float(source.m.sensor_cutoff[s])
    if cutoff <= 0 or source.enum("mjtSensor", m.sensor_type[s]) == "contact":
        return UNBOUNDED
    by_type = {"real": (-cutoff, cutoff), "positive": (-math.inf, cutoff)}
    return by_type.get(source.enum("mjtDataType", m.sensor_datatype[s]), UNBOUNDED)


def _sensor(source: Compiled, s: int) -> Callable[..., Sensor]:
    """Its class, with the fields that are that class's own."""
    m = source.m
    kind: Any = source.enum("mjtSensor", m.sensor_type[s])
    own = source.enum("mjtObj", m.sensor_objtype[s]), int(m.sensor_objid[s])
    other = source.enum("mjtObj", m.sensor_reftype[s]), int(m.sensor_refid[s])
    if not source.has("sensor"):
        raise _UnsupportedError('the flag "sensor" is disabled')
    if m.sensor_delay[s] or m.sensor_interval[s, 0]:
        raise _UnsupportedError("it has a delay or an interval")
    if kind in _INERTIAL:
        return partial(sensors.FrameSensor, _INERTIAL[kind], _frame(source, *own), is_local=True)
    if kind.startswith("frame"):
        has_reference = other[1] >= 0 and not kind.endswith("acc")
        reference = _frame(source, *other) if has_reference else None
        quantity = kind.removeprefix("frame")
        return partial(sensors.FrameSensor, quantity, _frame(source, *own), reference)
    if kind.startswith("subtree"):
        return partial(sensors.SubtreeSensor, kind.removeprefix("subtree"), source.link(own[1]))
    if kind.startswith(("joint", "tendon", "ball", "actuator")):
        return _on_transmission(source, kind, *own)
    match kind:
        case "magnetometer":
            flux = values.triple(m.opt.magnetic, "magnetic")
            return partial(sensors.Magnetometer, _frame(source, *own), flux)
        case "clock":
            return partial(sensors.Clock)
        case "e_kinetic" | "e_potential":
            return partial(sensors.EnergySensor, kind.removeprefix("e_"))
        case "force" | "torque" if m.site_bodyid[own[1]]:
            return partial(sensors.WrenchSensor, kind, _frame(source, *own))
        case "force" | "torque":
            raise _UnsupportedError("its site is on the world, which has no parent")
        case "touch":
            return partial(sensors.TouchSensor, _zone(source, own[1]))
        case "insidesite" if not m.sensor_intprm[s].any():
            return partial(sensors.InsideSensor, _frame(source, *own), _zone(source, other[1]))
        case "insidesite":
            raise _UnsupportedError('it has "enclosed"')
        case "contact":
            bits, reduction = m.sensor_intprm[s, :2].tolist()
            data = tuple(name for n, name in enumerate(CONTACT_DATA) if bits >> n & 1)
            sides = _shape_filter(source, *own), _shape_filter(source, *other)
            zone = _zone(source, own[1]) if own[0] == "site" else None
            return partial(sensors.ContactSensor, data, _REDUCTIONS[reduction], *sides, zone)
        case "rangefinder":
            _check_rangefinder(source, s, own[0])
            return partial(sensors.Rangefinder, _frame(source, *own))
    raise _UnsupportedError(f'its type is "{kind}"')


def _on_transmission(source: Compiled, kind: str, noun: str, n: int) -> Callable[..., Sensor]:
    """A sensor of the joint, tendon or actuator with the id n."""
    m = source.m
    quantity: Any = "pos" if kind == "ballquat" else kind[-3:]
    driven = [source.enum("mjtTrn", x).removesuffix("inparent") for x in m.actuator_trntype]
    targets = list(zip(driven, m.actuator_trnid[:, 0].tolist(), strict=True))
    if noun == "actuator":
        is_on_ball = driven[n] == "joint" and source.joint_type(targets[n][1]) in ("ball", "free")
        if quantity == "pos" and is_on_ball:
            raise _UnsupportedError("its actuator is on a ball or free joint")
        return partial(sensors.ActuatorSensor, quantity, (n,))
    if kind == "tendonactfrc":
        on_it = tuple(a for a, target in enumerate(targets) if target == (noun, n))
        return partial(sensors.ActuatorSensor, quantity, on_it)
    joint = source.joints[n] if noun == "joint" else tendon(source, n)
    if "limit" in kind:
        earlier = np.flatnonzero(m.tendon_limited[:n]).tolist() if noun == "tendon" else ()
        number = sum(tendon(source, t) == joint for t in earlier)
        return partial(sensors.LimitSensor, quantity, joint, number)
    return partial(sensors.JointSensor, "actfrc" if quantity == "frc" else quantity, joint)


def _frame(source: Compiled, noun: str, n: int) -> Frame:
    """An "xbody" is a body's own frame, and a "body" its principal axes of inertia."""
    m = source.m
    if noun == "camera" and source.enum("mjtCamLight", m.cam_mode[n]) != "fixed":
        raise _UnsupportedError("its camera tracks or targets a body")
    if noun == "xbody":
        body, xyz, turn = n, np.zeros(3), (1.0, 0.0, 0.0, 0.0)
    elif noun == "body":
        body, xyz, turn = n, m.body_ipos[n], m.body_iquat[n]
    else:
        prefix = "cam" if noun == "camera" else noun
        body, xyz, turn = (getattr(m, f"{prefix}_{x}")[n] for x in ("bodyid", "pos", "quat"))
    placed = values.triple(xyz, "pos"), tuple(map(float, xyzw(turn)))
    return Frame(source.link(body), *placed, tuple(_factors(source, body)))


def _factors(source: Compiled, body: int) -> Iterator[sensors.Factor]:
    """See `Frame.factors`. A free joint's quaternion takes the place of its body's."""
    m = source.m
    if m.body_mocapid[body] >= 0:
        yield sensors.MocapRotation(source.bodies[body])
    elif body:
        yield from _factors(source, m.body_parentid[body])
        joints = range(m.body_jntadr[body], m.body_jntadr[body] + m.body_jntnum[body])
        if not any(source.joint_type(j) == "free" for j in joints):
            yield tuple(xyzw(m.body_quat[body].tolist()))
        yield from (source.joints[j] for j in joints if source.joint_type(j) != "slide")


def _shape_filter(source: Compiled, noun: str, n: int) -> ShapeFilter | None:
    if noun == "geom":
        return ShapeFilter("geom", source.geoms[n])
    if noun in ("body", "xbody"):
        return ShapeFilter("body" if noun == "body" else "subtree", source.link(n))
    return None


def _zone(source: Compiled, site: int) -> Geom:
    m, frame = source.m, _frame(source, "site", site)
    if (kind := source.enum("mjtGeom", m.site_type[site])) == "mesh":
        raise _UnsupportedError("its site is a mesh")
    size = values.triple(m.site_size[site] * (np.arange(3) < KINDS[kind][1]), "size")
    return Geom(source.sites[site], frame.link, KINDS[kind][0], frame.placement, size)


def _check_rangefinder(source: Compiled, s: int, noun: str) -> None:
    m, seen = source.m, _visible(source)
    if noun != "site" or m.sensor_intprm[s, 0] != 1:
        raise _UnsupportedError('it is a rangefinder on a camera, or with data other than "dist"')
    kinds = {g: source.enum("mjtGeom", m.geom_type[g]) for g in seen}
    if unknown := sorted({*kinds.values()}.difference(KINDS)):
        raise _UnsupportedError(f'it would see a geom of the type "{unknown[0]}"')
    if sum(m.mesh_facenum[m.geom_dataid[g]] for g in seen if kinds[g] == "mesh") > _MOST_TRIANGLES:
        raise _UnsupportedError(f"it would see meshes of more than {_MOST_TRIANGLES:,} triangles")


def _visible(source: Compiled) -> list[int]:
    """The geoms that are not wholly transparent. A material's colour replaces the geom's."""
    m = source.m
    colours = (m.mat_rgba[x] if x >= 0 else m.geom_rgba[g] for g, x in enumerate(m.geom_matid))
    return [g for g, rgba in enumerate(colours) if rgba[3]]


def _visible_geom(source: Compiled, g: int) -> Geom:
    m, frame, asset = source.m, _frame(source, "geom", g), source.m.geom_dataid[g]
    kind = KINDS[source.enum("mjtGeom", m.geom_type[g])][0]
    geom = partial(Geom, source.geoms[g], frame.link, kind, frame.placement)
    if kind == "height_field":
        field = elevation(m, asset)
        return geom(values.triple(field["size"], "size"), heights=Heights.of(field["heights"]))
    if kind == "hull":
        faces = m.mesh_face[m.mesh_faceadr[asset] :][: m.mesh_facenum[asset]]
        corners = m.mesh_vert[m.mesh_vertadr[asset] + faces.ravel()].astype(float)
        return geom(
            values.triple(abs(corners).max(axis=0), "size"), tuple(map(tuple, corners.tolist()))
        )
    return geom(values.triple(m.geom_size[g], "size"))
