"""`Problem`: a tree with its costs and its step, which the routines of this folder are derived for.

A state is (q, qd, aux) in one array. Derivatives have a column for each entry of z = (δx, δu),
where δx has q's tangent, and their rows are padded with zeros to `width`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any

from kinegen.derive.derivatives.jacobians import padded
from kinegen.derive.derivatives.manifold import quaternions
from kinegen.derive.optimal_control.residuals import Residuals
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, stored, zeros
from kinegen.program.operands import Scalar
from kinegen.program.routine import In, Out
from kinegen.program.settings import SettingArrays
from kinegen.program.statements import Program
from kinegen_runtime.package.manifest import kernel_name
from kinegen_runtime.package.optimize import CLOCK, CONTROLS, JOINTS, Formulation

State = Annotated[Array, In("nx")]
StateOut = Annotated[Array, Out("nx")]
#: Where a step ends, less the next state of the plan: a tangent.
Gap = Annotated[Array, In("state")]
Number = Annotated[Array, In(1)]
Inputs = Annotated[Array, In("inputs")]
InputsOut = Annotated[Array, Out("inputs")]
#: dt, the time, the flags of the contacts, and the running cost's own arguments.
Knot = Annotated[Array, In("knot")]
FinalKnot = Annotated[Array, In("final_knot")]
#: The lower triangle of a Hessian by z, and a last row with the gradient.
Quadratic = Annotated[Array, Out("quadratic", "width")]
WrenchesOut = Annotated[Array, Out("wrenches")]


class Problem:
    def __init__(self, tree: Tree, formulation: Formulation) -> None:
        self.tree, self.formulation, self.method = tree, formulation, formulation.method
        self.settings, self.programs = tree.settings, dict[object, Program]()
        self.prefix = kernel_name("ddp", formulation.variant) + "_"
        nv, aux = tree.nv, tree.sizes["aux"]
        #: The argument of the step that the inputs are, after `idle` zeros.
        self.driven = "controls" if formulation.inputs == CONTROLS else "forces"
        self.idle = 6 if formulation.inputs == JOINTS else 0
        self.state_count = n = tree.sizes["state"]
        self.input_count = m = (
            nv if self.driven == "forces" else tree.sizes["controls"]
        ) - self.idle
        self.contact_count = tree.sizes["contacts"] if formulation.has_contacts else 0
        self.width = padded(n + m)

        turns = {k for _, axes, _ in quaternions(tree) for k in range(nv)[axes]}
        is_euler = self.method != "rk4" and not tree.stepped.sizes["rows"]
        #: The positions with q′ = q + dt q̇′, and the other rows of the next state.
        self.additive = [k for k in range(nv) if is_euler and k not in turns]
        self.stored_rows = [row for row in range(n) if row not in self.additive]
        self.stored_row = Table(
            f"{self.prefix}stored", "The stored rows of F.", self.stored_rows, noun="row"
        )
        flags = [j in self.additive for j in range(self.width)]
        self.is_additive = Table(f"{self.prefix}adds", "One for a position that adds.", flags)

        columns = {"q": range(nv), "qd": range(nv, 2 * nv), "aux": range(2 * nv, n)}
        self.final = Residuals(tree, formulation.final, columns)
        columns[self.driven] = range(n - self.idle, n + m)
        outputs = ("qdd", "wrenches") if self.contact_count else ("qdd",)
        self.running = Residuals(tree, formulation.running, columns, self.idle, outputs)
        self._model_sizes = (
            len(self.stored_rows) * self.width,
            len(self.running.dense_rows) * self.width,
            self.width,
            len(self.running.entries),
            len(self.running.dense_rows),
        )
        self.sizes = {
            "nx": tree.sizes["nq"] + nv + aux,
            "nv": nv,
            "state": n,
            "stored": len(self.stored_rows),
            "inputs": m,
            "width": self.width,
            "quadratic": n + m + 1,
            "wrenches": 6 * self.contact_count,
            "outputs": len(self.running.outputs),
            "knot": CLOCK + self.contact_count + self.running.own_size,
            "final_knot": CLOCK + self.final.own_size,
            "model": sum(self._model_sizes),
        }

    @staticmethod
    def of(tree: Tree, formulation: Formulation) -> Problem:
        """The same one each time, so that its kernels share their routines."""
        problems: dict[Formulation, Problem] = tree.companions.setdefault(Problem, {})
        if formulation not in problems:
            problems[formulation] = Problem(tree, formulation)
        return problems[formulation]

    def split_state(self, state: Array) -> list[Array]:
        return _split(state, (self.tree.sizes["nq"], self.tree.nv, self.tree.sizes["aux"]))

    def split_model(self, model: Array) -> tuple[Array, Array, Array, Array, Array]:
        """A knot's linearization: the stored rows of the step's Jacobian, the dense rows of the
        residuals' Jacobian J, the gradient Jᵀr, the entries of JᵀJ for the other rows, and the
        sum of squares of each dense row's factors.
        """
        D, J, gradient, entries, squares = _split(model, self._model_sizes)
        D, J = (x.reshaped(x.size // self.width, self.width) for x in (D, J))
        return D, J, gradient, entries, squares

    def active(self, knot: Array) -> Array:
        return _split(knot, (CLOCK, self.contact_count))[1]

    def held(self, inputs: Array) -> tuple[Array, Array]:
        """The efforts and the controls of a step."""
        if self.driven == "controls":
            return zeros("no_forces", self.tree.nv), inputs
        forces = stored("forces", [0] * self.idle + [*inputs]) if self.idle else inputs
        return forces, zeros("no_controls", self.tree.sizes["controls"])

    def settings_at(self, state: Array, knot: Array) -> SettingArrays:
        """With a knot's time and first-order states."""
        if not (self.settings.aux.size or self.settings.time.size):
            return self.settings
        own = self.settings.copy("knot_settings")
        own.aux.copy_from(self.split_state(state)[2])
        own.time.copy_from(knot[1:2])
        return own

    def pulled_back(self, x: Array | Sequence[Scalar], row: int, dt: Scalar) -> Any:
        """A stored row's entry of Eᵀx: a velocity also moves its position, if that adds."""
        position = row - self.tree.nv
        return x[row] + dt * x[position] if position in self.additive else x[row]


def _split(array: Array, sizes: Sequence[int]) -> list[Array]:
    return [array[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
