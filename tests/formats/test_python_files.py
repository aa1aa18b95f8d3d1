"""A `.py` model gets its own modules, and leaves the process as it found it."""

import importlib
import os
import pickle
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
    "namespace": ("from parts.arm import MASS", "robot/parts/arm.py"),
    "added folder": (ADD_FOLDER + "from params import MASS", "common/params.py"),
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
    sys.modules.pop("params", None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_programs_module_is_neither_used_nor_disturbed(layout, program, tmp_path):
    write(program / "params.py", "MASS = 9")
    params = importlib.import_module("params")
    assert mass_of(write_model(tmp_path / "own", 1, layout)) == 1
    assert (sys.modules["params"], params.MASS) == (params, 9)
    assert not list(tmp_path.glob("own/**/__pycache__"))


def test_a_model_imports_what_the_program_can(program, tmp_path, capfd):
    write(program / "library/__init__.py", "print('loaded')")
    mass_of(write_model(tmp_path, 1, end="import library"))
    assert capfd.readouterr().out == "loaded\n"


def test_a_file_named_like_a_loaded_library_does_not_replace_it(tmp_path):
    write(tmp_path / "robot/numpy.py", "raise RuntimeError")
    assert mass_of(write_model(tmp_path, 1, end="import numpy; numpy.eye(2)")) == 1


def test_no_trace_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("KINEGEN_TEST_REMOVED", "1")
    meddling = """os.chdir(os.path.dirname(__file__))
os.environ['KINEGEN_TEST_ADDED'] = os.environ.pop('KINEGEN_TEST_REMOVED')
sys.path = ['elsewhere', *sys.path]"""
    path, before = write_model(tmp_path, 1, "added folder", meddling), process_state()
    assert mass_of(path) == 1
    assert process_state() == before


@pytest.mark.parametrize(
    ("end", "message"),
    [
        ("1 / 0", r"model\.py:5: ZeroDivisionError"),
        ("raise SystemExit(3)", r"model\.py:5: SystemExit"),
        ("import os; os._exit(0)", r"model\.py: .*ended early \(exit status 0\)"),
        ("import os; os.kill(os.getpid(), 9)", r"ended early \(Killed"),
        ("kg.build(__file__)", "loads itself"),
    ],
)
def test_a_failure_names_the_file(end, message, tmp_path):
    with pytest.raises(kg.ModelError, match=message):
        mass_of(write_model(tmp_path, 1, end=end))


def test_models_load_from_several_threads_and_from_one_another(tmp_path):
    inner = write_model(tmp_path / "inner", 0.5)
    nested = f"""from kinegen.source import as_model
assert as_model({str(inner)!r}).links[0].mass == 0.5
import params; assert params.MASS == MASS"""
    paths = [write_model(tmp_path / "0", 0, end=nested), write_model(tmp_path / "1", 1)]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(mass_of, paths)) == [0, 1]


WHOLE = """
import enum, mujoco, sympy, kinegen as kg

Name = enum.StrEnum("Name", ["ball"])
text = '<mujoco><worldbody><body name="ball"><joint/><geom size="1"/></body></worldbody></mujoco>'

def completed(model, spring, ball):
    model.add_link("odd", mass=1, inertia=(1, 1, 5))
    model.add_joint("weld", "fixed", ball, "odd")
    stiffness = kg.Parameter("k", 2) * sympy.sin(sympy.Symbol("time"))
    model.add(spring(kg.MarkerBodyPosition(ball), "odd", stiffness=stiffness, name="spring"))
    return model
"""
OWN_CLASSES = """
class Spring(kg.SpringDamper): pass
class Robot(kg.Model): pass
model = completed(Robot.from_mjcf(mujoco.MjModel.from_xml_string(text)), Spring, Name.ball)
model.helper = lambda: None
model._layout()
"""


def test_a_model_comes_back_whole_and_without_the_files_classes(tmp_path):
    with pytest.warns(kg.ModelWarning, match='inertia tensor of "odd"'):
        model = as_model(write(tmp_path / "model.py", WHOLE + OWN_CLASSES))
    assert type(model) is kg.Model
    assert model._document.source.nbody == 2  # The viewer draws it.
    exec(WHOLE, names := {})
    plain = names["completed"](kg.Model.from_mjcf(names["text"]), kg.SpringDamper, "ball")
    assert pickle.loads(pickle.dumps(model)).fingerprint == plain.fingerprint
