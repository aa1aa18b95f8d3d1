"""Derives the state of each type of marker."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch
from typing import Any, cast

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Matrix, Vector
from kinegen.derive.items.lengths import joint_sum
from kinegen.derive.items.shapes import Curve, Polyline, nodal_coordinates
from kinegen.derive.items.states import (
    Coordinate,
    Jacobian,
    MarkerFrame,
    Row,
    TreeState,
    angle,
    unwrapped,
    xyz_angles,
)
from kinegen.derive.items.tendons import unrolled_tendon
from kinegen.derive.items.transmissions import frame_transmission
from kinegen.derive.joints.base import Values
from kinegen.derive.rigid.kinematics import jacobian_columns
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.derive.tree.parts import CablePart
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.model.formulas import Formula
from kinegen.model.items import markers as records
from kinegen.model.items.flexible_markers import MarkerBodyCable2DShape, OnSpan
from kinegen.model.items.laws import Inputs
from kinegen.model.items.loops import JointSum
from kinegen.model.items.relative_markers import (
    MarkerBodiesRelativeRotationCoordinate,
    MarkerBodiesRelativeTranslationCoordinate,
)
from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.items.turns import Winding
from kinegen.model.parameters import Parameter
from kinegen.model.records import GROUND, Deformation, Ground, Joint, Placement
from kinegen.model.soft.scene import Length
from kinegen.model.soft.transmissions import FrameTransmission
from kinegen.model.values import triple
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, let_formula


class Markers(TreeState):
    """The markers of a tree at a symbolic state, each derived when it is first asked for."""

    def __init__(self, tree: Tree, q: Array | Values, qd: Array | Values | None = None) -> None:
        super().__init__(tree, q, qd)
        self._states: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        """A `MarkerFrame`, a `Coordinate`, or a list of those, as the target provides."""
        if name not in self._states:
            marker = self.tree.assembly.markers.get(name)
            if marker is None or marker.attachment(self.tree.scope):
                self._states[name] = self.frame(self.tree.targets[name])
            else:
                self._states[name] = state(marker, self)
        return self._states[name]

    def coordinates_of(self, target: int) -> list[Coordinate]:
        """Those of the marker with this id, which provides one or several."""
        found = self[list(self.tree.targets)[target]]
        return [found] if isinstance(found, Coordinate) else list(found)

    def mass_weighted(self, name: str) -> Jacobian:
        """The Jacobian of a link's centre of mass, times its mass."""
        frame, (mass, moment) = self[name], self.tree.own_mass(name)
        h, Jp, Jr = frame.R @ moment, frame.Jp.columns, frame.Jr.columns
        return Jacobian({k: (Jp[k] * mass + Jr[k].cross(h)).bound() for k in Jp})

    def frame(self, place: BodyFrame, xyz: Any = (0, 0, 0)) -> MarkerFrame:
        """The frame at a point in a place."""
        pose = self.at.pose(place.body).then(Pose.of(flat_pose(place)).transform)
        p = pose.point(Vector(xyz))
        J = sorted(jacobian_columns(self.at, place.body, p).items())
        Jp, Jr = (Jacobian({k: getattr(S, part) for k, S in J}) for part in ("linear", "angular"))
        return MarkerFrame(p, Jp, self.qd, pose.R, Jr)

    def fixed_in(self, link: str | Ground, placement: Placement) -> MarkerFrame:
        return self.frame(self.tree.fixed_in(link, placement))

    def coordinates(self, joint: Joint) -> list[Coordinate]:
        """A joint's position coordinates."""
        if isinstance(joint, Deformation):
            drive = self.tree.layout.drives[joint.child]
            return [
                Coordinate(self.at.q[drive.position + k], Row({drive.velocity + k: 1}), self.qd)
                for k in range(joint.position_count)
            ]
        if joint.child in self.tree.layout.held:
            return [self.constant(value) for value in self.tree.layout.held[joint.child]]
        i = self.tree.places[joint.child].body
        q = list(self.at.positions(i))
        if joint.has_quaternion:
            q[-4:] = Quaternion.xyzw(q[-4:]).normalized()
        return [self.exact(value, self.tree.bodies[i].coordinates) for value in q]

    def node(self, name: str) -> tuple[list[Coordinate], Values]:
        """A node's position coordinates, and their reference values."""
        if found := self.tree.scope.cable_node(name):
            cable, node = found
            coordinates = nodal_coordinates(self, cable.name, cable.entries(node, node))
            return coordinates, cable.straight[node].ravel().tolist()
        joint = self.tree.scope.joint(name)
        return self.coordinates(joint), joint.neutral

    def constant(self, value: Scalar) -> Coordinate:
        return Coordinate(let(value), Row(), self.qd)

    def exact(self, value: Scalar, coordinates: Any) -> Coordinate:
        """A value with its true gradient, which is zero outside the given coordinates."""
        gradient = {k: self.at.along(k)(value) for k in coordinates}
        return Coordinate(let(value), Row(gradient), self.qd)

    def summed(self, joints: JointSum) -> Coordinate:
        """The sum of some joints' positions, each times its coefficient."""
        terms = [(self.coordinates(joint)[0], x) for joint, x in joints]
        value = sum(x * own.value for own, x in terms)
        return Coordinate(let(value), Row.sum(own.J * x for own, x in terms), self.qd)

    def length(self, length: Length) -> Coordinate:
        """As `Lengths` gives it, but in straight code."""
        if isinstance(length, TendonPath):
            return Coordinate(*unrolled_tendon(self.at, length), self.qd)
        if isinstance(length, FrameTransmission):
            return Coordinate(*frame_transmission(self.at, length), self.qd, is_exact=False)
        return joint_sum(length, self.at.q, self.qd)

    def angles(self, R: Matrix, winding: Winding | None) -> Vector:
        """Those of R = Rx Ry Rz, with the whole turns about the winding's axis."""
        if not winding:
            return xyz_angles(R)
        i, turned, R = winding.axis, self.summed(winding.hinges).value, R.bound()
        if winding.is_exact:
            return Vector(let(turned + winding.start) if axis == i else 0 for axis in range(3))
        # Past ±π/2 about y, the other solution is the one that keeps the outer angles small.
        angles = [*xyz_angles(R, Select((R[0, 0] > 0) | (R[2, 2] > 0), 1, -1) if i == 1 else 1)]
        angles[i] = unwrapped(angles[i], near=turned + winding.start)
        return Vector(angles)

    def with_turns(self, name: str) -> Any:
        """A target as connectors and laws read it: an angle has its whole turns, if joints tell."""
        marker: Any = self.tree.assembly.markers.get(name)
        if marker and (winding := marker.winding(self.tree.scope)):
            return state(marker, self, winding)
        return self[name]

    def _symbols(self, inputs: Inputs) -> dict[str, Scalar]:
        """The values that a user's formula has names for."""
        known = self.tree.time
        for name, source in dict(inputs).items():
            if isinstance(source, Parameter):
                known[name] = self.tree.value(source)
            else:
                coordinate = self.with_turns(str(source))
                known[name] = coordinate.value
                known.setdefault(f"{name}_rate", coordinate.rate)
        return known

    def substituted(self, formula: Formula, inputs: Inputs, **own: Scalar) -> Scalar:
        """A law's formula as an expression, with the symbols that the law itself defines."""
        return formula.of(self._symbols(inputs) | own, self.tree.value)

    def evaluated(self, formula: Formula, inputs: Inputs, **own: Scalar) -> Scalar:
        return let_formula(self.substituted(formula, inputs, **own))


