"""Noslip, by the method of multipliers on the rows of friction: MuJoCo's `primalnoslip`.

A sticking row has J a - a_ref = -R f, so it creeps under a steady force. Each pass solves the whole
problem and then sets a_ref = a_ref⁰ + R f, which leaves about R / (R + J M⁻¹ Jᵀ) of the slip. All
lanes take the same number of passes: a test of convergence would pass at once where friction has no
force, and give the derivatives of soft friction there.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.soft import laws
from kinegen.derive.soft.newton import solve_constraints
from kinegen.derive.soft.rows import Group
from kinegen.derive.soft.system import CONSTRAINTS, Axes, SoftSystem
from kinegen.derive.tree.signatures import Rates
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.recorder import branch, let, loop, note
from kinegen.program.routine import Out, Routine

#: For each law with friction: its first row of friction, and the shift per unit of force. A
#: pyramid's edges z₀ ± zⱼ move by half the difference of their forces.
_SHIFTS: dict[laws.Law, tuple[int, float]] = {
    laws.dry_friction: (0, 1.0),
    laws.ellipse: (1, 1.0),
    laws.pyramid: (1, 0.5),
}


def has_noslip(soft: SoftSystem) -> bool:
    return bool(soft.scene.noslip_iterations and _groups(soft))


def _groups(soft: SoftSystem) -> list[Group]:
    return [group for group in soft.problems[CONSTRAINTS].groups if group.kind.law in _SHIFTS]


def remove_slip(
    soft: SoftSystem, axes: Array, inertias: Array, rows: Array, efforts: Array
) -> None:
    """Shift the references in `rows`, so that friction holds in the solve that follows."""
    if not has_noslip(soft):
        return
    note("Noslip: solve, and shift friction's a_ref by R f.")
    has_friction = zeros("has_friction", 1).booleans
    for group in _groups(soft):
        for row in group.active(rows):
            has_friction[0] |= let(row.stiffness > 0)
    with branch(has_friction[0]):
        a = scratch("a", len(efforts))
        shifts = zeros("shifts", soft.problems[CONSTRAINTS].row_count)
        with loop(0, soft.scene.noslip_iterations):
            solve_constraints(soft, CONSTRAINTS, axes, inertias, rows, efforts, a)
            shift_friction(soft, axes, a, shifts, rows)


@Routine
def shift_friction(
    soft: SoftSystem,
    axes: Axes,
    a: Rates,
    shifts: Annotated[Array, Out(f"rows_of_{CONSTRAINTS}")],
    rows: Annotated[Array, Out(f"numbers_of_{CONSTRAINTS}")],
) -> None:
    """Replace the shifts in friction's a_ref by R f at the accelerations a."""
    motion = soft.motion(CONSTRAINTS, axes, a)
    for group in _groups(soft):
        first, factor = _SHIFTS[group.kind.law]
        for row in group.active(rows):
            own, force = row.part_of(shifts), row.force(row.z(motion))
            for n in range(first, len(force)):
                row.shift_reference(n, factor * force[n] - own[n])
                own[n] = factor * force[n]
