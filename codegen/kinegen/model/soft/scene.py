"""What acts in a step beside the smooth dynamics, with every choice settled.

Pairs are filtered and their numbers mixed, joints are coordinates, and weights are computed. The
derivations and the reference read these records, never the items that they came from.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final, Literal

from kinegen.model.parameters import Varying
from kinegen.model.records import ZERO, Ground, Placement, Triple

Range = tuple[float, float]
UNBOUNDED: Final[Range] = (-math.inf, math.inf)

#: A pyramid's R has a factor of about 2 μ² / impratio, and here at least this. With less, round-off
#: leaves too little of the masses in Newton's matrix. It changes accelerations by some 1e-9.
LEAST_PYRAMID_FACTOR: Final = 2e-8

ShapeKind = Literal["plane", "sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"]
Cone = Literal["pyramidal", "elliptic"]
Method = Literal["semi_implicit_euler", "implicitfast", "rk4"]


@dataclass(frozen=True)
class Softness:
    """How a row yields. `solimp` is clipped to its ranges already."""

    solref: tuple[float, float] = (0.02, 1.0)
    solimp: tuple[float, float, float, float, float] = (0.9, 0.95, 0.001, 0.5, 2.0)


@dataclass(frozen=True)
class Face:
    """A polygon of a hull: its outward normal, and the indices of its vertices in their order."""

    normal: Triple
    corners: tuple[int, ...]


@dataclass(frozen=True)
class Geom:
    """A shape fixed in a link. A plane's normal, and a capsule's or cylinder's axis, is its z."""

    name: str
    link: str | Ground
    kind: ShapeKind
    placement: Placement
    #: A radius and a half length, three half sizes, or three radii. Unused entries are zero.
    size: Triple = ZERO
    #: A hull's corners, in the shape's frame.
    vertices: tuple[Triple, ...] = ()
    faces: tuple[Face, ...] = ()


@dataclass(frozen=True)
class Pair:
    """Two shapes that may touch, in the order of `ShapeKind`. Normals point at the second."""

    first: Geom
    second: Geom
    condim: int
    #: Along the two tangents, about the normal, and about the two tangents. All are positive.
    friction: tuple[Varying, Varying, Varying, Varying, Varying]
    #: The distance below which the pair has rows, and from which their residual is measured.
    margin: float
    softness: Softness
    #: The acceleration that a unit force gives at the reference: the sum of the two bodies'.
    weight: float


@dataclass(frozen=True)
class Term:
    """A multiple of a joint with one axis, by its index in q and in qd."""

    position: int
    velocity: int
    coefficient: float = 1.0


#: A sum of terms: a joint's own position, a fixed tendon's length or an actuator's.
Length = tuple[Term, ...]


@dataclass(frozen=True)
class Limit:
    """Keeps a length in a range, of which one end may be infinite."""

    length: Length
    range: Range
    margin: float
    softness: Softness
    weight: float


@dataclass(frozen=True)
class BallLimit:
    """Keeps the angle of a ball joint's rotation below a bound."""

    #: Where the joint starts in q, whose scalar is first, and in qd, which is in the child's axes.
    position: int
    velocity: int
    angle: float
    margin: float
    softness: Softness
    weight: float


@dataclass(frozen=True)
class Friction:
    """Dry friction against a sum of velocities, each an index in qd with its coefficient."""

    rate: tuple[tuple[int, float], ...]
    loss: Varying
    softness: Softness
    weight: float


@dataclass(frozen=True)
class Coupling:
    """first - references[0] = polynomial(second - references[1]). `second` may have no terms."""

    first: Length
    second: Length
    references: tuple[float, float]
    #: From the constant term up.
    polynomial: tuple[float, ...]
    softness: Softness
    weight: float


@dataclass(frozen=True)
class Weld:
    """Makes the origins of two frames coincide and, with a `torque_scale`, their axes too."""

    links: tuple[str | Ground, str | Ground]
    placements: tuple[Placement, Placement]
    #: The length that turns the rotation's residual into a distance. None for MuJoCo's connect.
    torque_scale: float | None
    softness: Softness
    #: Of the rows of translation, and of rotation.
    weights: tuple[float, float]


@dataclass(frozen=True)
class Drive:
    """An actuator, whose force is gain · control + bias. `length` includes the gear.

    `gain` and `bias` each hold a constant, a factor of the length and a factor of its rate.
    """

    name: str
    length: Length
    gain: tuple[Varying, Varying, Varying]
    bias: tuple[Varying, Varying, Varying]
    control_range: Range = UNBOUNDED
    force_range: Range = UNBOUNDED
    #: Whether it drives a joint, not a tendon. Implicitfast takes its rate's factors implicitly
    #: unless its force is clipped, or it drives a joint whose effort is, or it spans two branches.
    is_joint: bool = True


@dataclass(frozen=True)
class Damper:
    """Viscous damping that the smooth dynamics holds already, for a step to take implicitly."""

    #: As in `Friction`.
    rate: tuple[tuple[int, float], ...]
    damping: Varying
    #: Whether it is a joint's. Euler's method leaves a tendon's explicit.
    is_joint: bool


@dataclass(frozen=True)
class Scene:
    timestep: float = 0.002
    method: Method = "semi_implicit_euler"
    cone: Cone = "pyramidal"
    impratio: float = 1.0
    #: MuJoCo's flags: Euler's method takes joint damping implicitly, and no row's time constant
    #: is below twice the step.
    eulerdamp: bool = True
    refsafe: bool = True
    pairs: tuple[Pair, ...] = ()
    limits: tuple[Limit, ...] = ()
    ball_limits: tuple[BallLimit, ...] = ()
    frictions: tuple[Friction, ...] = ()
    couplings: tuple[Coupling, ...] = ()
    welds: tuple[Weld, ...] = ()
    drives: tuple[Drive, ...] = ()
    #: The range of the summed effort of all actuators, by index in qd.
    effort_ranges: tuple[tuple[int, Range], ...] = ()
    dampers: tuple[Damper, ...] = ()
