"""How a kernel is described. The C interface, the binding and the manifest follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from kinegen.program.arrays import Array, Loads
from kinegen.program.routine import In, Out, Role, Routine
from kinegen.program.statements import Index

if TYPE_CHECKING:
    from kinegen.derive.tree.tree import Tree

Positions = Annotated[Array, In("Q")]
Rates = Annotated[Array, In("G")]
CallerLoads = Annotated[Loads, Role("loads")]
#: Parameters named `body` and `offset` are, to a user, one `target`.
BodyIndex = Annotated[Index, Role("index")]
Offset = Annotated[Array, In(12)]

PositionsOut = Annotated[Array, Out("Q")]
RatesOut = Annotated[Array, Out("G")]
SquareOut = Annotated[Array, Out("G", "G")]
JacobianOut = Annotated[Array, Out(6, "G")]
PoseOut = Annotated[Array, Out(4, 4)]
SixOut = Annotated[Array, Out(6)]
NumberOut = Annotated[Array, Out()]


@dataclass(frozen=True)
class Kernel:
    routine: Routine
    #: The optional feature that it belongs to.
    feature: str | None
    #: The values of the routine's fixed parameters for which a tree needs it.
    variants: Callable[[Tree], list[tuple[object, ...]]]


#: Filled as the modules that `catalog` names are imported.
KERNELS: list[Kernel] = []


def kernel(
    feature: str | None = None,
    variants: Callable[[Tree], list[tuple[object, ...]]] = lambda tree: [()],
    name: str | None = None,
) -> Callable[[Callable[..., None]], Routine]:
    """Decorates a routine that users can call."""

    def register(derivation: Callable[..., None]) -> Routine:
        KERNELS.append(Kernel(Routine(derivation, name), feature, variants))
        return KERNELS[-1].routine

    return register
