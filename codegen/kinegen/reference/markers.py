"""The value and Jacobian of each marker."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any

import numpy as np

from kinegen.model.builder import BaseModel
from kinegen.model.flexible.cables import Cable
from kinegen.model.formulas import TIME, Formula
from kinegen.model.items import markers as records
from kinegen.model.items.flexible_markers import MarkerBodyCable2DShape, OnSpan
from kinegen.model.items.laws import Inputs
from kinegen.model.items.loops import JointSum
from kinegen.model.items.relative_markers import (
    MarkerBodiesRelativeRotationCoordinate,
    MarkerBodiesRelativeTranslationCoordinate,
)
from kinegen.model.items.tendon_lengths import LinkState, length_and_jacobian
from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.items.turns import Winding
from kinegen.model.material_points import CablePoint, MaterialPoint
from kinegen.model.parameters import Parameter
from kinegen.model.records import GROUND, Ground, Joint, Matrix, Placement
from kinegen.model.tree.scope import Scope
from kinegen.reference import rotation
from kinegen.reference.formulas import by_time, evaluate
from kinegen.reference.frames import MovingFrame
from kinegen.reference.kinematics import joint_coordinates
from kinegen.reference.material_points import Centreline, material_frame


@dataclass(frozen=True)
class CoordinateValues:
    c: Matrix
    J: Matrix


@dataclass(frozen=True)
class SpanValues(CoordinateValues):
    """The nodal coordinates of some elements of a cable."""

    curve: Centreline
    elements: range


@dataclass
class Scene:
    """A model at one state."""

    model: BaseModel
    scope: Scope
    #: Called on first use, since markers of coordinates need no frames.
    find_links: Callable[[], Mapping[str | Ground, MovingFrame]]
    q: Matrix
    qd: Matrix
    aux: Matrix
    parameters: Mapping[str, float]
    time: float
    #: Formulas of time are extrapolated linearly by this long, so differences in time are exact.
    ahead: float = 0.0

    @cached_property
    def links(self) -> Mapping[str | Ground, MovingFrame]:
        return self.find_links()

    def __getitem__(self, target: str) -> Any:
        """A `MovingFrame` or `CoordinateValues`."""
        if (marker := self.model._assembly.markers.get(target)) is None:
            return self.links[target]
        if attachment := marker.attachment(self.scope):
            return self.fixed_in(*attachment)
        return coordinates(marker, self)

    def fixed_in(self, anchor: records.Anchor, placement: Placement) -> MovingFrame:
        return self.place(anchor).carrying(placement.xyz, placement.rotation)

    def summed(self, joints: JointSum) -> CoordinateValues:
        own, weights = self.of_joints([j for j, _ in joints]), np.array([x for _, x in joints])
        return _one(weights @ own.c, weights @ own.J)

    def length(self, path: TendonPath) -> CoordinateValues:
        return _one(*length_and_jacobian(path, self.link_state))

    def link_state(self, link: str | Ground) -> LinkState:
        return LinkState((frame := self.links[link]).R, frame.p, frame.J)

    def place(self, anchor: records.Anchor) -> MovingFrame:
        if isinstance(anchor, MaterialPoint):
            return material_frame(self.scope.layout, self.links, anchor, self.q)
        return self.links[anchor]

    def of_cable(self, cable: Cable, entries: range) -> CoordinateValues:
        curve = Centreline(self.scope.layout, cable, self.q)
        return CoordinateValues(curve.e[entries], curve.J[entries])

    def value(self, constants: Any) -> Any:
        if isinstance(constants, tuple):
            return np.array([self.value(constant) for constant in constants])
        if isinstance(constants, Formula):
            change = self.ahead and self.ahead * self.evaluate(by_time(constants))
            return self.evaluate(constants) + change
        return self.parameters[constants.name] if isinstance(constants, Parameter) else constants

    def rate(self, constants: Any) -> Any:
        if isinstance(constants, tuple):
            return np.array([self.rate(constant) for constant in constants])
        return self.value(by_time(constants)) if isinstance(constants, Formula) else 0.0

    def evaluate(self, formula: Formula, known: Mapping[str, float] | None = None) -> float:
        return evaluate(formula, {TIME: self.time, **(known or {})}, self.parameters)

    def symbols(self, inputs: Inputs) -> dict[str, float]:
        known = {}
        for name, source in dict(inputs).items():
            if isinstance(source, Parameter):
                known[name] = self.value(source)
            else:
                coordinate = self.with_turns(str(source))
                known[name] = coordinate.c[0]
                known.setdefault(f"{name}_rate", coordinate.J[0] @ self.qd)
        return known

    def with_turns(self, target: str) -> Any:
        """A target as connectors and laws read it."""
        marker = self.model._assembly.markers.get(target)
        if marker and (winding := marker.winding(self.scope)):
            return coordinates(marker, self, winding)
        return self[target]

    def unwrapped(self, angle: float, winding: Winding, sense: float = 1) -> float:
        """With the whole turns that some joints have made."""
        turned = sum(sign * self.of_joints([joint]).c[0] for joint, sign in winding.hinges)
        return float(np.unwrap([winding.start + sense * turned, angle])[1])

    def angles(self, R: Matrix, winding: Winding | None) -> Matrix:
        """Those of R = Rx Ry Rz, with the whole turns about the winding's axis."""
        x = np.arctan2(-R[1, 2], R[2, 2])
        S = rotation.about(np.eye(3)[0], -x) @ R  # Ry Rz
        angles = np.array([x, np.arctan2(S[0, 2], S[2, 2]), np.arctan2(S[1, 0], S[1, 1])])
        if winding:
            if winding.axis == 1 and max(R[0, 0], R[2, 2]) <= 0:  # The same rotation.
                angles = np.copysign(np.pi, angles) * (-1, 1, -1) + angles * (1, -1, 1)
            angles[winding.axis] = self.unwrapped(angles[winding.axis], winding)
        return angles

    def of_joints(self, joints: list[Joint]) -> CoordinateValues:
        values, rows = [np.zeros(0)], [np.zeros((0, len(self.qd)))]
        for joint in joints:
            c, J = joint_coordinates(self.scope.layout, joint, self.q)
            if joint.type == "ball":
                c = c / np.linalg.norm(c)
                rates = [rotation.product(joint.xyzw(c), half) for half in np.eye(3, 4) / 2]
                J = np.roll(rates, 1, axis=1).T @ J
            elif joint.has_quaternion:
                unit = c[-4:] / np.linalg.norm(c[-4:])
                turning = np.array([rotation.product(half, unit) for half in np.eye(3, 4) / 2]).T
                c, J = np.append(c[:-4], unit), np.vstack([J[3:], turning @ J[:3]])
            values.append(c)
            rows.append(J)
        return CoordinateValues(np.concatenate(values), np.vstack(rows))


