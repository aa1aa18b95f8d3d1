"""What is made of the results: the manual's tables, the README's summary, and a chart."""

from __future__ import annotations

import itertools
import os
import platform
import re
import textwrap
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

from kinegen.build import toolchain
from kinegen_runtime.package.machine import cpu_features, cpu_model
from support.project import ROOT
from timing import Result, row

#: By benchmark.
Results = Mapping[str, list[Result]]

PAGES = [ROOT / "docs/performance.md", ROOT / "README.md"]
CHART = ROOT / "docs/images/benchmark.png"
#: Each peer's package.
PEERS = {
    "Pinocchio": "pin",
    "dynibo": "dynibo",
    "MuJoCo": "mujoco",
    "coal": "coal",
    "SciPy": "scipy",
    "Exudyn": "exudyn",
    "CasADi": "casadi",
    "adam": "adam-robotics",
    "OptIK": "optik-py",
    "JAX": "jax",
    "MJX": "mujoco-mjx",
    "frax": "frax",
    "PyTorch": "torch",
}
#: The README's rows: what is timed, the peer, the benchmark, and a pattern for its cases.
HEADLINES = [
    (
        "Optimising a trajectory: Panda reaches, Go2 jumps",
        "Crocoddyl's FDDP",
        "optimize",
        "whole solve",
    ),
    ("64 rollouts of Go1 and G1, feet on a flat floor", "MuJoCo", "contact_rollouts", "threads?$"),
    (
        "64 rollouts of Panda or a hand with a cube, Go1 on terrain, self-colliding G1, a pile",
        "MuJoCo",
        "scene_rollouts",
        "^64",
    ),
    ("One rollout of those", "MuJoCo", "scene_rollouts", "^one"),
    (
        "An environment's step with sensors, 256 rows of Go1 or MyoSuite's hand",
        "MuJoCo",
        "environment_steps",
        "^256 rows$",
    ),
    ("256 rollouts of xArm7, Go2 and G1 without contact", "MuJoCo", "rollouts", "threads?$"),
    ("Inverse kinematics of Panda", "OptIK", "inverse_kinematics", ""),
    (
        "Collision checks and distances of Panda at a shelf",
        "the faster of MuJoCo and coal",
        "collision_checks",
        "one call|of a batch",
    ),
    ("RK4 steps of a chain with a spring", "Exudyn", "spring_chain", ""),
    ("Implicit steps of cables", "Exudyn", "cable", "elements$"),
    ("Your own function and its Jacobians", "the C that CasADi generates", "user_functions", ""),
    ("Dynamics, one call from Python", "the faster of Pinocchio and dynibo", "python_calls", "dyn"),
    ("Dynamics, one call from C", "Pinocchio's C++", "c_calls", ""),
    ("Dynamics, a batch of 4,096", "Pinocchio's parallel loops", "batches", "threads?$"),
    ("The same in float32", "the same, in double", "batches", "float32"),
    ("Derivatives of the dynamics", "Pinocchio", "derivatives", ""),
    ("Dynamics with the feet held, and its derivatives", "Pinocchio", "contacts", "^(cont|their)"),
    (
        "xArm7's dynamics and its gradient in JAX",
        "the faster of MJX and frax, which is slow on today's JAX",
        "jax_calls",
        "",
    ),
]


def update(name: str, text: str) -> None:
    """Replace what stands between a benchmark's two comments."""
    opening, closing = f"<!-- bench: {name} -->", "<!-- end -->"
    (page,) = (page for page in PAGES if opening in page.read_text("utf-8"))
    before, _, rest = page.read_text("utf-8").partition(opening)
    after = rest.partition(closing)[2]
    page.write_text(f"{before}{opening}\n\n{text}\n\n{closing}{after}", "utf-8")


def _processor() -> str:
    name = max(cpu_model() or [platform.machine()], key=lambda name: len(name.split()))
    return name + next((f" with {x}" for x in ("AVX512F", "AVX2") if x in cpu_features()), "")


def machine() -> str:
    compiler = toolchain.run([*toolchain.compiler(), "--version"], ROOT).splitlines()[0]
    peers = ", ".join(f"{name} {version(package)}" for name, package in PEERS.items())
    return textwrap.fill(
        f"The machine has {os.cpu_count()} cores of an {_processor()}, `{compiler}` and "
        f"Python {platform.python_version()}. It runs {peers}.",
        100,
    )


def summary(results: Results) -> str:
    lines = [row(f"On an {_processor()}", "Against", "Times as fast"), "|---|---|---|"]
    for case, peer, name, pattern in HEADLINES:
        ratios = [result.ratio for result in results[name] if re.search(pattern, result.case)]
        ends = (f"{x:.1f}" if x < 9.95 else f"{x:.0f}" for x in (min(ratios), max(ratios)))
        lines.append(row(case, peer, " to ".join(dict.fromkeys(ends))))
    return "\n".join(lines)


def misses(results: Results) -> Iterator[str]:
    for name, group in results.items():
        for result in group:
            if result.ratio < (result.target or 0):
                figures = f"{result.ratio:.2f}x of {result.target:g}x"
                yield f"Below its target: {name}, {result.robot}, {result.case}: {figures}"


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    groups = {name: group for name, group in results.items() if name != "packages"}
    cases = list(dict.fromkeys((name, r.case) for name in groups for r in groups[name]))
    figure = Figure(figsize=(9.5, 1 + 0.22 * len(cases)), layout="constrained")
    axes, points = figure.subplots(), {}
    for name, group in groups.items():
        for result in group:
            y = cases.index((name, result.case))
            points.setdefault(result.robot, []).append((result.ratio, y))
    for (robot, pairs), marker in zip(points.items(), itertools.cycle("osD^vP<>")):
        axes.scatter(*zip(*pairs, strict=True), label=robot, marker=marker, s=24, zorder=3)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [1, 2, 3, 5, 10, 20, 50, 100], [f"{tick}x" for tick in ticks])
    labels = [f"{name.replace('_', ' ')}: {case}" for name, case in cases]
    axes.set_yticks(range(len(cases)), labels)
    axes.set(xlabel="times as fast as the fastest peer", ylim=(len(cases), -1))
    axes.grid(color="0.9")
    axes.legend(loc="upper right")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
