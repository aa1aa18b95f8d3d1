"""Immutable records of links and joints, exactly as a file or the builder stated them."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, field
from typing import Any, Final, Literal, cast

import numpy as np
from numpy.typing import NDArray

from kinegen.model.material_points import MeshPoint

Matrix = NDArray[np.float64]
Triple = tuple[float, float, float]
Rows = tuple[Triple, Triple, Triple]

ZERO: Final[Triple] = (0.0, 0.0, 0.0)
IDENTITY: Final[Rows] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


class Ground(enum.Enum):
    """The world, wherever a link's name is expected."""

    GROUND = "ground"

    def __repr__(self) -> str:
        return "GROUND"


GROUND: Final = Ground.GROUND

JointType = Literal[
    "revolute",
    "continuous",
    "prismatic",
    "fixed",
    "planar",
    "translation",
    "spherical",
    "ball",
    "floating",
]

#: Position and velocity coordinates of each type of joint.
JOINT_SIZES: Final[dict[str, tuple[int, int]]] = {
    "revolute": (1, 1),
    "continuous": (1, 1),
    "prismatic": (1, 1),
    "fixed": (0, 0),
    "planar": (3, 3),
    "translation": (3, 3),
    "spherical": (4, 3),
    "ball": (4, 3),
    "floating": (7, 6),
}


@dataclass(frozen=True)
class Placement:
    """A frame, given in its parent frame."""

    xyz: Triple = ZERO
    rotation: Rows = IDENTITY

    @property
    def matrix(self) -> Matrix:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation, self.xyz
        return matrix


@dataclass(frozen=True)
class Link:
    """A rigid body. `inertia` is about the centre of mass `com`, in the link's axes."""

    name: str
    mass: float = 0.0
    com: Triple = ZERO
    inertia: Rows = (ZERO, ZERO, ZERO)
    #: If any is a `Parameter`: the mass, `com`, and ixx, ixy, ixz, iyy, iyz, izz.
    variables: tuple[Any, ...] = ()
    where: str = field(default="", repr=False, compare=False)


@dataclass(frozen=True)
class Mimic:
    """Ties a joint to a leader: position = multiplier * leader's position + offset."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Joint:
    """A joint. `origin` is in the parent link, and the unit `axis` is in the child link."""

    name: str
    type: JointType
    parent: str | Ground
    child: str
    origin: Placement = Placement()
    axis: Triple = (1.0, 0.0, 0.0)
    limits: tuple[float, float] = (-math.inf, math.inf)
    effort_limit: float = math.inf
    velocity_limit: float = math.inf
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0
    mimic: Mimic | None = None
    reference: tuple[float, ...] = ()
    #: If `origin` has a `Parameter`: xyz, a constant rotation, and a further roll, pitch and yaw.
    variables: tuple[Any, ...] = ()
    #: The point of a flexible parent that `origin` is measured from, in place of the link's frame.
    site: MeshPoint | None = None
    where: str = field(default="", repr=False, compare=False)

    @property
    def position_count(self) -> int:
        return JOINT_SIZES[self.type][0]

    @property
    def velocity_count(self) -> int:
        return JOINT_SIZES[self.type][1]

    @property
    def has_variable_origin(self) -> bool:
        return bool(self.variables) or isinstance(self, MocapJoint)

    @property
    def has_axis(self) -> bool:
        return self.velocity_count == 1 or self.type == "planar"

    @property
    def has_quaternion(self) -> bool:
        """Whether the last four position coordinates are a quaternion. Its scalar is last, except
        in a ball joint, whose angular velocity is also in the child's axes.
        """
        return self.position_count > self.velocity_count

    def xyzw(self, q: Any) -> Any:
        """The quaternion among its position coordinates, with the scalar last."""
        return np.roll(q, -1) if self.type == "ball" else np.asarray(q)[-4:]

    @property
    def neutral(self) -> tuple[float, ...]:
        """The position coordinates in the reference configuration."""
        if self.reference:
            return self.reference
        zeros = (0.0,) * self.position_count
        if self.type == "ball":
            return 1.0, *zeros[1:]
        return (*zeros[:-1], 1.0) if self.has_quaternion else zeros

    @property
    def basis(self) -> Matrix:
        """Right-handed axes, as columns, whose third is `axis`.

        A planar joint slides along the first two: x and y for a normal along z, and so on in cycle.
        """
        normal = np.array(self.axis)
        first = np.eye(3)[(np.argmax(np.abs(normal)) + 1) % 3]
        first = first - (first @ normal) * normal
        first /= np.linalg.norm(first)
        return np.column_stack([first, np.cross(normal, first), normal])


@dataclass(frozen=True)
class MocapJoint(Joint):
    """Fixes a mocap body to the ground, at a pose that is set at run time.

    Any `variables` move it further: by their position less `origin`'s, and by their angles.
    """

    #: `origin` as [x y z qx qy qz qw], which is that pose's default.
    pose: tuple[float, ...] = ()


@dataclass(frozen=True)
class Deformation(Joint):
    """The coordinates of a flexible body. They are numbered like a joint's, but are in no tree."""

    @staticmethod
    def of(name: str, reference: tuple[float, ...]) -> Deformation:
        return Deformation(name, cast(JointType, "flexible"), GROUND, name, reference=reference)

    @property
    def position_count(self) -> int:
        return len(self.reference)

    @property
    def velocity_count(self) -> int:
        return len(self.reference)
