"""The reference for markers' kernels, constrained motion and integrator steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kinegen.model.items.constraints import ConnectorCoordinate, JointRollingDisc
from kinegen.model.items.laws import StateEquation
from kinegen.model.items.markers import MarkerNodeODE1Coordinate
from kinegen.model.records import Matrix
from kinegen.reference import differences
from kinegen.reference.constraints import all_equations
from kinegen.reference.least_constraint import ScaledJacobian
from kinegen.reference.markers import CoordinateValues
from kinegen.reference.mechanics import Loads, Reference

#: From this scaled residual one more step of Newton's method reaches round-off.
_CLOSED = 5e-10


class MotionReference(Reference):
    def marker(self, target: str, q: Matrix, qd: Matrix) -> dict[str, Matrix]:
        """Every quantity that the marker could be asked for."""
        m = self.scene(q, qd)[target]
        if isinstance(m, CoordinateValues):
            return {"coordinates": m.c, "coordinate_rates": m.J @ qd, "coordinate_jacobian": m.J}
        if "mass" in self.model._assembly.provides(target):
            return {"mass_jacobian": self.mass_jacobian(q, qd, target)}
        return {
            "position": m.p,
            "velocity": m.v,
            "position_jacobian": m.Jv,
            "rotation": m.R,
            "angular_velocity": m.w,
            "angular_velocity_local": m.R.T @ m.w,
            "rotation_jacobian": m.Jw,
        }

    def coordinate_drifts(self, q: Matrix, qd: Matrix) -> Matrix:
        def rates(t: float) -> Matrix:
            scene = self.scene(self.integrate(q, t * qd))
            return np.hstack([scene[name].J @ qd for name in self.model._assembly.with_rates])

        return differences.rate(rates, qd)

    def position_rates(self, q: Matrix, qd: Matrix) -> Matrix:
        rates = self.scene(q, qd).of_joints(list(self.layout.independent)).J @ qd
        for joint, position, _ in self.joint_slices():
            if joint.has_quaternion:
                rates[position][-4:] *= np.linalg.norm(q[position][-4:])
        return rates

    def aux_rates(self, q: Matrix, qd: Matrix, loads: Loads = ()) -> Matrix:
        scene, assembly, rates = self.scene(q, qd), self.model._assembly, np.zeros(len(self.aux))
        records = self.load_records(loads) if len(rates) else []
        pushes = [(target, scene.value(force[0])) for target, _, _, force, _ in records]
        for item in assembly.of_type(StateEquation):
            pushes.append((str(item.marker), scene.evaluate(item.rate, scene.symbols(item.inputs))))
        for target, value in pushes:
            if isinstance(marker := assembly.markers.get(target), MarkerNodeODE1Coordinate):
                rates[self.scope.aux_range(marker.node)[marker.coordinate]] += value
        return rates

    def equations(self, q: Matrix, ahead: float = 0.0) -> list[Matrix]:
        """Each field of `ConstraintRow`, for all rows."""
        scene = replace(self.scene(q), ahead=ahead)
        rows = [row for constraint in all_equations(scene, self.constraints) for row in constraint]
        empty = np.zeros(0), np.zeros((0, self.dof)), np.zeros((0, 6)), np.zeros(0)
        return [np.array(field) for field in zip(*rows, strict=True)] or list(empty)

    def constraint_equations(self, q: Matrix, qd: Matrix) -> tuple[Matrix, ...]:
        g, G, directions, speed = self.equations(q)
        return g, self._gradient(q), G @ qd - speed, G, self.bias(q, qd), directions

    def rows(self, G: Matrix) -> ScaledJacobian:
        return ScaledJacobian(G, self.redundancy)

    def forward_dynamics(self, q: Matrix, qd: Matrix, forces: Matrix, loads: Loads = ()) -> Matrix:
        if not self.redundancy.equation_scales:
            return super().forward_dynamics(q, qd, forces, loads)
        return self._constrained(q, qd, forces, loads)[0]

    def constraint_forces(
        self, q: Matrix, qd: Matrix, forces: Matrix, loads: Loads = ()
    ) -> tuple[Matrix, Matrix]:
        multipliers, directions = self._constrained(q, qd, forces, loads)[1], self.equations(q)[2]
        ends = np.cumsum([len(rows) for rows in all_equations(self.scene(q), self.constraints)])[
            :-1
        ]
        parts = np.split(-directions * multipliers[:, None], ends)
        return multipliers, np.array([part.sum(axis=0) for part in parts])

    def project_state(self, q: Matrix, qd: Matrix) -> tuple[Matrix, Matrix]:
        g, G, _, speed = self.equations(q)
        if not len(g):
            return q, qd
        M, no_efforts = self.mass_matrix(q), np.zeros(self.dof)
        for _ in range(12):
            rows = self.rows(self._gradient(q) if self.has_inexact_rows else G)
            q, error = self.integrate(q, -rows.solve(M, no_efforts, g)[0]), rows.misses(g)[0]
            g, G, _, speed = self.equations(q)
            if error < _CLOSED:
                break
        return q, qd - self.rows(G).solve(M, no_efforts, G @ qd - speed)[0]

    def step(
        self,
        method: str,
        q: Matrix,
        qd: Matrix,
        forces: Matrix,
        dt: Matrix,
        loads: Loads = (),
        dynamics: Callable[..., Matrix] | None = None,
        aux_rates: Callable[..., Matrix] | None = None,
    ) -> tuple[Matrix, Matrix, Matrix]:
        """The next q, qd and first-order states. The two functions stand in for the methods."""
        y, cuts = np.concatenate([q, qd, self.aux]), [len(q), len(q) + self.dof]

        def f(fraction: float, y: Matrix) -> Matrix:
            q, qd, aux = np.split(y, cuts)
            now = self.with_time(self.time + fraction * dt.item()).with_aux(aux)
            qdd = (dynamics or type(self).forward_dynamics)(now, q, qd, forces, loads)
            rates = (aux_rates or type(self).aux_rates)(now, q, qd, loads)
            return np.concatenate([now.position_rates(q, qd), qdd, rates])

        k1 = f(0, y)
        if method == "rk4":
            k2 = f(1 / 2, y + dt / 2 * k1)
            k3 = f(1 / 2, y + dt / 2 * k2)
            q, qd, aux = np.split(y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + f(1, y + dt * k3)), cuts)
            q = self.integrate(q, np.zeros(self.dof))  # Normalises the quaternions.
        else:  # Semi-implicit Euler.
            _, qd, aux = np.split(y + dt * k1, cuts)
            q = self.integrate(q, dt * qd)
        return *self.with_time(self.time + dt.item()).project_state(q, qd), aux

    @property
    def has_inexact_rows(self) -> bool:
        """Whether G may differ from the gradient of g, which takes far longer to find."""
        items = self.model._assembly.items.values()
        return any(isinstance(item, ConnectorCoordinate | JointRollingDisc) for item in items)

    def _gradient(self, q: Matrix) -> Matrix:
        return differences.jacobian(lambda dq: self.equations(self.integrate(q, dq))[0], self.dof)

    def bias(self, q: Matrix, qd: Matrix) -> Matrix:
        """d/dt (G qd - speed) at zero acceleration."""

        def slip(t: float) -> Matrix:
            _, G, _, speed = self.equations(self.integrate(q, t * qd), ahead=t)
            return np.asarray(G @ qd - speed)

        return differences.rate(slip, qd)

    def _constrained(
        self, q: Matrix, qd: Matrix, forces: Matrix, loads: Loads
    ) -> tuple[Matrix, Matrix]:
        net = forces - self.bias_forces(q, qd, loads)
        rows = self.rows(self.equations(q)[1])
        return rows.solve(self.mass_matrix(q), net, -self.bias(q, qd))
