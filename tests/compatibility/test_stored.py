"""What users stored with a release opens, and gives the numbers that it gave then."""

import hashlib
import importlib
import json
import pickle
import shutil
import sys
import sysconfig
from functools import cache

import numpy as np
import pytest

import kinegen as kg
from kinegen.verify import states
from kinegen.verify.states import random_settings
from make_fixtures import LOCATION, SCENARIOS, plain
from support.exports import run
from support.project import DATA

#: Compilers round differently, and iterations stop at residuals of 1e-10.
TOLERANCE = 1e-9
#: The release's contacts kept the softness of the default mass under these topics' payload.
#: tests/contact/test_inverse_inertias.py has the right values.
CORRECTED = {"stamper": {"changed", "by_row"}}


def for_releases(*commits):
    return pytest.mark.parametrize("commit", commits or SCENARIOS)


def for_each(name, listed):
    """Runs a test for each release, and each entry that `listed` finds in its scenario."""
    cases = [
        (commit, entry) for commit, scenario in SCENARIOS.items() for entry in listed(scenario)
    ]
    return pytest.mark.parametrize(("commit", name), cases)


@pytest.fixture
def release(commit):
    return DATA / commit


@pytest.fixture
def scenario(commit):
    return SCENARIOS[commit]


@pytest.fixture
def recorded(release):
    return json.loads((release / "numbers.json").read_bytes())


@pytest.fixture
def package(release, scenario, tmp_path_factory):
    return compiled(release / scenario.NAME, tmp_path_factory.getbasetemp() / release.name)


@cache
def compiled(sources, work):
    """A release's sources, compiled as it would have, with no help from today's kinegen."""
    package = shutil.copytree(sources, work / "packages" / sources.name)
    for suffix in "pyx", "pxd":
        shutil.copy(package / f"kernels.{suffix}", work / f"kinegen_kernels.{suffix}")
    run(sys.executable, "-m", "cython", "kinegen_kernels.pyx", cwd=work)
    includes = {path.name: f'#include "{path}"\n' for path in sorted(package.glob("src/*.c"))}
    (work / "single.c").write_text("".join(includes.values()))
    del includes["interface.c"]
    (work / "lanes.c").write_text("".join(["#define KG_LANES\n", *includes.values()]))
    extension = package / f"_kernels_0{sysconfig.get_config_var('EXT_SUFFIX')}"
    flags = "-shared", "-fPIC", "-fvisibility=hidden", f"-I{sysconfig.get_paths()['include']}"
    run("cc", *flags, *work.glob("*.c"), "-lm", "-o", extension)
    checked = extension, package / "manifest.json"
    record = {
        "extension": extension.name,
        "cpu_features": [],
        "checksums": {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in checked},
    }
    (package / "build.json").write_text(json.dumps(record))
    return package


@pytest.fixture
def robot(package, monkeypatch):
    monkeypatch.syspath_prepend(package.parent)
    yield importlib.import_module(package.name).load()
    del sys.modules[package.name]


def assert_no_farther(actual, released, converged, where):
    if isinstance(released, dict):
        for key, value in released.items():
            assert_no_farther(actual[key], value, converged[key], f"{where}/{key}")
    else:
        error, allowed = (np.abs(np.subtract(x, converged)).max() for x in (actual, released))
        assert error <= allowed + TOLERANCE, where


def assert_same(actual, expected, where=""):
    if isinstance(expected, dict):
        for key, value in expected.items():
            if key == "implicit":
                # dd49be9's were of first order under constraints. Its RK4 has converged.
                assert_no_farther(actual[key], value, expected["rk4"], f"{where}/{key}")
            else:
                assert_same(actual[key], value, f"{where}/{key}")
    elif np.asarray(expected).dtype == float:
        assert np.shape(actual) == np.shape(expected), where
        np.testing.assert_allclose(actual, expected, TOLERANCE, TOLERANCE, err_msg=where)
    else:
        assert actual == expected, where


@for_each("topic", lambda scenario: scenario.results(robot=None))
def test_a_package_gives_the_same_numbers(scenario, robot, recorded, topic):
    assert_same(plain(scenario.results(robot)[topic]()), recorded[topic])


