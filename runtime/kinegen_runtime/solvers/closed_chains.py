"""Consistent states and actuator efforts for robots with constraints."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Out, Outs
from kinegen_runtime.native.arrays import delivered
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.alignment import AxisAlignment
from kinegen_runtime.solvers.assembly import Assembler
from kinegen_runtime.solvers.equations import naming_row
from kinegen_runtime.solvers.rank import GRADIENT, Rank, Scales

#: A user's state may miss an equation of scale s by _CONSISTENT · clip(1, s, _MOST_LENIENT · s), so
#: that six decimals will do for all but the smallest loops.
_CONSISTENT, _MOST_LENIENT = 1e-6, 1e3
#: The fraction of the efforts that the actuated joints may leave unbalanced.
_BALANCED = 1e-8
#: A singular value of the actuated columns of the scaled null space below this is round-off.
_LEAST_LEVERAGE = 1e-9


def assemble(
    robot: Mechanics,
    q: ArrayLike,
    qd: Given = None,
    *,
    hold: Iterable[str] = (),
    time: ArrayLike = 0,
    out: Outs = None,
) -> tuple[Array, Array]:
    """A nearby (q, qd) that satisfies the constraints, without moving the joints in `hold`.

    Raises `SolverError`, with the residual, if there is none.
    """
    calls.require_one_model(robot, "assemble")
    calls.require_float64(robot, "assemble")
    robot = calls.for_call(robot, time=time)
    qd = calls.tangents(robot, "qd", calls.or_zeros(robot, qd))
    q = robot.integrate(q, np.zeros_like(qd))
    qd = np.broadcast_to(qd, (*q.shape[:-1], robot.generalized_count)).copy()
    free = calls.library(robot).coordinates.free(hold)
    assembler = Assembler(robot, free)
    for row in np.ndindex(q.shape[:-1] if robot.constraint_names else (0,)):
        if calls.settings(robot).by_row:
            assembler = Assembler(calls.of_row(robot, q.shape[:-1], row), free)
        with naming_row(row):
            q[row] = assembler.positions(q[row])
            qd[row] = assembler.velocities(q[row], qd[row])
    q, qd = delivered((q, qd), out)
    return q, qd


def check_consistent(robot: Mechanics, q: Array, qd: Array) -> None:
    """Raises unless a run can start from this state. Soft equalities may be open."""
    if calls.manifest(robot).hard_constraints:
        _check_state(robot, Scales(robot, hard_only=True), q, qd, suffix="0")


def _check_state(robot: Mechanics, scales: Scales, q: Array, qd: Array, suffix: str) -> None:
    states = scales.state(robot, q, qd)
    lead, allowed = states.residual.shape[:-1], _allowed(scales)
    if calls.manifest(robot).float32:  # Its own steps hold the constraints no better.
        allowed = np.maximum(allowed, scales.redundancy.farthest_start * scales.equations)
    misses = (np.abs(states.residual) > allowed) | (np.abs(states.velocity_residual) > allowed)
    for row in map(tuple, np.argwhere(misses.any(axis=-1))):
        own_q, own_qd = (np.broadcast_to(x, (*lead, x.shape[-1]))[row] for x in (q, qd))
        with naming_row(row):
            _check_row(calls.of_row(robot, lead, row), scales, own_q, own_qd, suffix)
    alignment = AxisAlignment(robot, scales)
    if flipped := alignment.flipped(q, alignment.preferred, alignment.allowed):
        raise ValueError(
            f'{row_label(flipped[0])}q{suffix} has the constraint "{flipped[1]}" half a turn out: '
            "its markers' axes are opposed. robot.assemble(q, qd) finds a state that holds it"
        )


def _check_row(robot: Mechanics, scales: Scales, q: Array, qd: Array, suffix: str) -> None:
    """A state may miss the redundant equations by as much as the model's rounding explains."""
    state = scales.state(robot, q, qd)
    rank, name, error = Rank(scales, state, GRADIENT), "q", state.residual
    rank.refuse_coarse_gap(error)
    rank.refuse_locking(robot, q)
    if _holds(rank, error, rank.independent_error * rank.imprecision, scales.redundancy.negligible):
        rank, name, error = Rank(scales, state), "qd", state.velocity_residual
        speed = max(1.0, scales.of_coordinates(qd))
        if _holds(rank, error / speed, rank.independent_error, rank.total_error):
            return
    raise ValueError(
        f'{name}{suffix} misses the constraint "{scales.owner(error)}" by '
        f"{np.abs(error).max():.3g}. robot.assemble(q, qd) finds a state that holds it"
    )


