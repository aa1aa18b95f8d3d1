"""Checks a vector-Jacobian kernel against differences of the reference's function."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify.comparisons import KernelCall, Outputs, along, in_order, parameter_scales
from kinegen.verify.states import State
from kinegen_runtime.mechanism import plans
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.package.signature import Role


def gradient(call: KernelCall, outputs: Outputs) -> float:
    """The slope of Σ weights · results, along one random change of every input."""
    kernel, state, loads = call.kernel, call.state, call.keywords.get("loads")
    given = dict(zip(kernel.arguments, call.arguments, strict=True))
    weights = {p.adjoint_of: x for p, x in given.items() if p.adjoint_of}
    inputs = {p: x for p, x in given.items() if not p.adjoint_of}
    gradients = {str(p.adjoint_of): outputs[p.name] for p in kernel.outputs}
    gradients = {name: x.reshape(len(x), 1, -1) for name, x in gradients.items()}
    change = dict(zip(gradients, call.direction(gradients), strict=True))
    for parameter, value in inputs.items():
        if parameter.role == Role.DURATION:
            change[parameter.name] *= value
    if loads:
        change[kernel.named(Role.LOADS)] *= np.concatenate(list(map(_own_entries, loads)))
    if (settings := kernel.named(Role.SETTINGS)) in change:
        change[settings] *= _setting_scales(state)

    def cost(h: float) -> Matrix:
        reference, keywords, arguments = state.reference, dict(call.keywords), []
        for parameter, value in inputs.items():
            value = value + h * change.get(parameter.name, 0)
            if parameter.role == Role.POSITION:  # This normalises its quaternions.
                value = reference.integrate(value, np.zeros(reference.dof))
            arguments.append(value)
        if loads:
            steps = h * change[kernel.named(Role.LOADS)].reshape(len(loads), 6)
            keywords["loads"] = list(map(_changed_load, loads, steps))
        if settings in change:
            reference = _changed_settings(state, h * change[settings])
        found = replace(call, arguments=arguments, keywords=keywords).expected(reference)
        parts = zip(weights.values(), in_order(found, weights), strict=True)
        return np.array([sum(weight @ np.ravel(part) for weight, part in parts)])

    return along(call, gradients, [*change.values()], cost)


def _setting_scales(state: State) -> Matrix:
    """Only those settings change that a call can give."""
    scales = {"aux": 1, "parameters": parameter_scales(state), "time": 1, "mocap": 1}
    return np.concatenate([np.full(len(x), scales.get(n, 0)) for n, x in state.settings.items()])


def _changed_settings(state: State, change: Matrix) -> FlexibleReference:
    settings, reference = state.settings, state.reference
    ends = np.cumsum([len(values) for values in settings.values()])
    changed = np.split(np.concatenate([*settings.values()]) + change, ends)
    own = dict(zip(settings, changed, strict=False))
    if len(own["mocap"]):
        reference = reference.with_mocap(own["mocap"])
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
