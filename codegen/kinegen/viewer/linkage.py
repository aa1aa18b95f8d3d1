"""The model that the viewer builds: without contact, and with its soft equalities made exact."""

from __future__ import annotations

import copy
from typing import Any

from scipy.spatial.transform import Rotation

from kinegen.model.items.assembly import SceneItem
from kinegen.model.items.constraints import ConnectorCoordinate, JointGeneric
from kinegen.model.items.markers import MarkerBodyRigid, MarkerNodeCoordinate
from kinegen.model.records import GROUND
from kinegen.model.soft.joint_items import SoftCoupling
from kinegen.model.soft.model_items import SoftWeld
from kinegen.source import Model

#: In radians: the `rounding` for soft loops, whose files often give few digits.
_ROUNDING = 1e-3


def linkage(model: Model) -> Model:
    """Couplings of tendons, and those that are not linear, are left open."""
    if not (assembly := model._assembly).makes_scene:
        return model
    model, moving = copy.deepcopy(model), {joint.name for joint in model._layout().independent}
    for item in assembly.of_type(SceneItem):
        if item.makes_scene:
            del model._assembly.items[item.noun, str(item.name)]
    model._configure({"rounding": _ROUNDING})
    for weld in assembly.of_type(SoftWeld):
        first, second = (
            MarkerBodyRigid(
                link, at.xyz, quat_xyzw=Rotation.from_matrix(at.rotation).as_quat(), show=False
            )
            for link, at in zip(weld.links, weld.placements, strict=True)
        )
        axes = (True,) * 3 + (weld.torque_scale is not None,) * 3
        model.add(JointGeneric(first, second, axes=axes))
    for coupling in assembly.of_type(SoftCoupling):
        joints: Any = coupling.first, coupling.second or GROUND
        constant, factor, *higher = *coupling.polynomial, 0.0
        if not any(higher) and all(joint is GROUND or joint in moving for joint in joints):
            offset = factor * coupling.references[1] - coupling.references[0] - constant
            first_end, second_end = map(MarkerNodeCoordinate, joints)
            model.add(ConnectorCoordinate(first_end, second_end, factor1=factor, offset=offset))
    return model
