"""The kernel for one step of an explicit integrator, with efforts and loads held over it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from kinegen.derive.dynamics.activations import (
    activation_rates,
    exact_fraction,
    limit_activations,
    stage_aux_rates,
    stateful,
)
from kinegen.derive.dynamics.constraints.projection import project_state, require_assembled
from kinegen.derive.dynamics.drives import has_drives, stage_accelerations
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

_PARTS = "q", "qd", "aux"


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
    system = System(tree, method, forces, scratch("no_controls", 0), dt, loads)
    system.step((q, qd), (q_next, qd_next, aux_next))


@dataclass(frozen=True)
class System:
    """The `integrators.System` that records a step as a program."""

    tree: Tree
    method: str
    forces: Array
    controls: Array
    dt: Array
    loads: Loads

    def step(self, state: tuple[Array, Array], results: tuple[Array, Array, Array]) -> None:
        self.check_start(*state)
        start = dict(zip(_PARTS, (*state, self.tree.settings.aux), strict=True))
        self.integrator(self, start, dict(zip(_PARTS, results, strict=True)))
        self.finish_activations(state[0], results[2])

    def finish_activations(self, q: Array, aux_next: Array) -> None:
        limit_activations(self.tree, q, aux_next)

    @property
    def integrator(self) -> Callable[..., None]:
        return integrators.COMPILED[self.method]

    def check_start(self, q: Array, qd: Array) -> None:
        if self.tree.stepped.sizes["rows"]:
            require_assembled(self.tree.stepped, q, qd)

    def accelerate(self, q: Array, qd: Array, out: Array, settings: SettingArrays) -> None:
        if has_drives(self.tree):
            stage_accelerations(self.tree, *self.stage(q, qd), out, using=settings)
        else:
            forward_dynamics(self.tree, q, qd, self.forces, self.loads, out, using=settings)

    def stage(self, q: Array, qd: Array) -> tuple[str, Array, Array, Array, Array, Array, Loads]:
        """The inputs of a routine for the accelerations at a stage."""
        return self.method, q, qd, self.forces, self.controls, self.dt, self.loads

    def allocate(self, name: str, like: Array) -> Array:
        return scratch(name, like.size)

    def position_rates(self, state: State, out: Array) -> None:
        manifold.position_rates(self.tree, state["q"], state["qd"], out)

    def other_rates(self, state: State, fraction: float, out: State) -> None:
        note(f"The rates at {fraction:g} of the step.")
        tree, q, qd, settings = self.tree, state["q"], state["qd"], self.settings_at(fraction)
        if fraction and settings.aux.size:
            settings.aux.copy_from(state["aux"])
        self.accelerate(q, qd, out["qd"], settings)
        if stateful(tree):
            stage_aux_rates(tree, q, qd, self.controls, self.loads, out["aux"], using=settings)
            self.write_exact_rates(out["aux"])
        elif settings.aux.size:
            aux_rates(tree, q, qd, self.loads, out["aux"], using=settings)

    def write_exact_rates(self, rates: Array) -> None:
        """At every stage, an exact filter has the mean rate of its solution over the step."""
        if exact := [w for _, _, w in stateful(self.tree) if w.dynamics == "filterexact"]:
            at_start = activation_rates(self.tree, self.controls)
            for w in exact:
                rates[w.index] = exact_fraction(self.tree, w, self.dt[0]) * at_start[w.index]

    def advance(self, out: Array, start: Array | None, weight: float, rate: Array) -> None:
        duration = let(weight * self.dt[0])
        for i in each(out.size):
            out[i] = (0 if start is None else start[i]) + duration * rate[i]

    def integrate(self, q: Array, displacement: Array | None, out: Array) -> None:
        if displacement is None:
            displacement = zeros("nowhere", self.tree.nv)
        manifold.integrate(self.tree, q, displacement, out)

    def project(self, state: State) -> None:
        if (tree := self.tree.stepped).sizes["rows"]:
            drifted = [self.allocate(f"drifted_{name}", state[name]) for name in ("q", "qd")]
            drifted[0].copy_from(state["q"])
            drifted[1].copy_from(state["qd"])
            project_state(tree, *drifted, state["q"], state["qd"], using=self.settings_at(1))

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
