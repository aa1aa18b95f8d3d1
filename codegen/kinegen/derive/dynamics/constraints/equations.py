"""All the constraint equations of a model, as arrays."""

from __future__ import annotations

from collections import ChainMap
from typing import Annotated

from kinegen.derive.items.constraints import all_equations
from kinegen.derive.items.markers import Markers
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import note
from kinegen.program.routine import Out, Routine
from kinegen.program.settings import SettingArrays
from kinegen.program.statements import Call
from kinegen.program.tangent import Tangent

PerRow = Annotated[Array, Out("rows")]
RowsOut = Annotated[Array, Out("rows", "nv")]


@Routine
def constraint_equations(
    tree: Tree,
    q: Positions,
    qd: Rates,
    residual: PerRow,
    gradient: RowsOut,
    velocity_residual: PerRow,
    jacobian: RowsOut,
    bias: PerRow,
    directions: Annotated[Array, Out("rows", 6)],
) -> None:
    """For each equation: g, ∂g/∂q, the velocity residual ġ = G q̇ + ∂g/∂t, G, the bias in
    g̈ = G q̈ + bias, and the wrench on marker 1 for a unit multiplier.
    """
    markers = Markers(tree, q, qd)
    rates = markers.at.tangent(qd) | dict.fromkeys(tree.settings.time, 1)
    by_time = markers.by_time()
    gradient.clear()
    jacobian.clear()
    equations = all_equations(markers)
    rate = Tangent(ChainMap(rates, *(dict(equation.sliding.rates) for equation in equations)))
    for i, equation in enumerate(equations):
        note(f"Equation {i}.")
        slip = equation.G @ markers.qd + equation.sliding.speed
        slip += by_time(equation.value) - equation.speed
        residual[i], velocity_residual[i], bias[i] = equation.value, slip, rate(slip)
        (equation.gradient or equation.G).add_to(gradient[i])
        equation.G.add_to(jacobian[i])
        equation.sliding.add_to(gradient[i])
        equation.sliding.add_to(jacobian[i])
        directions[i].write(equation.direction)


class Equations:
    """Scratch for the results of `constraint_equations`. With "all_rows", the contacts' follow."""

    def __init__(self, tree: Tree, kind: str = "rows") -> None:
        self.tree, rows, count = tree, tree.sizes["rows"], tree.sizes[kind]
        self.residual, self.gradient = scratch("residual", rows), scratch("gradient", rows, tree.nv)
        self.directions = scratch("directions", rows, 6)
        self.all_velocity_residual, self.all_bias = scratch("slip", count), scratch("bias", count)
        self.all_G = scratch("G", count, tree.nv)
        self.velocity_residual, self.bias = self.all_velocity_residual[:rows], self.all_bias[:rows]
        self.G = self.all_G[:rows]

    @property
    def outputs(self) -> tuple[Array, ...]:
        motion = self.velocity_residual, self.G, self.bias
        return self.residual, self.gradient, *motion, self.directions

    def evaluate(self, q: Array, qd: Array, using: SettingArrays | None = None) -> Call:
        """Record the call, and return it."""
        constraint_equations(self.tree, q, qd, *self.outputs, using=using)
        return constraint_equations.call(self.tree, q, qd, *self.outputs, using=using)
