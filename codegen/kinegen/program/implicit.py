"""Differentiates a solve by the implicit function theorem, in both modes, as JAX's custom_root.

If r(x, p) = 0 defines x, then dx = -J⁻¹ (∂r/∂p) dp with J = ∂r/∂x, and p̄ = -(∂r/∂p)ᵀ J⁻ᵀ x̄. Only
the residual is differentiated, so the solver may iterate, pivot or branch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array
from kinegen.program.linearize import Differential
from kinegen.program.operands import Span
from kinegen.program.recorder import current
from kinegen.program.routine import In, Out, Routine, Subject


@dataclass(frozen=True)
class Root:
    """A solution x of r(x, p) = 0."""

    unknowns: Sequence[Array]
    #: Scratch arrays. Each unknown has the size of the residual in its place, and more may follow.
    residuals: Sequence[Array]
    #: Compute the residuals, in order. Scratch that they only read is taken to be constant.
    calls: Sequence[st.Call]
    #: Given an array like each residual, replaces their contents r by -J⁻¹ r.
    solve: Callable[..., object]
    #: The same for -J⁻ᵀ r, unless J is symmetric.
    solve_transposed: Callable[..., object] | None = None
    #: If the unknowns are not the routine's outputs: the call that computes those from them.
    results: st.Call | None = None

    def push_forward(self, d: Differential) -> None:
        for call in self.calls:
            d.through(call, holding=self._constants(call))
        self.solve(*map(d, self.residuals))
        for x, r in zip(self.unknowns, self.residuals, strict=False):
            d(x).copy_from(d(r))
        if self.results:
            d.through(self.results, holding=self._constants(self.results, self.unknowns))

    def pull_back(self, bar: Adjoints) -> None:
        x_bars, r_bars = [*map(bar, self.unknowns)], [*map(bar, self.residuals)]
        if self.results:
            bar.through(self.results)
        for x_bar, r_bar in zip(x_bars, r_bars, strict=False):
            r_bar.copy_from(x_bar)
            x_bar.clear()
        (self.solve_transposed or self.solve)(*r_bars)
        for call in reversed(self.calls):
            constants = self._constants(call)
            for array in _inputs(call):
                if array not in constants:
                    bar(array)  # This makes it active, for the earlier call that computes it.
            bar.through(call, holding=constants)

    def _constants(self, call: st.Call, varying: Sequence[Array] = ()) -> list[Span]:
        computed = uses.written([*self.calls]) | {array.buffer for array in varying}
        untouched = (a for a in _inputs(call) if a.buffer not in computed)
        return [a for a in untouched if a in self.unknowns or a.buffer.kind == "scratch"]


def implicit(routine: Routine) -> Callable[[Callable[..., Root]], None]:
    """Decorates a function that gives a routine its derivative and its adjoint.

    The function gets the routine's arguments, records what the linear solve needs, and returns a
    `Root`. If the unknowns are the routine's outputs, it finds them solved. A direct solver, whose
    factors are needed anyway, does better to solve again into scratch and give `results`.
    """

    def register(find_root: Callable[..., Root]) -> None:
        @routine.derivative
        def _(subject: Subject, d: Differential, *arguments: Any) -> None:
            root = find_root(subject, *arguments)
            if not root.results:
                with current.get().at_start():
                    routine(subject, *arguments)
            root.push_forward(d)

        @routine.adjoint
        def _(subject: Subject, bar: Adjoints, *arguments: Any) -> None:
            find_root(subject, *arguments).pull_back(bar)

    return register


@Routine
def copy(
    subject: Subject, size: int, x: Annotated[Array, In("size")], out: Annotated[Array, Out("size")]
) -> None:
    """Copy a solution to an output."""
    out.copy_from(x)


def _inputs(call: st.Call) -> list[Span]:
    return [a for p, a in call.passed() if isinstance(a, Span) and not p.is_output]
