"""Measures each function's round-off, and picks the cases for the self-test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinegen.build.progress import steps
from kinegen.emit.c_interface import Entry
from kinegen.export.host import HostLibrary, Result
from kinegen.export.library import ExportLibrary
from kinegen.export.samples import Array, Sample
from kinegen.export.search_cases import SearchCase, search_cases
from kinegen_runtime import BuildError
from kinegen_runtime.package.catalog import FAMILIES, KernelSpec

#: How many states the error of float32 is measured on, and the round-off of double.
_FLOAT32_STATES, _DOUBLE_STATES = 200, 8
#: A self-test allows this many times the error seen here, since compilers and libraries differ.
_FLOAT32_MARGIN, _DOUBLE_MARGIN = 8, 1000
#: An output is taken for zero if float32's error is this many times its size, and it is no more
#: than the residual, in metres or radians, to which constraints are held.
_DROWNED, _RESIDUAL = 100, 1e-9


@dataclass(frozen=True)
class Error:
    """The worst difference between float32 and double in one output."""

    function: str
    output: str
    absolute: float
    #: As a part of the output's largest entry in any state. None if the output is always zero.
    relative: float | None
    #: The states that it was measured on: those that both precisions could compute.
    states: int
    #: The states that only double could compute.
    refused: int


@dataclass(frozen=True)
class Measurement:
    entry: Entry
    #: With the results in double: one state without settings and loads, and one with.
    cases: list[tuple[Sample, Result]]
    #: The absolute difference that a self-test allows, for each output.
    tolerances: list[float]
    errors: list[Error]


def measure(shipped: HostLibrary) -> tuple[list[Measurement], list[SearchCase]]:
    """Compare a library with the same kernels in double."""
    library = shipped.library
    tree, float32 = library.tree, library.float32
    kernels = list(library.kernels)
    if tree.constraint_rows:
        kernels = list(dict.fromkeys([*kernels, KernelSpec(FAMILIES["project_state"])]))
    if library.search:
        kernels = list(dict.fromkeys([*kernels, KernelSpec(FAMILIES["forward_kinematics"])]))
    is_same = not float32 and len(kernels) == len(library.kernels)
    double = shipped if is_same else HostLibrary(ExportLibrary(tree, library.name, kernels))
    single = shipped if float32 else None
    samples = [Sample(library, i) for i in range(_FLOAT32_STATES if float32 else _DOUBLE_STATES)]
    for entry in double.library.entries:
        if entry.kernel == "project_state":
            for sample in samples:
                _assemble(sample, entry, double)
    measured = [_measure(e, samples, double, single) for e in steps(library.entries, "measuring")]
    searches = search_cases(samples[:_DOUBLE_STATES], double, shipped) if library.search else []
    return measured, searches


def _assemble(sample: Sample, projection: Entry, double: HostLibrary) -> None:
    """Move a sample on to the constraints, which is where a closed chain is used."""
    result = double.call(projection, sample.given(projection), sample.settings)
    if not result.status:
        for argument, values in zip(projection.given, result.outputs, strict=True):
            sample.replace(argument, values)


def _measure(
    entry: Entry, samples: list[Sample], double: HostLibrary, single: HostLibrary | None
) -> Measurement:
    entry = entry.for_targets(len(samples[0].targets))
    exact = [double.call(entry, s.given(entry), s.settings) for s in samples]
    nudged = [
        double.call(entry, s.given(entry, _nudge), s.settings) for s in samples[:_DOUBLE_STATES]
    ]
    shipped = [single.call(entry, s.given(entry), s.settings) for s in samples] if single else exact
    agreed = [i for i in range(len(samples)) if exact[i].status == shipped[i].status]
    computed = [i for i in agreed if not exact[i].status]
    refused = sum(not result.status for result in exact) - len(computed)
    if not agreed or (refused and not computed):
        raise BuildError(
            f"{entry.name} cannot be computed in float32 (status {shipped[0].status}): the robot's "
            "inertias are too small, or too far apart. Export it in double, or leave it out"
        )

    tolerances, errors = [], []
    for k, output in enumerate(entry.outputs):
        largest = max((_largest(exact[i].outputs[k]) for i in computed), default=0.0)
        noise, absolute = _difference(exact, nudged, k), _difference(exact, shipped, k)
        # What should be zero holds round-off, or what an iteration left of a residual.
        is_zero = largest <= _DOUBLE_MARGIN * noise or largest < min(absolute / _DROWNED, _RESIDUAL)
        scale = 1.0 if is_zero else largest
        if single:
            tolerance = _FLOAT32_MARGIN * max(absolute, float(np.finfo(np.float32).eps) * scale)
        else:
            tolerance = _DOUBLE_MARGIN * max(noise, float(np.finfo(float).eps) * scale)
        tolerances.append(_rounded(tolerance))
        if output.size and computed:
            relative = None if is_zero else _rounded(absolute / largest)
            errors.append(
                Error(entry.name, output.name, _rounded(absolute), relative, len(computed), refused)
            )

    # A function that this robot can never compute is tested for its status.
    usable = computed or agreed
    chosen = [i for parity in (0, 1) for i in [i for i in usable if i % 2 == parity][:1]]
    return Measurement(entry, [(samples[i], exact[i]) for i in chosen], tolerances, errors)


def _nudge(values: Array) -> Array:
    """A change in the last digits, which shows how much round-off the result has."""
    return np.nextafter(values, np.where(np.arange(values.size) % 2, np.inf, -np.inf))


def _difference(a: list[Result], b: list[Result], output: int) -> float:
    pairs = [(x, y) for x, y in zip(a, b, strict=False) if not x.status and not y.status]
    return max((_largest(x.outputs[output] - y.outputs[output]) for x, y in pairs), default=0.0)


def _largest(values: Array) -> float:
    return float(np.abs(values).max(initial=0.0))


def _rounded(value: float) -> float:
    return float(f"{value:.1e}")
