"""The reference for a cable's shape markers, circle contact and sliding joints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinegen.model.items.cable_items import ContactCircleCable2D, Sliding
from kinegen.model.items.flexible_markers import MarkerBodyCable2DShape, OnSpan
from kinegen.model.sites import CablePoint
from kinegen.reference import rotation
from kinegen.reference.connectors import Action, action
from kinegen.reference.constraints import Equation, equations
from kinegen.reference.markers import Coordinates, Scene, coordinates
from kinegen.reference.sites import Curve


@dataclass(frozen=True)
class Stretch(Coordinates):
    curve: Curve
    elements: range


@coordinates.register
def _(marker: OnSpan, scene: Scene) -> Coordinates:
    span = marker.span(scene.scope)
    curve = Curve(scene.scope.layout, span.cable, scene.q)
    return Stretch(curve.e[span.entries], curve.J[span.entries], curve, span.elements)


@coordinates.register
def _(marker: MarkerBodyCable2DShape, scene: Scene) -> Coordinates:
    span, count = marker.span(scene.scope), marker.segments
    places = [(i, k / count) for i in span.elements for k in range(count)]
    corners = [
        scene.place(CablePoint(span.cable.name, *place)).carrying((0, marker.offset, 0))
        for place in [*places, (span.elements[-1], 1.0)]
    ]
    return Coordinates(
        np.hstack([c.p[:2] for c in corners]), np.vstack([c.Jv[:2] for c in corners])
    )


@action.register
def _(item: ContactCircleCable2D, a: Any, b: Any, scene: Scene) -> Action:
    k, damping = scene.value((item.stiffness, item.damping))
    corners = b.c.reshape(-1, 2) - a.p[:2]
    jacobians = b.J.reshape(len(corners), 2, -1) - a.Jv[:2]
    Q, energy = np.zeros(len(scene.qd)), 0.0
    for i, chord in enumerate(np.diff(corners, axis=0)):
        share = np.clip(-corners[i] @ chord / (chord @ chord), 0, 1)
        d = corners[i] + share * chord
        if (depth := item.radius - np.linalg.norm(d)) > 0:
            J = (
                d
                / (np.linalg.norm(d) or 1)
                @ ((1 - share) * jacobians[i] + share * jacobians[i + 1])
            )
            Q += max(0.0, k * depth - damping * J @ scene.qd) * J
            energy += k * depth**2 / 2
    return Q, energy


@equations.register
def _(item: Sliding, a: Any, b: Any) -> Iterator[Equation]:
    place = b.curve.nearest(b.elements, a.p)
    (r, J), slope = b.curve.at(*place), b.curve.at(*place, 1)[0]
    tangent = slope / np.linalg.norm(slope)
    if item.dimension == 2:
        normals = [np.array([-tangent[1], tangent[0], 0])]
    else:
        *across, along = b.curve.cable.axes.T
        halfway = np.append(np.cross(along, tangent), 1 + along @ tangent)
        normals = [rotation.from_vector(rotation.vector_of(halfway)) @ n for n in across]
    for n in normals:
        yield Equation(n @ (r - a.p), n @ (J - a.Jv), np.append(np.zeros(3), n))
