"""The reference for the features: derivatives by differences, and the regressor by linearity."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kinegen.model.records import Ground, Matrix
from kinegen.reference import differences
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.rotation import skew

#: The rows and columns of Ixx, Ixy, Iyy, Ixz, Iyz, Izz.
_TENSOR = ([0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2])


class FeatureReference(FlexibleReference):
    def directional(
        self, kernel: str, arguments: dict[str, Any], direction: list[Matrix]
    ) -> Matrix:
        """What the matrices of a derivative kernel should give along one direction, summed.

        One direction costs a few evaluations, and all of them would cost that many times G.
        """
        if "parameter" in kernel:
            return self._by_parameters(
                kernel.removesuffix("_parameter_derivatives"), arguments, *direction
            )
        if kernel.startswith("step"):
            return self._of_step(kernel.replace("_derivatives", ""), arguments, *direction)
        functions: dict[str, Callable[..., Matrix]] = {
            "inverse_dynamics_derivatives": self.inverse_dynamics,
            "forward_dynamics_derivatives": self.forward_dynamics,
            "forward_velocity_derivatives": self.forward_velocity_kinematics,
        }
        function = functions.get(kernel, self._coordinate_rates)
        return differences.slope(lambda h: function(**self._moved(arguments, direction, h)))

    def regressor(self, q: Matrix, qd: Matrix, qdd: Matrix) -> Matrix:
        blocks = [np.zeros((self.G, 0))]
        for name in self.layout.moving_links:
            at = self.frames(q, qd)[name]
            w, alpha = at.R.T @ at.w, at.R.T @ (at.Jw @ qdd + at.Jw_dot @ qd)
            a = at.R.T @ (at.Jv @ qdd + at.Jv_dot @ qd - self.g)
            tensors = np.zeros((6, 3, 3))
            tensors[range(6), *_TENSOR] = tensors[range(6), *_TENSOR[::-1]] = 1
            force = np.column_stack([a, skew(alpha) + skew(w) @ skew(w), np.zeros((3, 6))])
            torque = np.column_stack(
                [0 * a, -skew(a), *(I @ alpha + skew(w) @ I @ w for I in tensors)]
            )
            blocks.append(at.Jv.T @ at.R @ force + at.Jw.T @ at.R @ torque)
        return np.hstack(blocks)

    def inertial_parameters(self) -> Matrix:
        frames = self.frames(np.array(self.layout.neutral))
        sums = {name: np.zeros(10) for name in self.layout.moving_links}
        carrier: dict[str | Ground, str | None] = {}
        for joint in self.layout.joints:
            name = joint.child
            carrier[name] = name if name in sums else carrier.get(joint.parent)
            if (owner := carrier[name]) is not None:
                link, T = (
                    self.links[name],
                    np.linalg.solve(frames[owner].matrix, frames[name].matrix),
                )
                R, c = T[:3, :3], T[:3] @ (*link.com, 1)
                I = R @ np.array(link.inertia) @ R.T - link.mass * skew(c) @ skew(c)
                sums[owner] += [link.mass, *link.mass * c, *I[_TENSOR]]
        return np.ravel(list(sums.values()))

    def _coordinate_rates(self, target: str, q: Matrix, qd: Matrix) -> Matrix:
        return self.marker(target, q, qd)["coordinate_rates"]

    def _moved(
        self, arguments: dict[str, Any], direction: list[Matrix], h: float
    ) -> dict[str, Any]:
        names = [name for name in ("qd", "qdd", "forces") if name in arguments]
        steps = zip(names, direction[1:], strict=True)
        moved = {name: arguments[name] + h * step for name, step in steps}
        return arguments | moved | {"q": self.integrate(arguments["q"], h * direction[0])}

    def _of_step(self, name: str, arguments: dict[str, Any], dx: Matrix, du: Matrix) -> Matrix:
        step, aux = getattr(self, name), self.aux
        q_next, (dq, dqd, daux) = step(**arguments)[0], np.split(dx, [self.G, 2 * self.G])

        def state(h: float) -> Matrix:
            self.aux = aux + h * daux
            q, *rest = step(**self._moved(arguments, [dq, dqd, du], h))
            self.aux = aux
            return np.concatenate([self.difference(q_next, q), *rest])

        return differences.slope(state)

    def _by_parameters(self, name: str, arguments: dict[str, Any], direction: Matrix) -> Matrix:
        values = np.array(list(self.parameters.values()))

        def result(h: float) -> Any:
            self.set_parameters(values + h * direction)
            value = getattr(self, name)(**arguments)
            self.set_parameters(values)
            return value

        rate = differences.slope(result)
        if name != "forward_kinematics":
            return rate
        spin = rate[:3, :3] @ result(0)[:3, :3].T
        return np.array([spin[2, 1], spin[0, 2], spin[1, 0], *rate[:3, 3]])
