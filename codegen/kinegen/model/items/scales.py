"""Scales that make each constraint equation and coordinate dimensionless, for judging rank.

A loop is measured by its own geometry: lengths by its longest lever, and angles in radians. A gear
passes a scale on, so a rotor that is geared 100:1 is measured in hundreds of radians.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model.flexible.cables import Span
from kinegen.model.items import constraints, markers, relative_markers
from kinegen.model.items.assembly import Assembly
from kinegen.model.items.contacts import RigidContact
from kinegen.model.items.flexible_markers import MarkerBodyCable2DShape, OnSpan
from kinegen.model.items.loops import CouplingLoop, JointSum, Loop, WeldLoop
from kinegen.model.items.markers import Anchor, Marker
from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.material_points import CablePoint, MeshPoint
from kinegen.model.parameters import Varying, nominal
from kinegen.model.records import GROUND, ZERO, Joint
from kinegen.model.tree.scope import Scope
from kinegen_runtime.package.redundancy import Redundancy

#: For one equation g: an estimate of the largest |∂g/∂q[k]|, by velocity coordinate k.
Bounds = dict[int, float]

#: Which of a joint's velocity coordinates turn. The others slide.
_TURNING = {
    "revolute": (0,),
    "continuous": (0,),
    "planar": (2,),
    "spherical": (0, 1, 2),
    "ball": (0, 1, 2),
    "floating": (0, 1, 2),
}


class _Axis(NamedTuple):
    """The translation and the rotation of the outboard links for a unit change of a coordinate."""

    coordinate: int
    shift: float
    turn: float


class _Part(NamedTuple):
    """A joint, or a deformation, on the way from a marker to the ground."""

    key: object
    axes: list[_Axis]
    #: The distance from it to the next part outward, and from the next part inward to it.
    outward: float = 0.0
    inward: float = 0.0


@dataclass(frozen=True)
class _Loop:
    """The joints between two markers."""

    axes: list[_Axis]
    #: An estimate of a marker's largest distance from an axis of rotation in the loop, or else 1 m.
    lever: float

    @staticmethod
    def between(*ends: tuple[list[_Part], float]) -> _Loop:
        """Each end is its parts, and the marker's distance from the first of them."""
        shared = set.intersection(*({part.key for part in parts} for parts, _ in ends))
        axes, lever = [], 0.0
        for parts, distance in ends:
            for part in (part for part in parts if part.key not in shared):
                axes += part.axes
                distance += part.outward
                if any(axis.turn for axis in part.axes):
                    lever = max(lever, distance)
                distance += part.inward
        return _Loop(axes, lever or 1.0)

    @property
    def of_length(self) -> Bounds:
        return _summed((k, shift + turn * self.lever) for k, shift, turn in self.axes)

    @property
    def of_angle(self) -> Bounds:
        return _summed((k, turn) for k, _, turn in self.axes)


def redundancy(assembly: Assembly, scope: Scope, rounding: float) -> Redundancy:
    geometry, rows = _Geometry(assembly, scope), list[Bounds]()
    natural: dict[int, list[float]] = defaultdict(list)
    for item in assembly.constraints(scope):
        for bounds, size in geometry.equations(item):
            rows.append(bounds)
            for k, bound in bounds.items() if size else ():
                natural[k].append(size / bound)
    contacts = assembly.of_type(RigidContact)
    if not rows and not contacts:
        return Redundancy()
    scales = {k: statistics.geometric_mean(sizes) for k, sizes in natural.items()}
    _pass_through_gears(rows, scales)
    contact_scales = _of_contacts(geometry, contacts, scales)
    return Redundancy(
        rounding,
        tuple(_tidy(max((b * scales[k] for k, b in row.items()), default=1)) for row in rows),
        tuple(_tidy(scales.get(k, 1)) for k in range(scope.layout.velocity_count)),
        contact_scales,
    )


def tied_coordinates(assembly: Assembly, scope: Scope) -> tuple[set[int], set[int]]:
    """The velocity coordinates in any constraint, and those in one between coordinates."""
    geometry, items = _Geometry(assembly, scope), assembly.constraints(scope)
    rows = [row for item in items for row in geometry.equations(item)]
    geared = {k for bounds, size in rows if not size for k in bounds}
    return {k for bounds, _ in rows for k in bounds}, geared


