"""Registers and stack of a CUDA kernel with a row on each thread, from ptxas. It runs nothing."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import kinegen as kg
from kinegen.build import toolchain
from native import BUILD, HERE, locked
from subjects import SUBJECTS, Subject
from support import cuda
from timing import row

FUNCTIONS = ["forward_kinematics", "mass_matrix", "inverse_dynamics", "forward_dynamics"]


def measure(subject: Subject, version: str, *, float32: bool) -> dict[str, cuda.Resources]:
    folder = BUILD / subject.key / ("cuda_float32" if float32 else "cuda")
    with locked(folder):
        if not (folder / "manifest.json").exists():
            options = {"name": "robot", "functions": FUNCTIONS, "float32": float32}
            kg.export(subject.model, folder, lang="cuda", **options)
        source = cuda.kernels(folder, with_loads=False)
        report = folder / hashlib.sha256((version + source).encode()).hexdigest()[:16]
        if not report.exists():
            report.write_text(cuda.with_nvcc(folder, source))
    return cuda.resources(report.read_text())


def lines() -> Iterator[str]:
    if not (nvcc := cuda.find_nvcc()):
        yield "Not measured: NVIDIA has no nvcc for this platform."
        return
    version = toolchain.run([nvcc, "--version"], HERE).partition(", V")[2].split()[0]
    yield row("robot", "function", *(f"{x}, float32 / double" for x in cuda.Resources._fields))
    yield "|---|---|--:|--:|--:|"
    for subject in SUBJECTS:
        single, double = (measure(subject, version, float32=x) for x in (True, False))
        for name in FUNCTIONS:
            pairs = zip(single[name], double[name], strict=True)
            yield row(subject.name, name, *(f"{a:,} / {b:,}" for a, b in pairs))
    yield f"\nnvcc {version}, for {cuda.ARCHITECTURE}. Stack and spills are in bytes."
