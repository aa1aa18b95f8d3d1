"""The compiled form of the soft constraints and actuators, which act in a step.

Pairs are filtered and their numbers mixed, joints are coordinates, and inverse inertias (MuJoCo's
invweight0) are filled in for the parameters' defaults. The derivations and the reference read these
records, never the items.
"""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final, Literal, NamedTuple

import numpy as np

from kinegen.model.items.tendons import TendonPath
from kinegen.model.parameters import Varying
from kinegen.model.records import ZERO, Ground, Matrix, Placement, Triple
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.transmissions import FrameTransmission

Range = tuple[float, float]
UNBOUNDED: Final[Range] = (-math.inf, math.inf)

#: MuJoCo's mjMINVAL: the least regulariser, inverse inertia, length and width of an impedance.
MIN_VALUE: Final = 1e-15
#: A pyramid's R has a factor of about 2 μ² / impratio, and here at least this. With less, M is lost
#: to round-off in M + JᵀDJ. It changes accelerations by about 1e-9.
LEAST_PYRAMID_FACTOR: Final = 2e-8

ShapeKind = Literal[
    "plane", "height_field", "sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"
]
Cone = Literal["pyramidal", "elliptic"]
Method = Literal["semi_implicit_euler", "implicitfast", "rk4", "implicit"]
Dynamics = Literal["integrator", "filter", "filterexact", "muscle"]
FrictionMix = Literal["max", "geometric", "min"]
SoftnessMix = Literal["average", "series"]


@dataclass(frozen=True)
class Softness:
    """MuJoCo's solver parameters of a constraint. `solimp` is already clipped to its ranges."""

    solref: tuple[float, float] = (0.02, 1.0)
    solimp: tuple[float, float, float, float, float] = (0.9, 0.95, 0.001, 0.5, 2.0)


@dataclass(frozen=True)
class Face:
    """A polygon of a hull: its outward normal, and the indices of its vertices in their order."""

    normal: Triple
    corners: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Heights:
    """A height field's z on a regular grid. Its columns advance along x, and its rows along y."""

    rows: int
    columns: int
    #: Little-endian doubles, row after row. Unlike an array, they can be compared and hashed.
    content: bytes

    @classmethod
    def of(cls, array: Matrix) -> Heights:
        return cls(array.shape[0], array.shape[1], array.astype("<f8").tobytes())

    @property
    def array(self) -> Matrix:
        return np.frombuffer(self.content, "<f8").reshape(self.rows, self.columns)

    def __repr__(self) -> str:
        """It stands for the content in a model's fingerprint."""
        return f"Heights({self.rows}, {self.columns}, {hashlib.sha256(self.content).hexdigest()})"


class ShapeVariables(NamedTuple):
    """A shape's pose and sizes with their parameters. It turns by `xyzw`, and then by `rpy`."""

    xyz: tuple[Varying, ...]
    rpy: tuple[Varying, ...]
    xyzw: tuple[Varying, ...]
    #: Empty if they are constant.
    size: tuple[Varying, ...]
    #: The origin of its `Geom` in the frame that these give: a hull's centroid.
    origin: Triple


@dataclass(frozen=True)
class Geom:
    """A shape fixed in a link. A plane's normal, and a capsule's or cylinder's axis, is its z."""

    name: str
    link: str | Ground
    kind: ShapeKind
    placement: Placement
    #: A radius and a half length, three half sizes, or three radii. Unused entries are zero. A
    #: height field has its half sizes along x and y, and the thickness of its base below z = 0.
    size: Triple = ZERO
    #: A hull's corners, in the shape's frame.
    vertices: tuple[Triple, ...] = field(default=(), hash=False)
    faces: tuple[Face, ...] = field(default=(), hash=False)
    #: A height field's. None of them is negative.
    heights: Heights | None = None
    #: If it has any, `placement` and `size` are those at the parameters' defaults.
    variables: ShapeVariables | None = field(default=None, hash=False)

    @cached_property
    def radius(self) -> float:
        """That of its bounding sphere. It is zero for a plane."""
        if self.heights:
            return math.hypot(*self.size[:2], max(self.size[2], self.heights.array.max()))
        round_ones = {"capsule": sum(self.size), "ellipsoid": max(self.size)}
        return round_ones.get(self.kind) or max(math.hypot(*x) for x in (self.size, *self.vertices))