def _of_contacts(
    geometry: _Geometry, contacts: list[RigidContact], scales: dict[int, float]
) -> tuple[float, ...]:
    """The scale of each contact row. Contacts form loops through the ground, with a common lever.

    Their coordinates that are in no other loop are added to `scales`.
    """
    loops = [_Loop.between(geometry.end(str(contact.target)), ([], 0.0)) for contact in contacts]
    lever = max((loop.lever for loop in loops), default=1.0)
    for loop in loops:
        for k, bound in replace(loop, lever=lever).of_length.items():
            scales.setdefault(k, lever / bound)
    return tuple(1.0 if axis < 3 else _tidy(lever) for c in contacts for axis in c.axes)


def _pass_through_gears(rows: list[Bounds], scales: dict[int, float]) -> None:
    """Scale each coordinate that is in no loop so that its term equals its equation's largest."""
    while rows := [row for row in rows if row.keys() - scales.keys()]:
        row = next((row for row in rows if row.keys() & scales.keys()), rows[0])
        known = [bound * scales[k] for k, bound in row.items() if k in scales]
        size = max(known or row.values())  # Or else the slowest shaft is measured in its own unit.
        scales.update({k: size / bound for k, bound in row.items() if k not in scales})


class _Geometry:
    def __init__(self, assembly: Assembly, scope: Scope) -> None:
        self.assembly, self.scope, self.layout = assembly, scope, scope.layout

    def equations(self, item: constraints.Constraint | Loop) -> Iterator[tuple[Bounds, float]]:
        """Each one's bounds and scale: the lever for a length, 1 for an angle, 0 for a gear."""
        if isinstance(item, WeldLoop):
            loop = _Loop.between(*(self._at(link, at.xyz) for link, at in item.frames))
            yield from [(loop.of_length, loop.lever)] * 3
            yield from [(loop.of_angle, 1.0)] * (3 * item.holds_rotation)
            return
        if isinstance(item, CouplingLoop):
            slope = sum(power * abs(c) for power, c in enumerate(item.polynomial))
            yield _combined([(1, self._length(item.first)), (slope, self._length(item.second))]), 0
            return
        if isinstance(item, constraints.ConnectorCoordinate):
            (a,), (b,) = (self._coordinates(self.assembly.markers[end]) for end in item.ends)
            yield _combined([(1, a), (_size(item.factor1), b)]), 0
            return
        sizes = self.assembly.sizes(item, self.scope)
        if isinstance(item, constraints.ConnectorCoordinateVector):
            both = [c for end in item.ends for c in self._coordinates(self.assembly.markers[end])]
            X0, Y0, X1, Y1, _ = map(np.vectorize(_size, [float]), item.matrices(sizes))
            for weights in np.hstack([X0 + 2 * Y0, X1 + 2 * Y1]):
                yield _combined(zip(weights, both, strict=True)), 0
            return
        first, (parts, distance) = map(self.end, item.ends)
        if isinstance(item, constraints.JointRollingDisc):
            distance += nominal(item.radius)  # It acts at its rim.
        loop = _Loop.between(first, (parts, distance))
        angles = len(item.normal_pairs) if isinstance(item, constraints.FrameJoint) else 0
        yield from [(loop.of_length, loop.lever)] * (item.row_count(sizes) - angles)
        yield from [(loop.of_angle, 1.0)] * angles

    def end(self, target: str) -> tuple[list[_Part], float]:
        marker = self.assembly.markers.get(target)
        if isinstance(marker, OnSpan):
            return [self._of_cable(marker.span(self.scope))], 0.0
        attachment = marker and marker.attachment(self.scope)
        return self._at(attachment[0], attachment[1].xyz) if attachment else self._at(target)

    def _length(self, length: JointSum | TendonPath) -> Bounds:
        if not isinstance(length, TendonPath):
            return _combined((x, self._node(joint.name)[0]) for joint, x in length)
        return _combined(
            (
                segment.weight,
                _Loop.between(*(self._at(link, at.xyz) for link, at in ends)).of_length,
            )
            for segment in length.segments
            for ends in pairwise(segment.attachments)
        )

    def _at(self, anchor: Anchor, xyz: ArrayLike = ZERO) -> tuple[list[_Part], float]:
        return list(self._parts(anchor)), math.hypot(*np.asarray(xyz))

    def _parts(self, anchor: Anchor) -> Iterator[_Part]:
        while anchor is not GROUND:
            if isinstance(anchor, CablePoint):
                elements = range(anchor.element, anchor.element + 1)
                yield self._of_cable(Span(self.scope.cables[anchor.cable], elements))
                return
            if isinstance(anchor, MeshPoint):
                yield self._of_mesh(anchor)
                anchor = anchor.link
            if not (joint := self.scope.inboard(anchor)):
                return
            yield self._of_joint(joint)
            anchor = joint.site or joint.parent

    def _of_joint(self, joint: Joint) -> _Part:
        axes, turning = [], _TURNING.get(joint.type, ())
        if drive := self.layout.drives.get(joint.child):
            gain = abs(drive.multiplier)
            for n in range(joint.velocity_count):
                shift, turn = (0.0, gain) if n in turning else (gain, 0.0)
                axes.append(_Axis(drive.velocity + n, shift, turn))
        slid = abs(joint.neutral[0]) if joint.type == "prismatic" else 0.0
        return _Part(joint.child, axes, inward=math.hypot(*joint.origin.xyz) + slid)

    def _of_cable(self, span: Span) -> _Part:
        """Each node has a position and then a slope."""
        cable, length = span.cable, span.cable.element_length
        axes = []
        for entry, bounds in zip(span.entries, self._nodal(span), strict=True):
            unit = length if entry // cable.dimension % 2 else 1.0
            axes += [_Axis(k, b * unit, b * unit / length) for k, b in bounds.items()]
        return _Part(object(), axes, outward=length)

    def _of_mesh(self, site: MeshPoint) -> _Part:
        link = self.scope.modal_links[site.link]
        first = self.layout.drives[link.coordinates_name].velocity
        size = float(np.linalg.norm(link.positions, axis=1).max())
        shifts = np.abs(link._shapes).max(axis=(0, 1)).tolist()
        axes = [_Axis(first + n, shift, shift / (size or 1)) for n, shift in enumerate(shifts)]
        return _Part(site, axes, outward=size)

    def _coordinates(self, marker: Marker) -> list[Bounds]:
        scope = self.scope
        match marker:
            case markers.MarkerNodeCoordinate() if marker.node is not GROUND:
                return [self._node(marker.node)[marker.coordinate]]
            case markers.MarkerNodeCoordinates() if marker.node is not GROUND:
                return self._node(marker.node)
            case markers.MarkerObjectODE2Coordinates():
                if span := scope.span(marker.body):
                    return self._nodal(span)
                return [bounds for joint in marker.joints(scope) for bounds in self._node(joint)]
            case markers.MarkerNodeRotationCoordinate():
                return [_Loop.between(self._at(GROUND), self._at(marker.anchor(scope))).of_angle]
            case relative_markers.MarkerBodiesRelativeRotationCoordinate():
                return [_Loop.between(self._at(marker.body0), self._at(marker.body1)).of_angle]
            case relative_markers.MarkerBodiesRelativeTranslationCoordinate():
                ends = self._at(marker.body0, marker.xyz0), self._at(marker.body1, marker.xyz1)
                return [_Loop.between(*ends).of_length]
            case MarkerBodyCable2DShape():
                corner = _Loop.between(self._at(GROUND), ([self._of_cable(marker.span(scope))], 0))
                return [corner.of_length] * marker.size(scope)
            case Tendon():
                return [self._length(marker.compiled(scope))]
            case OnSpan():
                return self._nodal(marker.span(scope))
        return [{}] * marker.size(scope)

    def _node(self, node: str) -> list[Bounds]:
        """For each of its position coordinates."""
        if found := self.scope.cable_node(node):
            cable, number = found
            return self._nodal(Span(cable, range(number, number)))
        joint = self.scope.joint(node)
        if not (drive := self.layout.drives.get(joint.child)):
            return [{}] * joint.position_count
        own = [{drive.velocity + n: abs(drive.multiplier)} for n in range(joint.velocity_count)]
        if joint.has_quaternion:
            return own[3:] + [_combined((0.5, bounds) for bounds in own[:3])] * 4
        return own

    def _nodal(self, span: Span) -> list[Bounds]:
        """For each nodal coordinate. A span without elements is one node."""
        first = self.layout.drives[span.cable.name].velocity
        _, weight, source = span.cable.nodal_map
        return [_summed([(first + int(source[n]), abs(weight[n]))]) for n in span.entries]


def _size(factor: Varying) -> float:
    """A factor that varies is taken as it starts, or as one if it starts from zero."""
    size = abs(nominal(factor))
    return float(size if size > 0 or isinstance(factor, float) else 1)


def _summed(terms: Iterable[tuple[int, float]]) -> Bounds:
    bounds: Bounds = {}
    for k, bound in terms:
        if bound:
            bounds[k] = bounds.get(k, 0.0) + float(bound)
    return bounds


def _combined(terms: Iterable[tuple[float, Bounds]]) -> Bounds:
    return _summed((k, abs(weight) * b) for weight, bounds in terms for k, b in bounds.items())


def _tidy(scale: float) -> float:
    """Rounded to three digits, so that it is the same on every computer."""
    return float(f"{scale:.3g}")
