"""Actuators, the accelerations under soft constraints, and MuJoCo's three integrators."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinegen.model.records import GROUND, Ground, Matrix
from kinegen.reference import rotation
from kinegen.reference.mechanics import Loads, Reference
from kinegen.reference.soft.rows import Rows, measure, row
from kinegen.reference.soft.solver import solve


@dataclass(frozen=True)
class SoftDynamics:
    """A model with a scene, at one state and with one set of inputs."""

    reference: Reference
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
    def actuation(self) -> tuple[Matrix, list[tuple[Matrix, float, bool]]]:
        """The efforts, and for each unsaturated actuator its J, -∂force/∂l̇ and `is_joint`."""
        soft, state = self.rows.soft, self.rows.state
        efforts, dampers = np.zeros(len(self.qd)), []
        for actuator, control in zip(soft.actuators, self.controls, strict=True):
            length, J = measure(actuator.length, state)
            law = state.value(actuator.gain) * np.clip(control, *actuator.control_range)
            law = law + state.value(actuator.bias)
            force = law @ (1, length, J @ self.qd)
            efforts += J * np.clip(force, *actuator.force_range)
            if actuator.force_range[0] < force < actuator.force_range[1]:
                dampers.append((J, -law[2], actuator.is_joint))
        for k, (least, most) in soft.effort_ranges:
            if not least < efforts[k] < most:
                efforts[k] = np.clip(efforts[k], least, most)
                dampers = [
                    (J, b, is_joint) for J, b, is_joint in dampers if not (is_joint and J[k])
                ]
        return efforts, dampers

    @cached_property
    def solution(self) -> tuple[Matrix, dict[str | Ground, Matrix]]:
        """The accelerations, and the wrench of the contacts on each link, at its origin."""
        bias = self.reference.bias_forces(self.q, self.qd, self.loads)
        blocks, frames = list(self.rows), self.rows.state.links
        qdd, forces = solve(self.M, self.forces + self.actuation[0] - bias, blocks)
        wrenches = {link: np.zeros(6) for link in frames}
        for block, f in zip(blocks, forces, strict=True):
            if block.contact:
                pair, (torque, force) = block.contact[0], np.split(f @ block.contact[1], 2)
                for link, sign in (pair.first.link, -1), (pair.second.link, 1):
                    about_link = torque - rotation.cross(frames[link].p, force)
                    wrenches[link] += sign * np.append(about_link, force)
        return qdd, wrenches

    def step(self, method: str) -> tuple[Matrix, Matrix]:
        if method == "rk4":
            return self._runge_kutta()
        D = self._fast_damping() if method == "implicitfast" else self._joint_damping()
        qd = self.qd + self.dt * np.linalg.solve(self.M + self.dt * D, self.M @ self.solution[0])
        return self.reference.integrate(self.q, self.dt * qd), qd

    def _dampers(self) -> Iterator[tuple[Matrix, float, bool]]:
        for damper in self.rows.soft.dampers:
            J = row(damper.J, len(self.qd))
            yield J, self.rows.state.value(damper.damping), damper.is_joint

    def _joint_damping(self) -> Matrix:
        dampers = self._dampers() if self.rows.soft.eulerdamp else ()
        return sum((b * np.outer(J, J) for J, b, is_joint in dampers if is_joint), 0 * self.M)

    def _fast_damping(self) -> Matrix:
        """-∂τ/∂q̇ of dampers and actuators along one branch, and of lone free bodies' bias."""
        D, branches = 0 * self.M, _branches(self.reference)
        for J, damping, _ in *self._dampers(), *self.actuation[1]:
            if any(set(np.flatnonzero(J)) <= branch for branch in branches.values()):
                D += damping * np.outer(J, J)
        products = self.reference.velocity_product_forces
        for joint, _, velocity in self.reference.joint_slices():
            own = set(range(velocity.start, velocity.stop))
            if joint.type == "floating" and all(b == own for b in branches.values() if b & own):
                for k in own:  # A central difference of a quadratic is exact.
                    nudge = np.eye(len(self.qd))[k]
                    change = products(self.q, self.qd + nudge) - products(self.q, self.qd - nudge)
                    D[velocity, k] += change[velocity] / 2
        return D

    def _runge_kutta(self) -> tuple[Matrix, Matrix]:
        """Runge-Kutta-Munthe-Kaas, as in MuJoCo: a quaternion moves by a rotation vector
        in the child's axes, and a floating joint's angular velocities are added in those too.
        """
        reference, h, start = self.reference, self.dt, self._own_axes(self.q)

        def moved(velocity: Matrix, acceleration: Matrix) -> tuple[Matrix, Matrix]:
            q = reference.integrate(self.q, h * start @ velocity)
            return q, self._own_axes(q) @ (self.qd @ start + h * acceleration)

        slopes = [np.array([self.qd, self.solution[0]]) @ start]
        for fraction in 0.5, 0.5, 1.0:
            q, qd = moved(*fraction * slopes[-1])
            now = reference.with_time(reference.time + fraction * h)
            stage = replace(self, reference=now, q=q, qd=qd)
            velocity, acceleration = np.array([qd, stage.solution[0]]) @ self._own_axes(q)
            turn = fraction * h * slopes[-1][0]
            for joint, _, own in reference.joint_slices():
                if joint.has_quaternion:
                    velocity[own][:3] = rotation.vector_rate(turn[own][:3], velocity[own][:3])
            slopes.append(np.array([velocity, acceleration]))
        return moved(*np.average(slopes, axis=0, weights=(1, 2, 2, 1)))

    def _own_axes(self, q: Matrix) -> Matrix:
        """The matrix that takes floating joints' angular velocities from body to world axes."""
        T = np.eye(len(self.qd))
        for joint, position, velocity in self.reference.joint_slices():
            if joint.type == "floating":
                spin = slice(velocity.start, velocity.start + 3)
                T[spin, spin] = rotation.from_quaternion(q[position][3:])
        return T


def soft_step(
    reference: Reference, method: str, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, Matrix, Matrix]:
    """From q, qd, the forces, the controls and dt. There are no first-order states."""
    q, qd, forces, controls, dt = inputs
    dynamics = SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads)
    return *dynamics.step(method), reference.aux


def soft_dynamics(
    reference: Reference, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, Matrix]:
    """From the inputs of `soft_step`: the accelerations, and each link's contact wrench."""
    q, qd, forces, controls, dt = inputs
    qdd, wrenches = SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads).solution
    return qdd, np.array([wrenches[link] for link in reference.layout.links])


def _branches(reference: Reference) -> dict[str | Ground, set[int]]:
    """The coordinates that move each link."""
    layout = reference.layout
    branches: dict[str | Ground, set[int]] = {GROUND: set(), layout.fixed_root or GROUND: set()}
    for joint in layout.joints:
        branches[joint.child] = set(branches[joint.parent])
        if drive := layout.drives.get(joint.child):
            branches[joint.child] |= {drive.velocity + k for k in range(joint.velocity_count)}
    return branches
