"""`Tree`: a model as the algorithms see it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kinegen.derive.bodies import Body, Frame, fold
from kinegen.derive.joints.mount import Mount
from kinegen.derive.settings import Settings
from kinegen.derive.spatial import Inertia
from kinegen.derive.tables import Tables
from kinegen.model.builder import Model
from kinegen.program.statements import Program


class Tree:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.layout = layout = model._layout()
        self.settings = Settings()
        self.bodies, self.places = fold(layout, Mount(self.settings.base))
        #: What a target's id stands for: the links, in the order of declaration.
        self.targets: dict[str, Frame] = {name: self.places[name] for name in layout.links}
        self.provides = dict.fromkeys(layout.links, ("position", "orientation", "mass"))
        self.G = layout.velocity_count
        #: Every program derived so far.
        self.programs: dict[object, Program] = {}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The dimensions that routines name in their signatures."""
        return {
            "settings": len(self.settings.defaults),
            "aux": self.settings.aux.size,
            "parameters": self.settings.parameters.size,
            "Q": self.layout.position_count,
            "G": self.G,
            "links": len(self.layout.links),
            "bodies": len(self.bodies),
            "columns": sum(body.joint.velocity_count for body in self.bodies),
        }

    @cached_property
    def tables(self) -> Tables:
        return Tables(self)

    @property
    def outward(self) -> list[tuple[int, Body]]:
        """Each body but the ground, after its parent."""
        return list(enumerate(self.bodies))[1:]

    @property
    def inward(self) -> list[tuple[int, Body]]:
        return self.outward[::-1]

    @cached_property
    def owners(self) -> list[tuple[int, Body]]:
        """The bodies whose joints have coordinates of their own, in the order of those."""
        indices = (self.places[joint.child].body for joint in self.layout.independent)
        return [(i, self.bodies[i]) for i in indices]

    def path(self, body: int) -> Iterator[int]:
        """A body and its ancestors, up to but without the ground."""
        while body > 0:
            yield body
            body = self.bodies[body].parent

    @cached_property
    def path_total(self) -> int:
        """The summed length of all paths, which is what unrolling an O(n²) algorithm costs."""
        depths = [0]
        for _, body in self.outward:
            depths.append(depths[body.parent] + 1)
        return sum(depths)

    def inertia(self, body: int) -> Inertia:
        return Inertia.of(self.bodies[body].mass.entries)

    def regrouped_inertia(self, body: int) -> Inertia:
        """Gives the same joint efforts as `inertia` in fewer operations, but not the momentum."""
        return Inertia.of(self.bodies[body].regrouped.entries)

    @cached_property
    def armature(self) -> list[float]:
        """Rotor inertia, by coordinate."""
        rotors = [0.0] * self.G
        for joint in self.layout.joints:
            if drive := self.layout.drives.get(joint.child):
                rotors[drive.velocity] += joint.armature * drive.multiplier**2
        return rotors

    @cached_property
    def inertia_scales(self) -> list[float]:
        """By coordinate, about the most inertia that it can move: the measure of a small pivot."""
        scales = list(self.armature)
        # Per subtree: mass, and bounds on its first and second moments.
        carried = np.zeros((len(self.bodies), 3))
        for i, body in self.inward:
            own = body.mass
            carried[i] += own.mass, np.linalg.norm(own.moment), np.abs(own.tensor).max()
            mass, first, second = carried[i]
            for coordinate, axis in zip(body.coordinates, body.joint.axes, strict=True):
                scales[coordinate] += (second if axis < 3 else mass) * body.drive.multiplier**2
            reach = np.linalg.norm(body.origin[:3, 3])
            carried[body.parent] += (
                mass,
                first + mass * reach,
                second + (2 * first + mass * reach) * reach,
            )
        return scales
