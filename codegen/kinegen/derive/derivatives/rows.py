"""The derivatives of Gᵀλ and of G x + bias by the state, at a fixed x and λ.

For rows between frames they follow from the derivatives of the frames' motion, as those of inverse
dynamics do. Other rows are linearized a column at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Annotated, Any

from kinegen.derive.algebra.dense import inner
from kinegen.derive.algebra.spatial import Force, Motion, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.derivatives.columns import Disturbances
from kinegen.derive.derivatives.directional import Linearization
from kinegen.derive.derivatives.rigid import add_within_joints
from kinegen.derive.dynamics.constraints.equations import Equations, constraint_equations
from kinegen.derive.items import constraints
from kinegen.derive.items.contacts import contact_equations, contact_rows, position_errors
from kinegen.derive.items.states import Jacobian, MarkerFrame, Row
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions, Rates, SquareOut
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.items.constraints import FrameJoint, JointSpherical
from kinegen.model.items.loops import CouplingLoop, WeldLoop
from kinegen.program.arrays import Array, chain, each, scratch, stored, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import In, Out, Routine
from kinegen.program.tangent import Tangent

_BETWEEN_FRAMES = JointSpherical, FrameJoint, WeldLoop


def _has_constant_row(item: object) -> bool:
    return isinstance(item, CouplingLoop) and item.is_linear


@dataclass(frozen=True)
class RowJacobians:
    """Where the derivatives are added: those of Gᵀλ by q, and of the residuals by q and qd."""

    efforts_by_q: Array
    by_q: Array
    by_qd: Array

    def of_rows(self, span: slice) -> RowJacobians:
        return RowJacobians(self.efforts_by_q, self.by_q[span], self.by_qd[span])


@dataclass(frozen=True)
class RowResiduals:
    """G x + with_bias · bias(q, qd) + with_slip · ġ(q, qd)."""

    x: Array
    qd: Array
    #: Zero or one.
    with_bias: int = 0
    #: The multiple for constraints, and that for contacts.
    with_slip: tuple[Scalar, Scalar] = (0, 0)
    #: Those of the contacts, if their bias counts.
    gains: Array | None = None


def add_row_derivatives(
    tree: Tree,
    q: Array,
    active: Array | None,
    residuals: RowResiduals,
    multipliers: Array,
    out: RowJacobians,
) -> None:
    """Those by qd are right only for residuals with the bias and without ġ."""
    first = tree.sizes["rows"]
    groups = [("rows", slice(first), scratch("no_contacts", 0))] if first else []
    groups += [] if active is None else [("contact_rows", slice(first, None), active)]
    for kind, span, flags in groups:
        own, gain = out.of_rows(span), residuals.with_slip[kind == "contact_rows"]
        has_gains = flags.size and residuals.gains is not None
        gains = residuals.gains if has_gains else zeros("no_gains", len(flags), 2)
        rest = flags, gains, multipliers[span], own.efforts_by_q, own.by_q, own.by_qd
        varying = filterfalse(_has_constant_row, tree.constraints)
        has_others = not all(isinstance(item, _BETWEEN_FRAMES) for item in varying)
        if tree.flexible or (kind == "rows" and has_others):
            weights = stored("weights", [residuals.with_bias, gain])
            add_by_columns(tree, kind, q, residuals.qd, residuals.x, weights, *rest)
            continue
        # Between frames the residual is G qd, and at rest there is no bias.
        x = scratch("x", tree.nv)
        for k in each(tree.nv):
            x[k] = residuals.x[k] + gain * residuals.qd[k]
        qd = residuals.qd if residuals.with_bias else zeros("rest", tree.nv)
        add_between_frames(tree, kind, q, qd, x, *rest)


@Routine
def add_by_columns(
    tree: Tree,
    kind: str,
    q: Positions,
    qd: Rates,
    x: Rates,
    weights: Annotated[Array, In(2)],
    active: Annotated[Array, In("contacts_in_{kind}")],
    gains: Annotated[Array, In("contacts_in_{kind}", 2)],
    multipliers: Annotated[Array, In("{kind}")],
    efforts_by_q: SquareOut,
    by_q: Annotated[Array, Out("{kind}", "nv")],
    by_qd: Annotated[Array, Out("{kind}", "nv")],
) -> None:
    """Add the derivatives of Gᵀλ, and of G x + weights[0] bias + weights[1] ġ."""
    count = len(multipliers)
    if kind == "rows":
        equations = Linearization(tree, constraint_equations, q, qd, *Equations(tree).outputs)
    else:
        outputs = scratch("slip", count), scratch("G", count, tree.nv), scratch("bias", count)
        equations = Linearization(tree, contact_equations, q, qd, active, gains, *outputs)
    G, bias, slip = (equations.tangents[name] for name in ("jacobian", "bias", "velocity_residual"))
    for j in equations.columns(zeros("direction", tree.nv), q):
        with loop(0, count) as r:
            by_q[r].add_at(j, inner(G[r], x) + weights[0] * bias[r] + weights[1] * slip[r])
            with loop(0, tree.nv) as k:
                efforts_by_q[k].add_at(j, G[r][k] * multipliers[r])
    for j in equations.columns(equations.tangents["qd"]):
        with loop(0, count) as r:
            by_qd[r].add_at(j, bias[r])


@Routine
def add_between_frames(
    tree: Tree,
    kind: str,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    active: Annotated[Array, In("contacts_in_{kind}")],
    gains: Annotated[Array, In("contacts_in_{kind}", 2)],
    multipliers: Annotated[Array, In("{kind}")],
    efforts_by_q: SquareOut,
    by_q: Annotated[Array, Out("{kind}", "nv")],
    by_qd: Annotated[Array, Out("{kind}", "nv")],
) -> None:
    """Add the derivatives of Gᵀλ and of G q̈ + bias."""
    disturbances = Disturbances(World(tree, q, qd), q, qd, qdd)
    out, start = RowJacobians(efforts_by_q, by_q, by_qd), 0
    sums = zeros("sums", len(tree.bodies), 6)
    for n, item in enumerate(tree.constraints if kind == "rows" else tree.contacts):
        if _has_constant_row(item):
            start += 1
            continue
        note(f"The rows of {item.name}.")
        flag, (damping, stiffness) = (active[n], gains[n]) if active.size else (1, (0, 0))
        ends, G, errors = _rows_of(item, disturbances, flag)
        springs = [stiffness * let(error) for error in errors]
        span = slice(start, start := start + len(G))
        _add_item(ends, G, damping, springs, multipliers[span], out.of_rows(span), sums)
    add_within_joints(Configuration(tree, q), disturbances.world.sum_subtrees(sums), efforts_by_q)


class _End:
    """A frame as a free body. Its twist, at its origin, is six coordinates from `first`."""

    def __init__(self, disturbances: Disturbances, place: BodyFrame, first: int) -> None:
        self.disturbances, world = disturbances, disturbances.world
        self.tables, self.first = world.tree.tables, first
        self.body = place.body
        self.moves = self.tables.last_column[self.body] >= 0
        # Values that are read from memory are leaves for `Tangent`, so they can be seeded.
        pose = world.pose(place.body).then(Pose.of(flat_pose(place)).transform)
        self.pose = Pose.of(stored("pose", pose))
        self.v = world.velocity(self.body) if self.moves else Motion()
        #: Its spatial acceleration, less gravity.
        self.lifted = Motion.of(disturbances.accelerations[self.body])
        self.twist = self.v.at(self.pose.p).bound()
        self.acceleration = self.lifted + Motion(linear=Vector(world.tree.settings.gravity))

    @property
    def frame(self) -> MarkerFrame:
        Jr, Jp = (
            Jacobian({start + i: Vector.unit(i) for i in range(3)} if self.moves else {})
            for start in (self.first, self.first + 3)
        )
        return MarkerFrame(self.pose.p, Jp, (), self.pose.R, Jr)

    def tangents(self, S: Motion, dv: Motion, da: Motion) -> dict[Scalar, Scalar]:
        """Those of R, p, v and a, for a displacement S and the changes dv and da."""
        if not self.moves:
            return {}
        turned = [S.angular.cross(self.pose.R.column(i)) for i in range(3)]
        symbols = *self.pose, *self.v, *self.lifted
        R_dot = (turned[j][i] for i in range(3) for j in range(3))
        return dict(zip(symbols, (*R_dot, *S.at(self.pose.p).linear, *dv, *da), strict=True))

    def by_position(self, j: Index) -> Tangent:
        S, d = self.disturbances.world.S(j), self.disturbances[j]
        da = d.psi_ddot + d.psi_dot.cross(self.v) + S.cross(self.lifted)
        return Tangent(self.tangents(S, d.psi_dot + S.cross(self.v), da))

    def by_velocity(self, j: Index) -> Tangent:
        S = self.disturbances.world.S(j)
        return Tangent(self.tangents(Motion(), S, self.disturbances[j].by_rate + S.cross(self.v)))

    def add_efforts(self, wrench: Force, last: Index, out: Array, column: Index) -> None:
        """Add Sᵢᵀ F for each axis i from `last` to the ground. The wrench F is at the frame."""
        wrench = wrench.bound()
        if any(entry != 0 for entry in wrench):
            F = wrench.about(-self.pose.p).bound()
            with chain(last, self.tables.previous) as i:
                out[self.tables.coordinate[i]].add_at(column, self.disturbances.world.S(i).dot(F))


def _rows_of(
    item: Any, disturbances: Disturbances, is_active: Scalar
) -> tuple[list[_End], list[Row], list[Scalar]]:
    """An item's ends, its rows by their twists, and their errors of position, up to a constant."""
    tree = disturbances.world.tree
    if item in tree.contacts:
        end = _End(disturbances, tree.targets[str(item.target)], 0)
        errors = [-is_active * let(e) for e in position_errors(tree, item, end.pose.p[2])]
        return [end], list(contact_rows(item, end.frame, is_active)), errors
    if isinstance(item, WeldLoop):
        places = [tree.fixed_in(*frame) for frame in item.frames]
    else:
        places = [tree.targets[end] for end in item.ends]
    a, b = (_End(disturbances, place, 6 * n) for n, place in enumerate(places))
    G = [equation.G for equation in constraints.equations(item, a.frame, b.frame, None)]
    return [a, b], G, [0] * len(G)


