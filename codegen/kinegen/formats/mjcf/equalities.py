"""MuJoCo's equality constraints."""

from __future__ import annotations

from typing import Any

from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.formats.mjcf.geoms import softness
from kinegen.formats.mjcf.joint_items import tendon
from kinegen.model import values
from kinegen.model.items.assembly import SceneItem
from kinegen.model.records import Ground, Placement
from kinegen.model.soft.item import Joints
from kinegen.model.soft.joint_items import SoftCoupling
from kinegen.model.soft.model_items import SoftWeld


def equality(source: Compiled, e: int) -> SceneItem:
    m, kind = source.m, source.enum("mjtEq", source.m.eq_type[e])
    data, ids = m.eq_data[e], (m.eq_obj1id[e], m.eq_obj2id[e])
    common = {"name": source.equalities[e], **softness(m.eq_solref[e], m.eq_solimp[e])}
    if kind in ("joint", "tendon"):
        first, start0 = _coupled(source, kind, ids[0])
        second, start1 = _coupled(source, kind, ids[1]) if ids[1] >= 0 else (None, 0.0)
        polynomial = data[:5] if second else data[:1]
        return SoftCoupling(first, second, (start0, start1), polynomial, **common)
    if source.enum("mjtObj", m.eq_objtype[e]) == "site":
        ends = [_frame(source, m.site_bodyid[s], m.site_pos[s], m.site_quat[s]) for s in ids]
    elif kind == "weld":
        ends = [_frame(source, ids[0], data[3:6], data[6:10]), _frame(source, ids[1], data[:3])]
    else:
        ends = [_frame(source, ids[0], data[:3]), _frame(source, ids[1], data[3:6])]
    links, placements = zip(*ends, strict=True)
    torque_scale = float(data[10]) if kind == "weld" and data[10] else None
    return SoftWeld(links, placements, torque_scale, **common)


def _coupled(source: Compiled, kind: str, index: int) -> tuple[Joints, float]:
    """A joint or tendon, and its length at the reference."""
    if kind == "tendon":
        return tendon(source, index), source.m.tendon_length0[index]
    return source.joints[index], source.m.qpos0[source.m.jnt_qposadr[index]]


def _frame(
    source: Compiled, body: int, xyz: Any, wxyz: Any = (1, 0, 0, 0)
) -> tuple[str | Ground, Placement]:
    return source.link(body), values.placement(xyz, None, xyzw(wxyz))