@dataclass(frozen=True)
class ContactPair:
    """Two shapes that may touch, in the order of `ShapeKind`. Normals point at the second."""

    first: Geom
    second: Geom
    condim: int
    #: Along the two tangents, about the normal, and about the two tangents. All are positive.
    friction: tuple[Varying, Varying, Varying, Varying, Varying]
    #: The distance below which the pair has rows, and from which their residual is measured.
    margin: float
    softness: Softness
    #: J M⁻¹ Jᵀ at the reference position, estimated as the sum of the two bodies'.
    inverse_inertia: float = math.nan
    #: Contacts are detected below margin + gap. Those beyond the margin have no force.
    gap: float = 0.0
    #: If it is False, GJK and EPA give a single point, or one for each prism of a height field.
    multiccd: bool = True


@dataclass(frozen=True)
class Term:
    """coefficient · q[position], whose time derivative is coefficient · qd[velocity]."""

    position: int
    velocity: int
    coefficient: float = 1.0


#: A joint's position or a fixed tendon's length, as a sum of terms, a spatial tendon's length, or
#: that of a transmission through frames.
Length = tuple[Term, ...] | TendonPath | FrameTransmission
#: A constant row of a Jacobian: indices in qd, each with its coefficient.
SparseRow = tuple[tuple[int, float], ...]


def jacobian(terms: tuple[Term, ...]) -> SparseRow:
    return tuple((term.velocity, term.coefficient) for term in terms)


def coordinates(length: Length) -> tuple[int, ...]:
    """The indices in qd at which its Jacobian may differ from zero."""
    if isinstance(length, tuple):
        return tuple(term.velocity for term in length)
    return length.coordinates


@dataclass(frozen=True, kw_only=True)
class OnJoints:
    """A constraint on joints or tendons."""

    #: Each as its item gives it: a name, or names with coefficients.
    joints: tuple[Any, ...]
    #: The sum of theirs.
    inverse_inertia: float = math.nan


@dataclass(frozen=True)
class Limit(OnJoints):
    """Keeps a length in a range, of which one end may be infinite."""

    length: Length
    range: Range
    margin: float
    softness: Softness


@dataclass(frozen=True)
class BallLimit(OnJoints):
    """Keeps the angle of a ball joint's rotation below a bound."""

    #: Where the joint starts in q, whose scalar is first, and in qd, which is in the child's axes.
    position: int
    velocity: int
    angle: float
    margin: float
    softness: Softness


@dataclass(frozen=True)
class Friction(OnJoints):
    """Dry friction against the rate of a length, up to the force `loss`."""

    length: Length
    loss: Varying
    softness: Softness
    name: str = ""


@dataclass(frozen=True)
class Coupling(OnJoints):
    """first - references[0] = polynomial(second - references[1]). `second` may have no terms."""

    first: Length
    second: Length
    references: tuple[float, float]
    #: From the constant term up.
    polynomial: tuple[float, ...]
    softness: Softness


@dataclass(frozen=True)
class Weld:
    """Makes the origins of two frames coincide and, with a `torque_scale`, their axes too."""

    links: tuple[str | Ground, str | Ground]
    placements: tuple[Placement, Placement]
    #: The length that turns the rotation's residual into a distance. None for MuJoCo's connect.
    torque_scale: float | None
    softness: Softness
    #: Of the rows of translation, and of rotation.
    inverse_inertias: tuple[float, float] = (math.nan, math.nan)


