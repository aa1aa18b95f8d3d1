"""What each kernel should return: each link's Newton-Euler equations, through its Jacobians.

The methods have the names and arguments of `Robot`'s, for one state.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from kinegen.model import values
from kinegen.model.builder import BaseModel
from kinegen.model.items.assembly import PermanentLoad
from kinegen.model.items.scales import redundancy
from kinegen.model.records import Ground, Joint, Matrix, Placement
from kinegen.reference.connectors import actions
from kinegen.reference.frames import MovingFrame
from kinegen.reference.joint_forces import joint_forces
from kinegen.reference.kinematics import displaced, displacement, joint_coordinates, link_frames
from kinegen.reference.markers import Scene
from kinegen.reference.rotation import skew
from kinegen_runtime.package.abi import LoadKind
from kinegen_runtime.package.settings import FRICTION_SPEED

Loads = Sequence[Any]
T = TypeVar("T")

#: How many recent results are kept: enough for the stages of one step.
_MEMORY = 24


class Reference:
    """A model with one value of each setting. The `with_` methods give one with another."""

    def __init__(self, model: BaseModel) -> None:
        self.model, self.layout = model, model._layout()
        self.dof = self.layout.velocity_count
        self.g = np.array(model._options.gravity)
        self.base = np.eye(4)
        self.scope, self.links = model._scope(), dict(self.layout.links)
        self.aux, self.parameters = np.array(self.scope.aux), model._assembly.parameters(self.scope)
        self.time, self.soft = 0.0, model._scene()
        self.redundancy = redundancy(model._assembly, self.scope, model._options.rounding)
        self._memory: dict[tuple[Any, ...], Any] = {}

    def with_gravity(self, g: Matrix) -> Self:
        return self._changed(g=g)

    def with_aux(self, aux: Matrix) -> Self:
        return self._changed(aux=aux)

    def with_time(self, time: float) -> Self:
        return self._changed(time=time)

    def with_base(self, pose: Matrix) -> Self:
        return self._changed(base=pose, _memory={})

    def with_parameters(self, numbers: Matrix) -> Self:
        """With the links and joints made again, from these in place of their parameters."""
        parameters = dict(zip(self.parameters, numbers.tolist(), strict=True))
        value = self._changed(parameters=parameters).scene(np.array(self.layout.neutral)).value
        links = dict(self.links)
        for name, link in self.links.items():
            if link.variables:
                mass, com, tensor = np.split(value(link.variables), [1, 4])
                rows = values.rows(values.inertia_tensor(tensor))
                links[name] = replace(link, mass=mass[0], com=tuple(com), inertia=rows)
        joints = []
        for joint in self.layout.joints:
            if joint.variables:
                xyz, R, rpy = map(value, joint.variables)
                R = R @ values.placement(xyz, rpy, None).rotation
                joint = replace(joint, origin=Placement(values.triple(xyz, "xyz"), values.rows(R)))
            joints.append(joint)
        layout = replace(self.layout, joints=tuple(joints))
        return self._changed(parameters=parameters, links=links, layout=layout, _memory={})

    def frames(self, q: Matrix, qd: Matrix | None = None) -> dict[str | Ground, MovingFrame]:
        qd = np.zeros(self.dof) if qd is None else qd
        return self._remembered(self._link_frames, q, qd)

    def scene(self, q: Matrix, qd: Matrix | None = None) -> Scene:
        qd = np.zeros(self.dof) if qd is None else qd
        frames = partial(self.frames, q, qd)
        return Scene(self.model, self.scope, frames, q, qd, self.aux, self.parameters, self.time)

    def frame(self, target: str, q: Matrix, qd: Matrix | None = None) -> MovingFrame:
        frame: MovingFrame = self.scene(q, qd)[target]
        return frame

    def joint_slices(self) -> Iterator[tuple[Joint, slice, slice]]:
        """Each joint with coordinates of its own, and its parts of q and of qd."""
        for joint in self.layout.independent:
            drive = self.layout.drives[joint.child]
            yield (
                joint,
                slice(drive.position, drive.position + joint.position_count),
                slice(drive.velocity, drive.velocity + joint.velocity_count),
            )

    def integrate(self, q: Matrix, dq: Matrix) -> Matrix:
        result = np.array(q)
        for joint, position, velocity in self.joint_slices():
            result[position] = displaced(joint, result[position], dq[velocity])
        return result

    def difference(self, q0: Matrix, q1: Matrix) -> Matrix:
        result = np.zeros(self.dof)
        for joint, position, velocity in self.joint_slices():
            result[velocity] = displacement(joint, q0[position], q1[position])
        return result

    def forward_kinematics(self, q: Matrix, target: str) -> Matrix:
        return self.frame(target, q).matrix

    def forward_kinematics_all(self, q: Matrix) -> Matrix:
        return np.reshape(
            [self.forward_kinematics(q, name) for name in self.layout.links], (-1, 4, 4)
        )

    def forward_velocity_kinematics(self, q: Matrix, qd: Matrix, target: str) -> Matrix:
        return self.jacobian(q, target) @ qd

    def forward_acceleration_kinematics(
        self, q: Matrix, qd: Matrix, qdd: Matrix, target: str
    ) -> Matrix:
        frame = self.frame(target, q, qd)
        return frame.J @ qdd + frame.J_dot @ qd

    def jacobian(self, q: Matrix, target: str) -> Matrix:
        return self.frame(target, q).J

    def jacobian_derivative(self, q: Matrix, qd: Matrix, target: str) -> Matrix:
        return self.frame(target, q, qd).J_dot

    def mass_matrix(self, q: Matrix) -> Matrix:
        M = np.zeros((self.dof, self.dof))
        for m, I, c in self._centres(q):
            M += m * c.Jv.T @ c.Jv + c.Jw.T @ I @ c.Jw
        for joint, rates in self._joint_rates(q):
            if joint.armature:
                M += joint.armature * rates.T @ rates
        return M

    def coriolis_matrix(self, q: Matrix, qd: Matrix) -> Matrix:
        C = np.zeros((self.dof, self.dof))
        for m, I, c in self._centres(q, qd):
            gyroscopic = (skew(c.w) @ I - I @ skew(c.w) - skew(I @ c.w)) / 2
            C += m * c.Jv.T @ c.Jv_dot + c.Jw.T @ (I @ c.Jw_dot + gyroscopic @ c.Jw)
        return C

    def velocity_product_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        return self._inertial_forces(q, qd, np.zeros(self.dof), np.zeros(3))

    def gravity(self, q: Matrix, loads: Loads = ()) -> Matrix:
        rest = np.zeros(self.dof)
        return self._inertial_forces(q, rest, rest, self.g) - self.applied_forces(q, rest, loads)

    def passive_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        Q = sum((effect.Q for effect in actions(self.scene(q, qd))), np.zeros(self.dof))
        Q += sum(force for force, _ in joint_forces(self.scene(q, qd), self.links, self.g))
        for joint, rates in self._joint_rates(q) if self.model._options.friction else ():
            speed = rates @ qd
            Q -= rates.T @ (
                joint.damping * speed + joint.friction * np.tanh(speed / FRICTION_SPEED)
            )
        return Q

    def connector_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        return np.array([effect.on_first for effect in actions(self.scene(q, qd))])

    def inverse_dynamics(self, q: Matrix, qd: Matrix, qdd: Matrix, loads: Loads = ()) -> Matrix:
        needed = self._inertial_forces(q, qd, qdd, self.g)
        return needed - self.passive_forces(q, qd) - self.applied_forces(q, qd, loads)

    def forward_dynamics(self, q: Matrix, qd: Matrix, forces: Matrix, loads: Loads = ()) -> Matrix:
        bias = self.inverse_dynamics(q, qd, np.zeros(self.dof), loads)
        return np.linalg.solve(self.mass_matrix(q), forces - bias).astype(float)

    def control_terms(
        self, q: Matrix, qd: Matrix, target: str, loads: Loads = ()
    ) -> tuple[Matrix, ...]:
        bias = self.inverse_dynamics(q, qd, np.zeros(self.dof), loads)
        return (
            self.forward_kinematics(q, target),
            self.jacobian(q, target),
            self.mass_matrix(q),
            bias,
        )

    def whole_body_terms(
        self, q: Matrix, qd: Matrix, targets: Sequence[str], loads: Loads = ()
    ) -> dict[str, Matrix]:
        frames = [self.frame(name, q, qd) for name in targets]
        return {
            "mass_matrix": self.mass_matrix(q),
            "bias": self.inverse_dynamics(q, qd, np.zeros(self.dof), loads),
            "poses": np.array([frame.matrix for frame in frames]),
            "velocities": np.array([frame.J @ qd for frame in frames]),
            "jacobians": np.array([frame.J for frame in frames]),
            "drifts": np.array([frame.J_dot @ qd for frame in frames]),
            "center_of_mass": self.center_of_mass(q),
            "centroidal_momentum_matrix": self.centroidal_momentum_matrix(q),
            "centroidal_drift": self.centroidal_drift(q, qd),
        }

    def center_of_mass(self, q: Matrix) -> Matrix:
        return sum((m * c.p for m, _, c in self._centres(q)), np.zeros(3)) / self.mass

    def center_of_mass_jacobian(self, q: Matrix) -> Matrix:
        return self.centroidal_momentum_matrix(q)[3:] / self.mass

    def centroidal_momentum_matrix(self, q: Matrix) -> Matrix:
        centre, A = self.center_of_mass(q), np.zeros((6, self.dof))
        for m, I, c in self._centres(q):
            A += np.vstack([I @ c.Jw + m * skew(c.p - centre) @ c.Jv, m * c.Jv])
        return A

    def centroidal_drift(self, q: Matrix, qd: Matrix) -> Matrix:
        centre, rate = self.center_of_mass(q), np.zeros(6)
        for m, I, c in self._centres(q, qd):
            force, torque = m * c.Jv_dot @ qd, I @ c.Jw_dot @ qd + skew(c.w) @ I @ c.w
            rate += np.append(torque + skew(c.p - centre) @ force, force)
        return rate

    def kinetic_energy(self, q: Matrix, qd: Matrix) -> float:
        return float(qd @ self.mass_matrix(q) @ qd / 2)

    def potential_energy(self, q: Matrix) -> float:
        elastic = sum(effect.energy() for effect in actions(self.scene(q)))
        elastic += sum(energy for _, energy in joint_forces(self.scene(q), self.links, self.g))
        return float(elastic - sum(m * self.g @ c.p for m, _, c in self._centres(q)))

    @property
    def mass(self) -> float:
        return sum(link.mass for link in self.links.values())

    def mass_jacobian(self, q: Matrix, qd: Matrix, target: str) -> Matrix:
        link = self.links[getattr(self.model._assembly.markers.get(target), "body", target)]
        return link.mass * self.frames(q, qd)[link.name].carrying(link.com).Jv

    def records(self, loads: Loads) -> list[PermanentLoad]:
        """The model's loads and the call's, in one form."""
        given = (PermanentLoad(target, *rest) for target, _, *rest in (x._record() for x in loads))
        return [*self.model._assembly.of_type(PermanentLoad), *given]

    def applied_forces(self, q: Matrix, qd: Matrix, loads: Loads) -> Matrix:
        scene, Q = self.scene(q, qd), np.zeros(self.dof)
        for load in self.records(loads):
            at, force, torque = (
                scene[load.target],
                scene.value(load.force),
                scene.value(load.torque),
            )
            if load.kind == LoadKind.COORDINATE:
                Q += at.J[0] * force[0]
            elif load.kind == LoadKind.MASS:
                Q += self.mass_jacobian(q, qd, load.target).T @ force
            else:
                axes = {LoadKind.RESISTING: -at.R, LoadKind.BODY_FIXED: at.R}.get(
                    LoadKind(load.kind), np.eye(3)
                )
                Q += at.carrying(load.point).Jv.T @ axes @ force + at.Jw.T @ axes @ torque
        return Q

    def _inertial_forces(self, q: Matrix, qd: Matrix, qdd: Matrix, g: Matrix) -> Matrix:
        Q = np.zeros(self.dof)
        for m, I, c in self._centres(q, qd):
            force = m * (c.Jv @ qdd + c.Jv_dot @ qd - g)
            torque = I @ (c.Jw @ qdd + c.Jw_dot @ qd) + skew(c.w) @ I @ c.w
            Q += c.Jv.T @ force + c.Jw.T @ torque
        for joint, rates in self._joint_rates(q):
            Q += joint.armature * rates.T @ (rates @ qdd)
        return Q

    def _centres(
        self, q: Matrix, qd: Matrix | None = None
    ) -> list[tuple[float, Matrix, MovingFrame]]:
        """Each link's mass, its inertia in world axes, and a frame at its centre of mass."""
        return self._remembered(self._find_centres, q, np.zeros(self.dof) if qd is None else qd)

    def _find_centres(self, q: Matrix, qd: Matrix) -> list[tuple[float, Matrix, MovingFrame]]:
        frames, centres = self.frames(q, qd), []
        for name, link in self.links.items():
            centre = frames[name].carrying(link.com)
            centres.append((link.mass, centre.R @ np.array(link.inertia) @ centre.R.T, centre))
        return centres

    def _link_frames(self, q: Matrix, qd: Matrix) -> dict[str | Ground, MovingFrame]:
        return link_frames(self.layout, self.base, q, qd)

    def _remembered(self, method: Callable[[Matrix, Matrix], T], q: Matrix, qd: Matrix) -> T:
        """For what depends on the state, the base and the parameters alone."""
        key = method.__name__, q.tobytes(), qd.tobytes()
        result: T = self._memory.pop(key) if key in self._memory else method(q, qd)
        self._memory[key] = result
        if len(self._memory) > _MEMORY:
            del self._memory[next(iter(self._memory))]
        return result

    def _changed(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def _joint_rates(self, q: Matrix) -> Iterator[tuple[Joint, Matrix]]:
        return (
            (joint, joint_coordinates(self.layout, joint, q)[1]) for joint in self.layout.joints
        )
