"""The accelerations and steps with everything acting, and MuJoCo's three integrators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kinegen.model.records import GROUND, Ground, Matrix
from kinegen.model.soft.scene import ContactPair, Damper, Length, coordinates
from kinegen.reference import rotation
from kinegen.reference.connectors import cord_fraction
from kinegen.reference.fluid import flows
from kinegen.reference.mechanics import Loads, Reference
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft import activations
from kinegen.reference.soft.drives import (
    Actuation,
    added_inertias,
    contact_step_accelerations,
    drive_efforts,
    stage_accelerations,
)
from kinegen.reference.soft.noslip import without_slip
from kinegen.reference.soft.points import ContactPoint
from kinegen.reference.soft.rows import Block, Rows, measure
from kinegen.reference.soft.solver import HardRows, divide, solve
from kinegen_runtime.package.integrators import WITH_CONTACTS


class SolvedContact(NamedTuple):
    pair: ContactPair
    contact: ContactPoint
    #: On the second shape, at the point.
    wrench: Matrix


@dataclass(frozen=True)
class SoftDynamics:
    """A model with a scene, at one state and with one set of inputs."""

    reference: MotionReference
    q: Matrix
    qd: Matrix
    forces: Matrix
    controls: Matrix
    dt: float
    loads: Loads = ()

    @cached_property
    def M(self) -> Matrix:
        return self.reference.mass_matrix(self.q, self.qd)

    @cached_property
    def rows(self) -> Rows:
        assert self.reference.soft
        return Rows(self.reference.soft, self.reference.scene(self.q, self.qd), self.dt)

    @cached_property
    def hard(self) -> HardRows | None:
        if not (own := self.reference.stepped).constraints:
            return None
        return HardRows(own.rows(own.equations(self.q)[1]), own.bias(self.q, self.qd))

    @cached_property
    def smooth_efforts(self) -> Matrix:
        bias = self.reference.bias_forces(self.q, self.qd, self.loads)
        return (
            self.forces
            + drive_efforts(self.reference, self.q, self.qd, self.controls, self.dt)
            - bias
        )

    @cached_property
    def _solved(self) -> tuple[Matrix, list[tuple[Block, Matrix]]]:
        passes = self.rows.soft.noslip_iterations
        blocks = without_slip(self.M, self.smooth_efforts, list(self.rows), self.hard, passes)
        qdd, forces = solve(self.M, self.smooth_efforts, blocks, self.hard)
        return qdd, list(zip(blocks, forces, strict=True))

    @property
    def row_forces(self) -> list[tuple[Block, Matrix]]:
        return self._solved[1]

    @cached_property
    def contacts(self) -> list[SolvedContact]:
        """Those in a gap too, which have no force."""
        found = [(pair, x) for pair, _, _, points in self.rows.touching for x in points]
        solved = self.row_forces if found else []
        wrenches, contacts = (f @ block.contact[1] for block, f in solved if block.contact), []
        for pair, x in found:
            torque, force = np.split(next(wrenches) if x.distance < pair.margin else np.zeros(6), 2)
            wrench = np.append(torque - rotation.cross(x.point, force), force)
            contacts.append(SolvedContact(pair, x, wrench))
        return contacts

    @cached_property
    def solution(self) -> tuple[Matrix, dict[str | Ground, Matrix], Matrix]:
        """The accelerations, the wrench of the contacts on each link at its origin, and Gᵀλ."""
        frames, qdd = self.rows.state.links, self._solved[0]
        efforts = self.smooth_efforts + sum(f @ block.J for block, f in self.row_forces)
        wrenches = {link: np.zeros(6) for link in frames}
        for pair, x, wrench in self.contacts:
            for link, sign in (pair.first.link, -1), (pair.second.link, 1):
                moment = rotation.cross(x.point - frames[link].p, wrench[3:])
                wrenches[link] += sign * (wrench + np.append(moment, np.zeros(3)))
        return qdd, wrenches, efforts - self.M @ qdd

    def step(self, method: str) -> tuple[Matrix, Matrix, Matrix]:
        """The next q, qd and first-order states."""
        reference, h = self.reference, self.dt
        if method == "rk4":
            q, qd, aux = self._runge_kutta()
        else:
            qd = self.qd + h * self._damped(method)
            q, aux = reference.integrate(self.q, h * qd), reference.aux + h * self._aux_rates()
        change = activations.exact_fractions(reference, self.q, h) * (aux - reference.aux)
        aux = activations.limited(reference, self.q, reference.aux + change)
        return *reference.with_time(reference.time + h).stepped.project_state(q, qd), aux

    def _aux_rates(self) -> Matrix:
        return activations.stage_aux_rates(
            self.reference, self.q, self.qd, self.controls, self.loads
        )

    def _damped(self, method: str) -> Matrix:
        """The accelerations after the damping that a method takes implicitly."""
        hD = np.diag(
            added_inertias(self.reference, method, self.q, self.qd, self.controls, self.dt)
        )
        if method != "rk4":
            D = self._fast_damping() if method == "implicitfast" else self._joint_damping()
            hD += self.dt * D
        if not hD.any():
            return self.solution[0]
        return divide(self.M + hD, self.M @ self.solution[0], self.hard)

    def _slope(self, damper: Damper) -> float:
        """That of its force by the rate of its length."""
        state = self.rows.state
        damping: float = state.value(damper.damping)
        if damper.cord:
            (k, rest), (length, J) = state.value(damper.cord), measure(damper.length, state)
            return damping * cord_fraction(k * (length - rest), damping * float(J @ self.qd)) ** 3
        return damping

    def _outer(self, length: Length) -> Matrix:
        """JᵀJ"""
        J = measure(length, self.rows.state)[1]
        return np.outer(J, J)

    def _joint_damping(self) -> Matrix:
        dampers = self.rows.soft.dampers if self.rows.soft.eulerdamp else ()
        terms = (self._slope(x) * self._outer(x.length) for x in dampers if x.is_joint)
        return sum(terms, 0 * self.M)

    def _fast_damping(self) -> Matrix:
        """-∂τ/∂q̇ of dampers and actuators on one branch, a fluid, and lone free bodies' bias."""
        D, branches = 0 * self.M, _branches(self.reference)
        slopes = Actuation(self.reference, self.q, self.qd, self.controls, self.dt).slopes[:, 0]
        terms = [(damper.length, self._slope(damper)) for damper in self.rows.soft.dampers]
        terms += zip((x.length for x in self.rows.soft.actuators), slopes, strict=True)
        for length, damping in terms:
            if any(set(coordinates(length)) <= branch for branch in branches.values()):
                D += damping * self._outer(length)
        products, lone = self.reference.velocity_product_forces, []
        for joint, _, velocity in self.reference.joint_slices():
            own = set(range(velocity.start, velocity.stop))
            is_lone = not self.hard and all(b == own for b in branches.values() if b & own)
            if joint.type == "floating" and is_lone:
                lone.append(own)
                for k in own:  # A central difference of a quadratic is exact.
                    nudge = np.eye(len(self.qd))[k]
                    change = products(self.q, self.qd + nudge) - products(self.q, self.qd - nudge)
                    D[velocity, k] += change[velocity] / 2
        for flow in flows(self.rows.state, self.reference.links):
            drag = flow.damping
            D += drag if branches[flow.link] in lone else (drag + drag.T) / 2
        return D

    def _runge_kutta(self) -> tuple[Matrix, Matrix, Matrix]:
        """Runge-Kutta-Munthe-Kaas, as in MuJoCo: a quaternion moves by a rotation vector
        in the child's axes, and a floating joint's angular velocities are added in those too.
        """
        reference, h, start = self.reference, self.dt, self._own_axes(self.q)

        def moved(velocity: Matrix, acceleration: Matrix) -> tuple[Matrix, Matrix]:
            q = reference.integrate(self.q, h * start @ velocity)
            return q, self._own_axes(q) @ (self.qd @ start + h * acceleration)

        slopes = [np.array([self.qd, self._damped("rk4")]) @ start]
        aux_rates = [self._aux_rates()]
        for fraction in 0.5, 0.5, 1.0:
            q, qd = moved(*fraction * slopes[-1])
            now = reference.with_time(reference.time + fraction * h)
            now = now.with_aux(reference.aux + fraction * h * aux_rates[-1])
            stage = replace(self, reference=now, q=q, qd=qd)
            aux_rates.append(stage._aux_rates())
            velocity, acceleration = np.array([qd, stage._damped("rk4")]) @ self._own_axes(q)
            turn = fraction * h * slopes[-1][0]
            for joint, _, own in reference.joint_slices():
                if joint.has_quaternion:
                    velocity[own][:3] = rotation.vector_rate(turn[own][:3], velocity[own][:3])
            slopes.append(np.array([velocity, acceleration]))
        aux = reference.aux + h * np.array([1, 2, 2, 1]) / 6 @ aux_rates
        return *moved(*np.average(slopes, axis=0, weights=(1, 2, 2, 1))), aux

    def _own_axes(self, q: Matrix) -> Matrix:
        """The matrix that takes floating joints' angular velocities from body to world axes."""
        T = np.eye(len(self.qd))
        for joint, position, velocity in self.reference.joint_slices():
            if joint.type == "floating":
                spin = slice(velocity.start, velocity.start + 3)
                T[spin, spin] = rotation.from_quaternion(q[position][3:])
        return T


