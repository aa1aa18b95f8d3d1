"""An explicit step as calls of kernels, between which a controller gives each stage's efforts."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Generic, Protocol, TypeVar

from kinegen_runtime.native.library import Library


class Sized(Protocol):
    @property
    def size(self) -> int: ...


A = TypeVar("A", bound=Sized)


class Stages(abc.ABC, Generic[A]):
    """The `integrators.System` that records a step, for a subclass to replay on its own arrays."""

    #: What the accelerations take beside the state: the forces and, with drives, controls and dt.
    inputs: Mapping[str, A]

    def __init__(self, library: Library, method: str) -> None:
        self.library, self.model, self.method = library, library.manifest, method
        #: Without quaternions, positions are vectors like any other, and need no kernel.
        self.is_flat = not len(library.coordinates.quaternion_starts)

    @abc.abstractmethod
    def allocate(self, name: str, like: A) -> A: ...

    @abc.abstractmethod
    def combine(
        self, out: A, start: A | None, x: A | None, scale: float = 0, dt_scale: float = 0
    ) -> None:
        """out = start + (scale + dt_scale dt) x, where None is zero."""

    @abc.abstractmethod
    def call(
        self, kernel: str, inputs: Mapping[str, A], outputs: Sequence[A], fraction: float = 0
    ) -> None:
        """At the time that is this fraction of dt into the step. No output is among the inputs."""

    @abc.abstractmethod
    def control(self, state: Mapping[str, A], fraction: float) -> None:
        """Write a stage's forces."""

    @abc.abstractmethod
    def check_bounded(self, state: Mapping[str, A]) -> None: ...

    def copy(self, out: A, source: A) -> None:
        self.combine(out, source, None)

    def position_rates(self, state: Mapping[str, A], out: A) -> None:
        self.check_bounded(state)
        if self.is_flat:
            self.copy(out, state["qd"])
        else:
            self.call("position_rates", {"q": state["q"], "qd": state["qd"]}, [out])

    def other_rates(self, state: Mapping[str, A], fraction: float, out: Mapping[str, A]) -> None:
        unit_q = state["q"]
        if not self.is_flat:
            self.integrate(state["q"], None, unit_q := self.allocate("unit_q", unit_q))
        self.control({**state, "q": unit_q}, fraction)
        kernel = (
            f"stage_accelerations_{self.method}" if self.model.has_drives else "forward_dynamics"
        )
        self.call(kernel, {**state, **self.inputs}, [out["qd"]], fraction)
        if self.model.aux:
            self.call("aux_rates", state, [out["aux"]], fraction)

    def advance(self, out: A, start: A | None, weight: float, rate: A) -> None:
        self.combine(out, start, rate, dt_scale=weight)

    def integrate(self, q: A, displacement: A | None, out: A) -> None:
        if self.is_flat:
            self.combine(out, q, displacement, scale=1)
            return
        if displacement is None:
            self.combine(displacement := self.allocate("rest", self.inputs["forces"]), None, None)
        self.call("integrate", {"q": q, "dq": displacement}, [out])

    def project(self, state: Mapping[str, A]) -> None:
        self.check_bounded(state)
        if self.model.hard_constraints:
            drifted = {name: self.allocate(name, state[name]) for name in ("q", "qd")}
            for name, part in drifted.items():
                self.copy(part, state[name])
            self.call("project_state", {**state, **drifted}, [state["q"], state["qd"]], 1.0)
