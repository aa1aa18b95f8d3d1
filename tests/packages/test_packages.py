"""Generated packages: importing them and replacing them."""

import json
import pickle
import platform
import re
import shutil

import numpy as np
import pytest

import kinegen as kg
from kinegen.build.extension import compile_package
from kinegen_runtime.loader import load_robot
from kinegen_runtime.mechanism import calls
from support.builds import users_flags
from support.peers import assert_close
from support.programs import lane_count
from support.project import ARM, HOPPER, run_python

Q = [0.3, -0.5, 1.0]
HEAVY = kg.Model.from_urdf(ARM.read_text().replace('value="0.25"', 'value="0.250001"'))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with users_flags():
        return kg.generate(ARM, tmp_path_factory.mktemp("generated"))


@pytest.fixture
def package(original, tmp_path):
    return shutil.copytree(original, tmp_path / "arm")


def test_packages_import_together_without_the_compiler(package, arm, hopper, unoptimised):
    kg.generate(kg.Model.from_urdf(HOPPER, floating_base=True), package.parent)
    kg.generate(HEAVY, package.parent / "heavy")  # Its C symbols have the first one's names.
    code = """
import json, os, sys
sys.modules.update(dict.fromkeys(["kinegen", "sympy", "jinja2", "Cython", "setuptools"]))
sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)
import arm, arm.kernels, hopper, heavy.arm
robots = arm.load(), hopper.load(), heavy.arm.load()
print(json.dumps([robot.gravity(robot.neutral()).tolist() for robot in robots]))
"""
    results = json.loads(run_python("-c", code, cwd=package.parent, PATH="", CC="absent"))
    assert_close(results[0], arm.gravity(arm.neutral()))
    assert_close(results[1], hopper.gravity(hopper.neutral()))
    assert_close(np.subtract(results[0], results[2]), 9.80665e-6 * np.array([0, 0.72, 0.32]), 1e-13)


def test_generating_again_replaces_only_what_kinegen_wrote(package, unoptimised):
    old, stored = load_robot(package), pickle.dumps(load_robot(package))
    before = old.gravity(Q)
    notes = [package / "notes.txt", package / "src/mine.c", package.parent / "other.py"]
    for path in notes:
        path.write_text("These are not C.")
    kg.generate(HEAVY, package.parent)
    assert [path.read_text() for path in notes] == ["These are not C."] * 3
    assert sorted(path.name for path in package.parent.iterdir()) == ["arm", "other.py"]
    assert len(list(package.glob("*.so"))) == 1
    assert kg.verify(load_robot(package), HEAVY).passed
    assert np.array_equal(old.gravity(Q), before)
    with pytest.raises(kg.BuildError, match="another model"):
        pickle.loads(stored)


@pytest.mark.parametrize("name", ["__init__.py", "manifest.json"])
def test_a_folder_of_the_users_is_left_alone(name, tmp_path):
    (tmp_path / "arm").mkdir()
    (tmp_path / "arm" / name).write_text('{"files": []}')
    with pytest.raises(kg.BuildError, match="did not write"):
        kg.generate(ARM, tmp_path)
    assert [path.read_text() for path in (tmp_path / "arm").iterdir()] == ['{"files": []}']


def test_a_failed_build_leaves_the_old_package(package, monkeypatch):
    monkeypatch.setenv("KINEGEN_CFLAGS", "--no-such-flag")
    with pytest.raises(kg.BuildError, match="no-such-flag"):
        kg.generate(HEAVY, package.parent)
    assert list(package.parent.iterdir()) == [package]
    assert kg.verify(load_robot(package), ARM).passed


