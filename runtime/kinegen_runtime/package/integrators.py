"""One step of each explicit integrator, written once for all who take it.

The compiler records a step as a kernel, which `step` and rollouts run. For a controller, which is
called at every stage, the runtime records it as operations for an `Interpreter`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, TypeVar

A = TypeVar("A")

#: For each stage of the classical Runge-Kutta method: the weight of its slope, and how far into the
#: step it lies. Each stage is reached along the slope of the one before.
RUNGE_KUTTA = ((1 / 6, 0.0), (1 / 3, 0.5), (1 / 3, 0.5), (1 / 6, 1.0))


class System(Protocol[A]):
    """A model's equations over arrays of type A, for one step of length dt.

    A state has "q", "qd", and any other parts that are integrated, each by its name.
    """

    def allocate(self, name: str, like: A) -> A:
        """A new array."""

    def position_rates(self, state: Mapping[str, A], out: A) -> None:
        """The rate of q."""

    def other_rates(self, state: Mapping[str, A], fraction: float, out: Mapping[str, A]) -> None:
        """The rate of every other part, at a state that lies a fraction of dt into the step."""

    def advance(self, out: A, start: A | None, weight: float, rate: A) -> None:
        """out = start + weight dt rate. Without a start, the change alone."""

    def integrate(self, q: A, displacement: A | None, out: A) -> None:
        """q moved along a tangent vector, if there is one, and with unit quaternions."""

    def project(self, state: Mapping[str, A]) -> None:
        """Take the state at the step's end back on to the constraints."""


def semi_implicit_euler(system: System[A], start: Mapping[str, A], end: Mapping[str, A]) -> None:
    """The velocity steps first, and the position follows the new velocity."""
    slope = {name: system.allocate(f"{name}_rate", start[name]) for name in start if name != "q"}
    system.other_rates(start, 0.0, slope)
    for name, rate in slope.items():
        system.advance(end[name], start[name], 1.0, rate)
    displacement = system.allocate("displacement", start["qd"])
    system.advance(displacement, None, 1.0, end["qd"])
    system.integrate(start["q"], displacement, end["q"])
    system.project(end)


def rk4(system: System[A], start: Mapping[str, A], end: Mapping[str, A]) -> None:
    """The classical Runge-Kutta method.

    Quaternions follow their own differential equation and are normalised at the end, which keeps
    the fourth order.
    """
    slope = {name: system.allocate(f"{name}_rate", part) for name, part in start.items()}
    stage = {name: system.allocate(f"stage_{name}", part) for name, part in start.items()}
    total = {**end, "q": system.allocate("q_sum", start["q"])}
    for weight, fraction in RUNGE_KUTTA:
        state, so_far = (stage, total) if fraction else (start, start)
        if fraction:
            for name in start:
                system.advance(stage[name], start[name], fraction, slope[name])
        system.position_rates(state, slope["q"])
        system.other_rates(state, fraction, slope)
        for name in start:
            system.advance(total[name], so_far[name], weight, slope[name])
    system.integrate(total["q"], None, end["q"])
    system.project(end)


#: By the names that `method=` takes.
EXPLICIT = {"rk4": rk4, "semi_implicit_euler": semi_implicit_euler}
#: Those of a model with a scene. "implicitfast" differs in the accelerations that the system gives.
COMPILED = {
    "semi_implicit_euler": semi_implicit_euler,
    "implicitfast": semi_implicit_euler,
    "rk4": rk4,
}
#: That of a step with rigid contacts, whose impacts leave no smooth motion for a higher order.
WITH_CONTACTS = "semi_implicit_euler"
#: In seconds, for a model without a time step of its own.
DEFAULT_DT = 1e-3
