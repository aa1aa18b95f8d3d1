"""A circle against a cable's polyline, by a penalty force on each segment."""

from __future__ import annotations

import math

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.shapes import Polyline
from kinegen.derive.items.states import Action, Point, length_and_direction
from kinegen.model.items.cable_items import ContactCircleCable2D
from kinegen.program.arrays import Array, stored, zeros
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import clipped


def circle_on_cable(item: ContactCircleCable2D, a: Point, b: Polyline, markers: Markers) -> Action:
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
