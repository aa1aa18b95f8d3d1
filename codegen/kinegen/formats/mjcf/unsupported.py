"""Refuses what would change the physics and has no counterpart here.

Every enum is checked against the values that are read, so one that is not known is refused too.
Sensors, cameras, lights, textures and the options of MuJoCo's solver change nothing. Nor do those
of its collision search, which converges here, or its limits on memory, since no contact is dropped.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, get_args

import numpy as np

from kinegen.formats.mjcf.bodies import reflected
from kinegen.formats.mjcf.compiled import Compiled
from kinegen.formats.mjcf.geoms import KINDS
from kinegen.formats.mjcf.tendons import elements
from kinegen.model.soft.scene import Dynamics
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing

METHODS = {"euler": "semi_implicit_euler", "implicitfast": "implicitfast", "rk4": "rk4"}
#: The enable flags that only ask for more output, and the one that `noslip_iterations` is read by.
_HARMLESS_FLAGS = ("energy", "fwdinv", "invdiscrete", "primalnoslip")
_TRANSMISSIONS = "joint", "jointinparent", "tendon", "site", "slidercrank"
_DISABLE_FLAGS = (
    *("constraint", "equality", "frictionloss", "limit", "contact", "spring", "damper", "gravity"),
    *("clampctrl", "warmstart", "filterparent", "actuation", "refsafe", "sensor", "midphase"),
    *("eulerdamp", "autoreset", "nativeccd", "island", "multiccd"),
)


def refuse(source: Compiled) -> None:
    checks = _options, _joints, _tendons, _actuators, _geoms, _equalities
    if found := [feature for check in checks for feature in check(source)]:
        raise ModelError(f"{source.where}: kinegen does not support {'; '.join(found)}")


def _where(feature: str, names: Sequence[str], chosen: Any) -> Iterator[str]:
    """The feature with the names of those that have it: a row of `chosen` that is not zero."""
    rows = np.reshape(chosen, (len(names), -1)) if len(names) else ()
    if found := [name for name, row in zip(names, rows, strict=True) if row.any()]:
        yield f"{feature} ({listing(found)})"


def _values(
    source: Compiled, what: str, enum: str, names: Sequence[str], given: Any, known: Iterable[str]
) -> Iterator[str]:
    kinds = [source.enum(enum, value) for value in given]
    for kind in sorted(set(kinds).difference(known)):
        yield from _where(f'the {what} "{kind}"', names, [kind == own for own in kinds])


def _options(source: Compiled) -> Iterator[str]:
    m, opt = source.m, source.m.opt
    for name, enum, known in (
        ("integrator", "mjtIntegrator", METHODS),
        ("cone", "mjtCone", ("pyramidal", "elliptic")),
        ("fricmix", "mjtFricMix", ("max", "geometric", "min")),
        ("solmix", "mjtSolMix", ("average", "series")),
    ):
        if (value := source.enum(enum, getattr(opt, name))) not in known:
            yield f'the {name} "{value}"'
    for flags, enum, harmless in (
        (opt.enableflags, "mjtEnableBit", _HARMLESS_FLAGS),
        (opt.disableflags, "mjtDisableBit", _DISABLE_FLAGS),
    ):
        for bit in (1 << k for k in range(32) if flags >> k & 1):
            if (flag := source.enum(enum, bit)) not in harmless:
                yield f'the flag "{flag}"'
    if m.nflex:
        yield "flex bodies"
    if m.nplugin:
        yield "plugins"


def _joints(source: Compiled) -> Iterator[str]:
    m, names = source.m, source.joints
    known = "free", "ball", "slide", "hinge"
    yield from _values(source, "type of joint", "mjtJoint", names, m.jnt_type, known)
    yield from _where("stiffnesspoly, a polynomial spring", names, m.jnt_stiffnesspoly)
    yield from _where("springyield, a plastic spring", names, m.jnt_plasticadr >= 0)

    def of_joints(by_dof: Any) -> Any:
        return np.bincount(m.dof_jntid, np.any(np.reshape(by_dof, (m.nv, -1)), axis=1), m.njnt)

    if not m.nv:
        return
    yield from _where("dampingpoly, polynomial damping", names, of_joints(m.dof_dampingpoly))
    for name in "armature", "damping", "frictionloss", "solref", "solimp":
        numbers = getattr(m, f"dof_{name}")
        differs = numbers != numbers[m.jnt_dofadr[m.dof_jntid]]
        yield from _where(f"{name} that differs between a joint's axes", names, of_joints(differs))
    if source.has_rows("frictionloss"):
        is_free = [source.joint_type(j) == "free" for j in range(m.njnt)]
        rubs = is_free * of_joints(m.dof_frictionloss)
        yield from _where("frictionloss on a free joint", names, rubs)
    if m.body_gravcomp.any():
        is_clipped = m.jnt_actgravcomp & (m.jnt_actfrclimited | (not source.has("actuation")))
        yield from _where("actuatorgravcomp that is limited or disabled", names, is_clipped)


def _tendons(source: Compiled) -> Iterator[str]:
    m, names = source.m, source.tendons
    types = "fixed", "spatial"
    yield from _values(source, "type of tendon", "mjtTendon", names, m.tendon_type, types)
    paths = [
        [source.enum("mjtWrap", m.wrap_type[w]) for w in elements(source, t)]
        for t in range(m.ntendon)
    ]
    known = "joint", "pulley", "site", "sphere", "cylinder"
    for kind in sorted({kind for path in paths for kind in path}.difference(known)):
        yield from _where(f'the wrap "{kind}"', names, [kind in path for path in paths])
    is_chain = [("cylinder", "cylinder") in pairwise(path) for path in paths]
    yield from _where("a wrapping chain, of cylinders with no site between", names, is_chain)
    yield from _where("capstan friction", names, m.tendon_capnum)
    yield from _where("stiffnesspoly, a polynomial spring", names, m.tendon_stiffnesspoly)
    yield from _where("dampingpoly, polynomial damping", names, m.tendon_dampingpoly)
    yield from _where("springyield, a plastic spring", names, m.tendon_plasticadr >= 0)
    rotors = [reflected(source, m.actuator_armature, "tendon", t) for t in range(m.ntendon)]
    yield from _where("a tendon's armature", names, m.tendon_armature + rotors)


def _actuators(source: Compiled) -> Iterator[str]:
    m, names = source.m, source.actuators
    for what, enum, given, known in (
        ("transmission", "mjtTrn", m.actuator_trntype, _TRANSMISSIONS),
        ("actuator dynamics", "mjtDyn", m.actuator_dyntype, ("none", *get_args(Dynamics))),
        ("actuator gain", "mjtGain", m.actuator_gaintype, ("fixed", "affine", "muscle")),
        ("actuator bias", "mjtBias", m.actuator_biastype, ("none", "affine", "muscle")),
    ):
        yield from _values(source, what, enum, names, given, known)
    yield from _where("an actuator's delay", names, m.actuator_delay)
    yield from _where("an actuator's history", names, m.actuator_history[:, 0])
    has_dynamics = [source.enum("mjtDyn", kind) != "none" for kind in m.actuator_dyntype]
    yield from _where(
        "an actdim other than its dynamics'", names, m.actuator_actnum != has_dynamics
    )
    yield from _where("an actuator without exactly one control", names, m.actuator_ctrlnum != 1)
    yield from _where("dampingpoly, polynomial damping", names, m.actuator_dampingpoly)
    for a, name in enumerate(names):
        if feature := _on_several_axes(source, a):
            yield f'{feature} ("{name}")'


def _on_several_axes(source: Compiled, a: int) -> str:
    """An actuator's gear must be constant in our velocities, and a ball joint gives no length."""
    m, transmission = source.m, source.enum("mjtTrn", source.m.actuator_trntype[a])
    kind = source.joint_type(m.actuator_trnid[a, 0]) if transmission.startswith("joint") else ""
    if (
        kind == "free"
        and transmission == "joint"
        and m.actuator_gear[m.actuator_outadr[a], 3:].any()
    ):
        return "an actuator that turns a free joint about the body's own axes"
    if kind == "ball" and transmission == "jointinparent":
        return "jointinparent on a ball joint"
    gain = source.enum("mjtGain", m.actuator_gaintype[a]) == "affine" and m.actuator_gainprm[a, 1]
    bias = source.enum("mjtBias", m.actuator_biastype[a]) == "affine" and m.actuator_biasprm[a, 1]
    if kind == "ball" and (gain or bias):
        return "a position servo on a ball joint"
    return ""


def _geoms(source: Compiled) -> Iterator[str]:
    m, chosen = source.m, source.colliding
    names = [source.geoms[g] for g in chosen]
    yield from _values(source, "type of geom", "mjtGeom", names, m.geom_type[chosen], KINDS)
    yield from _where("adhesion", names, m.geom_adhesion[chosen])
    yield from _where("surfacevel, a moving surface", names, m.geom_surfacevel[chosen])
    yield from _where("a negative gap", names, m.geom_gap[chosen] < 0)
    if chosen:
        yield from _where("adhesion", source.pairs, m.pair_adhesion)
        yield from _where("a negative gap", source.pairs, m.pair_gap < 0)
        if source.enum("mjtCone", m.opt.cone) == "elliptic":
            yield from _where("solreffriction", source.pairs, m.pair_solreffriction)


def _equalities(source: Compiled) -> Iterator[str]:
    active = np.flatnonzero(source.m.eq_active0 & source.has_rows("equality"))
    names, known = [source.equalities[e] for e in active], ("connect", "weld", "joint", "tendon")
    yield from _values(source, "equality", "mjtEq", names, source.m.eq_type[active], known)
