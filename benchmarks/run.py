"""Runs the benchmarks, or those named, and prints their tables in Markdown.

With `--chart PATH` it also draws the ratios. Run it while the machine is quiet.
"""

from __future__ import annotations

import argparse
import importlib
import inspect
import itertools
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import kinegen as kg
from subjects import SUBJECTS
from timing import Result, table

#: Each is a module here, with `results(subject)` or `results()`, or `lines()`, or both.
BENCHMARKS = [
    "python_calls",
    "c_calls",
    "batches",
    "rollouts",
    "contact_rollouts",
    "derivatives",
    "contacts",
    "whole_body",
    "inverse_kinematics",
    "spring_chain",
    "cable",
    "casadi_calls",
    "jax_calls",
    "gradients",
    "throughput",
    "builds",
]


def results(module: ModuleType) -> Iterator[Result]:
    if inspect.signature(module.results).parameters:
        return (result for subject in SUBJECTS for result in module.results(subject))
    return module.results()


def draw(groups: dict[str, list[Result]], path: Path) -> None:
    from matplotlib.figure import Figure

    cases = list(dict.fromkeys((name, r.case) for name in groups for r in groups[name]))
    figure = Figure(figsize=(8.5, 1 + 0.27 * len(cases)), layout="constrained")
    axes, points = figure.subplots(), {}
    for name, group in groups.items():
        for result in group:
            y = cases.index((name, result.case))
            points.setdefault(result.robot, []).append((result.ratio, y))
            if result.target:
                axes.plot(result.target, y, "|", color="0.4", markersize=11)
    for (robot, pairs), marker in zip(points.items(), itertools.cycle("osD^v")):
        axes.scatter(*zip(*pairs, strict=True), label=robot, marker=marker, s=24, zorder=3)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [1, 2, 3, 5, 10, 20, 30], [f"{tick}x" for tick in ticks])
    axes.set_yticks(
        range(len(cases)), [f"{name.replace('_', ' ')}: {case}" for name, case in cases]
    )
    axes.set(xlabel="times as fast as the fastest peer (| marks a target)", ylim=(len(cases), -1))
    axes.grid(color="0.9")
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--chart", type=Path)
    arguments, groups = parser.parse_args(), {}
    sys.exudynFast = True  # Exudyn reads this on import, and loads its AVX2 build without checks.
    warnings.simplefilter("ignore", kg.ModelWarning)
    for name in arguments.names or BENCHMARKS:
        module = importlib.import_module(name)
        print(f"\n### {name}\n\n{inspect.getdoc(module).splitlines()[0]}\n", flush=True)
        if hasattr(module, "results"):
            groups[name] = list(results(module))
            print(*table(groups[name]), sep="\n", flush=True)
        if hasattr(module, "lines"):
            for line in module.lines():
                print(line, flush=True)
    if arguments.chart and groups:
        arguments.chart.parent.mkdir(parents=True, exist_ok=True)
        draw(groups, arguments.chart)


if __name__ == "__main__":
    main()
