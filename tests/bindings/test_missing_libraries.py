import sys

import pytest

import kinegen as kg


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_a_missing_library_is_named(arm, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"pip install {library}"):
        getattr(kg, f"for_{library}")(arm)
