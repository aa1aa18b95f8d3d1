"""Settings of the solvers."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class IkOptions:
    """The settings of `Robot.solve_ik` and `Robot.inverse_kinematics`.

    Attributes:
        max_iterations: Steps allowed from each start.
        translation_tolerance: The distance that counts as arrived, in metres.
        rotation_tolerance: The angle that counts as arrived, in radians.
        damping: Scales the first step's Levenberg-Marquardt parameter, which is proportional to the
            squared error. It falls after a step that lowers the error, and rises after any other.
        max_step_norm: The longest step, as the norm of a tangent vector. With restarts, steps
            towards a far goal are up to six times as long.
        restarts: How many other starts to try, always the same ones, if the search from `q0` gets
            stuck. Such an answer can be far from `q0`: a controller wants 0.
    """

    max_iterations: int = 200
    translation_tolerance: float = 1e-9
    rotation_tolerance: float = 1e-9
    damping: float = 0.03
    max_step_norm: float = 0.5
    restarts: int = 30

    def __post_init__(self) -> None:
        for name, least in ("max_iterations", 1), ("restarts", 0):
            if not least <= operator.index(getattr(self, name)) < 2**31:
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)}")
        for name in "translation_tolerance", "rotation_tolerance", "damping", "max_step_norm":
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be positive and finite, not {getattr(self, name)}")


DEFAULT_OPTIONS = IkOptions()


def checked(options: IkOptions | None) -> IkOptions:
    if options is None:
        return DEFAULT_OPTIONS
    if not isinstance(options, IkOptions):
        raise TypeError(f"options must be an IkOptions, not {type(options).__name__}")
    return options