def step(
    reference: MotionReference,
    method: str,
    *inputs: Matrix,
    loads: Loads = (),
    active: Matrix | None = None,
) -> tuple[Matrix, Matrix, Matrix]:
    """Of any model. From q, qd, the forces, the controls if it has a scene, and dt."""
    q, qd, forces, *given, dt = inputs
    controls = given[0] if given else np.zeros(0)
    if reference.soft and method in reference.soft.mujoco_methods:
        return SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads).step(method)

    def dynamics(
        now: MotionReference, q: Matrix, qd: Matrix, forces: Matrix, loads: Loads
    ) -> Matrix:
        if active is None:
            return stage_accelerations(now, method, q, qd, forces, controls, dt, loads=loads)
        return contact_step_accelerations(now, q, qd, forces, controls, active, dt, loads=loads)[0]

    def aux_rates(now: MotionReference, at: Matrix, qd: Matrix, loads: Loads) -> Matrix:
        """An exact filter has its mean rate over the step."""
        rates = activations.stage_aux_rates(now, at, qd, controls, loads)
        if exact := activations.exact_filters(reference):
            start = activations.stage_aux_rates(reference, at, qd, controls, loads)
            rates[exact] = (activations.exact_fractions(reference, q, dt.item()) * start)[exact]
        return rates

    if active is None and not (reference.soft or reference.damping.joints):
        return reference.step(method, q, qd, forces, dt, loads)
    q_next, qd_next, aux = reference.step(method, q, qd, forces, dt, loads, dynamics, aux_rates)
    return q_next, qd_next, activations.limited(reference, q, aux)


