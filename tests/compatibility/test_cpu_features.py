"""build.json names a processor's features as NumPy does. Releases took them from its own table."""

import re

from numpy._core._multiarray_umath import __cpu_features__ as numpys

from kinegen_runtime.package import machine

#: NumPy's groups of features, and what every processor of its architecture has.
NOT_OPTIONAL = r"X86_V\d|AVX512_\w+|MMX|SSE2?|NEON\w*|ASIMD"


def test_each_name_means_what_it_does_in_numpy():
    known = machine.known_features()
    assert {name: known[name] for name in numpys if name in known} == {
        name: numpys[name] for name in known if name in numpys
    }
    stored = [name for name, is_present in numpys.items() if is_present]
    assert not machine.missing_cpu_features(stored)
    assert not [name for name in stored if not (name in known or re.fullmatch(NOT_OPTIONAL, name))]


def test_a_feature_that_is_absent_is_named():
    """No processor has both."""
    assert machine.missing_cpu_features(["X86_V3", "AVX2", "SVE"]) in (
        ["AVX2"],
        ["SVE"],
        ["AVX2", "SVE"],
    )
