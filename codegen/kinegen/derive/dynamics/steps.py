"""The kernel for one step of an explicit integrator, with efforts and loads held over it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from kinegen.derive.dynamics.constraints.projection import project_state, require_assembled
from kinegen.derive.dynamics.forward_dynamics import forward_dynamics
from kinegen.derive.dynamics.loads import aux_rates
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import CallerLoads, Duration, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.recorder import let, note
from kinegen.program.routine import Out, Routine
from kinegen.program.settings import SettingArrays
from kinegen_runtime.package import integrators
from kinegen_runtime.package.signature import Role

State = Mapping[str, Array]
NextPositions = Annotated[Array, Out("nq", role=Role.POSITION, advances="q")]
NextRates = Annotated[Array, Out("nv", role=Role.TANGENT, advances="qd")]
NextAux = Annotated[Array, Out("aux", advances="aux")]


@Routine
def step(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    dt: Duration,
    loads: CallerLoads,
    q_next: NextPositions,
    qd_next: NextRates,
    aux_next: NextAux,
) -> None:
    """The state after dt, by one step of an explicit integrator."""
    check_start(tree, q, qd)
    start = {"q": q, "qd": qd, "aux": tree.settings.aux}
    end = {"q": q_next, "qd": qd_next, "aux": aux_next}
    integrators.EXPLICIT[method](System(tree, forces, dt, loads), start, end)


def check_start(tree: Tree, q: Array, qd: Array) -> None:
    if tree.sizes["rows"]:
        require_assembled(tree, q, qd)


@dataclass(frozen=True)
class System:
    """The `integrators.System` that records a step as a program."""

    tree: Tree
    forces: Array
    dt: Array
    loads: Loads

    def allocate(self, name: str, like: Array) -> Array:
        return scratch(name, like.size)

    def position_rates(self, state: State, out: Array) -> None:
        manifold.position_rates(self.tree, state["q"], state["qd"], out)

    def other_rates(self, state: State, fraction: float, out: State) -> None:
        note(f"The rates at {fraction:g} of the step.")
        tree, q, qd, settings = self.tree, state["q"], state["qd"], self.settings_at(fraction)
        if fraction and settings.aux.size:
            settings.aux.copy_from(state["aux"])
        forward_dynamics(tree, q, qd, self.forces, self.loads, out["qd"], using=settings)
        if settings.aux.size:
            aux_rates(tree, q, qd, self.loads, out["aux"], using=settings)

    def advance(self, out: Array, start: Array | None, weight: float, rate: Array) -> None:
        duration = let(weight * self.dt[0])
        for i in each(out.size):
            out[i] = (0 if start is None else start[i]) + duration * rate[i]

    def integrate(self, q: Array, displacement: Array | None, out: Array) -> None:
        if displacement is None:
            displacement = zeros("nowhere", self.tree.nv)
        manifold.integrate(self.tree, q, displacement, out)

    def project(self, state: State) -> None:
        if self.tree.sizes["rows"]:
            drifted = [self.allocate(f"drifted_{name}", state[name]) for name in ("q", "qd")]
            drifted[0].copy_from(state["q"])
            drifted[1].copy_from(state["qd"])
            project_state(self.tree, *drifted, state["q"], state["qd"], using=self.settings_at(1))

    def settings_at(self, fraction: float) -> SettingArrays:
        """The time and first-order states are among the settings, so later stages need a copy."""
        own = self.tree.settings
        if not (fraction and (own.aux.size or own.time.size)):
            return own
        self._stage_settings.time.write(time + fraction * self.dt[0] for time in own.time)
        return self._stage_settings

    @cached_property
    def _stage_settings(self) -> SettingArrays:
        return self.tree.settings.copy("stage_settings")
