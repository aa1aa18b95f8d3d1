"""A call of one of the robot's kernels from a user's function, on scalars."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kinegen.derive.dynamics.loads import load_forces
from kinegen.derive.functions import algebra
from kinegen.derive.kernels import programs
from kinegen.derive.tree.tree import Tree
from kinegen.program.inline import Inliner, Memory
from kinegen.program.operands import Scalar
from kinegen.program.statements import Program
from kinegen_runtime.package.catalog import FAMILIES, KernelSpec
from kinegen_runtime.package.signature import Parameter, Role

Values = list[Scalar]
_ROUTINES = algebra.ROUTINES | {load_forces.name: load_forces}


@dataclass(frozen=True)
class KernelCall:
    family: str
    settings: Values
    arguments: Sequence[Values]
    variant: tuple[int | str, ...] = ()
    #: A target's body and its pose in that, or the ids of a list of targets.
    body: int = 0
    offset: Values = field(default_factory=list)
    targets: Sequence[int] = ()
    #: The `LOAD_FIELDS` of each, by name.
    loads: Sequence[Mapping[str, Any]] = ()

    @property
    def other_inputs(self) -> Values:
        """All its scalars but those of the arguments."""
        vectors = (load[part] for load in self.loads for part in ("torque", "force"))
        return [*self.settings, *self.offset, *(x for vector in vectors for x in vector)]


class Recorded(NamedTuple):
    call: KernelCall
    results: list[Values]
    #: Whether it is straight code throughout, which `Tangent` can differentiate.
    is_straight: bool


def signature(tree: Tree, family: str, variant: tuple[int | str, ...]) -> tuple[Parameter, ...]:
    if routine := _ROUTINES.get(family):
        return routine.signature(tree, *variant)
    return programs.signature(tree, KernelSpec(FAMILIES[family], variant))


def record(tree: Tree, inliner: Inliner, call: KernelCall, *, unroll: bool = True) -> Recorded:
    program, given = _program(tree, call), iter(call.arguments)
    supplied = {
        Role.SETTINGS: Memory(call.settings),
        Role.BODY: call.body,
        Role.OFFSET: Memory(call.offset),
        Role.LOADS: list(call.loads),
        Role.TARGETS: None,
    }
    arguments: list[Any] = []
    results: list[Values] = []
    for parameter in program.parameters:
        if parameter.is_output:
            results.append([None] * parameter.for_targets(len(call.targets)).size)
            arguments.append(Memory(results[-1]))
        else:
            is_given = parameter.is_argument
            arguments.append(Memory(next(given)) if is_given else supplied[parameter.role])
    return Recorded(call, results, inliner.call(program, arguments, call.targets, unroll=unroll))


def _program(tree: Tree, call: KernelCall) -> Program:
    if routine := _ROUTINES.get(call.family):
        return routine.program(tree, *call.variant)
    return programs.program(tree, KernelSpec(FAMILIES[call.family], call.variant))
