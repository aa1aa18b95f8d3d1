"""A `.py` model gets its own modules, and leaves the process as it found it."""

import contextlib
import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import kinegen as kg
from kinegen.source import as_model

MODEL = "import kinegen as kg\nmodel = kg.Model()\nmodel.add_link('a', mass=MASS)\n"
ADD_FOLDER = "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/../common')\n"

#: How a model comes by its mass, and the file that holds it.
LAYOUTS = {
    "module": ("from params import MASS", "robot/params.py"),
    "importlib": (
        "import importlib\nMASS = importlib.import_module('params').MASS",
        "robot/params.py",
    ),
    "package": ("from params import MASS", "robot/params/__init__.py"),
    "namespace": ("from parts.arm import MASS", "robot/parts/arm.py"),
    "added folder": (ADD_FOLDER + "from params import MASS", "common/params.py"),
    "removed folder": (ADD_FOLDER + "from params import MASS\nsys.path.pop(0)", "common/params.py"),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_model(folder, mass, layout="module", end=""):
    start, holder = LAYOUTS[layout]
    write(folder / holder, f"MASS = {mass}")
    return write(folder / "robot/model.py", f"{start}\n{MODEL}{end}")


def mass_of(path):
    return as_model(path).links[0].mass


def process_state():
    tables = sys.modules, sys.path_importer_cache, os.environ
    return [*map(dict, tables), id(sys.path), *sys.path, os.getcwd(), sys.dont_write_bytecode]


@pytest.fixture
def program(tmp_path, monkeypatch):
    """A folder on the calling program's own path."""
    (folder := tmp_path / "program").mkdir()
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name in "params", "library":
        sys.modules.pop(name, None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_model_gets_its_own_modules(layout, tmp_path):
    assert [mass_of(write_model(tmp_path / f"{m}", m, layout)) for m in (1, 2)] == [1, 2]
    assert mass_of(write_model(tmp_path / "1", 3, layout)) == 3
    assert not {"params", "parts", "parts.arm"} & sys.modules.keys()
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_programs_module_is_neither_used_nor_disturbed(layout, program, tmp_path):
    write(program / "params.py", "MASS = 9")
    params = importlib.import_module("params")
    assert mass_of(write_model(tmp_path, 1, layout)) == 1
    assert (sys.modules["params"], params.MASS) == (params, 9)


def test_a_library_that_a_model_imports_first_is_loaded_once(program, tmp_path, capsys):
    write(program / "library/__init__.py", "print('loaded')")
    for mass in 1, 2:
        mass_of(write_model(tmp_path / f"{mass}", mass, end="import library"))
    importlib.import_module("library")
    assert capsys.readouterr().out == "loaded\n"


def test_a_file_named_like_a_loaded_library_does_not_replace_it(tmp_path):
    write(tmp_path / "robot/numpy.py", "raise RuntimeError")
    assert mass_of(write_model(tmp_path, 1, end="import numpy; numpy.eye(2)")) == 1


@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        ("", None),
        ("1 / 0", kg.ModelError),
        ("sys.exit()", kg.ModelError),
        ("signal.raise_signal(signal.SIGINT)", KeyboardInterrupt),
    ],
)
def test_no_trace_is_left(end, outcome, tmp_path, monkeypatch):
    mass_of(write_model(tmp_path / "warm", 1))  # What the first load imports may stay.
    monkeypatch.setenv("KINEGEN_TEST_REMOVED", "1")
    meddling = f"""import signal
os.chdir(os.path.dirname(__file__))
os.environ['KINEGEN_TEST_ADDED'] = os.environ.pop('KINEGEN_TEST_REMOVED')
sys.path = ['elsewhere', *sys.path]
{end}"""
    path, before = write_model(tmp_path, 1, "added folder", meddling), process_state()
    with pytest.raises(outcome) if outcome else contextlib.nullcontext():
        mass_of(path)
    assert process_state() == before


def test_models_load_from_several_threads_and_from_one_another(tmp_path):
    inner = write_model(tmp_path / "inner", 0.5)
    nested = f"""from kinegen.source import as_model
assert as_model({str(inner)!r}).links[0].mass == 0.5
import time; time.sleep(0.002)
import params; assert params.MASS == MASS"""
    paths = [write_model(tmp_path / f"{mass}", mass, end=nested) for mass in range(8)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(mass_of, paths)) == list(range(8))
    assert "params" not in sys.modules
