"""The drives: actuators, and the joints' friction where it is not among the passive forces.

They are efforts that steps add to forward dynamics, and need no solver of their own.
"""

from __future__ import annotations

import math

import sympy as sp

from kinegen.derive.dynamics.activations import force_inputs, stateful
from kinegen.derive.dynamics.actuators import Actuation
from kinegen.derive.dynamics.forward_dynamics import forward_dynamics
from kinegen.derive.dynamics.passive import friction_efforts
from kinegen.derive.dynamics.scaled_dynamics import scaled_dynamics
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Controls,
    Duration,
    Positions,
    Rates,
    RatesOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, each, scratch, stored
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note
from kinegen.program.reductions import clipped
from kinegen.program.routine import Routine
from kinegen_runtime.package.settings import FRICTION_SPEED


def has_drives(tree: Tree) -> bool:
    return bool(tree.scene or tree.damping.joints)


def efforts_of_drives(tree: Tree, q: Array, qd: Array, controls: Array, h: Scalar) -> list[Scalar]:
    friction = friction_efforts(tree.damping.joints, qd)
    if not tree.scene:
        return friction
    actuators = Actuation(tree, q, qd, force_inputs(tree, controls, h)).efforts
    return [a + b for a, b in zip(friction, actuators, strict=True)]


@Routine
def drive_efforts(tree: Tree, q: Positions, qd: Rates, controls: Controls, out: RatesOut) -> None:
    """The efforts of the actuators, and of the joints' friction if inverse dynamics lacks it."""
    out.write(efforts_of_drives(tree, q, qd, controls, 0))


def added_inertias(
    tree: Tree, method: str, q: Array, qd: Array, controls: Array, h: Scalar
) -> list[Scalar]:
    """Δₖ = max(0, h bₖ / c - μₖ), as `model/soft/step_damping.py` explains."""
    scaling = tree.damping.scaling(method)
    b: list[Scalar] = [0] * tree.nv
    for k, multiplier, damping, friction in scaling.joints:
        # Within 10%, friction / √(v² + ε²) is the secant's slope. It bounds the tangent's.
        smoothed = let(sp.sqrt(let(let(multiplier * qd[k]) ** 2 + FRICTION_SPEED**2)))
        b[k] += multiplier**2 * (damping + friction * let(1 / smoothed))
    terms = [(damper.length, tree.value(damper.damping)) for damper in scaling.dampers]
    if tree.scene and scaling.actuators:
        dampings = Actuation(tree, q, qd, force_inputs(tree, controls, h), secant=True).dampings
        terms += [(actuator.length, dampings[n]) for n, actuator in scaling.actuators]
    lengths = Lengths(tree, f"{method}_scaling", (length for length, _ in terms), q)
    for length, damping in terms:
        J = lengths[length].J.entries
        for k, entry in J.items():  # JᵀJ ⪯ n diag(Jₖ²), for a row with n entries.
            b[k] += len(J) * entry**2 * damping
    added: list[Scalar] = [0] * tree.nv
    for k in scaling.coordinates:
        least = tree.damping.least_inertias[k] if scaling.is_selective else 0
        added[k] = clipped(let(h / scaling.largest_rate) * let(b[k]) - least, 0, math.inf)
    return added


def driven_accelerations(
    tree: Tree,
    q: Array,
    qd: Array,
    forces: Array,
    controls: Array,
    h: Scalar,
    loads: Loads,
    out: Array,
) -> None:
    """Those of a model without soft constraints."""
    total = total_efforts(tree, q, qd, forces, controls, h) if has_drives(tree) else forces
    forward_dynamics(tree, q, qd, total, loads, out)


def total_efforts(
    tree: Tree, q: Array, qd: Array, forces: Array, controls: Array, h: Scalar
) -> Array:
    total = scratch("efforts", tree.nv)
    if any(w.is_early for _, _, w in stateful(tree)):
        total.write(efforts_of_drives(tree, q, qd, controls, h))
    else:
        drive_efforts(tree, q, qd, controls, total)
    for k in each(tree.nv):
        total.add_at(k, forces[k])
    return total


@Routine
def accelerations(
    tree: Tree, q: Positions, qd: Rates, forces: Rates, loads: CallerLoads, out: RatesOut
) -> None:
    """The accelerations with everything acting, as in a step."""
    driven_accelerations(tree, q, qd, forces, scratch("no_controls", 0), 0, loads, out)


@Routine
def stage_accelerations(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    out: RatesOut,
) -> None:
    """The accelerations at a stage of a step, with the inertia that keeps stiff damping stable."""
    if not tree.damping.scaling(method):
        driven_accelerations(tree, q, qd, forces, controls, dt[0], loads, out)
        return
    total = total_efforts(tree, q, qd, forces, controls, dt[0])
    note("Add inertia to each coordinate whose damping is too stiff for this step.")
    added = stored("added", added_inertias(tree, method, q, qd, controls, dt[0]))
    scaled_dynamics(tree, q, qd, total, added, loads, out)
