"""MuJoCo's tendons: a fixed one is a sum of joints, and a spatial one a `Tendon`."""

from __future__ import annotations

from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.model.items.markers import MarkerBodyPosition, MarkerBodyRigid
from kinegen.model.items.tendons import Element, Tendon
from kinegen.model.soft.item import Joints


def elements(source: Compiled, t: int) -> range:
    """A tendon's entries in the arrays `wrap_*`."""
    return range(first := source.m.tendon_adr[t], first + source.m.tendon_num[t])


def tendon(source: Compiled, t: int) -> Joints:
    m, parts = source.m, elements(source, t)
    if source.enum("mjtTendon", m.tendon_type[t]) == "fixed":
        return tuple((source.joints[m.wrap_objid[w]], float(m.wrap_prm[w])) for w in parts)
    return Tendon([_element(source, w) for w in parts], name=source.tendons[t])


def _element(source: Compiled, w: int) -> Element:
    m, kind = source.m, source.enum("mjtWrap", source.m.wrap_type[w])
    own, number = m.wrap_objid[w], m.wrap_prm[w]
    if kind == "pulley":
        return Tendon.pulley(number)
    if kind == "site":
        return _site(source, own)
    link, turn = source.link(m.geom_bodyid[own]), xyzw(m.geom_quat[own])
    return Tendon.wrap(
        "sphere" if kind == "sphere" else "cylinder",
        MarkerBodyRigid(link, m.geom_pos[own], quat_xyzw=turn),
        m.geom_size[own, 0],
        _site(source, round(number)) if number >= 0 else None,
    )


def _site(source: Compiled, s: int) -> MarkerBodyPosition:
    return MarkerBodyPosition(source.link(source.m.site_bodyid[s]), source.m.site_pos[s])
