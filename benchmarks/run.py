"""Runs the benchmarks, or those named, and prints their tables in Markdown.

Run it while the machine is quiet. It first builds what they need, on every core.
"""

from __future__ import annotations

import argparse
import importlib
import inspect
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import kinegen as kg
import report
import timing
from kinegen_runtime.package.processors import cpu_count
from subjects import SUBJECTS
from timing import Result

#: Each is a module here, with `results(subject)` or `results()`, or `lines()`, or both.
#: It may lay out its results with a `table` of its own.
BENCHMARKS = [
    "python_calls",
    "overheads",
    "c_calls",
    "casadi_calls",
    "user_functions",
    "batches",
    "packages",
    "rollouts",
    "closed_loops",
    "contact_rollouts",
    "scene_rollouts",
    "environment_steps",
    "derivatives",
    "step_derivatives",
    "contacts",
    "whole_body",
    "inverse_kinematics",
    "collision_checks",
    "planning",
    "optimize",
    "spring_chain",
    "cable",
    "throughput",
    "builds",
    "gradients",
    "jax_calls",
    "cuda_resources",
]
#: These have the longest builds, so they start first.
SLOW_TO_BUILD = [
    "scene_rollouts",
    "environment_steps",
    "contacts",
    "contact_rollouts",
    "c_calls",
    "gradients",
    "cable",
]
#: These time the builds themselves, so nothing can be built for them beforehand.
COLD = ["builds", "jax_calls"]


def measure(name: str) -> tuple[list[Result], str]:
    """A benchmark's comparisons, and all its tables."""
    sys.exudynFast = True  # Exudyn reads this on import, and loads its AVX2 build without checks.
    warnings.simplefilter("ignore", kg.ModelWarning)
    module, results = importlib.import_module(name), []
    if hasattr(module, "results"):
        by_subject = inspect.signature(module.results).parameters
        for arguments in [(subject,) for subject in SUBJECTS] if by_subject else [()]:
            results += module.results(*arguments)
    table = getattr(module, "table", timing.table)
    parts = [table(results) if results else (), getattr(module, "lines", tuple)()]
    return results, "\n\n".join(filter(None, ("\n".join(lines).strip() for lines in parts)))


def rehearse(name: str) -> None:
    """Fill the caches, and see that the contenders agree."""
    timing.is_rehearsal = True
    measure(name)


def prepare(names: list[str]) -> None:
    """With a process to spare, since one may wait for a robot that another is building."""
    order = [name for name in dict.fromkeys(SLOW_TO_BUILD + names) if name in names]
    with ProcessPoolExecutor(cpu_count() + 1, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(rehearse, (name for name in order if name not in COLD)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--chart", type=Path, help="where to draw the ratios")
    parser.add_argument("--update", action="store_true", help="put the tables in the manual")
    arguments, began = parser.parse_args(), time.monotonic()
    if unknown := set(arguments.names).difference(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}")
    names, results = arguments.names or BENCHMARKS, {}
    if len(names) > 1:
        prepare(names)

    def publish(name: str, text: str) -> None:
        print(f"\n### {name}\n\n{text}", flush=True)
        if arguments.update:
            report.update(name, text)

    publish("machine", report.machine())
    for name in names:
        results[name], tables = measure(name)
        publish(name, tables)
    if not arguments.names:
        publish("summary", report.summary(results))
    if arguments.chart and any(results.values()):
        report.draw(results, arguments.chart)
    if arguments.update and not arguments.names:
        report.draw(results, report.CHART)
    print("", *report.misses(results), f"It took {time.monotonic() - began:.0f} s.", sep="\n")


if __name__ == "__main__":
    main()
