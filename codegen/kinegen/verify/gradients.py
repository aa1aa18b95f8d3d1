"""Checks a vector-Jacobian kernel against differences of the reference's function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify.comparisons import SOFT_SHARE, Call, Comparison, Function, Outputs, along
from kinegen_runtime import Robot
from kinegen_runtime.mechanism import calls, plans
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.package.manifest import Kernel
from kinegen_runtime.package.signature import Parameter, Role


def run_gradient(
    robot: Robot,
    kernel: Kernel,
    arguments: Sequence[Matrix],
    target: int | tuple[int, ...] | None,
    loads: Sequence[AnyLoad],
) -> list[Matrix]:
    """In the way of the bindings, since a robot has no method for it."""
    settings, own = calls.settings(robot), kernel.named(Role.SETTINGS)
    parts = [
        plans.Part(own, settings.layout[n].start, settings.layout[n].size) for n in settings.by_row
    ]
    count = len(target) if isinstance(target, tuple) else 0
    arguments = [
        _for_targets(*pair, count) for pair in zip(kernel.arguments, arguments, strict=True)
    ]
    sizes = {
        p.name: p.size * len(loads) if p.is_per_load else p.for_targets(count).size
        for p in kernel.outputs
    }
    parts += plans.whole(kernel.arguments, count)
    parts += (plans.Part(name, 0, size) for name, size in sizes.items())
    results = [np.empty((*arguments[0].shape[:-1], size)) for size in sizes.values()]
    plan = plans.plan(robot, calls.kernel(robot, kernel.name), parts, loads, target)
    if refusal := plan([*settings.by_row.values(), *arguments, *results]):
        raise refusal
    return results


def gradient(function: Function) -> Comparison:
    """The slope of the outputs times their weights, along one random change of every input."""

    def compare(call: Call, outputs: Outputs) -> float:
        kernel = call.kernel
        given = dict(zip(kernel.arguments, call.arguments, strict=True))
        count = len(call.keywords.get("targets", ()))
        weights = {
            p.adjoint_of: _for_targets(p, x, count) for p, x in given.items() if p.adjoint_of
        }
        inputs = {p: x for p, x in given.items() if not p.adjoint_of}
        gradients = {p.adjoint_of: outputs[p.name] for p in kernel.outputs if p.adjoint_of}
        rows = {name: x.reshape(len(x), 1, -1) for name, x in gradients.items()}
        change = {name: call.rng.normal(size=x.shape[-1]) for name, x in rows.items()}
        for parameter, value in inputs.items():
            if parameter.name == "controls":  # Only a step with soft constraints has them.
                change = {name: SOFT_SHARE * x for name, x in change.items()}
            elif parameter.role == Role.DURATION:
                change[parameter.name] *= value
        if loads := call.keywords.get("loads"):
            change[kernel.named(Role.LOADS)] *= np.concatenate(list(map(_own_entries, loads)))
        if (own := kernel.named(Role.SETTINGS)) in change:
            change[own] *= _setting_scales(call)

        def cost(h: float) -> Matrix:
            reference, keywords, arguments = call.state.reference, dict(call.keywords), []
            for parameter, value in inputs.items():
                value = value + h * change.get(parameter.name, 0)
                if parameter.role == Role.POSITION:  # This normalises its quaternions.
                    value = reference.integrate(value, np.zeros(reference.dof))
                arguments.append(value)
            if loads:
                steps = h * change[kernel.named(Role.LOADS)].reshape(len(loads), 6)
                keywords["loads"] = list(map(_changed_load, loads, steps))
            moved = replace(call, arguments=arguments, keywords=keywords)
            found = moved.of(function, _changed_settings(call, h * change.get(own, 0)))
            if isinstance(found, dict):
                found = tuple(found[name] for name in weights)
            parts = zip(
                weights.values(), found if isinstance(found, tuple) else [found], strict=True
            )
            return np.array([sum(weight @ np.ravel(part) for weight, part in parts)])

        return along(call, {str(name): x for name, x in rows.items()}, [*change.values()], cost)

    return compare


def _for_targets(parameter: Parameter, weights: Matrix, count: int) -> Matrix:
    """A case has the weights for one target. Each gets another multiple of them."""
    multiples = np.linspace(-1, 2, count) if parameter.is_per_target else 1
    return np.asarray(np.kron(multiples, weights), float)


def _setting_scales(call: Call) -> Matrix:
    """Only those settings change that a call can give. Parameters do as for their derivatives."""
    settings, least = call.state.settings, np.diag(call.state.mass_matrix).min(initial=1e-2)
    scales = {"aux": 1, "parameters": np.abs(settings["parameters"]) + least, "time": 1}
    return np.concatenate([np.full(len(x), scales.get(name, 0)) for name, x in settings.items()])


def _changed_settings(call: Call, change: Matrix | float) -> FlexibleReference:
    settings, reference = call.state.settings, call.state.reference
    if not np.ndim(change):
        return reference
    ends = np.cumsum([len(values) for values in settings.values()])
    changed = np.split(np.concatenate([*settings.values()]) + change, ends)
    own = dict(zip(settings, changed, strict=False))
    if len(own["parameters"]):
        reference = reference.with_parameters(own["parameters"])
    return reference.with_aux(own["aux"]).with_time(own["time"].sum())


def _own_entries(load: AnyLoad) -> Matrix:
    """Ones for those of its six numbers that a load of this class has."""
    entries = np.zeros(6)
    for start, size, _ in plans.load_vectors(load):
        entries[start : start + size] = 1
    return entries


def _changed_load(load: AnyLoad, change: Matrix) -> AnyLoad:
    vectors = plans.load_vectors(load)
    moved = [x + change[start : start + size].reshape(np.shape(x)) for start, size, x in vectors]
    return plans.with_vectors(load, moved)
