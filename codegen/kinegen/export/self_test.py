"""The cases of an export's self-test, in the form that its templates print."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from kinegen.emit.c_interface import STACK_WORK, Argument, Entry
from kinegen.emit.c_library import CLibrary
from kinegen.emit.c_spelling import literal
from kinegen.export.accuracy import Measurement
from kinegen.export.samples import Array, Sample
from kinegen.export.search_cases import SearchCase


@dataclass(frozen=True)
class Expected:
    output: Argument
    values: Array
    tolerance: float


@dataclass(frozen=True)
class Case:
    entry: Entry
    sample: Sample
    status: int
    #: For each output that has entries, unless the call fails.
    expected: list[Expected]


def context(
    library: CLibrary, measurements: list[Measurement], searches: list[SearchCase]
) -> dict[str, Any]:
    cases = [
        Case(
            measured.entry,
            sample,
            result.status,
            [
                Expected(output, values, tolerance)
                for output, values, tolerance in zip(
                    measured.entry.outputs, result.outputs, measured.tolerances, strict=True
                )
                if output.size and not result.status
            ],
        )
        for measured in measurements
        for sample, result in measured.cases
    ]
    samples = {case.sample.seed: case.sample for case in cases}
    samples |= {case.sample.seed: case.sample for case in searches}
    return {
        "cases": cases,
        "search_cases": searches,
        "samples": [samples[seed] for seed in sorted(samples)],
        "stack_limit": STACK_WORK,
        "c_numbers": partial(number_literals, library),
    }


def number_literals(library: CLibrary, values: Array) -> list[str]:
    return [literal(value, float32=library.float32) for value in values]
