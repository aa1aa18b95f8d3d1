"""What this computer has."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import takewhile

from numpy._core._multiarray_umath import __cpu_features__

#: The lines of /proc/cpuinfo that name the processor, on x86 and then on Arm.
_MODEL_KEYS = ("vendor_id", "cpu family", "model", "model name", "CPU implementer", "CPU part")
#: Every x86-64 processor has these.
_BASELINE = {"MMX", "SSE", "SSE2"}
#: A compiler that may use the feature AVX2 defines __AVX2__. These are spelled otherwise.
_MACROS = {
    "SSE41": "__SSE4_1__",
    "SSE42": "__SSE4_2__",
    "FMA3": "__FMA__",
    "FPHP": "__ARM_FEATURE_FP16_SCALAR_ARITHMETIC",
    "ASIMDHP": "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC",
    "ASIMDDP": "__ARM_FEATURE_DOTPROD",
    "ASIMDFHM": "__ARM_FEATURE_FP16_FML",
    "SVE": "__ARM_FEATURE_SVE",
}


def cpu_model() -> list[str]:
    """What the system calls the processor. It is empty where there is no /proc."""
    with suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
        first_core = (line.partition(":") for line in takewhile(str.strip, lines))
        return [value.strip() for key, _, value in first_core if key.strip() in _MODEL_KEYS]
    return []


def cpu_features() -> set[str]:
    return {name for name, present in __cpu_features__.items() if present}


def features_behind(macros: Collection[str]) -> set[str]:
    """The optional features that a compiler may use, given the macros that it predefines."""
    optional = __cpu_features__.keys() - _BASELINE
    return {name for name in optional if _MACROS.get(name, f"__{name}__") in macros}


def missing_cpu_features(needed: Iterable[str]) -> list[str]:
    """Names that this NumPy does not know pass: its versions group the features differently."""
    return [name for name in needed if not __cpu_features__.get(name, True)]
