"""Measures each function's round-off, and picks the cases for the self-test."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinegen.build.progress import steps
from kinegen.emit.c_interface import Argument, Entry
from kinegen.export.host import HostLibrary, Result
from kinegen.export.ik_cases import IkCase, ik_cases
from kinegen.export.library import ExportLibrary
from kinegen.export.optimize_cases import OptimizeCase, optimize_cases
from kinegen.export.samples import Sample, one_of_each_kind
from kinegen_runtime import BuildError
from kinegen_runtime.package.catalog import FAMILIES, KernelSpec
from kinegen_runtime.package.coordinates import Array

#: How many states the error of float32 is measured on, and the round-off of double.
_FLOAT32_STATES, _DOUBLE_STATES = 200, 8
#: A self-test allows this many times the error seen here, since compilers and libraries differ.
_FLOAT32_MARGIN, _DOUBLE_MARGIN = 8, 1000
#: An output is taken for zero if float32's error is this many times its size, and it is no more
#: than the residual, in metres or radians, to which constraints are held.
_NOISE_RATIO, _RESIDUAL = 100, 1e-9


class Error(NamedTuple):
    """The worst difference between float32 and double in one output."""

    function: str
    output: str
    absolute: float
    #: As a fraction of the output's largest entry in any state. None if the output is always zero.
    relative: float | None
    #: The states that it was measured on: those that both precisions could compute.
    states: int
    #: The states that only double could compute.
    refused: int


class Case(NamedTuple):
    """One call in the self-test, with its result in double."""

    entry: Entry
    sample: Sample
    status: int
    #: Unless the call fails: each output that has entries, its values and their absolute tolerance.
    expected: list[tuple[Argument, Array, float]]


def measure(
    shipped: HostLibrary,
) -> tuple[list[Case], list[IkCase], list[OptimizeCase], list[Error]]:
    """Compare a library with the same kernels in double."""
    library = shipped.library
    tree, float32 = library.tree, library.float32
    helpers = {"project_state": tree.constraint_rows, "forward_kinematics": library.ik}
    needed = (KernelSpec(FAMILIES[name]) for name, is_needed in helpers.items() if is_needed)
    kernels = dict.fromkeys([*library.kernels, *needed])
    is_same = not float32 and len(kernels) == len(library.kernels)
    double = shipped if is_same else HostLibrary(ExportLibrary(tree, library.name, kernels))
    samples = [Sample(library, i) for i in range(_FLOAT32_STATES if float32 else _DOUBLE_STATES)]
    if tree.constraint_rows:  # A closed chain is used where it is assembled.
        projection = double.entry("project_state")
        for sample in samples:
            status, outputs = sample.run(double, projection)
            if not status:
                sample.drawn.update(zip(projection.given, outputs, strict=True))
    cases, errors = [], []
    for entry in steps(library.entries, "measuring"):
        own_cases, own_errors = _measure(entry, samples, double, shipped if float32 else None)
        cases += own_cases
        errors += own_errors
    of_ik = ik_cases(samples[:_DOUBLE_STATES], double, shipped) if library.ik else []
    return cases, of_ik, optimize_cases(samples, double) if library.optimizer else [], errors


def _measure(
    entry: Entry, samples: list[Sample], double: HostLibrary, single: HostLibrary | None
) -> tuple[list[Case], list[Error]]:
    entry = entry.for_targets(len(samples[0].targets))
    exact = [sample.run(double, entry) for sample in samples]
    perturbed = [sample.run(double, entry, perturbed=True) for sample in samples[:_DOUBLE_STATES]]
    shipped = [sample.run(single, entry) for sample in samples] if single else exact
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
        noise, absolute = _difference(exact, perturbed, k), _difference(exact, shipped, k)
        # What should be zero holds round-off, or what an iteration left of a residual.
        is_zero = largest <= _DOUBLE_MARGIN * noise or largest < min(
            absolute / _NOISE_RATIO, _RESIDUAL
        )
        scale = 1.0 if is_zero else largest
        if single:
            tolerance = _FLOAT32_MARGIN * max(absolute, float(np.finfo(np.float32).eps) * scale)
        else:
            tolerance = _DOUBLE_MARGIN * max(noise, float(np.finfo(float).eps) * scale)
        tolerances.append(_rounded(tolerance))
        if single and output.size and computed:
            relative = None if is_zero else _rounded(absolute / largest)
            errors.append(
                Error(entry.name, output.name, _rounded(absolute), relative, len(computed), refused)
            )

    # A function that this robot can never compute is tested for its status.
    cases = []
    for i in one_of_each_kind(computed or agreed):
        status, outputs = exact[i]
        each = zip(entry.outputs, outputs, tolerances, strict=True)
        expected = [] if status else [x for x in each if x[0].size]
        cases.append(Case(entry, samples[i], status, expected))
    return cases, errors


def _difference(a: list[Result], b: list[Result], output: int) -> float:
    pairs = [(x, y) for x, y in zip(a, b, strict=False) if not x.status and not y.status]
    return max((_largest(x.outputs[output] - y.outputs[output]) for x, y in pairs), default=0.0)


def _largest(values: Array) -> float:
    return float(np.abs(values).max(initial=0.0))


def _rounded(value: float) -> float:
    return float(f"{value:.1e}")
