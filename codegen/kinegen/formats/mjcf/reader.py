"""Fills a `Model` from a compiled MuJoCo model."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import Any, Literal

import numpy as np

from kinegen.formats.mjcf import joint_items, unsupported
from kinegen.formats.mjcf.actuators import actuator, tendon_force_limits
from kinegen.formats.mjcf.bodies import add_bodies, position, velocity
from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.formats.mjcf.equalities import LOOP_ROUNDING, equality, mark_drives
from kinegen.formats.mjcf.fluid import fluid
from kinegen.formats.mjcf.geoms import contact_items
from kinegen.formats.mjcf.sensors import sensor_items
from kinegen.formats.mjcf.tendons import tendon
from kinegen.model.builder import BaseModel
from kinegen.model.items.assembly import SceneItem
from kinegen.model.options import ModelOptions
from kinegen.model.soft.model_items import (
    GivenInverseInertias,
    GravityCompensation,
    Keyframe,
    StepOptions,
)
from kinegen.model.values import about, chosen
from kinegen_runtime import ModelError

#: Some names, or True for all.
Names = Iterable[str] | Literal[True]
#: The `body_simple` of a body whose inverse inertia MuJoCo takes to be 1 / mass.
_ONLY_SLIDES = 2
#: The passes that stand in for MuJoCo's default noslip. Each leaves about a tenth of the slip.
_NOSLIP_PASSES = 4


def options(source: Compiled) -> ModelOptions:
    """The joints have damping and no smooth friction, so `friction` only brings in the first."""
    gravity = source.m.opt.gravity if source.has("gravity") else np.zeros(3)
    found = ModelOptions(friction=True, gravity=gravity)
    if {"connect", "weld"} & {source.enum("mjtEq", kind) for kind in source.m.eq_type}:
        found["rounding"] = LOOP_ROUNDING
    return found


def read(model: BaseModel, source: Compiled, friction: Names, gains: Names) -> None:
    """Add everything. `friction` and `gains` name what has parameters."""
    unsupported.refuse(source)
    if source.m.nbody == 1:
        raise ModelError(f"{source.where}: the model has no bodies")
    surfaces = [*(source.geoms[g] for g in source.colliding), *source.pairs]
    friction = chosen(friction, surfaces, "variable_friction", "colliding geom or pair")
    gains = chosen(gains, source.actuators, "variable_gains", "actuator")
    add_bodies(model, source)
    with about(source.where):
        for item in _items(source, friction, gains):
            model.add(item)
    mark_drives(model, _mocap_bodies(source))


def _mocap_bodies(source: Compiled) -> list[str]:
    return [source.bodies[b] for b in np.flatnonzero(source.m.body_mocapid >= 0)]


def _items(
    source: Compiled, friction: Container[str], gains: Container[str]
) -> Iterator[SceneItem]:
    m = source.m
    yield _step_options(source)
    yield _inverse_inertias(source)
    yield from contact_items(source, friction)
    for j in range(m.njnt):
        yield from joint_items.on_joint(source, j)
    for t in range(m.ntendon):
        yield from joint_items.on_tendon(source, t)
    for a in range(m.nactuator):
        yield actuator(source, a, gains)
    yield from tendon_force_limits(source)
    for e in np.flatnonzero(m.eq_active0).tolist() if source.has_rows("equality") else ():
        yield equality(source, e)
    if source.has("gravity") and (source.has("spring") or source.has("damper")):
        for b in np.flatnonzero(m.body_gravcomp[1:]) + 1:
            yield GravityCompensation(source.bodies[b], m.body_gravcomp[b])
    yield from fluid(source)
    for key in range(m.nkey):
        yield _keyframe(source, key)
    yield from sensor_items(source)


def _step_options(source: Compiled) -> StepOptions:
    opt = source.m.opt
    choices: dict[str, Any] = {
        "method": unsupported.METHODS[source.enum("mjtIntegrator", opt.integrator)],
        "cone": source.enum("mjtCone", opt.cone),
        "fricmix": source.enum("mjtFricMix", opt.fricmix),
        "solmix": source.enum("mjtSolMix", opt.solmix),
        "noslip_iterations": _noslip_passes(source),
        **{flag: source.has(flag) for flag in ("eulerdamp", "refsafe", "filterparent", "multiccd")},
    }
    return StepOptions(timestep=opt.timestep, impratio=opt.impratio, **choices)


def _noslip_passes(source: Compiled) -> int:
    """Without the flag, the file counts sweeps of Gauss-Seidel, which do not compare to passes."""
    opt = source.m.opt
    if opt.noslip_iterations <= 0:
        return 0
    is_primal = opt.enableflags & int(source.mujoco.mjtEnableBit.mjENBL_PRIMALNOSLIP)
    return int(opt.noslip_iterations) if is_primal else _NOSLIP_PASSES


def _inverse_inertias(source: Compiled) -> GivenInverseInertias:
    """A user's `MjModel` keeps the values that `mj_setConst` would change, as it does in MuJoCo."""
    m, updated = source.m, source.updated()

    def edited(names: Iterable[Any], field: str, at: Any = np.s_[:]) -> dict[Any, Any]:
        given, computed = (getattr(model, field)[at].tolist() for model in (m, updated))
        entries = zip(names, given, computed, strict=True)
        return {name: x for name, x, y in entries if not np.allclose(x, y, rtol=1e-9, atol=0)}

    links = edited(source.bodies, "body_invweight0")
    tendons = (tendon(source, t) for t in range(m.ntendon))
    return GivenInverseInertias(
        links={name: tuple(values) for name, values in links.items()},
        joints=edited(source.joints, "dof_invweight0", m.jnt_dofadr)
        | edited(tendons, "tendon_invweight0"),
        sliders=tuple(source.bodies[b] for b in np.flatnonzero(m.body_simple == _ONLY_SLIDES)),
    )


def _keyframe(source: Compiled, key: int) -> Keyframe:
    m, joints = source.m, list(enumerate(source.joints))
    qpos, qvel = m.key_qpos[key], m.key_qvel[key]
    places, turns = m.key_mpos[key].reshape(-1, 3), m.key_mquat[key].reshape(-1, 4)
    return Keyframe(
        {name: position(source, j, qpos) for j, name in joints},
        {name: velocity(source, j, qpos, qvel) for j, name in joints},
        dict(zip(source.actuators, m.key_ctrl[key], strict=True)),
        aux={
            name: m.key_act[key, i]
            for name, i in zip(source.actuators, m.actuator_actadr, strict=True)
            if i >= 0
        },
        mocap={name: (*places[i], *xyzw(turns[i])) for i, name in enumerate(_mocap_bodies(source))},
        name=source.keys[key],
    )
