"""One step of each explicit integrator, with efforts and loads held over it."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.dynamics.constrained import project_state
from kinegen.derive.dynamics.forward_dynamics import forward_dynamics
from kinegen.derive.items.loads import aux_rates
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Duration,
    Positions,
    Rates,
)
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, each, scratch, zeros
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note
from kinegen.program.routine import Out, Routine
from kinegen_runtime.package.signature import Role

NextPositions = Annotated[Array, Out("nq", role=Role.POSITION, advances="q")]
NextRates = Annotated[Array, Out("nv", role=Role.TANGENT, advances="qd")]
NextAux = Annotated[Array, Out("aux", advances="aux")]

#: For each stage: its weight, and how far along its slope the next stage lies.
_RUNGE_KUTTA = ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0))


@Routine
def step_semi_implicit_euler(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    dt: Duration,
    loads: CallerLoads,
    q_next: NextPositions,
    qd_next: NextRates,
    aux_next: NextAux,
) -> None:
    """The state after dt: the velocity steps first, and the position follows the new velocity."""
    qdd, travel = scratch("qdd", tree.nv), scratch("travel", tree.nv)
    forward_dynamics(tree, q, qd, forces, loads, qdd)
    for k in each(tree.nv):
        qd_next[k] = speed = let(qd[k] + dt[0] * qdd[k])
        travel[k] = dt[0] * speed
    manifold.integrate(tree, q, travel, q_next)
    if aux_next.size:
        aux_rates(tree, q, qd, loads, aux_next)
        _advance(aux_next, tree.settings.aux, dt[0], aux_next)
    _hold_constraints(tree, q_next, qd_next)


@Routine
def step_rk4(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    dt: Duration,
    loads: CallerLoads,
    q_next: NextPositions,
    qd_next: NextRates,
    aux_next: NextAux,
) -> None:
    """The state after dt, by the classical Runge-Kutta method.

    Quaternions follow their own differential equation and are normalised at the end, which keeps
    the fourth order.
    """
    aux = tree.settings.aux
    own = tree.settings.copy("stage_settings") if aux.size else tree.settings
    start = q, qd, aux
    stage = scratch("stage_q", len(q)), scratch("stage_qd", tree.nv), own.aux
    slope = scratch("q_rate", len(q)), scratch("qdd", tree.nv), scratch("aux_rate", aux.size)
    end = scratch("q_sum", len(q)), qd_next, aux_next
    for number, (weight, reach) in enumerate(_RUNGE_KUTTA):
        note(f"Stage {number + 1}.")
        state = stage[:2] if number else start[:2]
        manifold.position_rates(tree, *state, slope[0])
        forward_dynamics(tree, *state, forces, loads, slope[1], using=own)
        if aux.size:
            aux_rates(tree, *state, loads, slope[2], using=own)
        for part in range(3):
            _advance(end[part], (end if number else start)[part], weight * dt[0], slope[part])
            if reach:
                _advance(stage[part], start[part], reach * dt[0], slope[part])
    manifold.integrate(tree, end[0], zeros("nowhere", tree.nv), q_next)
    _hold_constraints(tree, q_next, qd_next)


#: Each step, by the name of its method.
METHODS = {"rk4": step_rk4, "semi_implicit_euler": step_semi_implicit_euler}


def _advance(out: Array, start: Array, duration: Scalar, rate: Array) -> None:
    duration = let(duration)
    for i in each(out.size):
        out[i] = start[i] + duration * rate[i]


def _hold_constraints(tree: Tree, q: Array, qd: Array) -> None:
    if tree.sizes["rows"]:
        drifted = scratch("drifted_q", len(q)), scratch("drifted_qd", tree.nv)
        drifted[0].copy_from(q)
        drifted[1].copy_from(qd)
        project_state(tree, *drifted, q, qd)
