"""MuJoCo's options of the medium, and the geoms that take its ellipsoid model."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.model.records import ZERO, Triple
from kinegen.model.soft.fluid import Coefficients, Ellipsoid, Fluid
from kinegen.model.values import placement, triple


def fluid(source: Compiled) -> Iterator[Fluid]:
    """The medium, if there is one. It is off if both springs and dampers are."""
    m, opt = source.m, source.m.opt
    if not (opt.density or opt.viscosity) or not (source.has("spring") or source.has("damper")):
        return
    shaped = np.flatnonzero((m.geom_fluid[:, 0] > 0) & (m.geom_bodyid > 0)).tolist()
    axes = (placement(ZERO, None, xyzw(turn)).rotation for turn in m.body_iquat[1:])
    yield Fluid(
        density=opt.density,
        viscosity=opt.viscosity,
        wind=opt.wind,
        ellipsoids=tuple(_ellipsoid(source, g) for g in shaped),
        axes=dict(zip(source.bodies[1:], axes, strict=True)),
    )


def _ellipsoid(source: Compiled, g: int) -> Ellipsoid:
    m = source.m
    _, coefficients, mass, inertia = np.split(m.geom_fluid[g], [1, 6, 9])
    return Ellipsoid(
        source.bodies[m.geom_bodyid[g]],
        placement(m.geom_pos[g], None, xyzw(m.geom_quat[g])),
        _radii(source, g),
        Coefficients(*coefficients.tolist()),
        triple(mass, "the added mass"),
        triple(inertia, "the added inertia"),
    )


def _radii(source: Compiled, g: int) -> Triple:
    """The half sizes of a geom's bounding box."""
    x, y, z = source.m.geom_size[g].tolist()
    round_ones = {"sphere": (x, x, x), "capsule": (x, x, x + y), "cylinder": (x, x, y)}
    return round_ones.get(source.enum("mjtGeom", source.m.geom_type[g]), (x, y, z))
