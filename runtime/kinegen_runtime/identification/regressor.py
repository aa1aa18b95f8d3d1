"""The columns of a regressor, and the robot's own units, in which they can be compared."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import suggestion
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import INERTIAL, Mechanics
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.settings import FRICTION_SPEED

#: The power of length in the unit of each of a link's ten parameters.
_LENGTH_POWERS = np.array([0, 1, 1, 1, 2, 2, 2, 2, 2, 2])
#: How many random states stand for every motion.
_STATES = 100


class Regressor:
    """Its columns are the links' inertias, then what is asked for of the one-axis joints."""

    def __init__(self, robot: Mechanics, friction: bool, armature: bool, offsets: bool) -> None:
        self.robot = robot
        asked = {"damping": friction, "friction": friction, "armature": armature, "offset": offsets}
        joints = [joint for joint in calls.manifest(robot).joints if joint.velocity_count == 1]
        self._extras = [(kind, joint) for kind in asked if asked[kind] for joint in joints]

    @property
    def names(self) -> list[str]:
        extras = (f"{joint.name}.{kind}" for kind, joint in self._extras)
        return [*self.robot.inertial_parameter_names, *extras]

    @property
    def values(self) -> Array:
        """The model's. An offset belongs to a sensor, and so a model has none."""
        extras = (0.0 if kind == "offset" else getattr(j, kind) for kind, j in self._extras)
        return np.array([*self.robot.inertial_parameters, *extras])

    def matrix(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> Array:
        Y = calls.call(self.robot, "regressor", q, qd, qdd)
        qd, qdd = calls.tangents(self.robot, "qd", qd), calls.tangents(self.robot, "qdd", qdd)
        factors = {
            "damping": qd,
            "friction": np.tanh(qd / FRICTION_SPEED),
            "armature": qdd,
            "offset": np.ones_like(qd),
        }
        extra = np.zeros((*Y.shape[:-1], len(self._extras)))
        for column, (kind, joint) in enumerate(self._extras):
            k = self.robot.velocity_slice(joint.name).start
            extra[..., k, column] = factors[kind][..., k]
        return np.concatenate([Y, extra], axis=-1)

    def columns_of(self, links: Iterable[str] | None) -> list[int]:
        """Those of some links, or of all, and those of the joints."""
        moving = calls.manifest(self.robot).moving_links
        chosen = moving if links is None else [links] if isinstance(links, str) else list(links)
        for link in chosen:
            if link not in moving:
                raise ValueError(
                    f'"{link}" is not the child of a moving joint; a fixed link counts with the '
                    f"one that carries it.{suggestion(link, moving)}"
                )
        owners = [link for link in moving for _ in INERTIAL]
        inertial = [column for column, link in enumerate(owners) if link in chosen]
        return [*inertial, *range(len(owners), len(owners) + len(self._extras))]

    @cached_property
    def scales(self) -> Array:
        """A radian or the robot's length, by coordinate. An effort times it is an energy."""
        scales = np.ones(self.robot.generalized_count)
        for joint in calls.manifest(self.robot).joints:
            scales[self.robot.velocity_slice(joint.name)][joint.slides] = self._length
        return scales

    def in_random_states(self) -> tuple[Array, Array]:
        """The matrix in random states without units, and what each column was divided by.

        Gravity and inertia are of one size in these states, and a parameter that acts as directly
        as it can has entries of about one.
        """
        robot, length = self.robot, self._length
        gravity = float(np.linalg.norm(calls.settings(robot).part("gravity")))
        acceleration = gravity / length or 1.0
        dq, qd, qdd = self.scales * np.random.default_rng(0).normal(
            size=(3, _STATES, robot.generalized_count)
        )
        # The rates of the joints along a chain add up.
        share = 1 / np.sqrt(max(map(len, self._carriers.values()), default=0) + 1)
        q = robot.integrate(robot.neutral(), dq)
        Y = self.matrix(q, qd * share * np.sqrt(acceleration), qdd * share * acceleration)
        Y *= self.scales[:, None]
        inertial = np.tile(acceleration * length ** (2.0 - _LENGTH_POWERS), len(self._carriers))
        extras = np.sqrt(np.sum(Y[..., len(inertial) :] ** 2, axis=(0, 1)) / _STATES)
        units = np.concatenate([inertial, extras])
        return Y / units, units

    @cached_property
    def _carriers(self) -> dict[str, list[str]]:
        """For each moving link the moving links that carry it, from the nearest."""
        manifest = calls.manifest(self.robot)
        parents = {link.name: link.parent for link in manifest.targets[: manifest.link_count]}
        carriers: dict[str, list[str]] = {link: [] for link in manifest.moving_links}
        for link, chain in carriers.items():
            ancestor = parents[link]
            while ancestor is not None:
                if ancestor in carriers:
                    chain.append(ancestor)
                ancestor = parents.get(ancestor)
        return carriers

    @cached_property
    def _length(self) -> float:
        """The longest distance between successive joints, or if tiny the radius of gyration."""
        robot, q = self.robot, self.robot.neutral()
        origins = {link: robot.forward_kinematics(q, link).matrix[:3, 3] for link in self._carriers}
        spans = [
            float(np.linalg.norm(origins[link] - origins[chain[0]]))
            for link, chain in self._carriers.items()
            if chain
        ]
        total = dict(zip(INERTIAL, robot.inertial_parameters.reshape(-1, 10).sum(0), strict=True))
        second_moment = max(0.0, total["Ixx"] + total["Iyy"] + total["Izz"]) / 2
        radius = float(np.sqrt(second_moment / total["m"])) if total["m"] > 0 else 0.0
        longest = max(spans, default=0.0)
        return longest if longest > radius / 10 else radius or 1.0