def _one(value: Any, row: Matrix) -> CoordinateValues:
    return CoordinateValues(np.array([value], dtype=float), row[None])


@singledispatch
def coordinates(marker: records.Marker, scene: Scene, *winding: Winding) -> CoordinateValues:
    raise TypeError(marker)


@coordinates.register
def _(marker: Tendon, scene: Scene) -> CoordinateValues:
    return scene.length(marker.compiled(scene.scope))


@coordinates.register
def _(marker: records.MarkerNodeCoordinate, scene: Scene) -> CoordinateValues:
    if marker.node is GROUND:
        return _one(0, 0 * scene.qd)
    if found := scene.scope.cable_node(marker.node):
        cable, node = found
        one = scene.of_cable(cable, cable.entries(node, node)[marker.coordinate :])
        return _one(one.c[0] - cable.straight[node].flat[marker.coordinate], one.J[0])
    joint, i = scene.scope.joint(marker.node), marker.coordinate
    whole = scene.of_joints([joint])
    return _one(whole.c[i] - joint.neutral[i], whole.J[i])


@coordinates.register
def _(marker: records.MarkerNodeCoordinates, scene: Scene) -> CoordinateValues:
    if found := scene.scope.cable_node(marker.node):
        return scene.of_cable(found[0], found[0].entries(found[1], found[1]))
    return scene.of_joints([] if marker.node is GROUND else [scene.scope.joint(marker.node)])


@coordinates.register
def _(marker: records.MarkerObjectODE2Coordinates, scene: Scene) -> CoordinateValues:
    if span := scene.scope.span(marker.body):
        return scene.of_cable(span.cable, span.entries)
    return scene.of_joints([scene.scope.joints[name] for name in marker.joints(scene.scope)])


@coordinates.register
def _(marker: records.MarkerNodeODE1Coordinate, scene: Scene) -> CoordinateValues:
    i = scene.scope.aux_range(marker.node)[marker.coordinate]
    return _one(scene.aux[i] - scene.scope.aux[i], 0 * scene.qd)


@coordinates.register
def _(
    marker: records.MarkerNodeRotationCoordinate, scene: Scene, winding: Winding | None = None
) -> CoordinateValues:
    frame = scene.place(scene.scope.node_link(marker.node))
    return _one(scene.angles(frame.R, winding)[marker.coordinate], frame.Jw[marker.coordinate])


@coordinates.register
def _(marker: MarkerBodiesRelativeTranslationCoordinate, scene: Scene) -> CoordinateValues:
    a = scene.links[marker.body0].carrying(marker.xyz0)
    b = scene.links[marker.body1].carrying(marker.xyz1)
    n, beneath = a.R @ np.array(marker.axis), a.carrying(a.R.T @ (b.p - a.p))
    return _one(n @ (b.p - a.p) - marker.offset, n @ (b.Jv - beneath.Jv))


@coordinates.register
def _(
    marker: MarkerBodiesRelativeRotationCoordinate, scene: Scene, winding: Winding | None = None
) -> CoordinateValues:
    winding = marker.winding(scene.scope) if marker.unwrap else winding
    a, b, axis = scene.links[marker.body0], scene.links[marker.body1], np.array(marker.axis)
    turned = a.R.T @ b.R @ marker.pointer(winding)
    angle = float(np.arctan2(np.cross(axis, marker.across) @ turned, marker.across @ turned))
    if winding:
        sense = np.sign(axis @ a.R.T @ b.R @ winding.rotation.T @ axis)
        angle = scene.unwrapped(angle, winding, sense)
    return _one(angle - marker.offset, a.R @ axis @ (b.Jw - a.Jw))


@coordinates.register
def _(marker: OnSpan, scene: Scene) -> CoordinateValues:
    span = marker.span(scene.scope)
    curve = Centreline(scene.scope.layout, span.cable, scene.q)
    return SpanValues(curve.e[span.entries], curve.J[span.entries], curve, span.elements)


@coordinates.register
def _(marker: MarkerBodyCable2DShape, scene: Scene) -> CoordinateValues:
    span, count = marker.span(scene.scope), marker.segments
    places = [(i, k / count) for i in span.elements for k in range(count)]
    corners = [
        scene.place(CablePoint(span.cable.name, *place)).carrying((0, marker.offset, 0))
        for place in [*places, (span.elements[-1], 1.0)]
    ]
    return CoordinateValues(
        np.hstack([c.p[:2] for c in corners]), np.vstack([c.Jv[:2] for c in corners])
    )