@singledispatch
def state(marker: records.Marker, markers: Markers, *winding: Winding) -> Any:
    """The state of a marker that is not fixed in a link."""
    raise TypeError(marker)


@state.register
def _(marker: records.MarkerNodeCoordinate, markers: Markers) -> Coordinate:
    if marker.node is GROUND:
        return markers.constant(0)
    whole, reference = (part[marker.coordinate] for part in markers.node(marker.node))
    return Coordinate(let(whole.value - let(reference)), whole.J, whole.qd)


@state.register
def _(marker: records.MarkerNodeCoordinates, markers: Markers) -> Any:
    return [] if marker.node is GROUND else markers.node(marker.node)[0]


@state.register
def _(marker: records.MarkerObjectODE2Coordinates, markers: Markers) -> Any:
    scope = markers.tree.scope
    if span := scope.span(marker.body):
        return nodal_coordinates(markers, span.cable.name, span.entries)
    return [c for name in marker.joints(scope) for c in markers.coordinates(scope.joints[name])]


@state.register
def _(marker: records.MarkerNodeODE1Coordinate, markers: Markers) -> Coordinate:
    tree = markers.tree
    i = tree.scope.aux_range(marker.node)[marker.coordinate]
    return markers.constant(tree.settings.aux[i] - let(tree.scope.aux[i]))


