"""Items that act on a cable at a place known only at run time: a slider, and a circle."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import sympy as sp

from kinegen.derive.algebra.hermite import interpolate, shape, spread
from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.shapes import Curve, Polyline
from kinegen.derive.items.states import Action, Equation, Point, SlidingTerms, length_and_direction
from kinegen.model.flexible.cables import Cable
from kinegen.model.items.cable_items import ContactCircleCable2D, Sliding
from kinegen.program.arrays import Array, stored, zeros
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import broadcast, let, loop, note, unless
from kinegen.program.reductions import clipped

_NEWTON_STEPS = 6
#: A squared distance, in m², that is larger than any other and finite in float32.
_FAR = 1e30
#: Newton's slope is |r′|² on a straight cable, and zero at the centre of curvature. Below this
#: fraction of |r′|² its step would be long, or uphill.
_LEAST_SLOPE = sp.Rational(1, 10)


def point_on_cable(item: Sliding, a: Point, b: Curve, markers: Markers) -> Iterator[Equation]:
    """A point p that slides on a cable: r(s) = p, with no force along the cable.

    The unknown s is that of the cable's nearest point, which solves the equation along the tangent.
    What is left is n·(p - r(s)) = 0 for each normal n.
    """
    cable, L = b.part.cable, b.part.cable.element_length
    p = Vector(x if axis < item.dimension else 0 for axis, x in enumerate(a.p + markers.at.origin))
    element, fraction, e, e_dot = _nearest(b, p.bound())
    # One more step changes nothing, but gives s its derivative.
    S, S_s, _ = _extended(_improved(fraction, e, p, L), L)
    r = interpolate(S, e)

    def add_to(forces: list[Scalar], row: Array) -> None:
        with loop(b.elements.start, b.elements.stop) as i:
            is_other = let(sp.Ne(broadcast(i), element))
            with unless(is_other):
                b.part.add_forces(row, i, [Select(is_other, 0, force) for force in forces])

    for n in _normals(cable, interpolate(S_s, e)):
        on_cable = SlidingTerms(
            n.dot(interpolate(S, e_dot)),
            dict(zip(e, e_dot, strict=True)),
            partial(add_to, [let(force) for force in spread(S, n, item.dimension)]),
        )
        yield Equation(n.dot(r - p), -a.Jp.T(n), Force(linear=n), sliding=on_cable)


def _nearest(curve: Curve, p: Vector) -> tuple[Scalar, Scalar, list[Scalar], list[Scalar]]:
    """The nearest element's number, the fraction along it, and its e and ė."""
    L, size = curve.part.cable.element_length, 4 * curve.part.dimension
    best, least = zeros("best", 2 + 2 * size), stored("least", [_FAR])
    note("Find each element's point nearest to the slider, and keep the best.")
    with loop(curve.elements.start, curve.elements.stop) as i:
        e, e_dot = curve.element(i)
        start, end = (interpolate(shape(x, L), e) for x in (0, 1))
        chord = (end - start).bound()
        x = stored("fraction", [clipped(let(chord.dot(p - start)) / let(chord.dot(chord)), 0, 1)])
        with loop(0, _NEWTON_STEPS):
            x[0] = clipped(_improved(x[0], e, p, L), 0, 1)
        d = (interpolate(shape(x[0], L), e) - p).bound()
        is_nearer = let(d.dot(d) < least[0])
        least[0] = Select(is_nearer, d.dot(d), least[0])
        found = (broadcast(i), x[0], *e, *e_dot)
        best.write(Select(is_nearer, new, old) for new, old in zip(found, best, strict=True))
    e = list(best[2 : 2 + size])
    with loop(0, _NEWTON_STEPS):  # Unclamped, for a point past an end.
        best[1] = _improved(best[1], e, p, L)
    return best[0], best[1], e, list(best[2 + size :])


def _extended(fraction: Scalar, L: float) -> list[list[Scalar]]:
    """S and its two derivatives, for an element that goes straight on past its ends."""
    within = clipped(fraction, 0, 1)
    beyond = let(fraction - within)  # Exactly zero within the element.
    S, S_s, S_ss = ([let(S_k) for S_k in shape(within, L, order)] for order in range(3))
    return [
        [let(S_k + let(L * beyond) * slope) for S_k, slope in zip(S, S_s, strict=True)],
        S_s,
        [let(Select(sp.Ne(beyond, 0), 0, S_k)) for S_k in S_ss],
    ]


def _improved(fraction: Scalar, e: list[Scalar], p: Vector, L: float) -> Scalar:
    """Newton's step towards r′·(r - p) = 0."""
    r, r_s, r_ss = (interpolate(S, e) for S in _extended(fraction, L))
    d, squared = (r - p).bound(), let(r_s.dot(r_s))
    slope = let(squared + r_ss.dot(d))
    safe = Select(slope > _LEAST_SLOPE * squared, slope, squared)
    return let(fraction - let(r_s.dot(d)) / let(L * safe))


def _normals(cable: Cable, slope: Vector) -> list[Vector]:
    """In space, the straight cable's normals after the least rotation to the tangent."""
    t = (slope * (1 / sp.sqrt(let(slope.dot(slope))))).bound()
    if cable.dimension == 2:
        return [Vector.unit(2).cross(t).bound()]
    *across, along = map(Vector, np.transpose(cable.axes))
    return [(n - (along + t) * (let(t.dot(n)) / let(1 + t.dot(along)))).bound() for n in across]


def circle_on_cable(item: ContactCircleCable2D, a: Point, b: Polyline, markers: Markers) -> Action:
    """A circle against a cable's polyline, by a penalty force on each segment."""
    radius, stiffness, damping = markers.tree.value((item.radius, item.stiffness, item.damping))
    growth = markers.by_time()(radius)
    centre, v = (Vector((x, y, 0)).bound() for x, y, _ in (a.p + markers.at.origin, a.v))
    on_circle, energy = zeros("on_circle", 3), zeros("energy", 1)
    on_cable = zeros("on_cable", b.elements.stop, 8)
    note("Push the circle and each segment apart, at the segment's point nearest to the centre.")
    with loop(b.elements.start, b.elements.stop) as i:
        e, e_dot = b.element(i)
        start = stored("start", [0])
        with loop(0, b.segments):
            ends = [start[0]]
            ends.append(let(ends[0] + 1 / b.segments))
            start[0] = ends[1]
            first, second = (b.corner(fraction, e) for fraction in ends)
            chord = (second - first).bound()
            t = clipped(let(chord.dot(centre - first)) / let(chord.dot(chord)), 0, 1)
            d = (first + chord * t - centre).bound()
            with unless(d.dot(d) > radius**2):
                distance, n = length_and_direction(d)
                depth = clipped(radius - distance, 0, math.inf)
                # ∂(distance)/∂e.
                J = [
                    let(n.dot(J0 * (1 - t) + J1 * t))
                    for J0, J1 in zip(*(b.corner_jacobian(x, e) for x in ends), strict=True)
                ]
                sinking = let(n.dot(v) - dot(J, e_dot) + growth)
                penalty = let(stiffness * depth + damping * sinking)
                push = let(Select((depth > 0) & (penalty > 0), penalty, 0))
                on_cable[i].add(J_k * push for J_k in J)
                on_circle.add(-n * push)
                energy.add_at(0, stiffness * depth**2 / 2)

    def add_to(out: Array) -> None:
        with loop(b.elements.start, b.elements.stop) as i:
            b.part.add_forces(out, i, on_cable[i])

    force = Vector(on_circle)
    return Action(a.Jp.T(force), lambda: energy[0], Force(linear=force), add_to)
