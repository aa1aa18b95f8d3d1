"""What generated code and its callers agree on. It changes only by addition.

kinegen_abi.h, and every language's binding, is written from this module.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Self

from kinegen_runtime.errors import SolverError

#: The version of a package's table of function pointers.
TABLE_VERSION = 1


@enum.unique
class Status(enum.IntEnum):
    """How a call ended.

    `meaning` is the message in C, C++ and Rust. Python knows the argument, kernel or joint at
    fault, and puts it in `explanation` as the subject.
    """

    meaning: str
    explanation: str
    exception: type[Exception]

    def __new__(
        cls,
        value: int,
        meaning: str = "",
        explanation: str = "",
        exception: type[Exception] = SolverError,
    ) -> Self:
        self = int.__new__(cls, value)
        self._value_, self.meaning = value, meaning
        self.explanation, self.exception = explanation or meaning, exception
        return self

    OK = 0, "no error"
    NULL_ARGUMENT = 1, "an argument is NULL"
    NOT_FINITE = (
        2,
        "an input holds NaN or infinity",
        "{subject} must be finite, but holds NaN or infinity",
        ValueError,
    )
    BAD_TARGET = 3, "an id is out of range, or the target cannot be used so"
    ZERO_QUATERNION = (
        4,
        "a quaternion is zero; no rotation is (0, 0, 0, 1)",
        "{subject} holds a zero quaternion, or one too large to normalise. "
        "No rotation is (0, 0, 0, 1), as in robot.neutral()",
        ValueError,
    )
    BAD_CONTEXT = 5, "the context's size, scratch memory or base rotation is wrong"
    OVERFLOW = (
        6,
        "the result is not finite",
        "the result of {subject} is not finite: an input is too large, "
        "or a formula is undefined there",
    )
    MASSLESS = 7, "the robot has no mass, so it has no centre of mass"
    NOT_ASSEMBLED = (
        8,
        "no state nearby satisfies the constraints",
        "no state nearby satisfies the constraints: they conflict, the step was too long, "
        "an angle that one of them uses has wrapped at ±π, or the model is rounded more "
        "coarsely than its option `rounding` says",
    )
    NEARLY_REDUNDANT = (
        9,
        "constraints are nearly redundant: give the model's rounding",
        "some constraints are nearly redundant, and taken exactly they would lock the mechanism. "
        "If its angles or lengths are rounded, as 1.57 is for π/2, make the model with "
        "rounding=1e-3 (--rounding). If it is meant so, give a rounding smaller than 1e-5",
    )
    OFF_CONSTRAINTS = (
        10,
        "the step starts far from the constraints",
        "q misses the constraints by more than a step takes out. "
        "robot.assemble(q, qd) finds a state that holds them",
        ValueError,
    )
    NEGATIVE_INERTIA = 11, "a parameter that is a mass or a moment of inertia is negative"
    FLAT_DISC = (
        12,
        "a rolling disc lies flat on its plane",
        "a JointRollingDisc lies flat on its plane, or has fallen through it, so it has no one "
        "point of contact. If it should stand, check that its `axis` is not along its `normal`",
    )
    SINGULAR_POSITION = (
        13,
        "the mechanism is at a singular position, where this is not defined",
        "the mechanism is at a singular position, or within its rounding of one, where {subject} "
        "is not defined. Take a state a little before or after it, or round the model less",
    )
    BAD_FLAG = (
        14,
        "an entry of active is neither 0 nor 1",
        "active must hold a boolean for each contact, in the order of contact_names",
        ValueError,
    )
    BAD_RESTITUTION = 15, "the restitution must be from 0 to 1", "", ValueError
    UNSETTLED = (
        16,
        "the forces of the soft constraints did not converge",
        "the forces of contacts, limits and dry friction did not converge: the state is far "
        "outside the model's range, or a mass is not positive",
    )
    NOT_REACHED = 17, "inverse kinematics did not meet every goal and constraint"
    BAD_POSE = 18, "a pose is not a rigid homogeneous matrix, by rows"
    BAD_VALUE = 19, "a weight, an option or a payload is out of its range"
    TOO_MANY_GOALS = 20, "there are more goals than MOST_GOALS"
    TOO_MANY_CONTACTS = (
        21,
        "there are more contacts than the model's max_contacts",
        "the shapes have more contacts than the contact pool holds. Enlarge it with "
        "model.add(kg.StepOptions(max_contacts=1000)), or more, and build the model again",
    )
    #: A kernel returns this plus the index of the velocity coordinate at fault.
    SINGULAR = (
        1000,
        "the mass matrix is singular",
        "the mass matrix is singular at {subject}: it moves no inertia that other joints do not. "
        "Give its links mass and inertia, add armature, or lock it",
    )

    def error(self, subject: str, where: str = "") -> Exception:
        error = self.exception(where + self.explanation.format(subject=subject))
        error.status = int(self)  # type: ignore[attr-defined]
        return error


class Quantity(enum.IntFlag):
    """What a call can need of a target."""

    POSITION = 1
    ORIENTATION = 2
    MASS = 4
    COORDINATE = 8

    @classmethod
    def among(cls, provides: tuple[str, ...]) -> Quantity:
        return cls(sum(quantity for quantity in cls if quantity.word in provides))

    @property
    def word(self) -> str:
        """As a manifest spells it. Several are joined by "and"."""
        return " and ".join(str(quantity.name).lower() for quantity in self)


class LoadKind(enum.IntEnum):
    meaning: str
    #: What its target must provide. A torque needs an orientation too.
    needs: Quantity

    def __new__(cls, value: int, needs: Quantity = Quantity.POSITION, meaning: str = "") -> Self:
        self = int.__new__(cls, value)
        self._value_, self.needs, self.meaning = value, needs, meaning
        return self

    RESISTING = (
        0,
        Quantity.POSITION | Quantity.ORIENTATION,
        "in the target's axes; adds to the effort that a motion needs",
    )
    BODY_FIXED = 1, Quantity.ORIENTATION, "applied to the robot, in the target's axes"
    WORLD = 2, Quantity.POSITION, "applied to the robot, in world axes"
    MASS = 3, Quantity.MASS, "`force` is a world acceleration, applied to the link's own mass"
    COORDINATE = 4, Quantity.COORDINATE, "`force[0]` is applied along a coordinate marker"


@dataclass(frozen=True)
class LoadField:
    name: str
    #: How many real numbers it holds, or None for one integer.
    size: int | None
    summary: str


#: The struct that holds one load. On SIMD lanes each real number is a vector, each integer takes
#: eight bytes, and nothing is aligned further.
LOAD_FIELDS = (
    LoadField("link_id", None, "the target"),
    LoadField("torque", 3, "in the axes that `kind` says"),
    LoadField("force", 3, "in the same axes"),
    LoadField("kind", None, "a kinegen_load_kind"),
    LoadField("point", 3, "where the force acts, in the target's frame"),
)
#: The fields that may differ by row, and that a gradient is taken by, in its order.
LOAD_VECTORS = ("torque", "force")
