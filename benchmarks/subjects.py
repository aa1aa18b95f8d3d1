"""The robots that are timed, each at one random state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import kinegen as kg
from kinegen_runtime.mechanism import calls
from support.legged import G1_FEET, GO2_FEET
from support.peers import G1, GO2, XARM7, Pinocchio, assert_close


@dataclass
class Subject:
    name: str
    path: Path
    floating: bool
    tip: str
    feet: Sequence[str] = ()
    #: How each foot is held: "point" or "surface".
    contact: str = ""

    @cached_property
    def model(self) -> kg.Model:
        """Without joint friction, which the peers' models lack too."""
        return kg.Model.from_urdf(self.path, floating_base=self.floating, friction=False)

    @cached_property
    def robot(self) -> kg.Robot:
        return kg.build(self.model)

    @cached_property
    def in_float32(self) -> kg.Robot:
        return kg.build(self.model, float32=True)

    @cached_property
    def with_derivatives(self) -> kg.Robot:
        """It has the feet as rigid contacts too, which the other methods ignore."""
        model = kg.Model.from_urdf(self.path, floating_base=self.floating, friction=False)
        for foot in self.feet:
            model.add(kg.RigidContact(foot, self.contact))
        return kg.build(model)

    @property
    def key(self) -> str:
        """It changes with the model and with the compiler."""
        return calls.library(self.robot).source.identity

    @cached_property
    def state(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """q, qd, and a vector that serves as accelerations or efforts."""
        rng = np.random.default_rng(0)
        qd, x = rng.normal(size=(2, self.robot.generalized_count))
        return self.robot.random_configuration(rng), qd, x

    @cached_property
    def pinocchio(self) -> Pinocchio:
        return Pinocchio(self.path, self.robot, *self.state[:2])

    def compare_derivatives(self, ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> None:
        """By the joints' positions or velocities. The base's mean something else to Pinocchio."""
        T, joints = self.pinocchio.T, slice(6 * self.floating, None)
        for found, expected in zip(ours, theirs, strict=True):
            assert_close(found[:, joints], (T.T @ expected @ T)[:, joints], 1e-8)


SUBJECTS = [
    Subject("xArm7", XARM7, False, "link_eef"),
    Subject("Go2", GO2, True, "FL_foot", GO2_FEET, "point"),
    Subject("G1", G1, True, "left_rubber_hand", G1_FEET, "surface"),
]