def uncorrected_topics(scenario):
    return [x for x in scenario.results(robot=None) if x not in CORRECTED.get(scenario.NAME, ())]


@for_each("topic", uncorrected_topics)
def test_the_model_built_today_gives_them_too(scenario, recorded, topic):
    robot = kg.build(scenario.model())
    assert_same(plain(scenario.results(robot)[topic]()), recorded[topic])


@for_releases("dd49be9")
def test_a_package_verifies_against_its_model(scenario, robot):
    report = kg.verify(robot, scenario.model(), samples=2)
    assert report.passed, report
    assert "the model's fingerprint" in report.unchecked[0]


@for_releases("c2c16ca")
def test_a_package_with_contact_verifies_only_at_its_default_masses(scenario, robot, monkeypatch):
    assert not kg.verify(robot, scenario.model(), samples=2).passed

    def default_parameters(reference, *rest):
        defaults = np.array(list(reference.parameters.values()))
        return random_settings(reference, *rest).with_parameters(defaults)

    monkeypatch.setattr(states, "random_settings", default_parameters)
    report = kg.verify(robot, scenario.model(), samples=2)
    assert report.passed, report
    assert "the model's fingerprint" in report.unchecked[0]


@for_releases("c2c16ca")
def test_a_package_fails_against_another_model(scenario, robot):
    stiffer, larger = scenario.model(), scenario.model()
    stiffer.add(kg.JointSpringDamper("lift", stiffness=10))
    assert "generate it again" in str(report := kg.verify(robot, stiffer, samples=2))
    assert not report.passed
    larger.add(kg.Servo("lift", kp=1))
    assert "another model" in str(report := kg.verify(robot, larger, samples=2))
    assert not report.passed


@for_releases("dd49be9")
def test_a_package_says_which_sensors_it_lacks(scenario, robot):
    q, qd = scenario.searching().assemble(robot.neutral())
    run = robot.simulate(q, qd, 0, sensors=kg.SensorMarker("bob", "Acceleration", "a"), time=2)
    qdd = robot.forward_dynamics(q, qd, 0 * qd)
    expected = robot.forward_acceleration_kinematics(q, qd, qdd, "bob")[3:]
    np.testing.assert_allclose(run.sensors["a"], [expected], atol=1e-12)
    with pytest.raises(kg.BuildError, match=r"no connector_forces.*Generate it again"):
        robot.simulate(q, qd, 1, sensors=kg.SensorObject("SpringDamper0", "Force"))


@for_releases()
@pytest.mark.usefixtures("robot")
def test_a_package_imports_its_cython_module(scenario):
    assert importlib.import_module(f"{scenario.NAME}.kernels").__pyx_capi__["gravity"]
    del sys.modules[f"{scenario.NAME}.kernels"]


@for_releases()
@pytest.mark.parametrize("settings", ["changed", "by_row"])
def test_a_pickled_robot_keeps_its_settings(release, scenario, package, recorded, settings):
    stored = (release / f"pickles/robot_{settings}.pickle").read_bytes()
    robot = pickle.loads(stored.replace(LOCATION, bytes(package)))
    assert_same(plain(scenario.dynamics(robot)), recorded[settings])


@for_each("name", lambda scenario: scenario.uses(robot=None))
def test_a_pickled_value_can_be_used(release, scenario, robot, recorded, name):
    value = pickle.loads((release / f"pickles/{name}.pickle").read_bytes())
    assert_same(plain(scenario.uses(robot)[name](value)), recorded[name])


@for_releases("c2c16ca")  # tests/simulation/test_run_files.py opens that of dd49be9.
def test_a_saved_run_opens(release, scenario, recorded):
    run = kg.Run.load(release / "run.npz")
    assert_same(plain(scenario.uses(robot=None)["run"](run)), recorded["run"])


@for_releases("dd49be9")
def test_a_package_without_the_solver_asks_to_be_generated_again(robot):
    q = robot.neutral()
    for use in lambda: robot.assemble(q), lambda: robot.inverse_kinematics(q, "tip", (0, 0, 1)):
        with pytest.raises(kg.BuildError, match="Generate it again"):
            use()
