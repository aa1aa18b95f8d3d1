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
from kinegen.model.items.constraints import Constraint
from kinegen.model.items.scales import redundancy
from kinegen.model.records import ZERO, Ground, Joint, Matrix, Placement
from kinegen.model.soft.inverse_inertias import InverseInertias, vary
from kinegen.model.soft.step_damping import StepDamping
from kinegen.reference.connectors import Effect, actions, joint_forces
from kinegen.reference.fluid import flows
from kinegen.reference.frames import MassPoints, MovingFrame
from kinegen.reference.kinematics import displaced, displacement, joint_coordinates, link_frames
from kinegen.reference.markers import Scene
from kinegen.reference.rotation import skew
from kinegen.reference.variable_shapes import with_shapes_evaluated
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
        self.mocap = np.array([*self.layout.mocap.values()]).ravel()
        self.time, self.soft = 0.0, model._scene()
        self._soft_at_defaults = self.soft
        self.damping = StepDamping(self.layout, model._assembly, model._options, self.soft)
        self.constraints = model._assembly.constraints(self.scope)
        self.redundancy = redundancy(model._assembly, self.scope, model._options.rounding)
        #: Each joint, with the matrix that takes qd to its velocity.
        self._joints = [
            (joint, joint_coordinates(self.layout, joint, np.array(self.layout.neutral))[1])
            for joint in self.layout.joints
        ]
        armatures = (joint.armature * J.T @ J for joint, J in self._joints)
        self._armature = sum(armatures, np.zeros((self.dof, self.dof)))
        self._memory: dict[tuple[Any, ...], Any] = {}
        self._tool: tuple[Matrix, Matrix] | None = None

    @property
    def stepped(self) -> Self:
        """With only the constraints that a step holds exactly, and so without MJCF's equalities."""
        assembly = self.model._assembly
        if len(hard := assembly.of_type(Constraint)) == len(self.constraints):
            return self
        rows = sum(item.row_count(assembly.sizes(item, self.scope)) for item in hard)
        scales = replace(self.redundancy, equation_scales=self.redundancy.equation_scales[:rows])
        return self._changed(constraints=hard, redundancy=scales)

    def with_gravity(self, g: Matrix) -> Self:
        return self._changed(g=g)

    def with_aux(self, aux: Matrix) -> Self:
        return self._changed(aux=aux)

    def with_time(self, time: float) -> Self:
        return self._changed(time=time)

    def with_tool(self, xyz: Matrix, R: Matrix) -> Self:
        """With this frame, which is fixed in the target, in place of any target."""
        return self._changed(_tool=(xyz, R))

    def with_added_inertia(self, diagonal: Matrix) -> Self:
        return self._changed(_armature=self._armature + np.diag(diagonal))

    def with_base(self, pose: Matrix) -> Self:
        return self._changed(base=pose, _memory={})

    def with_mocap(self, poses: Matrix) -> Self:
        return self._changed(mocap=poses).with_parameters(np.array([*self.parameters.values()]))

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
        joints, poses = [], dict(zip(self.layout.mocap, self.mocap.reshape(-1, 7), strict=True))
        for joint in self.scope.layout.joints:
            if joint.has_variable_origin:
                own = joint.origin
                xyz, R, rpy = map(value, joint.variables or (own.xyz, own.rotation, ZERO))
                if (pose := poses.get(joint.child)) is not None:
                    xyz = pose[:3] + xyz - own.xyz
                    R = np.array(values.placement(xyz, None, pose[3:]).rotation)
                R = R @ values.placement(xyz, rpy, None).rotation
                joint = replace(joint, origin=Placement(values.triple(xyz, "xyz"), values.rows(R)))
            joints.append(joint)
        layout, soft = replace(self.layout, joints=tuple(joints)), self._soft_at_defaults
        if soft and vary(layout, soft):
            written = replace(layout, links=links)
            soft = InverseInertias(self.model._assembly, self.scope, written).filled(soft)
        soft = soft and with_shapes_evaluated(soft, value)
        changes = {"parameters": parameters, "links": links, "layout": layout, "soft": soft}
        return self._changed(**changes, _memory={})

    def frames(self, q: Matrix, qd: Matrix | None = None) -> dict[str | Ground, MovingFrame]:
        return self._remembered(self._link_frames, q, qd)

    def scene(self, q: Matrix, qd: Matrix | None = None) -> Scene:
        qd = np.zeros(self.dof) if qd is None else qd
        frames = partial(self.frames, q, qd)
        return Scene(self.model, self.scope, frames, q, qd, self.aux, self.parameters, self.time)

    def frame(self, target: str, q: Matrix, qd: Matrix | None = None) -> MovingFrame:
        frame: MovingFrame = self.scene(q, qd)[target]
        return frame.carrying(*self._tool) if self._tool else frame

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
        return self.forward_kinematics_list(q, list(self.layout.links))

    def forward_kinematics_list(self, q: Matrix, targets: Sequence[str]) -> Matrix:
        return np.reshape([self.forward_kinematics(q, name) for name in targets], (-1, 4, 4))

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

    def mass_matrix(self, q: Matrix, qd: Matrix | None = None) -> Matrix:
        """It does not depend on qd. Giving it reuses the frames of that state."""
        M = self._armature + sum(c.project(c.J) for c in self._mass_points(q, qd))
        return sum((f.Jw.T @ I @ f.Jw for I, f in self._inertias(q, qd)), M)

    def coriolis_matrix(self, q: Matrix, qd: Matrix) -> Matrix:
        C = np.sum([c.project(c.J_dot) for c in self._mass_points(q, qd)], axis=0)
        for I, f in self._inertias(q, qd):
            gyroscopic = (skew(f.w) @ I - I @ skew(f.w) - skew(I @ f.w)) / 2
            C += f.Jw.T @ (I @ f.Jw_dot + gyroscopic @ f.Jw)
        return np.asarray(C)

    def velocity_product_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        return self._inertial_forces(q, qd, np.zeros(self.dof), np.zeros(3))

    def gravity(self, q: Matrix, loads: Loads = ()) -> Matrix:
        rest = np.zeros(self.dof)
        return self._inertial_forces(q, rest, rest, self.g) - self.applied_forces(q, rest, loads)

    def passive_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        Q = sum((effect.Q for effect in self._effects(q, qd)), np.zeros(self.dof))
        Q = sum((flow.efforts for flow in flows(self.scene(q, qd), self.links)), Q)
        return Q + self.joint_friction(qd) if self.model._options.friction else Q

    def joint_friction(self, qd: Matrix) -> Matrix:
        Q = np.zeros(self.dof)
        for joint, J in self._joints:
            speed = J @ qd
            Q -= J.T @ (joint.damping * speed + joint.friction * np.tanh(speed / FRICTION_SPEED))
        return Q

    def connector_forces(self, q: Matrix, qd: Matrix) -> Matrix:
        return np.array([effect.on_first for effect in actions(self.scene(q, qd))])

    def inverse_dynamics(self, q: Matrix, qd: Matrix, qdd: Matrix, loads: Loads = ()) -> Matrix:
        needed = self._inertial_forces(q, qd, qdd, self.g)
        return needed - self.passive_forces(q, qd) - self.applied_forces(q, qd, loads)

    def bias_forces(self, q: Matrix, qd: Matrix, loads: Loads = ()) -> Matrix:
        return self.inverse_dynamics(q, qd, np.zeros(self.dof), loads)

    def forward_dynamics(self, q: Matrix, qd: Matrix, forces: Matrix, loads: Loads = ()) -> Matrix:
        net = forces - self.bias_forces(q, qd, loads)
        return np.linalg.solve(self.mass_matrix(q, qd), net).astype(float)

    def control_terms(
        self, q: Matrix, qd: Matrix, target: str, loads: Loads = ()
    ) -> tuple[Matrix, ...]:
        frame = self.frame(target, q)
        return frame.matrix, frame.J, self.mass_matrix(q), self.bias_forces(q, qd, loads)

    def whole_body_terms(
        self, q: Matrix, qd: Matrix, targets: Sequence[str], loads: Loads = ()
    ) -> dict[str, Matrix]:
        frames = [self.frame(name, q, qd) for name in targets]
        return {
            "mass_matrix": self.mass_matrix(q),
            "bias": self.bias_forces(q, qd, loads),
            "poses": np.array([frame.matrix for frame in frames]),
            "velocities": np.array([frame.J @ qd for frame in frames]),
            "jacobians": np.array([frame.J for frame in frames]),
            "drifts": np.array([frame.J_dot @ qd for frame in frames]),
            "center_of_mass": self.center_of_mass(q),
            "centroidal_momentum_matrix": self.centroidal_momentum_matrix(q),
            "centroidal_drift": self.centroidal_drift(q, qd),
        }

    def center_of_mass(self, q: Matrix) -> Matrix:
        return self._first_moment(q) / self.mass

    def center_of_mass_jacobian(self, q: Matrix) -> Matrix:
        return self.centroidal_momentum_matrix(q)[3:] / self.mass

    def centroidal_momentum_matrix(self, q: Matrix) -> Matrix:
        centre = self.center_of_mass(q)
        A = np.sum([c.momentum(c.J, centre) for c in self._mass_points(q)], axis=0)
        A[:3] += sum(I @ f.Jw for I, f in self._inertias(q))
        return np.asarray(A)

    def centroidal_drift(self, q: Matrix, qd: Matrix) -> Matrix:
        centre = self.center_of_mass(q)
        rate = np.sum([c.momentum(c.J_dot, centre) @ qd for c in self._mass_points(q, qd)], axis=0)
        rate[:3] += sum(I @ f.Jw_dot @ qd + skew(f.w) @ I @ f.w for I, f in self._inertias(q, qd))
        return np.asarray(rate)

    def kinetic_energy(self, q: Matrix, qd: Matrix) -> float:
        return float(qd @ self.mass_matrix(q) @ qd / 2)

    def potential_energy(self, q: Matrix) -> float:
        elastic = sum(effect.energy() for effect in self._effects(q))
        return float(elastic - self.g @ self._first_moment(q))

    @property
    def mass(self) -> float:
        return sum(link.mass for link in self.links.values())

    def mass_jacobian(self, q: Matrix, qd: Matrix, target: str) -> Matrix:
        link = self.links[getattr(self.model._assembly.markers.get(target), "body", target)]
        return link.mass * self.frames(q, qd)[link.name].carrying(link.com).Jv

    def load_records(self, loads: Loads) -> list[tuple[Any, ...]]:
        """The target, kind, torque, force and point of the model's loads and of the call's."""
        own = self.model._assembly.of_type(PermanentLoad)
        given = [(target, *rest) for target, _, *rest in (load._record() for load in loads)]
        return [(x.target, x.kind, x.torque, x.force, x.point) for x in own] + given

    def applied_forces(self, q: Matrix, qd: Matrix, loads: Loads) -> Matrix:
        scene, Q = self.scene(q, qd), np.zeros(self.dof)
        for target, kind, *vectors, point in self.load_records(loads):
            at, (torque, force) = scene[target], map(scene.value, vectors)
            if kind == LoadKind.COORDINATE:
                Q += at.J[0] * force[0]
            elif kind == LoadKind.MASS:
                Q += force @ self.mass_jacobian(q, qd, target)
            else:
                if sign := {LoadKind.BODY_FIXED: 1, LoadKind.RESISTING: -1}.get(kind):
                    torque, force = sign * at.R @ torque, sign * at.R @ force
                Q += force @ at.Jv + (torque + skew(at.R @ point) @ force) @ at.Jw
        return Q

    def _effects(self, q: Matrix, qd: Matrix | None = None) -> list[Effect]:
        scene = self.scene(q, qd)
        return [*actions(scene), *joint_forces(scene, self.links, self.g)]

    def _inertial_forces(self, q: Matrix, qd: Matrix, qdd: Matrix, g: Matrix) -> Matrix:
        Q = self._armature @ qdd
        for c in self._mass_points(q, qd):
            Q += c.project(c.J @ qdd + c.J_dot @ qd - g)
        for I, f in self._inertias(q, qd):
            Q += f.Jw.T @ (I @ (f.Jw @ qdd + f.Jw_dot @ qd) + skew(f.w) @ I @ f.w)
        return Q

    def _first_moment(self, q: Matrix) -> Matrix:
        return sum((c.weighed(c.p).sum(axis=0) for c in self._mass_points(q)), np.zeros(3))

    def _inertias(self, q: Matrix, qd: Matrix | None = None) -> list[tuple[Matrix, MovingFrame]]:
        """Each link's inertia about its centre of mass, in world axes, and its frame."""
        frames = self.frames(q, qd)
        pairs = ((link.inertia, frames[name]) for name, link in self.links.items())
        return [(f.R @ I @ f.R.T, f) for I, f in pairs]

    def _mass_points(self, q: Matrix, qd: Matrix | None = None) -> list[MassPoints]:
        return [self._remembered(self._link_centres, q, qd)]

    def _link_centres(self, q: Matrix, qd: Matrix) -> MassPoints:
        frames, n = self.frames(q, qd), len(self.links)
        centres = [frames[name].carrying(link.com) for name, link in self.links.items()]
        return MassPoints(
            np.diag([link.mass for link in self.links.values()]),
            np.reshape([c.p for c in centres], (n, 3)),
            np.reshape([c.Jv for c in centres], (n, 3, self.dof)),
            np.reshape([c.Jv_dot for c in centres], (n, 3, self.dof)),
        )

    def _link_frames(self, q: Matrix, qd: Matrix) -> dict[str | Ground, MovingFrame]:
        return link_frames(self.layout, self.base, q, qd)

    def _remembered(self, method: Callable[..., T], q: Matrix, qd: Matrix | None) -> T:
        """An LRU cache, for what depends on the state, the base and the parameters alone."""
        qd = np.zeros(self.dof) if qd is None else qd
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
