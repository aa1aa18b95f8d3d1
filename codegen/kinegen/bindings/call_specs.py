"""A `CallSpec` fixes all of a call but its arrays: the kernel, the target, the kinds of load, and
which settings are given. A compiled graph names one by a hash of all that.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime import Robot, threads
from kinegen_runtime.mechanism import calls, plans
from kinegen_runtime.mechanism.plans import Part
from kinegen_runtime.native.batch import Plan
from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.native.parameters import refuse_unknown
from kinegen_runtime.package.catalog import FAMILIES, gradient_name
from kinegen_runtime.package.manifest import kernel_name
from kinegen_runtime.package.signature import Role
from kinegen_runtime.simulation.steps import IMPLICIT, step_kernel

#: The class of a load and its arguments, with zeros for the vectors.
LoadPattern = tuple[type[AnyLoad], tuple[Any, ...]]

#: Graphs hold only keys, so none of these is ever forgotten. Nor is a package.
_robots: dict[str, Robot] = {}
_specs: dict[str, CallSpec] = {}
_by_request: dict[Request, CallSpec] = {}


class Request(NamedTuple):
    """Each field is a constant to a tracing compiler."""

    robot: str
    kernel: str
    #: For each of the kernel's arguments, whether it is given. Any other is zero.
    is_given: tuple[bool, ...]
    parameters: tuple[str, ...]
    settings: tuple[str, ...]
    loads: tuple[LoadPattern, ...]
    target: Any
    tool: tuple[float, ...] | None


class Operand(NamedTuple):
    """An array that a call takes."""

    name: str
    size: int
    #: Whether a row is one number, without a dimension for it.
    is_number: bool = False
    is_flags: bool = False
    is_inertia: bool = False


class CallSpec:
    """Its operands are the arguments, parameters, settings and load vectors, in that order."""

    def __init__(self, request: Request) -> None:
        self.robot = _robots[request.robot]
        self.kernel = calls.kernel(self.robot, request.kernel)
        self.key = f"{request.kernel}_{_digest(request)}"
        self._count = len(request.target) if isinstance(request.target, tuple) else 0
        self.outputs = [p.for_targets(self._count) for p in self.kernel.description.outputs]
        self.is_float32 = calls.manifest(self.robot).float32
        self._request, self._loads = request, [kind(*made_of) for kind, made_of in request.loads]
        described = list(self._operands())
        self.operands = tuple(operand for operand, _ in described)
        self._parts = [part for _, part in described]
        self._plan = self._planned(self.kernel, plans.whole(self.outputs))
        self._gradient_plans: dict[tuple[bool, ...], Plan] = {}

    def plan(self) -> Plan:
        """It takes the operands, and then the results."""
        self._plan.allow_threads(threads.limit())
        return self._plan

    def gradient_plan(self, wanted: tuple[bool, ...]) -> Plan:
        """It takes the operands, a gradient by each result, and then those by the wanted."""
        if wanted not in self._gradient_plans:
            kernel = self._gradient_kernel()
            own = kernel.description
            weights = plans.whole([p for p in own.arguments if p.adjoint_of], self._count)
            results = [plans.gradient_by(own, part) for part in compress(self._parts, wanted)]
            self._gradient_plans[wanted] = self._planned(kernel, weights + results)
        self._gradient_plans[wanted].allow_threads(threads.limit())
        return self._gradient_plans[wanted]

    def differentiable(self, wanted: Sequence[bool]) -> tuple[bool, ...]:
        """Of the operands by which a gradient is wanted, those on which the results can depend."""
        pairs = zip(self.operands, wanted, strict=True)
        return tuple(bool(is_wanted and x.size and not x.is_flags) for x, is_wanted in pairs)

    def _gradient_kernel(self) -> Kernel:
        function = self.kernel.description
        if not FAMILIES[function.family].gradient:
            raise NotImplementedError(f"{function.family} has no gradient")
        name = kernel_name(gradient_name(function.family), function.variant)
        return calls.kernel(self.robot, name)

    def _planned(self, kernel: Kernel, more: list[Part]) -> Plan:
        request = self._request
        pairs = zip(self.kernel.description.arguments, request.is_given, strict=True)
        zeros = plans.whole([p for p, is_given in pairs if not is_given])
        tool = request.tool and np.reshape(request.tool, (4, 4))
        parts = self._parts + more
        return plans.plan(self.robot, kernel, parts, self._loads, request.target, tool, zeros)

    def _operands(self) -> Iterator[tuple[Operand, Part]]:
        """With the entries of the kernel's parameters that each fills."""
        request, kernel = self._request, self.kernel.description
        manifest = calls.manifest(self.robot)
        for p in compress(kernel.arguments, request.is_given):
            is_number, is_flags = p.role == Role.DURATION or not p.shape, p.role == Role.FLAGS
            yield Operand(p.label or p.name, p.size, is_number, is_flags), Part(p.name, 0, p.size)
        layout, settings = manifest.settings, kernel.named(Role.SETTINGS)
        own = dict(zip(manifest.parameters, manifest.parameter_values, strict=True))
        refuse_unknown(request.parameters, own)
        sizes = manifest.scene.size_parameters if manifest.scene else ()
        for name in request.parameters:
            # As in Robot, one that is negative in the model itself is used as given.
            is_inertia = own[name] >= 0 and name in manifest.masses + manifest.moments + sizes
            part = Part(settings, layout.parameters.start + manifest.parameters.index(name), 1)
            yield Operand(f'the parameter "{name}"', 1, True, is_inertia=is_inertia), part
        for setting in (layout[name] for name in request.settings):
            operand = Operand(setting.name, setting.size, setting is layout.time)
            yield operand, Part(settings, setting.start, setting.size)
        for i, load in enumerate(self._loads):
            for start, size, _ in plans.load_vectors(load):
                operand = Operand(f"the vector of loads[{i}]", size, size == 1)
                yield operand, Part(kernel.named(Role.LOADS), 6 * i + start, size)


