"""The kernel for a step that also gives `sensordata`, of the state at which it starts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from kinegen.derive.dynamics.drives import driven_accelerations
from kinegen.derive.dynamics.steps import NextAux, NextPositions, NextRates, System
from kinegen.derive.sensors.readings import write_sensors
from kinegen.derive.sensors.state import SensedState
from kinegen.derive.soft.accelerations import ConstraintSolve
from kinegen.derive.soft.damping import has_damping_rows
from kinegen.derive.soft.steps import MujocoSystem, takes_mujoco_step
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Controls,
    Duration,
    Positions,
    Rates,
    RatesOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.routine import Out, Routine
from kinegen.program.settings import SettingArrays

SensorData = Annotated[Array, Out("sensordata")]


@Routine
def sensed_step(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    q_next: NextPositions,
    qd_next: NextRates,
    aux_next: NextAux,
    sensordata: SensorData,
) -> None:
    """As step, with what the model's sensors read at its start, in MuJoCo's layout."""
    system: System
    if takes_mujoco_step(tree, method):
        system = _SensedSystem(tree, method, forces, controls, dt, loads, q, sensordata)
    else:
        system, qdd = System(tree, method, forces, controls, dt, loads), scratch("qdd", tree.nv)
        driven_accelerations(tree, q, qd, forces, controls, dt[0], loads, qdd)
        write_sensors(SensedState(tree, q, qd, qdd, controls, dt, loads), sensordata)
    system.step((q, qd), (q_next, qd_next, aux_next))


@dataclass(frozen=True)
class _SensedSystem(MujocoSystem):
    """The stage at the `start` positions also writes the sensors."""

    start: Array
    sensordata: Array

    def accelerate(self, q: Array, qd: Array, out: Array, settings: SettingArrays) -> None:
        if q is self.start:
            inputs = self.stage(q, qd)
            sensed_accelerations(self.tree, *inputs, out, self.sensordata, using=settings)
        else:
            super().accelerate(q, qd, out, settings)


@Routine
def sensed_accelerations(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    out: RatesOut,
    sensordata: SensorData,
) -> None:
    """As soft_accelerations. The sensors see the accelerations before implicit damping."""
    solve = ConstraintSolve(tree, (q, qd, forces, controls, dt, loads), out)
    write_sensors(SensedState(tree, q, qd, out, controls, dt, loads, solve), sensordata)
    if method == "implicitfast" or has_damping_rows(tree, method):
        solve.damp(method)
