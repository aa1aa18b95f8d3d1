"""The contacts between the shapes of a state."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Parameters
from kinegen_runtime.native.arrays import one_per_row
from kinegen_runtime.package.catalog import absent_kernel
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.steps import held_inputs


class ShapeContacts(NamedTuple):
    """An entry for each contact, in world axes. Those of one pair of shapes are consecutive.

    In a batch, each state has as many entries as the one with the most contacts. Past its own
    `counts`, the ids are -1, the names empty, and all else is zero.
    """

    #: The number of contacts of each state.
    counts: NDArray[np.intp]
    #: The two shapes of each contact, which are indices in `shape_names`.
    shape_ids: NDArray[np.intp]
    #: Midway between the surfaces.
    points: Array
    #: From the first shape towards the second.
    normals: Array
    #: How far the shapes overlap. It is negative for a contact within a margin or a gap.
    depths: Array
    #: What the first shape applies to the second. Torques are about the point, and come from
    #: torsional and rolling friction.
    forces: Array
    torques: Array
    #: The names of all shapes that can touch another.
    shape_names: tuple[str, ...]

    @property
    def names(self) -> NDArray[np.str_]:
        """The names of the two shapes of each contact."""
        return np.array([*self.shape_names, ""])[self.shape_ids]


def shape_contacts(
    self: Mechanics,
    q: ArrayLike,
    qd: Given = None,
    forces: Given = None,
    controls: Given = None,
    loads: Loads = None,
    *,
    dt: ArrayLike | None = None,
    aux: Given = None,
    time: ArrayLike = 0,
    parameters: Parameters = None,
) -> ShapeContacts:
    """The contacts between shapes at q, with their points, normals, depths and forces.

    The forces are those that act in `accelerations`, which takes the same arguments. None stands
    for zeros.
    """
    model = calls.manifest(self)
    if not model.scene:
        raise absent_kernel(model, "shape_contacts")
    dt = one_per_row(model.scene.timestep if dt is None else dt, "dt")
    inputs = q, calls.or_zeros(self, qd), *held_inputs(self, forces, controls), dt
    robot = calls.for_call(self, aux, time, parameters)
    count, *padded = calls.call(robot, "shape_contacts", *inputs, loads=loads)
    counts = count[..., 0].astype(np.intp)
    used = (slice(None),) * counts.ndim + (slice(counts.max(initial=0)),)
    ids, points, normals, depths, wrenches = (array[used].copy() for array in padded)
    return ShapeContacts(
        counts=counts[()],
        shape_ids=ids.astype(np.intp),
        points=points,
        normals=normals,
        depths=depths,
        forces=wrenches[..., 3:],
        torques=wrenches[..., :3],
        shape_names=model.scene.shapes,
    )
