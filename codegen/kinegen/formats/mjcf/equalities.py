"""MuJoCo's equality constraints."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Any

from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.formats.mjcf.geoms import softness
from kinegen.formats.mjcf.tendons import tendon
from kinegen.model import values
from kinegen.model.builder import BaseModel
from kinegen.model.items.assembly import SceneItem
from kinegen.model.records import Ground, Placement
from kinegen.model.soft.item import Joints
from kinegen.model.soft.joint_items import SoftCoupling
from kinegen.model.soft.model_items import SoftWeld
from kinegen_runtime.package.redundancy import DEFAULT_ROUNDING

#: The default `rounding` with welds. A soft loop forgives angles such as 1.57 and 3.14, so files
#: have them. This is the least that covers those, and it leaves `Redundancy.distinct` as it is.
LOOP_ROUNDING = 3e-4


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


def mark_drives(model: BaseModel, mocap: Container[str]) -> None:
    """Tell the welds to these mocap bodies from those that close loops."""
    if welds := model._assembly.of_type(SoftWeld):
        scope, items = model._scope(), model._assembly.items
        items.update({(x.noun, str(x.name)): x.with_mocap(scope, mocap) for x in welds})


def upgrade_welds(model: BaseModel) -> None:
    """For a pickle of a release in which no weld was a loop.

    Its reader warned of each welded mocap body, unless that had a variable placement.
    """
    warned = re.findall(r'the mocap body "(.*)" stays where', "\n".join(model._file_warnings))
    placed = (j.child for j in model.joints if j.name in model._options.variable_placement)
    mark_drives(model, {*warned, *placed})
    if model._options.rounding == DEFAULT_ROUNDING:
        model._configure({"rounding": LOOP_ROUNDING})


def _coupled(source: Compiled, kind: str, index: int) -> tuple[Joints, float]:
    """A joint or tendon, and its length at the reference."""
    if kind == "tendon":
        return tendon(source, index), source.m.tendon_length0[index]
    return source.joints[index], source.m.qpos0[source.m.jnt_qposadr[index]]


def _frame(
    source: Compiled, body: int, xyz: Any, wxyz: Any = (1, 0, 0, 0)
) -> tuple[str | Ground, Placement]:
    return source.link(body), values.placement(xyz, None, xyzw(wxyz))