def register(robot: Robot) -> str:
    """The key of a robot with the settings that it has now."""
    key = _digest((calls.library(robot).source.identity, calls.settings(robot).values.tobytes()))
    _robots.setdefault(key, robot.fork())
    return key


def prepared(*fields: Any) -> tuple[str, tuple[tuple[Any, ...], ...], tuple[tuple[int, ...], ...]]:
    """For the fields of a `Request`: its spec's key, operands and shapes of results."""
    request = Request(*fields)
    if request.kernel.startswith(("step_", "contact_step_")):
        contact, _, method = request.kernel.partition("step_")
        if (kernel := step_kernel(_robots[request.robot], method, bool(contact))) == IMPLICIT:
            raise ValueError('only explicit steps can be traced: pass method="rk4"')
        request = request._replace(kernel=kernel)
    if calls.kernel(_robots[request.robot], request.kernel).description.takes(Role.TARGETS):
        ids = tuple(target_index(request.robot, target) for target in request.target)
        request = request._replace(target=ids)
    elif request.target is not None:
        request = request._replace(target=target_index(request.robot, request.target))
    if request not in _by_request:
        made = CallSpec(request)
        _by_request[request] = _specs.setdefault(made.key, made)
    own = _by_request[request]
    return own.key, tuple(map(tuple, own.operands)), tuple(p.shape for p in own.outputs)


def target_index(robot: str, target: Any) -> int:
    return calls.library(_robots[robot]).targets.index(target)


def find(key: str) -> CallSpec:
    if key not in _specs:
        raise RuntimeError(
            f"this graph calls {key} of a robot that this process has not traced. "
            "Call the same method with the same robot once before running it"
        )
    return _specs[key]


def load_pattern(robot: str, load: AnyLoad) -> LoadPattern:
    zeros = [0.0 if size == 1 else (0.0,) * size for _, size, _ in plans.load_vectors(load)]
    target, *made_of = plans.made_of(load)
    rest = (tuple(x.tolist()) if isinstance(x, np.ndarray) else x for x in made_of[len(zeros) :])
    return type(load), (target_index(robot, target), *zeros, *rest)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
