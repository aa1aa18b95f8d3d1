"""Keeps explicit steps stable under stiff damping, by selective mass scaling.

With the damping matrix D, a step of length h is stable while h λ is below 2 (Euler) or 2.78 (RK4)
for each eigenvalue λ of M⁻¹ D. Given diagonal bounds D ⪯ diag(b) and M ⪰ diag(μ), a step adds

    Δₖ = max(0, h bₖ / c - μₖ)

to the diagonal of M, so that h λ ≤ c. Where the step resolves the damping, Δ is zero and the method
is unchanged. Elsewhere a time constant below h / c grows to about that, with an error of first
order as in an implicit Euler step, and the terminal velocity stays exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kinegen.model.items.assembly import Assembly
from kinegen.model.items.constraints import Constraint
from kinegen.model.options import Options
from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Actuator, Damper, Scene, coordinates
from kinegen.model.tree.inertia import mass_matrix
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.poses import link_poses

#: The bound c on h λ, by method.
_LARGEST_RATE = {"rk4": 2.0, "semi_implicit_euler": 1.0, "implicitfast": 1.0}
#: The configurations over which μ is the least.
_SAMPLES = 24
#: An eigenvalue of the mass matrix with a unit diagonal counts as at least this.
_LEAST_EIGENVALUE = 1e-12


class JointFriction(NamedTuple):
    """On one coordinate, of which the joint's speed is `multiplier` times the velocity."""

    velocity: int
    multiplier: float
    damping: float
    friction: float


@dataclass(frozen=True)
class Scaling:
    """What makes up the b of one method. It is false if nothing does."""

    largest_rate: float
    #: Whether μ counts. Without it, all of the damping is implicit.
    is_selective: bool
    joints: tuple[JointFriction, ...]
    dampers: tuple[Damper, ...] = ()
    #: By their indices among the controls.
    actuators: tuple[tuple[int, Actuator], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.coordinates)

    @property
    def coordinates(self) -> list[int]:
        of_joints = (x.velocity for x in self.joints if x.damping or x.friction)
        of_dampers = (k for damper in self.dampers for k in coordinates(damper.length))
        of_actuators = (k for _, x in self.actuators for k in coordinates(x.length))
        return sorted({*of_joints, *of_dampers, *of_actuators})


class StepDamping:
    def __init__(
        self, layout: Layout, assembly: Assembly, options: Options, scene: Scene | None
    ) -> None:
        self._layout, self._assembly, self._scene = layout, assembly, scene
        #: The joints' damping and friction that act in steps, and are no passive forces.
        self.joints = self._joint_frictions() if options.friction is None else ()
        #: Those that are passive forces.
        self.passive_joints = self._joint_frictions() if options.friction else ()

    def scaling(self, method: str) -> Scaling:
        scene, rate = self._scene, _LARGEST_RATE[method]
        if self._layout.modal_links and method != "implicitfast":
            # μ would lack their mass, and their modes limit an explicit step anyway.
            return Scaling(rate, True, ())
        if not scene:
            return Scaling(rate, True, self.joints)
        if method in scene.mujoco_methods:
            if method == "rk4":
                return Scaling(rate, True, self.joints)
            # The other two take viscous damping implicitly by themselves.
            return Scaling(rate, True, tuple(x._replace(damping=0.0) for x in self.joints))
        is_selective = method != "implicitfast"
        # The open tree's μ can be far below a loop's, and would add inertia where none is needed.
        if is_selective and self._assembly.of_type(Constraint):
            return Scaling(rate, True, self.joints)
        acting = *self.joints, *self.passive_joints
        coulomb = tuple(x._replace(damping=0.0) for x in acting)  # The scene has their dampers.
        actuators = ((n, x) for n, x in enumerate(scene.actuators) if x.has_damping)
        return Scaling(rate, is_selective, coulomb, scene.dampers, tuple(actuators))

    @cached_property
    def coordinates(self) -> list[int]:
        """Those to which any method may add inertia."""
        return sorted({k for method in _LARGEST_RATE for k in self.scaling(method).coordinates})

    @cached_property
    def least_inertias(self) -> dict[int, float]:
        """μ, by coordinate, at the parameters' defaults. Two digits are the same on any machine."""
        matrices = (mass_matrix(self._layout, link_poses(self._layout, q)) for q in self._samples())
        least = np.min([_diagonal_bound(M, self.coordinates) for M in matrices], axis=0)
        return {k: float(f"{x:.2g}") for k, x in zip(self.coordinates, least, strict=True)}

    def _joint_frictions(self) -> tuple[JointFriction, ...]:
        return tuple(
            JointFriction(drive.velocity + k, drive.multiplier, joint.damping, joint.friction)
            for joint in self._layout.joints
            if (joint.damping or joint.friction) and (drive := self._layout.drives.get(joint.child))
            for k in range(joint.velocity_count)
        )

    def _samples(self) -> Iterator[Matrix]:
        """Half of them have right angles, where axes line up and inertias are least."""
        layout, rng = self._layout, np.random.default_rng(0)
        yield np.array(layout.neutral)
        for sample in range(1, _SAMPLES):
            q = np.array(layout.neutral)
            for joint in layout.independent:
                own = q[layout.drives[joint.child].position :][: joint.position_count]
                if joint.has_quaternion:
                    turn = rng.uniform(-1, 1, 4)
                    own[-4:] = turn / np.linalg.norm(turn)
                elif joint.type in ("revolute", "continuous", "planar"):
                    quarters = rng.uniform(-2, 2)
                    own[-1] = math.pi / 2 * (round(quarters) if sample % 2 else quarters)
                elif np.isfinite(joint.limits).all():
                    own[0] = rng.uniform(*joint.limits)
            yield q


def _diagonal_bound(M: Matrix, coordinates: list[int]) -> Matrix:
    """μ with M ⪰ diag(μ) on some coordinates, by Gershgorin's theorem for their block W of M⁻¹:
    1 / μₖ = Σⱼ |Wₖⱼ| √(Wₖₖ / Wⱼⱼ). It is zero where there is no mass.
    """
    has_mass = np.diag(M) > 0
    scales = np.sqrt(np.diag(M)[has_mass])
    values, vectors = np.linalg.eigh(M[has_mass][:, has_mass] / np.outer(scales, scales))
    W = vectors / np.maximum(values, _LEAST_EIGENVALUE) @ vectors.T
    roots, bound = np.sqrt(np.diag(W)), np.zeros(len(M))
    is_wanted = np.isin(np.flatnonzero(has_mass), coordinates)
    bound[has_mass] = scales**2 / (roots * (np.abs(W) @ (is_wanted / roots)) + ~is_wanted)
    return bound[coordinates]
