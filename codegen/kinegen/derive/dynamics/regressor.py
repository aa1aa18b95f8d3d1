"""The feature "identification": inverse dynamics as a linear function of the inertias.

Each link that a joint moves has ten parameters, in its own frame and with the links fixed to it:
m, m cx, m cy, m cz, and Ixx, Ixy, Iyy, Ixz, Iyz, Izz about the frame's origin.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Inertia, Motion
from kinegen.derive.tree import frames
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, chain
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine

#: Where each parameter stands among the entries of an `Inertia`.
_ORDER = (0, 1, 2, 3, 4, 5, 7, 6, 8, 9)


@Routine
def regressor(
    tree: Tree, q: Positions, qd: Rates, qdd: Rates, out: Annotated[Array, Out("nv", "inertial")]
) -> None:
    """The matrix that takes the inertial parameters to rigid-body inverse dynamics."""
    world, tables = World(tree, q, qd), tree.tables
    accelerations = world.accelerations(qd, qdd)
    out.clear()
    with loop(0, len(tree.layout.moving_links)) as n:
        link = tables.moving_link[n]
        body = tables.target_body[link]
        note("The link's motion, in its own frame.")
        world_T_link = world.target_pose(link).transform
        v = world_T_link.motion_to_child(world.velocity(body)).bound()
        a = world_T_link.motion_to_child(Motion.of(accelerations[body])).bound()
        note("The force that it needs per unit of each parameter.")
        units = [Inertia.of(int(i == entry) for i in range(10)) for entry in _ORDER]
        forces = [(I @ a + v.cross_force(I @ v)).bound() for I in units]
        note("Each axis inboard of it feels those forces.")
        with chain(tables.last_column[body], tables.previous) as j:
            S = world_T_link.motion_to_child(world.S(j)).bound()
            for k, force in enumerate(forces):
                out[tables.coordinate[j]].add_at(10 * n + k, S.dot(force))


@Routine
def inertial_parameters(tree: Tree, out: Annotated[Array, Out("inertial")]) -> None:
    """The model's values of the parameters that the regressor multiplies."""
    at = Configuration(tree, list(map(let, tree.layout.neutral)))
    inertias = [tree.inertia(i) for i in range(len(tree.bodies))]
    for i, body in tree.inward:
        if not body.coordinates:  # Fixed to its parent, at a pose that is a parameter.
            inertias[body.parent] += at.X(i).inertia_to_parent(inertias[i])
    for n, link in enumerate(tree.layout.moving_links):
        place = tree.places[link]
        link_T_body = frames.exact(frames.inverse(place.offset))
        entries = list(link_T_body.inertia_to_parent(inertias[place.body]))
        out[10 * n : 10 * n + 10].write(entries[entry] for entry in _ORDER)
