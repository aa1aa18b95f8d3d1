"""The recursive Newton-Euler algorithm, in body frames (Luh, Walker and Paul, 1980).

It carries the acceleration of each body's origin, so it needs no linear velocities.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from kinegen.derive.algebra.spatial import Force, Inertia
from kinegen.derive.algebra.vectors import CYCLE, Matrix, Vector
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.configuration import Configuration
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note


@dataclass(frozen=True)
class BodyMotion:
    """Angular velocity, angular acceleration and the origin's acceleration, in the body's axes."""

    omega: Vector = field(default_factory=Vector)
    alpha: Vector = field(default_factory=Vector)
    a: Vector = field(default_factory=Vector)

    @cached_property
    def U(self) -> Matrix:
        """The point at r accelerates by a + U r, where U r = alpha x r + omega x (omega x r)."""
        w, alpha, entries = self.omega, self.alpha, {}
        for i, j, k in CYCLE:
            entries[i, i] = -let(w[j] ** 2) - let(w[k] ** 2)
            entries[j, k], entries[k, j] = let(w[j] * w[k]) - alpha[i], let(w[j] * w[k]) + alpha[i]
        return Matrix.of(lambda i, j: entries[i, j]).bound()

    def force(self, inertia: Inertia) -> Force:
        """Newton's and Euler's equations about the origin."""
        m, h, I, w, U = inertia.mass, inertia.moment, inertia.tensor, self.omega, self.U
        # I alpha + omega x I omega, with the products that U already holds.
        euler = Vector(
            I[i, i] * self.alpha[i]
            - I[i, j] * U[k, i]
            + I[i, k] * U[j, i]
            + I[j, k] * let(let(w[j] ** 2) - let(w[k] ** 2))
            + let(I[k, k] - I[j, j]) * let(w[j] * w[k])
            for i, j, k in CYCLE
        )
        return Force(euler + h.cross(self.a), self.a * m + U @ h)


def body_forces(at: Configuration, qd: Array | Values, qdd: Array | Values) -> dict[int, Force]:
    """The outward pass. Accelerating the ground upward accounts for gravity."""
    motions, forces = {0: BodyMotion(a=-Vector(at.tree.settings.gravity))}, {0: Force()}
    for i, body in at.tree.outward:
        note(f"Outward: the motion of {body.name}, and the force that it needs.")
        motions[i] = _motion(at, i, motions[body.parent], qd, qdd)
        forces[i] = motions[i].force(at.tree.regrouped_inertia(i)).bound()
    return forces


def local_efforts(at: Configuration, forces: dict[int, Force]) -> list[Scalar]:
    """The inward pass: each joint carries its own body and that body's descendants."""
    f = dict(forces)
    for i, body in at.tree.inward:
        note(f"Inward: the joint of {body.name} passes its load on.")
        f[i] = f[i].bound()
        f[body.parent] = (f[body.parent] + at.X(i).force_to_parent(f[i])).bound()
    return at.local_efforts(f)


def efforts(at: Configuration, qd: Array | Values, qdd: Array | Values) -> list[Scalar]:
    """M q̈ + C q̇ + g, rotors included."""
    rigid = at.from_local(local_efforts(at, body_forces(at, qd, qdd)))
    return [rigid[k] + let(rotor) * qdd[k] for k, rotor in enumerate(at.tree.armature)]


def _motion(
    at: Configuration, i: int, parent: BodyMotion, qd: Array | Values, qdd: Array | Values
) -> BodyMotion:
    X, joint, q = at.X(i), at.tree.bodies[i].joint, at.positions(i)
    v_joint = joint.motion(q, at.rates(i, qd)).bound()
    a_joint = joint.acceleration(q, at.rates(i, qd), at.rates(i, qdd))
    carried = X.to_child(parent.omega).bound()
    omega = carried + v_joint.angular
    alpha = X.to_child(parent.alpha) + a_joint.angular + carried.cross(v_joint.angular)
    a = X.to_child(parent.a + parent.U @ X.translation) + a_joint.linear
    return BodyMotion(omega.bound(), alpha.bound(), (a + carried.cross(v_joint.linear) * 2).bound())
