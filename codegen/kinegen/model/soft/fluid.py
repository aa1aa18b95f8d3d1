"""The medium about a model, and the boxes and ellipsoids that stand for its links in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kinegen.model.items.assembly import Assembly, SceneItem
from kinegen.model.records import ZERO, Placement, Rows, Triple
from kinegen.model.tree.layout import Layout
from kinegen.model.values import Amount, Vector, rows


class Coefficients(NamedTuple):
    """MuJoCo's `fluidcoef`."""

    blunt_drag: float
    slender_drag: float
    angular_drag: float
    kutta_lift: float
    magnus_lift: float


@dataclass(frozen=True)
class Ellipsoid:
    """A geom with `fluidshape="ellipsoid"`."""

    link: str
    placement: Placement
    radii: Triple
    coefficients: Coefficients
    #: Along and about each axis, per unit of the fluid's density.
    added_mass: Triple
    added_inertia: Triple


@dataclass(frozen=True)
class InertiaBox:
    """The uniform box at a link's centre of mass that has its mass and its moments about `axes`."""

    link: str
    axes: Rows


@dataclass(frozen=True, kw_only=True)
class Fluid(SceneItem):
    """Drag and lift on every link, in every kind of dynamics. The wind is in world axes."""

    density: Amount = 0.0
    viscosity: Amount = 0.0
    wind: Vector = ZERO
    #: A link that has some has no inertia box.
    ellipsoids: tuple[Ellipsoid, ...] = ()
    #: Links' principal axes, as columns. Where two moments are equal, the choice changes the drag.
    axes: dict[str, Rows] = field(default_factory=dict)

    noun = "fluid"
    makes_scene = False

    def solids(self, layout: Layout) -> Iterator[Ellipsoid | InertiaBox]:
        """Those of the links that have mass, or may be given some."""
        for name, link in layout.links.items():
            if not (link.mass or link.variables):
                continue
            if own := [ellipsoid for ellipsoid in self.ellipsoids if ellipsoid.link == name]:
                yield from own
            else:
                yield InertiaBox(name, self.axes.get(name) or _axes_of(link.inertia))


def fluid_of(assembly: Assembly) -> Fluid | None:
    return next(iter(assembly.of_type(Fluid)), None)


def _axes_of(inertia: Rows) -> Rows:
    """Right-handed principal axes."""
    axes = np.linalg.eigh(inertia)[1]
    return rows(axes * np.sign(np.linalg.det(axes)))
