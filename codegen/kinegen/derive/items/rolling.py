"""A thin disc that rolls on a plane without slipping."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress

import sympy as sp

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.connectors import pull
from kinegen.derive.items.constraints import Equation
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import MarkerFrame, Row
from kinegen.model.items.constraints import FALLEN_DISC, FLAT_DISC, JointRollingDisc
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, require
from kinegen_runtime.package.abi import Status


def rolling_disc(
    item: JointRollingDisc, plane: MarkerFrame, disc: MarkerFrame, markers: Markers
) -> Iterator[Equation]:
    radius, normal, axis = markers.tree.value((item.radius, item.normal, item.axis))
    n, d = (plane.R @ _unit(Vector(normal))).bound(), (disc.p - plane.p).bound()
    w = (disc.R @ _unit(Vector(axis))).bound()
    trace = w.cross(n).bound()
    height, sine = let(n.dot(d)), let(sp.sqrt(let(trace.dot(trace))))
    require(sine > Select(height > 0, let(FLAT_DISC), let(FALLEN_DISC)), Status.FLAT_DISC)
    forward = (trace * (1 / sine)).bound()
    # From the centre to the lowest point of the rim.
    spoke = (forward.cross(w) * -radius).bound()

    def slip(u: Vector) -> tuple[Row, Force]:
        """The row for the velocity along u of the disc's contact point, relative to the plane."""
        torque = spoke.cross(u).bound()
        G = pull(disc, plane, u) + disc.Jr.T(torque) - plane.Jr.T((d + spoke).cross(u))
        return G, Force(angular=torque, linear=u)

    sideways, along = (Equation(0, *slip(u), gradient=Row()) for u in (forward.cross(n), forward))
    return compress((sideways, along, Equation(height - radius * sine, *slip(n))), item.axes)


def _unit(v: Vector) -> Vector:
    length = let(sp.sqrt(let(v.dot(v))))
    return Vector(x / length for x in v).bound()