def check_near(robot: Mechanics, q: Array) -> None:
    """Raises if q is too far from the constraints for a step's projection to close them."""
    if not calls.manifest(robot).hard_constraints:
        return
    scales = Scales(robot, hard_only=True)
    gaps = np.abs(scales.state(robot, q).residual) / scales.equations
    if len(far := np.argwhere(gaps > scales.redundancy.farthest_start)):
        raise Status.OFF_CONSTRAINTS.error("q", row_label(far[0][:-1]))


def actuator_efforts(
    robot: Mechanics,
    q: ArrayLike,
    qd: ArrayLike,
    qdd: ArrayLike,
    actuated: Iterable[str],
    loads: Loads = None,
    *,
    aux: Given = None,
    time: ArrayLike = 0,
    out: Out = None,
) -> Array:
    """Inverse dynamics of a closed chain: the least efforts, zero but at the joints named in
    `actuated`, with which `forward_dynamics` gives qdd. (G,)
    """
    calls.require_one_model(robot, "actuator_efforts")
    calls.require_float64(robot, "actuator_efforts")
    robot = calls.for_call(robot, time=time)
    needed = robot.inverse_dynamics(q, qd, qdd, loads, aux=aux)  # That of the open tree.
    q, qd = calls.positions(robot, "q", q), calls.tangents(robot, "qd", qd)
    _check_state(robot, scales := Scales(robot), q, qd, suffix="")
    driven = calls.library(robot).coordinates.free(actuated) == 0
    efforts, lead = np.zeros_like(needed), needed.shape[:-1]
    motion = [np.broadcast_to(x, (*lead, np.shape(x)[-1])) for x in (q, qd, qdd)]
    for row in np.ndindex(lead):
        one, (q, qd, qdd) = calls.of_row(robot, lead, row), (x[row] for x in motion)
        with naming_row(row):
            rank = Rank(scales, state := one.constraints(q, qd))
            rank.refuse_locking(one, q)
            error = state.jacobian @ qdd + state.bias
            size = max(1.0, scales.of_coordinates(qdd), scales.of_coordinates(qd) ** 2)
            if not _holds(rank, error / size, rank.independent_error, rank.total_error):
                raise ValueError(f'qdd breaks the constraint "{scales.owner(error)}"')
            efforts[row] = _least_efforts(rank, needed[row], driven)
    return delivered((efforts,), out)[0]


def _least_efforts(rank: Rank, needed: Array, driven: Any) -> Array:
    """The least τ on the driven joints with Zᵀ τ = Zᵀ needed, where Z spans G's null space."""
    motions, units = rank.null_space(), rank.scales.coordinates
    U, leverages, _ = np.linalg.svd(motions[:, driven] / units[driven], full_matrices=False)
    reached = U[:, leverages > _LEAST_LEVERAGE].T @ motions
    efforts = np.zeros_like(needed)
    efforts[driven] = np.linalg.lstsq(reached[:, driven], reached @ needed, rcond=0)[0]
    residual = float(np.linalg.norm(motions @ (efforts - needed)))
    if residual > _BALANCED * max(1.0, np.abs(needed * units).max()):
        raise SolverError(
            "the actuated joints cannot cause this motion: "
            f"a generalized force of {residual:.3g} is left over",
            residual,
        )
    return efforts


def _allowed(scales: Scales) -> Array:
    sizes = scales.equations
    return np.asarray(_CONSISTENT * np.clip(1, sizes, _MOST_LENIENT * sizes))


def _holds(rank: Rank, error: Array, independent: float, total: float) -> bool:
    """Whether an error is within the usual tolerance, or else within these two scaled bounds: one
    added to that tolerance for the independent equations, and one for all.
    """
    allowed = _allowed(rank.scales)
    if (np.abs(error) <= allowed).all():
        return True
    is_closed = (np.abs(rank.kept(error)) <= allowed + independent * rank.scales.equations).all()
    return bool(is_closed) and rank.scales.of_equations(error) <= total
