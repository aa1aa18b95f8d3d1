"""Kernels for the matrices A and B of one integrator step. The state is (q, qd, aux).

The integrator itself applies the chain rule: it runs on values that carry their Jacobians by q, qd
and the efforts, and at each stage those go through the derivatives of forward dynamics.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from kinegen.derive.derivatives import jacobians
from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.derivatives.drives import stage_derivatives
from kinegen.derive.derivatives.dynamics import forward_dynamics_derivatives, free_derivatives
from kinegen.derive.derivatives.jacobians import Varying
from kinegen.derive.derivatives.projection import projection_derivatives
from kinegen.derive.dynamics import steps
from kinegen.derive.dynamics.drives import has_drives
from kinegen.derive.tree.signatures import CallerLoads, Duration, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Out, Routine

State = Mapping[str, Varying]


@Routine
def step_derivatives(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    dt: Duration,
    loads: CallerLoads,
    by_state: Annotated[Array, Out("state", "state")],
    by_forces: Annotated[Array, Out("state", "nv")],
) -> None:
    """A and B: the derivatives of the next state by this one, and by the efforts."""
    if tree.sizes["aux"]:
        inputs = method, q, qd, forces, dt, loads
        by_columns(tree, steps.step, inputs, by_state, forces=by_forces)
        return
    plain = steps.System(tree, method, forces, scratch("no_controls", 0), dt, loads)
    ChainRule(tree, plain).write(q, qd, by_state, by_forces)


@dataclass(frozen=True)
class ChainRule:
    """The `integrators.System` whose arrays carry their Jacobians by (q, qd, forces, controls)."""

    tree: Tree
    #: The system of the values alone.
    plain: steps.System

    @property
    def width(self) -> int:
        return jacobians.padded(3 * self.tree.nv + self.plain.controls.size)

    def write(self, q: Array, qd: Array, *results: Array) -> None:
        """Take a step, and split the columns of the next state's Jacobian among the results."""
        self.plain.check_start(q, qd)
        nv, start = self.tree.nv, self.inputs(q, qd)
        end = {name: self.allocate(f"{name}_next", part) for name, part in start.items()}
        self.plain.integrator(self, start, end)
        jacobians.to_tangents(self.tree, self.width, end["q"].value, end["q"].jacobian)
        note("Split the Jacobian: by the state, and by each input.")
        for first, part in (0, end["q"]), (nv, end["qd"]):
            with loop(0, nv) as i:
                columns = part.jacobian[i]
                for result in results:
                    result[first + i].copy_from(columns)
                    columns = columns[result.shape[1] :]

    def inputs(self, q: Array, qd: Array) -> State:
        note("At the start, the Jacobian by the state is the identity.")
        of_q, of_qd = zeros("of_q", len(q), self.width), zeros("of_qd", len(qd), self.width)
        with loop(0, len(qd)) as k:
            of_q[k][k] = of_qd[k][len(qd) + k] = 1
        jacobians.from_tangents(self.tree, self.width, q, of_q)
        return {"q": Varying(q, of_q), "qd": Varying(qd, of_qd)}

    def allocate(self, name: str, like: Varying) -> Varying:
        return Varying(self.plain.allocate(name, like.value), self._like(name, like.jacobian))

    def position_rates(self, state: State, out: Varying) -> None:
        q, qd = state["q"], state["qd"]
        self.plain.position_rates(_values(state), out.value)
        jacobians.position_rates_jacobian(
            self.tree, self.width, q.value, qd.value, q.jacobian, qd.jacobian, out.jacobian
        )

    def other_rates(self, state: State, fraction: float, out: State) -> None:
        tree, nv, q, qd = self.tree, self.tree.nv, state["q"], state["qd"]
        a, of_qdd = out["qd"].value, out["qd"].jacobian
        by_q, by_qd, by_forces, by_controls = self.accelerate(q.value, qd.value, fraction, a)
        of_qdd.clear()
        _write_block(of_qdd, 2 * nv, by_forces)
        if by_controls.size:
            _write_block(of_qdd, 3 * nv, by_controls)
        if not fraction:
            _write_block(of_qdd, 0, by_q)
            _write_block(of_qdd, nv, by_qd)
            return
        jacobians.add_product(tree, self.width, by_q, self._tangents(q), of_qdd)
        jacobians.add_product(tree, self.width, by_qd, qd.jacobian, of_qdd)

    def accelerate(self, q: Array, qd: Array, fraction: float, out: Array) -> list[Array]:
        """Write the accelerations. Returns their Jacobians by q, qd, efforts and controls."""
        tree, plain, results = self.tree, self.plain, self._derivatives
        note(f"The rates at {fraction:g} of the step.")
        plain.accelerate(q, qd, out, settings := plain.settings_at(fraction))
        by_controls = scratch("qdd_by_controls", tree.nv, plain.controls.size)
        if has_drives(tree):
            stage_derivatives(tree, *plain.stage(q, qd), out, *results, by_controls, using=settings)
        elif tree.sizes["rows"]:
            given = plain.forces, plain.loads
            forward_dynamics_derivatives(tree, q, qd, *given, *results, using=settings)
        else:
            free_derivatives(tree, q, qd, out, plain.loads, *results, using=settings)
        return [*results, by_controls]

    def advance(self, out: Varying, start: Varying | None, weight: float, rate: Varying) -> None:
        self.plain.advance(out.value, start.value if start else None, weight, rate.value)
        of_start = start.jacobian.flat if start else None
        self.plain.advance(out.jacobian.flat, of_start, weight, rate.jacobian.flat)

    def integrate(self, q: Varying, displacement: Varying | None, out: Varying) -> None:
        if displacement:
            self.plain.integrate(q.value, displacement.value, out.value)
            arguments = q.value, displacement.value, q.jacobian, displacement.jacobian
            jacobians.integrate_jacobian(self.tree, self.width, *arguments, out.jacobian)
            return
        self.plain.integrate(q.value, None, out.value)
        out.jacobian[: self.tree.nv].copy_from(self._tangents(q))
        jacobians.from_tangents(self.tree, self.width, out.value, out.jacobian)

    def project(self, state: State) -> None:
        tree, q, qd = self.tree, state["q"], state["qd"]
        if not tree.hard_constraints:
            return
        q_by_q, qd_by_q, qd_by_qd = self._squares("q_by_q", "qd_by_q", "qd_by_qd")
        using = self.plain.settings_at(1)
        projection_derivatives(tree, q.value, qd.value, q_by_q, qd_by_q, qd_by_qd, using=using)
        of_q, of_qd = self._tangents(q), self._like("drifted_qd", qd.jacobian)
        of_qd.copy_from(qd.jacobian)
        q.jacobian.clear()
        qd.jacobian.clear()
        jacobians.add_product(tree, self.width, q_by_q, of_q, q.jacobian[: tree.nv])
        jacobians.add_product(tree, self.width, qd_by_q, of_q, qd.jacobian)
        jacobians.add_product(tree, self.width, qd_by_qd, of_qd, qd.jacobian)
        self.plain.project(_values(state))
        jacobians.from_tangents(tree, self.width, q.value, q.jacobian)

    def _tangents(self, q: Varying) -> Array:
        """A position's Jacobian along tangents, which is valid until the next call."""
        self._turns.copy_from(q.jacobian)
        jacobians.to_tangents(self.tree, self.width, q.value, self._turns)
        return self._turns.reshaped(self.tree.nv, self.width)

    @staticmethod
    def _like(name: str, jacobian: Array) -> Array:
        return scratch(f"of_{name}", *jacobian.shape)

    @cached_property
    def _turns(self) -> Array:
        return scratch("turns", self.tree.sizes["nq"], self.width)

    @cached_property
    def _derivatives(self) -> list[Array]:
        """Scratch for those of forward dynamics, which every stage uses again."""
        return self._squares("qdd_by_q", "qdd_by_qd", "qdd_by_forces")

    def _squares(self, *names: str) -> list[Array]:
        return [scratch(name, self.tree.nv, self.tree.nv) for name in names]


