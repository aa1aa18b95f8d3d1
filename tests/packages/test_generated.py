"""generated/ holds what the compiler writes today."""

import os

import pytest

from kinegen.emit import abi
from support.example_sources import GENERATED, MODELS, RUNTIME_ABI, sources
from support.project import ROOT, run_python


@pytest.mark.parametrize("name", MODELS)
def test_generated_sources_are_current(name):
    folder = GENERATED / name
    stored = {
        path.relative_to(folder).as_posix(): path.read_text("utf-8")
        for path in folder.rglob("*.*")
        if path.suffix not in (".so", ".pyc") and path.name != "build.json"
    }
    fresh = sources(name)
    stale = [file for file in sorted(stored | fresh) if stored.get(file) != fresh.get(file)]
    assert not stale, "run `make generated`"


def test_the_runtimes_header_is_current():
    assert RUNTIME_ABI.read_text() == abi.header(), "run `make generated`"


def test_sources_do_not_depend_on_the_process():
    code = "from support import example_sources; print(ascii(example_sources.sources('hopper')))"
    search = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    output = run_python("-c", code, PYTHONPATH=search, PYTHONHASHSEED=1)
    is_same = output.strip() == ascii(sources("hopper"))  # Too long for pytest to show.
    assert is_same
