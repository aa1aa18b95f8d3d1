"""Picks the self-test's case of `optimize`: one iteration on a few steps, from inputs of zero."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinegen.export.host import HostLibrary
from kinegen.export.samples import Sample
from kinegen.verify.subject import ControlProblem
from kinegen_runtime.package.coordinates import Array

_STEPS, _DT = 3, 1e-3
#: The start is moved by this fraction, and a result may differ by this many times the effect.
_NUDGE, _MARGIN = 1e-13, 100
#: No tolerance is below this fraction of a result.
_LEAST = 1e-9


class OptimizeCase(NamedTuple):
    sample: Sample
    problem: ControlProblem
    #: By its name in the problem's struct, each series that is given.
    series: dict[str, Array]
    status: int
    #: Unless the call fails: some fields of the plan, their values and their absolute tolerances.
    expected: list[tuple[str, Array, float]]


def optimize_cases(samples: list[Sample], host: HostLibrary) -> list[OptimizeCase]:
    """The one that round-off affects least. A problem that is never solved tests its status."""
    return [min((_case(sample, host) for sample in samples), key=lambda found: found[0])[1]]


def _case(sample: Sample, host: HostLibrary) -> tuple[float, OptimizeCase]:
    """With its largest tolerance, as a fraction of the result."""
    library, rng = host.library, np.random.default_rng(sample.seed)
    optimizer = library.optimizer
    assert optimizer
    if library.tree.constraint_rows:
        q, qd = map(sample.input, host.entry("project_state").given)
    else:
        q = library.coordinates.random(rng).round(4)
        qd = rng.uniform(-1, 1, optimizer.sizes["nv"]).round(4)
    running, final = (
        {x.name: rng.uniform(0.2, 1, x.size).round(4) for x in series if x.name != "active"}
        for series in (optimizer.running, optimizer.final)
    )
    active = np.ones(len(library.model.contacts)) if optimizer.formulation.has_contacts else None
    start = optimizer.formulation, q, qd, np.zeros((_STEPS, optimizer.row)), _DT, sample.settings
    problem = ControlProblem(*start, active=active, running=running, final=final, max_iterations=1)
    status, plan = host.optimize(problem, [])
    nudged = replace(problem, q0=q * (1 + _NUDGE), qd0=qd * (1 - _NUDGE))
    other_status, other = host.optimize(nudged, [])
    expected, worst = [], np.inf if status or other_status else 0.0
    for name in () if status else ("cost", "qd", "inputs"):
        values, near = (np.ravel(getattr(x, name)) for x in (plan, other))
        size = np.abs(values).max() or 1.0
        tolerance = max(_MARGIN * np.abs(values - near).max(), _LEAST * size)
        expected.append((name, values, float(f"{tolerance:.1e}")))
        worst = max(worst, tolerance / size)
    series = ({} if active is None else {"active": active}) | running | final
    return worst, OptimizeCase(sample, problem, series, status, expected)
