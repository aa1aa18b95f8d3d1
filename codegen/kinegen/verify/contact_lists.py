"""Compares a kernel's list of contacts with the reference's, in any order."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from kinegen.model.records import Matrix
from kinegen.verify.comparisons import KernelCall, Outputs


def contact_list(call: KernelCall, outputs: Outputs) -> float:
    """Points and depths are measured against the smallest shape that touches."""
    expected = call.expected()
    count = len(expected["depths"])
    if (outputs["count"] != count).any():
        return np.inf
    if not count:
        return 0.0
    size = min(found.second.geom.radius for found in call.state.touching)
    wrench = np.abs(expected["wrenches"]).max(initial=call.least_size)
    scales = {"shapes": 1.0, "points": size, "normals": 1.0, "depths": size, "wrenches": wrench}

    def table(contacts: Outputs) -> Matrix:
        return np.column_stack([contacts[name][:count] / scale for name, scale in scales.items()])

    wanted, errors = table(expected), []
    for entry in range(len(outputs["count"])):
        actual = table({name: values[entry] for name, values in outputs.items()})
        if not np.isfinite(actual).all():
            return np.inf
        differences = np.abs(actual[:, None] - wanted).max(axis=-1)
        errors.append(differences[linear_sum_assignment(differences)].max())
    return float(max(errors))