def contact_step(
    reference: MotionReference, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, Matrix, Matrix]:
    """From q, qd, the forces, the controls, the contacts' flags and dt."""
    *held, active, dt = inputs
    return step(reference, WITH_CONTACTS, *held, dt, loads=loads, active=active)


def accelerations(reference: MotionReference, *inputs: Matrix, loads: Loads = ()) -> Matrix:
    """From q, qd and the forces, and with a scene the controls and dt."""
    if reference.soft and reference.soft.has_soft_constraints:
        return soft_dynamics(reference, *inputs, loads=loads)[0]
    q, qd, forces, *given = inputs
    controls, dt = given or (np.zeros(0), np.zeros(1))
    efforts = forces + drive_efforts(reference, q, qd, controls, dt.item())
    return reference.forward_dynamics(q, qd, efforts, loads)


def soft_dynamics(
    reference: MotionReference, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, Matrix]:
    """From the inputs of `step`: the accelerations, and each link's contact wrench."""
    q, qd, forces, controls, dt = inputs
    qdd, wrenches, _ = SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads).solution
    return qdd, np.array([wrenches[link] for link in reference.layout.links])


def shape_contacts(
    reference: MotionReference, *inputs: Matrix, loads: Loads = ()
) -> dict[str, Matrix]:
    """From the inputs of `step`: each contact, with its wrench on the second shape at its point."""
    q, qd, forces, controls, dt = inputs
    dynamics = SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads)
    geoms = (geom for pair in dynamics.rows.soft.pairs for geom in (pair.first, pair.second))
    names, rows = list(dict.fromkeys(geom.name for geom in geoms)), []
    for pair, x, wrench in dynamics.contacts:
        ids = names.index(pair.first.name), names.index(pair.second.name)
        rows.append([*ids, *x.point, *x.normal, -x.distance, *wrench])
    columns = np.split(np.reshape(rows, (-1, 15)), [2, 5, 8, 9], axis=1)
    return dict(zip(("shapes", "points", "normals", "depths", "wrenches"), columns, strict=True))


def soft_constraint_forces(
    reference: MotionReference, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, Matrix]:
    """From the inputs of `soft_step`: the multipliers and reactions. Soft equalities have zeros."""
    q, qd, forces, controls, dt = inputs
    qdd, _, held = SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads).solution
    applied = reference.inverse_dynamics(q, qd, qdd, loads) + held
    own = reference.stepped.constraint_forces(q, qd, applied, loads)
    multipliers = np.zeros(len(reference.redundancy.equation_scales))
    reactions = np.zeros((len(reference.constraints), 6))
    multipliers[: len(own[0])], reactions[: len(own[1])] = own
    return multipliers, reactions


def _branches(reference: Reference) -> dict[str | Ground, set[int]]:
    """The coordinates that move each link."""
    layout = reference.layout
    branches: dict[str | Ground, set[int]] = {GROUND: set(), layout.fixed_root or GROUND: set()}
    for joint in layout.joints:
        branches[joint.child] = set(branches[joint.parent])
        if drive := layout.drives.get(joint.child):
            branches[joint.child] |= {drive.velocity + k for k in range(joint.velocity_count)}
    return branches
