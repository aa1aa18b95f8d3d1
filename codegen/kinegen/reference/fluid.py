"""The forces of a fluid on inertia boxes and on ellipsoids, and their slopes by the velocities."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Link, Matrix
from kinegen.model.soft.fluid import Ellipsoid, Fluid, fluid_of
from kinegen.reference.markers import Scene

#: The step of a complex-step derivative, which has no cancellation.
_IMAGINARY_STEP = 1e-40


class Flow(NamedTuple):
    """Past one solid. The twist J qd - wind and the wrench are in the solid's axes."""

    link: str
    J: Matrix
    twist: Matrix
    wrench: Callable[[Matrix], Matrix]

    @property
    def efforts(self) -> Matrix:
        return self.wrench(self.twist) @ self.J

    @property
    def damping(self) -> Matrix:
        """-∂efforts/∂qd."""
        nudged = [self.wrench(self.twist + 1j * _IMAGINARY_STEP * unit) for unit in np.eye(6)]
        return -self.J.T @ (np.imag(nudged).T / _IMAGINARY_STEP) @ self.J


def flows(scene: Scene, links: Mapping[str, Link]) -> Iterator[Flow]:
    if not (fluid := fluid_of(scene.model._assembly)):
        return
    for solid in fluid.solids(scene.scope.layout):
        link = links[solid.link]
        if isinstance(solid, Ellipsoid):
            frame = scene.fixed_in(solid.link, solid.placement)
            wrench = partial(_on_ellipsoid, fluid, solid)
        else:
            frame = scene.links[solid.link].carrying(link.com, solid.axes)
            moments = np.diag(np.transpose(solid.axes) @ link.inertia @ solid.axes)
            squares = 1.5 * (moments.sum() - 2 * moments) / link.mass if link.mass else np.zeros(3)
            wrench = partial(_on_box, fluid, np.sqrt(np.maximum(squares, 0)))
        J = np.kron(np.eye(2), frame.R.T) @ frame.J
        twist = J @ scene.qd - np.append(np.zeros(3), frame.R.T @ np.array(fluid.wind))
        yield Flow(solid.link, J, twist, wrench)


def _viscous(fluid: Fluid, radii: Matrix, twist: Matrix) -> Matrix:
    diameter = 2 * float(radii.mean())
    sizes: Matrix = np.repeat([diameter**3, 3 * diameter], 3)
    return -np.pi * fluid.viscosity * sizes * twist


def _on_box(fluid: Fluid, radii: Matrix, twist: Matrix) -> Matrix:
    x, y, z = (np.roll(2 * radii, -n) for n in range(3))
    sizes = np.append(x * (y**4 + z**4) / 64, y * z / 2)
    return _viscous(fluid, radii, twist) - fluid.density * sizes * np.sign(twist.real) * twist**2


def _on_ellipsoid(fluid: Fluid, solid: Ellipsoid, twist: Matrix) -> Matrix:
    (w, v), C = np.split(twist, 2), solid.coefficients
    x, y, z = (np.roll(solid.radii, -n) for n in range(3))
    _, middle, longest = sorted(solid.radii)
    momentum = solid.added_mass * v
    torque = np.cross(momentum, v) + np.cross(solid.added_inertia * w, w)
    force = np.cross(momentum, w) + C.magnus_lift * 4 / 3 * np.pi * x.prod() * np.cross(w, v)
    moments = 8 / 15 * np.pi * x * np.maximum(y, z) ** 4
    greatest = 8 / 15 * np.pi * middle * longest**4
    torque -= _norm((C.angular_drag * moments + C.slender_drag * (greatest - moments)) * w) * w
    if speed := _norm(v):
        heading = v / speed
        normal = (y * z) ** 2 * heading
        area = np.pi * _norm(normal) / np.sqrt(normal @ heading)
        normal = normal / _norm(normal)
        drag = C.blunt_drag * area + C.slender_drag * (np.pi * longest * middle - area)
        lift = C.kutta_lift * area * (normal @ heading) * np.cross(np.cross(normal, v), v)
        force += lift - drag * speed * v
    return _viscous(fluid, x, twist) + fluid.density * np.append(torque, force)


def _norm(x: Matrix) -> Matrix | float:
    """It is analytic, as a complex step needs, and constant at zero."""
    return np.sqrt(x @ x) if x.real @ x.real else 0.0
