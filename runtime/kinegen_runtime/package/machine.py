"""This computer's processor, as Linux describes it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from itertools import takewhile

#: The lines of /proc/cpuinfo that name the processor, on x86 and then on Arm.
_MODEL_KEYS = ("vendor_id", "cpu family", "model", "model name", "CPU implementer", "CPU part")
#: The optional features, by NumPy's names, which build.json holds. Linux calls AVX2 "avx2", and a
#: compiler that may use it defines __AVX2__. The two tables have what is spelled otherwise.
_FEATURES = """
    SSE3 SSSE3 SSE41 SSE42 POPCNT LAHF CX16 MOVBE BMI BMI2 LZCNT AVX AVX2 F16C FMA3 FMA4 XOP GFNI
    VAES VPCLMULQDQ AVX512F AVX512CD AVX512VL AVX512BW AVX512DQ AVX512ER AVX512PF AVX512IFMA
    AVX512VBMI AVX512VBMI2 AVX512VNNI AVX512BITALG AVX512VPOPCNTDQ AVX512BF16 AVX512FP16
    AVX5124FMAPS AVX5124VNNIW FPHP ASIMDHP ASIMDDP ASIMDFHM SVE
"""
_FLAGS = {
    "SSE3": "pni",
    "SSE41": "sse4_1",
    "SSE42": "sse4_2",
    "LAHF": "lahf_lm",
    "BMI": "bmi1",
    "LZCNT": "abm",
    "FMA3": "fma",
}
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


@cache
def _first_core() -> dict[str, str]:
    """Its lines of /proc/cpuinfo. There are none where there is no /proc."""
    with suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
        entries = (line.partition(":") for line in takewhile(str.strip, lines))
        return {key.strip(): value.strip() for key, _, value in entries}
    return {}


def cpu_model() -> list[str]:
    return [value for key, value in _first_core().items() if key in _MODEL_KEYS]


@cache
def known_features() -> dict[str, bool]:
    """Whether the processor has each feature. It is empty if the system does not say."""
    listed = _first_core().get("flags") or _first_core().get("Features", "")
    flags = listed.replace("avx512_", "avx512").split()
    return {name: _FLAGS.get(name, name.lower()) in flags for name in _FEATURES.split() if flags}


def cpu_features() -> set[str]:
    return {name for name, is_present in known_features().items() if is_present}


def features_behind(macros: Collection[str]) -> set[str]:
    """The optional features that a compiler may use, given the macros that it predefines."""
    return {name for name in _FEATURES.split() if _MACROS.get(name, f"__{name}__") in macros}


def missing_cpu_features(needed: Iterable[str]) -> list[str]:
    """Other names pass. They are NumPy's groups, such as X86_V3, whose members are listed too."""
    return [name for name in needed if not known_features().get(name, True)]
