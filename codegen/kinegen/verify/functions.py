"""The arguments at which a user's function is checked, and the check of its derivatives."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinegen.model.records import Matrix
from kinegen.verify.cases import Case
from kinegen.verify.comparisons import KernelCall, Outputs, along
from kinegen_runtime.package.functions import FunctionArgument
from kinegen_runtime.package.signature import Role


def argument_value(argument: FunctionArgument, case: Case, seed: tuple[int, int]) -> Matrix:
    """That of the case. The function's own arguments are random, and positive in every other case,
    since many are masses or gains.
    """
    state, rng = case.state, np.random.default_rng(seed)
    known = {"q": state.q, "qd": state.qd, "controls": case.controls, "active": case.active}
    known |= {"aux": state.settings["aux"], "time": np.array([state.reference.time])}
    if argument.name in known:
        return known[argument.name]
    return rng.normal(size=argument.size) if seed[0] % 2 else rng.uniform(0.2, 1, argument.size)


def derivatives(call: KernelCall, outputs: Outputs) -> float:
    """The Jacobians of all results together, by every argument."""
    reference, rows = call.state.reference, len(np.concatenate(call.expected()))
    jacobians = {name: J.reshape(len(J), rows, -1) for name, J in outputs.items()}
    direction = call.direction(jacobians)

    def results(h: float) -> Matrix:
        moved = []
        for p, value, change in zip(call.kernel.arguments, call.arguments, direction, strict=True):
            if p.role == Role.POSITION:
                moved.append(reference.integrate(value, h * change))
            else:
                moved.append(value if p.role == Role.FLAGS else value + h * change)
        return np.concatenate(replace(call, arguments=moved).expected())

    return along(call, jacobians, direction, results)