@state.register
def _(
    marker: records.MarkerNodeRotationCoordinate, markers: Markers, winding: Winding | None = None
) -> Coordinate:
    frame = markers.frame(markers.tree.places[markers.tree.scope.node_link(marker.node)])
    J = frame.Jr.T(Vector.unit(marker.coordinate))
    value = markers.angles(frame.R, winding)[marker.coordinate]
    return Coordinate(value, J, markers.qd, is_exact=False)


@state.register
def _(marker: MarkerBodiesRelativeTranslationCoordinate, markers: Markers) -> Coordinate:
    a = markers.frame(markers.tree.places[marker.body0], marker.xyz0)
    b = markers.frame(markers.tree.places[marker.body1], marker.xyz1)
    n, d = (a.R @ Vector(triple(marker.axis, "axis"))).bound(), (b.p - a.p).bound()
    J = b.Jp.T(n) - a.Jp.T(n) + a.Jr.T(n.cross(d))
    return Coordinate(let(n.dot(d) - let(marker.offset)), J, markers.qd)


@state.register
def _(
    marker: MarkerBodiesRelativeRotationCoordinate, markers: Markers, winding: Winding | None = None
) -> Coordinate:
    winding = marker.winding(markers.tree.scope) if marker.unwrap else winding
    if winding and winding.is_exact:
        turned = markers.summed(winding.hinges)
        return replace(turned, value=let(turned.value + let(winding.start - marker.offset)))
    a, b = (markers.frame(markers.tree.places[body]) for body in (marker.body0, marker.body1))
    axis, t = Vector(triple(marker.axis, "axis")), Vector(marker.across)
    pointer, n = a.R.T @ (b.R @ Vector(marker.pointer(winding))), (a.R @ axis).bound()
    value = angle(t.dot(pointer), axis.cross(t).dot(pointer))
    if winding:  # A base that is set upside down reverses the joints.
        hinge = b.R @ Vector(winding.rotation.T @ triple(marker.axis, "axis"))
        sign = Select(n.dot(hinge) > 0, 1, -1)
        value = unwrapped(value, near=sign * markers.summed(winding.hinges).value + winding.start)
    J = b.Jr.T(n) - a.Jr.T(n)
    return Coordinate(let(value - let(marker.offset)), J, markers.qd, is_exact=False)


@state.register
def _(marker: Tendon, markers: Markers) -> Coordinate:
    return markers.length(marker.compiled(markers.tree.scope))


@state.register
def _(marker: OnSpan, markers: Markers) -> Curve:
    span = marker.span(markers.tree.scope)
    part = cast(CablePart, markers.tree.flexible[span.cable.name])
    if isinstance(marker, MarkerBodyCable2DShape):
        return Polyline(markers, part, span.elements, marker.segments, marker.offset)
    return Curve(markers, part, span.elements)