def _values(state: State) -> steps.State:
    return {name: part.value for name, part in state.items()}


def _write_block(jacobian: Array, first_column: int, block: Array) -> None:
    with loop(0, len(block)) as i:
        jacobian[i][first_column : first_column + block.shape[1]].copy_from(block[i])


def by_columns(
    tree: Tree, routine: Routine, inputs: tuple[object, ...], by_state: Array, **by_inputs: Array
) -> None:
    """Linearize the whole step, for models that `ChainRule` does not cover."""
    q, nv = next(x for x in inputs if isinstance(x, Array)), tree.nv
    q_next = scratch("q_next", len(q))
    ends = q_next, scratch("qd_next", nv), scratch("aux_next", tree.sizes["aux"])
    step = Linearization(tree, routine, *inputs, *ends)
    for columns, out, start in (
        (step.columns(zeros("direction", nv), q), by_state, 0),
        (step.columns(step.tangents["qd"]), by_state, nv),
        (step.columns(step.setting(tree.settings.aux)), by_state, 2 * nv),
        *((step.columns(step.tangents[name]), out, 0) for name, out in by_inputs.items()),
    ):
        for j in columns:
            write_column(out[:nv], start + j, step.displacement(q_next, "q_next"))
            write_column(out[nv : 2 * nv], start + j, step.tangents["qd_next"])
            write_column(out[2 * nv :], start + j, step.tangents["aux_next"])
