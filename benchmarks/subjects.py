"""The robots that are timed, each at one random state."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import kinegen as kg
from support.peers import G1, GO2, XARM7, Pinocchio


@dataclass
class Subject:
    name: str
    path: Path
    floating: bool
    tip: str

    @cached_property
    def model(self) -> kg.Model:
        return kg.Model.from_urdf(self.path, floating_base=self.floating)

    @cached_property
    def robot(self) -> kg.Robot:
        return kg.build(self.model)

    @property
    def package(self) -> Path:
        """The folder of the compiled robot, which a pickle records."""
        return Path(self.robot.__reduce__()[1][0])

    @cached_property
    def state(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """q, qd, and a vector that serves as accelerations or efforts."""
        rng = np.random.default_rng(0)
        qd, x = rng.normal(size=(2, self.robot.generalized_count))
        return self.robot.random_configuration(rng), qd, x

    @cached_property
    def pinocchio(self) -> Pinocchio:
        return Pinocchio(self.path, self.robot, *self.state[:2])


SUBJECTS = [
    Subject("xArm7", XARM7, False, "link_eef"),
    Subject("Go2", GO2, True, "FL_foot"),
    Subject("G1", G1, True, "left_rubber_hand"),
]
