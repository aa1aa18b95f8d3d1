"""Accelerations under contacts, limits, dry friction and actuators."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.soft.actuators import actuation
from kinegen.derive.soft.columns import Columns
from kinegen.derive.soft.damping import DampingInputs, solve_free_bodies
from kinegen.derive.soft.islands import Islands
from kinegen.derive.soft.newton import settle, settle_rows
from kinegen.derive.soft.rows import present
from kinegen.derive.soft.softness import Instant
from kinegen.derive.soft.system import CONSTRAINTS, Axes, Soft
from kinegen.derive.tree.signatures import CallerLoads, Duration, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import Poses
from kinegen.model.records import GROUND
from kinegen.program.arrays import Array, Loads, Table, each, scratch, zeros
from kinegen.program.recorder import loop, note, when
from kinegen.program.routine import In, Out, Routine

Controls = Annotated[Array, In("controls")]


@Routine
def make_rows(
    soft: Soft,
    q: Positions,
    qd: Rates,
    dt: Duration,
    poses: Poses,
    axes: Axes,
    rows: Annotated[Array, Out(f"numbers_of_{CONSTRAINTS}")],
) -> None:
    """J, the reference acceleration and the stiffness of each soft constraint."""
    soft.problems[CONSTRAINTS].write(
        Instant(soft.tree, soft.scene, q, qd, dt[0], poses, axes), rows
    )


@Routine
def actuate(
    soft: Soft,
    q: Positions,
    qd: Rates,
    controls: Controls,
    efforts: RatesOut,
    dampings: Annotated[Array, Out("controls")],
) -> None:
    """Add the actuators' efforts, and give the damping of each."""
    added, damping = actuation(soft.tree, soft.scene, q, qd, controls)
    efforts.add(added)
    dampings.write(damping)


class Balance:
    """Solves for the accelerations, and keeps what it took to find them.

    Given `wrenches` to fill, it cannot be differentiated.
    """

    def __init__(
        self,
        tree: Tree,
        inputs: tuple[Array, Array, Array, Array, Array, Loads],
        a: Array,
        wrenches: Array | None = None,
    ) -> None:
        self.soft, self.a = (soft := Soft.of(tree)), a
        q, self.qd, forces, controls, self.dt, loads = inputs
        note("The efforts that are left after bias, gravity and passive forces.")
        efforts, self.dampings = scratch("efforts", tree.nv), scratch("dampings", controls.size)
        inverse_dynamics(tree, q, self.qd, zeros("steady", tree.nv), loads, efforts)
        for k in each(tree.nv):
            efforts[k] = forces[k] - efforts[k]
        actuate(soft, q, self.qd, controls, efforts, self.dampings)
        self.world = world = Islands(tree, q)
        self.inertias, self.rows = (
            world.inertias(),
            scratch("rows", soft.problems[CONSTRAINTS].size),
        )
        make_rows(soft, q, self.qd, self.dt, world.poses, world.axes, self.rows)
        given = world.axes, self.inertias, self.rows, efforts
        if wrenches is None:
            settle(soft, CONSTRAINTS, *given, a)
        else:
            z = scratch("z", soft.problems[CONSTRAINTS].row_count)
            settle_rows(soft, CONSTRAINTS, *given, a, z)
            self._write_wrenches(z, wrenches)

    def damp(self, method: str) -> tuple[Array, Array]:
        """Replace a by (M + h D)⁻¹ M a, with the damping D that a method takes implicitly.

        Returns the rows of that, and the change of a.
        """
        soft, tree, a, h = self.soft, self.soft.tree, self.a, self.dt[0]
        note("Take damping implicitly.")
        change, problem = zeros("change", tree.nv), soft.problems[method]
        rows, inputs = scratch("damping", problem.size), DampingInputs(tree, h, a, self.dampings)
        if problem.families:
            no_efforts = zeros("no_efforts", tree.nv)
            problem.write(inputs, rows)
            settle(soft, method, self.world.axes, self.inertias, rows, no_efforts, change)
        if method == "implicitfast":
            solve_free_bodies(
                inputs, Columns(tree, self.world.axes, self.inertias), self.qd, change
            )
        for k in each(tree.nv):
            a.add_at(k, change[k])
        return rows, change

    def _write_wrenches(self, z: Array, wrenches: Array) -> None:
        """What contacts apply to each link, at its origin."""
        soft, world, problem = self.soft, self.world, self.soft.problems[CONSTRAINTS]
        ids = soft.tree.target_ids
        wrenches.clear()
        for family in (family for family in problem.families if family.kind.is_contact):
            links = [-1 if link is GROUND else ids[link] for ends in family.links for link in ends]
            name = f"{family.table.buffer.name}_links"
            link_of = Table(name, "What each contact pushes and pulls.", links, noun="link")
            for i, contact in present(family, self.rows):
                own = [*contact.own(z)]
                wrench = Force.of(contact.wrench(contact.piece(own).force(own)))
                if soft.contacts.has_islands:
                    wrench = wrench.about(-soft.contacts.anchors(contact, world.poses)[0]).bound()
                for n, sign in enumerate((1, -1)):
                    with when(link_of[2 * i + n], ">=", 0):
                        wrenches[link_of[2 * i + n]].add(wrench * sign)
        with loop(0, len(wrenches)) as link:
            wrenches[link].write(Force.of(wrenches[link]).about(world.target_pose(link).p))


@Routine
def soft_accelerations(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    out: RatesOut,
) -> None:
    """The accelerations with contacts, limits, dry friction and actuators."""
    Balance(tree, (q, qd, forces, controls, dt, loads), out)


@Routine
def soft_dynamics(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    qdd: RatesOut,
    wrenches: Annotated[Array, Out("links", 6)],
) -> None:
    """The accelerations with contacts, limits, dry friction and actuators, at the start of a step
    of dt, and the wrench that contacts apply to each link, at its origin and in world axes.
    """
    Balance(tree, (q, qd, forces, controls, dt, loads), qdd, wrenches)
