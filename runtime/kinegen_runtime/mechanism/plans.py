"""Plans a call of a kernel, or of its gradient's, for a host that has arrays of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.batch import Plan
from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.loads import AnyLoad, CoordinateForce, Load, Torque
from kinegen_runtime.package import manifest as records
from kinegen_runtime.package.signature import Parameter, Role


class Part(NamedTuple):
    """Some entries of a kernel's parameter. The loads have six each: torque, then force."""

    parameter: str
    start: int
    size: int


def plan(
    robot: Description,
    kernel: Kernel,
    parts: Sequence[Part],
    loads: Sequence[AnyLoad] = (),
    target: int | tuple[int, ...] | None = None,
    tool: Any = None,
    zeros: Sequence[Part] = (),
) -> Plan:
    """The host passes an array for each of the `parts`, inputs first.

    Settings that are not among them are the robot's, and the arguments in `zeros` are zero.
    """
    description, place = kernel.description, 0 if target is None else target
    constants = {description.named(Role.SETTINGS): calls.settings(robot).values}
    constants |= {part.parameter: np.zeros(part.size) for part in zeros}
    if isinstance(target, int):
        place, offset = calls.library(robot).targets.placement(target, tool)
        constants[description.named(Role.OFFSET)] = np.array(offset)
    fixed = [Part(name, 0, len(values)) for name, values in constants.items()]
    held = calls.copy_of_loads(robot, loads)
    return Plan(kernel, place, held, [*fixed, *parts], [*constants.values()])


def whole(parameters: Sequence[Parameter], target_count: int = 0) -> list[Part]:
    return [Part(p.name, 0, p.for_targets(target_count).size) for p in parameters]


def gradient_by(kernel: records.Kernel, part: Part) -> Part:
    """The output of a vector-Jacobian kernel that holds the gradient by a part of an input."""
    (name,) = (output.name for output in kernel.outputs if output.adjoint_of == part.parameter)
    return part._replace(parameter=name)


def load_vectors(load: AnyLoad) -> list[tuple[int, int, Any]]:
    """(start, size, value) for each vector of a load. `start` is its index in (torque, force)."""
    values = made_of(load)[1:]
    if isinstance(load, Load):
        return [(0, 3, values[0]), (3, 3, values[1])]
    size = 1 if isinstance(load, CoordinateForce) else 3
    return [(0 if isinstance(load, Torque) else 3, size, values[0])]


def with_vectors(load: AnyLoad, vectors: Sequence[Any]) -> AnyLoad:
    target, *rest = made_of(load)
    make: Callable[..., AnyLoad] = type(load)
    return make(target, *vectors, *rest[len(vectors) :])


def made_of(load: AnyLoad) -> Any:
    """The arguments of its constructor: the target, the vectors, and any options."""
    return load.__reduce__()[1]
