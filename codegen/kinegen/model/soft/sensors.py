"""MJCF's sensors. Each has consecutive entries of `sensordata`, in the order of the items."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final, Literal

from kinegen.model import values
from kinegen.model.items.assembly import SceneItem
from kinegen.model.records import Ground, Placement, Triple
from kinegen.model.soft.item import Joints
from kinegen.model.soft.scene import UNBOUNDED, Geom, Range

#: The data that a contact sensor can give of a contact, in their order, with their sizes.
CONTACT_DATA: Final = {
    "found": 1,
    "force": 3,
    "torque": 3,
    "dist": 1,
    "pos": 3,
    "normal": 3,
    "tangent": 3,
    "linvel": 3,
    "angvel": 3,
}


@dataclass(frozen=True)
class MocapRotation:
    link: str


#: A quaternion: a constant one with its scalar last, a joint's by its name, or a mocap body's.
Factor = tuple[float, ...] | str | MocapRotation


@dataclass(frozen=True)
class Frame:
    """A frame that is fixed in a link."""

    link: str | Ground
    xyz: Triple
    quat_xyzw: tuple[float, ...]
    #: Those of the link's quaternion, from the ground outward. Their product has MuJoCo's sign,
    #: which a rotation matrix lacks.
    factors: tuple[Factor, ...]

    @property
    def placement(self) -> Placement:
        return values.placement(self.xyz, None, self.quat_xyzw)


@dataclass(frozen=True, kw_only=True)
class Sensor(SceneItem):
    size: int
    #: What its `cutoff` clips each entry to.
    bounds: Range = UNBOUNDED

    noun = "sensor"
    makes_scene = False


@dataclass(frozen=True)
class UnsupportedSensor(Sensor):
    """It keeps its entries, so that the others are where MuJoCo has them."""

    reason: str


@dataclass(frozen=True)
class FrameSensor(Sensor):
    """A frame's pose or velocity relative to a `reference` frame and in its axes, or in the world.

    An acceleration is in the world, less gravity.
    """

    quantity: Literal[
        "pos", "quat", "xaxis", "yaxis", "zaxis", "linvel", "angvel", "linacc", "angacc"
    ]
    frame: Frame
    reference: Frame | None = None
    #: Whether it is in the frame's own axes, as for a gyro, a velocimeter and an accelerometer.
    is_local: bool = False


@dataclass(frozen=True)
class Magnetometer(Sensor):
    """A constant vector of the world, in a frame's axes."""

    frame: Frame
    flux: Triple


@dataclass(frozen=True)
class JointSensor(Sensor):
    """A joint's or tendon's position or velocity, or the actuators' effort on a joint."""

    quantity: Literal["pos", "vel", "actfrc"]
    joint: Joints


@dataclass(frozen=True)
class LimitSensor(Sensor):
    """The residual, its rate or the force of a joint's or tendon's limit, while that is active."""

    quantity: Literal["pos", "vel", "frc"]
    joint: Joints
    #: Which of the limits on it, since two fixed tendons may be the same sum of joints.
    number: int = 0


@dataclass(frozen=True)
class ActuatorSensor(Sensor):
    """The length, its rate or the force, summed over the actuators with these indices."""

    quantity: Literal["pos", "vel", "frc"]
    actuators: tuple[int, ...]


@dataclass(frozen=True)
class SubtreeSensor(Sensor):
    """The centre of mass of a link and its descendants, its velocity, or the momentum about it."""

    quantity: Literal["com", "linvel", "angmom"]
    link: str | Ground


@dataclass(frozen=True)
class EnergySensor(Sensor):
    quantity: Literal["kinetic", "potential"]


@dataclass(frozen=True)
class Clock(Sensor):
    @property
    def has_time(self) -> bool:
        return True


@dataclass(frozen=True)
class WrenchSensor(Sensor):
    """The force or torque that a link's parent applies to it, at a frame and in its axes."""

    quantity: Literal["force", "torque"]
    frame: Frame


@dataclass(frozen=True)
class InsideSensor(Sensor):
    """One if a frame's origin is within a zone, and else zero."""

    frame: Frame
    zone: Geom


@dataclass(frozen=True)
class TouchSensor(Sensor):
    """The sum of the normal forces on a zone's link, over the contacts from whose points a ray
    along the link's outward normal meets the zone.
    """

    zone: Geom


@dataclass(frozen=True)
class ShapeFilter:
    """The shapes that one side of a contact may be: one by name, or those of a link or subtree."""

    kind: Literal["geom", "body", "subtree"]
    name: str | Ground


@dataclass(frozen=True)
class ContactSensor(Sensor):
    """Slots of `CONTACT_DATA` for the contacts that match. Normals point from `first` to `second`.

    `reduce` orders the contacts by distance or by force, or sums them into one.
    """

    data: tuple[str, ...]
    reduce: Literal["none", "mindist", "maxforce", "netforce"]
    first: ShapeFilter | None = None
    second: ShapeFilter | None = None
    zone: Geom | None = None

    @property
    def slot_size(self) -> int:
        return sum(CONTACT_DATA[name] for name in self.data)


@dataclass(frozen=True)
class Rangefinder(Sensor):
    """The distance along a frame's z to the nearest `Visible` shape of another link, or -1."""

    frame: Frame


@dataclass(frozen=True)
class Visible(SceneItem):
    """A shape that rangefinders see, whether or not it collides.

    A plane ends at its first two sizes, where they are positive. A mesh is a "hull" whose vertices
    are its triangles' corners, three by three, and need not be convex.
    """

    geom: Geom

    noun = "visible"
    makes_scene = False