@dataclass(frozen=True)
class Activation:
    """The state w of an actuator. `Driving` describes the fields."""

    #: Its entry of aux.
    index: int
    dynamics: Dynamics
    time_constant: Any
    smoothing: float
    range: Range
    is_early: bool


#: A gain or a bias: the factors of (1, l, l̇), or a muscle's curves.
ForceLaw = tuple[Varying, Varying, Varying] | MuscleCurves


@dataclass(frozen=True)
class Actuator:
    """force = gain · (its activation, or else its control) + bias. The length includes the gear."""

    length: Length
    gain: ForceLaw
    bias: ForceLaw
    control_range: Range = UNBOUNDED
    force_range: Range = UNBOUNDED
    #: Whether it acts on a joint. Then it saturates with that joint's effort range.
    is_joint: bool = True
    activation: Activation | None = None
    #: Of a servo whose length is an angle. It takes the short way to its setpoint.
    period: float | None = None

    @property
    def is_affine(self) -> bool:
        return not any(isinstance(law, MuscleCurves) for law in (self.gain, self.bias))

    @property
    def has_velocity_gain(self) -> bool:
        return isinstance(self.gain, MuscleCurves) or self.gain[2] != 0

    @property
    def has_damping(self) -> bool:
        """Whether its force depends on the rate of its length."""
        return self.has_velocity_gain or (
            not isinstance(self.bias, MuscleCurves) and self.bias[2] != 0
        )


@dataclass(frozen=True)
class Damper:
    """Viscous damping that the smooth dynamics holds already, for a step to take implicitly."""

    length: Length
    damping: Varying
    #: Whether it is a joint's. Euler's method leaves a tendon's explicit.
    is_joint: bool
    #: The stiffness and the unstretched length of a cord, whose damping depends on its tension.
    cord: tuple[Varying, float] | None = None


@dataclass(frozen=True)
class Stepping:
    """A model's `StepOptions`, with MuJoCo's defaults."""

    timestep: float = 0.002
    method: Method = "semi_implicit_euler"
    cone: Cone = "pyramidal"
    impratio: float = 1.0
    fricmix: FrictionMix = "max"
    solmix: SoftnessMix = "average"
    #: MuJoCo's flags: Euler's method takes joint damping implicitly, no row's time constant is
    #: below twice the step, a body does not collide with its parent, and convex shapes touch at
    #: several points of a flat face.
    eulerdamp: bool = True
    refsafe: bool = True
    filterparent: bool = True
    multiccd: bool = True
    #: Whether shapes make contact in a step. The queries of distance see them either way.
    contact: bool = True
    #: The size of the contact pool. None leaves it to the derivation.
    max_contacts: int | None = None
    #: The further solves that keep friction from creeping, as with MuJoCo's `primalnoslip`.
    noslip_iterations: int = 0


@dataclass(frozen=True)
class Scene(Stepping):
    pairs: tuple[ContactPair, ...] = ()
    #: Those of `collides` and the distances: the same, but also where `contact` is off.
    query_pairs: tuple[ContactPair, ...] = ()
    #: Those that a caller's spheres are obstacles for, whether or not they are in a pair.
    moving_shapes: tuple[Geom, ...] = ()
    limits: tuple[Limit, ...] = ()
    ball_limits: tuple[BallLimit, ...] = ()
    frictions: tuple[Friction, ...] = ()
    couplings: tuple[Coupling, ...] = ()
    welds: tuple[Weld, ...] = ()
    actuators: tuple[Actuator, ...] = ()
    #: The range of the summed effort of all actuators, by index in qd.
    effort_ranges: tuple[tuple[int, Range], ...] = ()
    #: The range of the summed force of some actuators, which are given by their indices.
    shared_force_ranges: tuple[tuple[tuple[int, ...], Range], ...] = ()
    dampers: tuple[Damper, ...] = ()
    #: The methods that take MuJoCo's step, through the soft solver. The others integrate forward
    #: dynamics, with the actuators among the efforts.
    mujoco_methods: tuple[str, ...] = ()
    has_soft_constraints: bool = False