def test_a_pickle_says_that_its_package_is_missing(package):
    stored = pickle.dumps(load_robot(package))
    shutil.rmtree(package)
    with pytest.raises(kg.BuildError, match=re.escape(str(package)) + ".*missing"):
        pickle.loads(stored)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("manifest.json", {"format": 99}, "Upgrade kinegen"),
        ("manifest.json", {"link_count": 99}, "manifest.json has changed"),
        ("build.json", {"extension": "_kernels.cpython-20-vax.so"}, "another Python"),
        ("build.json", {"checksums": None}, "damaged"),
    ],
)
def test_a_package_that_does_not_fit_is_refused(package, file, change, message):
    (package / file).write_text(json.dumps(json.loads((package / file).read_text()) | change))
    with pytest.raises(kg.BuildError, match=message):
        load_robot(package)


def test_only_a_native_package_needs_this_cpu(package, monkeypatch, tmp_path):
    from kinegen_runtime.package import machine

    folder = kg.generate(ARM, tmp_path / "native", native=True, functions="gravity")
    native = pickle.dumps(load_robot(folder))
    for feature in machine.cpu_features():
        monkeypatch.setitem(machine.known_features(), feature, False)
    assert load_robot(package).name == "arm"
    with pytest.raises(kg.BuildError, match="without --native"):
        pickle.loads(native)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the instruction sets are x86's")
@pytest.mark.parametrize(("lacking", "lanes"), [("none", 8), ("AVX512VL", 4), ("FMA3", 2)])
def test_a_package_loads_the_widest_vectors_that_the_cpu_has(
    original, arm, monkeypatch, rng, lacking, lanes
):
    from kinegen_runtime.package import machine

    has = machine.cpu_features()
    most = 8 if {"AVX512F", "AVX512VL"} <= has else 4 if {"AVX2", "FMA3"} <= has else 2
    monkeypatch.setitem(machine.known_features(), lacking, False)
    robot = load_robot(original)
    assert lane_count(calls.library(robot).source.module) == min(lanes, most)
    state = rng.normal(size=(3, 11, 3))
    assert_close(robot.forward_dynamics(*state), arm.forward_dynamics(*state), 1e-12)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
@pytest.mark.parametrize(
    ("variable", "value", "needed"),
    [("KINEGEN_CFLAGS", "-O0 -mavx2", {"AVX2", "SSE42"}), ("CC", "cc -mfma", {"FMA3", "AVX"})],
)
def test_a_package_records_the_features_that_flags_allow(
    package, monkeypatch, unoptimised, variable, value, needed
):
    monkeypatch.setenv(variable, value)
    compile_package(package, native=False)
    recorded = set(json.loads((package / "build.json").read_bytes())["cpu_features"])
    assert recorded >= needed and "AVX512F" not in recorded


def test_unsafe_flags_leave_the_arithmetic_of_the_process_alone(package, monkeypatch):
    monkeypatch.setenv("KINEGEN_CFLAGS", "-O0 -ffast-math -funsafe-math-optimizations")
    compile_package(package, native=False)
    code = "tiny = 5e-324; import arm; arm.load(); print(tiny * 2 > 0)"
    assert run_python("-c", code, cwd=package.parent) == "True\n"


def test_a_package_holds_only_its_functions_and_says_what_to_add(arm, tmp_path, unoptimised):
    functions = ["gravity", "inverse_dynamics_derivatives"]
    robot, q = load_robot(kg.generate(ARM, tmp_path, functions=functions, verify=True)), [1, 2, 3]
    assert robot.gravity(q) == pytest.approx(arm.gravity(q))
    assert robot.inverse_dynamics_derivatives(q, q, q)[2] == pytest.approx(arm.mass_matrix(q))
    for error, message, call in [
        (kg.BuildError, "functions= left it out", lambda: robot.mass_matrix(q)),
        (kg.BuildError, r'=\["derivatives"\]', lambda: robot.step_derivatives(q, q, q, 1)),
        (kg.BuildError, r'=\["identification"\]', lambda: robot.regressor(q, q, q)),
        (ValueError, "has no rigid contacts", lambda: robot.impact_derivatives(q, q, [1])),
    ]:
        with pytest.raises(error, match=message):
            call()