def _add_item(
    ends: Sequence[_End],
    G: Sequence[Row],
    damping: Scalar,
    springs: Sequence[Scalar],
    multipliers: Array,
    out: RowJacobians,
    sums: Array,
) -> None:
    twists = [entry for end in ends for entry in end.twist]
    in_time = Tangent(
        pair for end in ends for pair in end.tangents(end.v, end.acceleration, Motion()).items()
    )
    errors = [
        let(in_time(row @ twists) + damping * (row @ twists) + spring)
        for row, spring in zip(G, springs, strict=True)
    ]
    efforts = Row.sum(row * multiplier for row, multiplier in zip(G, multipliers, strict=True))
    moving = [end for end in ends if end.moves]
    wrenches = {
        end: Force.of(let(efforts.entries.get(end.first + i, 0)) for i in range(6))
        for end in moving
    }
    for end, wrench in wrenches.items():
        tables, p = end.tables, end.pose.p
        sums[end.body].add(wrench.about(-p))
        with chain(tables.last_column[end.body], tables.previous) as j:
            k = tables.coordinate[j]
            by_position, by_velocity = end.by_position(j), end.by_velocity(j)
            for r, error in enumerate(errors):
                out.by_q[r].add_at(k, by_position(error))
                out.by_qd[r].add_at(k, by_velocity(error))
            # d(Sᵢᵀ F) = Sᵢᵀ dF inboard of axis j, and Sᵢᵀ (dF - Sⱼ ×* F) for those that it carries.
            S = end.disturbances.world.S(j).at(p).bound()
            end.add_efforts(S.cross_force(wrench), tables.previous[j], out.efforts_by_q, k)
            for other, its_wrench in wrenches.items():
                change = Force.of(map(by_position, its_wrench))
                if other is end:
                    change -= Motion(S.angular).cross_force(wrench)
                other.add_efforts(change, tables.last_column[other.body], out.efforts_by_q, k)
