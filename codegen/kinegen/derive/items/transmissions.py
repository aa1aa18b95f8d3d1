"""The length and the Jacobian of a transmission through frames."""

from __future__ import annotations

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.spatial import Force, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.states import Row
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.tables import flat_pose
from kinegen.model.items.tendons import Attachment
from kinegen.model.soft.transmissions import FrameTransmission
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import root


def frame_transmission(at: Configuration, own: FrameTransmission) -> tuple[Scalar, Row]:
    gear, (bodies, frame) = [*map(constant, own.gear)], _placed(at, own.frame)
    others, reference = _placed(at, own.reference) if own.reference else (set(), frame)
    offset = (reference.R.T @ (frame.p - reference.p).bound()).bound()
    if own.rod:
        position, gradient = _slider_crank(offset, constant(own.rod))
        length, local = gear[0] * position, Force(Vector(), gradient * gear[0])
    else:
        local = Force.of(gear)
        length = local.linear.dot(offset)
        if own.reference and any(own.gear[:3]):
            turn = Quaternion.of_matrix(reference.R.T.times(frame.R).bound()).log()
            length += local.angular.dot(turn)
    wrench = Force(reference.R @ local.angular, reference.R @ local.linear).bound()
    # A rod reacts along its own line. As in MuJoCo, a refsite reacts at its origin.
    reaction = frame.p if own.rod else reference.p
    J: dict[int, Scalar] = dict.fromkeys(own.coordinates, 0)
    for i in sorted(bodies ^ others):
        sign, point = (1, frame.p) if i in bodies else (-1, reaction)
        about_body = wrench.about((at.pose(i).p - point).bound()).bound()
        for k, S in zip(at.tree.bodies[i].coordinates, at.axes(i), strict=True):
            J[k] = let(J[k] + sign * let(S.dot(about_body)))
    return let(length), Row(J)


def _placed(at: Configuration, frame: Attachment) -> tuple[set[int], Pose]:
    """The bodies whose joints move a frame, and its pose."""
    place = at.tree.fixed_in(*frame)
    offset = Pose.of([*map(constant, flat_pose(place))]).transform
    return set(at.tree.path(place.body)), at.pose(place.body).then(offset)


def _slider_crank(pin: Vector, rod: Scalar) -> tuple[Scalar, Vector]:
    """The slider's position z - √(rod² - x² - y²), and its gradient by the pin's (x, y, z).

    Out of the rod's reach, it is z.
    """
    x, y, z = pin
    along = root(rod**2 - x**2 - y**2)
    inverse = let(Select(along > 0, 1 / Select(along > 0, along, 1), 0))
    return let(z - along), Vector((x * inverse, y * inverse, 1)).bound()
