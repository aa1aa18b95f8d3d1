"""Whatever happens to the cache or to a build, the next call gives a working robot."""

import fcntl
import json
import os
import pickle
import pty
import signal
import struct
import subprocess
import sys
import sysconfig
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from kinegen.build import cache, toolchain
from kinegen.cli import main
from kinegen.pipeline import Derivation
from kinegen_runtime.mechanism.calls import library
from kinegen_runtime.package.catalog import FAMILIES, KernelSpec
from support.project import ARM, HOPPER, run_python

SLIDER = """
import kinegen as kg
model = kg.Model("slider")
model.add_joint("rail", "prismatic", kg.GROUND, model.add_link("cart", mass=2))
"""
BUILD = SLIDER + "print(kg.build(model).mass_matrix([0]))"
BUILT = "[[2.]]\n"


@pytest.fixture
def folder(tmp_path, monkeypatch, unoptimised):
    monkeypatch.setenv("KINEGEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model():
    exec(SLIDER, variables := {})
    return variables["model"]


def wrap_compiler(tmp_path, monkeypatch, script):
    """Run shell commands before each use of the compiler."""
    wrapper = tmp_path / "cc"
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec {" ".join(toolchain.compiler())} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))


def start(**options):
    return subprocess.Popen([sys.executable, "-c", BUILD], text=True, **options)


def compiles(tmp_path, monkeypatch):
    """Gives a function that lists the compiler's arguments since it was last called."""
    log = tmp_path / "log"
    wrap_compiler(tmp_path, monkeypatch, f'echo "$@" >> "{log}"')

    def since():
        log.touch()
        lines = log.read_text().splitlines()
        log.unlink()
        return [line for line in lines if " -dM " not in f" {line}"]

    return since


def links(lines):
    return sum("-shared" in line for line in lines)


def test_a_kernel_is_compiled_when_it_is_first_called(folder, model, tmp_path, monkeypatch):
    since = compiles(tmp_path, monkeypatch)
    robot = kg.build(model)
    model.add_joint("bolt", "fixed", "cart", model.add_link("cargo", mass=3))  # Too late to count.
    assert not since()
    assert robot.mass_matrix([0]) == 2 and links(since()) == 1
    assert robot.fork().mass_matrix([[0], [1]]).tolist() == [[[2]], [[2]]] and not since()
    assert robot.forward_dynamics_derivatives([0], [0], [1])[2] == 0.5 and links(since()) == 1


def test_functions_are_compiled_beforehand(folder, model, tmp_path, monkeypatch):
    since = compiles(tmp_path, monkeypatch)
    calls = {
        "step": lambda robot: robot.step([0], [0], [1], 0.1, method="semi_implicit_euler"),
        "solve_ik": lambda robot: robot.solve_ik([0], {"cart": (0, 0, 1)}),
        "inverse_kinematics": lambda robot: robot.inverse_kinematics([0], "cart", np.eye(4)),
        "marker": lambda robot: robot.marker("cart", [0]),
        "regressor": lambda robot: robot.regressor([0], [0], [1], friction=True),
        "simulate": lambda robot: robot.simulate([0], [0], 0.01, forces=lambda t, q, qd: -q),
    }
    for name, call in calls.items():
        robot = kg.build(model, functions=name)
        loaded = len(library(robot).loaded)
        call(robot)
        assert len(library(robot).loaded) == loaded, name
    since()
    robot = kg.build(model, features=["derivatives"])
    assert links(since()) > 0
    robot.inverse_dynamics_derivatives([0], [0], [0]), robot.gravity([0])
    assert not since()
    with pytest.raises(ValueError, match=r'no function "jacobain". Did you mean "jacobian"'):
        kg.build(model, functions=["jacobain"])


def test_a_new_marker_compiles_only_the_table_of_targets(folder, tmp_path, monkeypatch):
    since, model = compiles(tmp_path, monkeypatch), kg.Model.from_urdf(ARM)
    state, push = np.ones((3, 3)), (1, 2, 3)
    expected = kg.build(model).inverse_dynamics(*state, kg.Force("tool", push, point=(0, 0.1, 0)))
    since()
    model.add(kg.MarkerBodyPosition("tool", (0, 0.1, 0), name="tip"))
    assert_allclose(kg.build(model).inverse_dynamics(*state, kg.Force("tip", push)), expected)
    assert len(lines := since()) == 2 and links(lines) == 1


def test_a_kernels_c_does_not_depend_on_those_derived_before():
    model, names = kg.Model.from_urdf(HOPPER, floating_base=True), ["jacobian", "forward_dynamics"]

    def sources(order):
        derivation = Derivation(model, float32=False)
        return {name: derivation.library([KernelSpec(FAMILIES[name])]) for name in order}

    is_same = sources(names) == sources(names[::-1])  # Too long for pytest to show.
    assert is_same


def test_four_processes_compile_once(folder, tmp_path, monkeypatch):
    since = compiles(tmp_path, monkeypatch)
    processes = [start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(4)]
    assert [process.communicate()[0] for process in processes] == [BUILT] * 4
    assert links(since()) == 1


def test_threads_share_a_robot_while_it_compiles(folder, model, tmp_path, monkeypatch):
    since = compiles(tmp_path, monkeypatch)
    robot, state = kg.build(model), ([0], [0], [4])
    methods = [robot.forward_dynamics, robot.inverse_dynamics] * 3
    robot.set_gravity((0, 0, 0))
    with ThreadPoolExecutor(len(methods)) as threads:
        assert list(threads.map(lambda method: method(*state).item(), methods)) == [2, 8] * 3
    assert links(since()) == 2


def test_a_fork_during_a_build_and_a_thread_that_outlives_the_main_one(
    folder, tmp_path, monkeypatch
):
    wrap_compiler(tmp_path, monkeypatch, f'touch "{tmp_path}/compiling"')
    code = f"""
import os, threading, time
robot = kg.build(model)
threading.Thread(target=robot.mass_matrix, args=([0],)).start()
while not os.path.exists("{tmp_path}/compiling"):
    time.sleep(0.001)
if not os.fork():
    print(robot.mass_matrix([0]), robot.kinetic_energy([0], [1]), flush=True)
    os._exit(0)
os.wait()

def late():
    threading.main_thread().join()
    print(robot.kinetic_energy([0], [2]), robot.total_mass)

threading.Thread(target=late).start()
"""
    assert run_python("-W", "ignore", "-c", SLIDER + code) == "[[2.]] 1.0\n4.0 2.0\n"


def test_a_killed_build_is_cleared_away(folder, model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        wrap_compiler(tmp_path, patch, 'case "$*" in *-shared*) kill -9 $PPID; exit;; esac')
        assert start().wait() == -signal.SIGKILL
    assert list(folder.glob("drafts/*.draft"))
    assert kg.build(model).mass_matrix([0]) == 2
    assert not list(folder.glob("drafts/*.draft"))


@pytest.mark.parametrize("suffixes", [".robot", ".kernel", ".so", ".so .o"])
def test_a_damaged_file_is_made_again(folder, model, suffixes):
    kg.build(model).mass_matrix([0])
    contents = {p: p.read_bytes() for p in folder.iterdir() if p.suffix in suffixes.split()}
    assert contents
    for path, content in contents.items():
        path.unlink()  # This process may have the library mapped.
        path.write_bytes(content[:40] + bytes([content[40] ^ 1]) + content[41:])
    assert kg.build(model).mass_matrix([0]) == 2
    assert all(path.read_bytes() == content for path, content in contents.items())


def test_the_files_that_were_used_longest_ago_make_way(folder, model, monkeypatch):
    kg.build(model, functions=["mass_matrix"])
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    limit = 10 * sum(path.stat().st_size for path in folder.glob("*.so"))
    monkeypatch.setenv("KINEGEN_CACHE_MB", str(limit / 1e6))
    monkeypatch.setattr(cache, "_allowances", {})
    (kept,), unused = folder.glob("*.so"), list(folder.glob("*.o"))
    for name in "kinetic_energy", "potential_energy", "total_mass", "jacobian", "gravity":
        kg.build(model, functions=["mass_matrix", name])
        assert kept.exists()
        assert sum(path.stat().st_size for path in folder.glob("*.*")) <= limit
    assert not any(path.exists() for path in unused)
    monkeypatch.setenv("KINEGEN_CACHE_MB", "0")
    assert kg.build(model).center_of_mass([0]).tolist() == [0, 0, 0]
    monkeypatch.setenv("KINEGEN_CACHE_MB", "1 GB")
    with pytest.raises(kg.BuildError, match="KINEGEN_CACHE_MB"):
        kg.build(model)


def test_a_pickle_carries_its_model(folder, tmp_path):
    robot = kg.build(kg.Model.from_urdf(ARM, variable_inertia=["tool"]), float32=True)
    robot.set_gravity((1, 2, 3))
    robot.set_parameters({"tool.mass": [1, 2]})
    expected, stored = robot.gravity([1, 2, 3]), pickle.dumps(robot)
    assert main(["cache", "clear"]) == 0
    assert_allclose(pickle.loads(stored).gravity([1, 2, 3]), expected, rtol=0, strict=True)


def test_a_cache_that_cannot_be_written(folder, model):
    folder.write_text("Permissions do not bind root, but nobody can create a folder in a file.")
    with pytest.warns(RuntimeWarning, match="KINEGEN_CACHE"):
        assert kg.build(model).mass_matrix([0]) == 2


def test_a_disk_that_fills_while_compiling(folder, model, tmp_path, monkeypatch):
    full = 'case "$PWD" in "$FULL"*) exec cc "$@" -o /dev/full;; esac'
    wrap_compiler(tmp_path, monkeypatch, f'case "$*" in *" -c "*) {full};; esac')
    monkeypatch.setenv("FULL", "/")
    with pytest.raises(kg.BuildError, match=r"nor can a temporary one \(No space"):
        kg.build(model).mass_matrix([0])
    monkeypatch.setenv("FULL", str(folder))
    with pytest.warns(RuntimeWarning, match="No space left.*KINEGEN_CACHE"):
        assert kg.build(model).mass_matrix([0]) == 2
    assert {path.suffix for path in folder.rglob("*.*")} == {".robot"}


def test_another_compiler_processor_or_sympy_misses(folder, model, tmp_path, monkeypatch):
    def misses():
        with monkeypatch.context() as patch:
            patch.setattr(cache.Cache, "_drafting", lambda *_: 1 / 0)
            patch.setattr(cache, "generator", cache.generator.__wrapped__)
            try:
                kg.build(model).mass_matrix([0])
            except ZeroDivisionError:
                return True
        return False

    wrap_compiler(tmp_path, monkeypatch, "")
    kg.build(model).mass_matrix([0])
    for change in (
        lambda patch: patch.setenv("CC", f"{tmp_path / 'cc'} -DOTHER"),
        lambda patch: patch.delenv("CC"),
        lambda patch: patch.setattr(toolchain, "cpu_model", lambda: ["another"]),
        lambda patch: patch.setattr(cache, "version", lambda name: "0.1"),
    ):
        assert not misses()
        with monkeypatch.context() as patch:
            change(patch)
            assert misses()
    with open(tmp_path / "cc", "a") as wrapper:
        wrapper.write("# An upgrade.")
    assert misses()


def test_the_key_covers_every_module_that_the_compiler_imports():
    code = """
import json, sys, types, kinegen_runtime
sys.modules["kinegen"] = bare = types.ModuleType("kinegen")
bare.__path__ = sys.argv[1:]
import kinegen.pipeline
from kinegen.derive.kernels.programs import _derivation
from kinegen_runtime.package.catalog import FAMILIES
[_derivation(family.routine) for family in FAMILIES.values() if family.feature != "gradients"]
print(json.dumps([m.__file__ for name, m in sys.modules.items() if name.startswith("kinegen.")]))
"""
    imported = set(map(Path, json.loads(run_python("-c", code, *kg.__path__))))
    assert len(imported) > 50 and imported <= set(cache.generator_files())


def test_a_hit_needs_no_write_compiler_or_sympy(folder, model):
    kg.build(model).mass_matrix([0])
    guard = """
import os, sys
def refuse(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.rename", "os.remove", "subprocess.Popen"):
        raise SystemExit(f"{event} {arguments}")
sys.addaudithook(refuse)
sys.modules.update(dict.fromkeys(["sympy", "jinja2", "Cython", "xacro"]))
"""
    assert run_python("-B", "-c", guard + BUILD, PATH="") == BUILT


def test_a_changed_model_misses_and_clear_removes_only_entries(folder, model, capsys):
    kg.build(model)
    model.add_joint("bolt", "fixed", "cart", model.add_link("cargo", mass=3))
    robot = kg.build(model)
    mine = folder / ("0" * 32)
    mine.touch()
    for action in "info", "clear", "info":
        assert main(["cache", action]) == 0
    full, cleared, empty = capsys.readouterr().out.splitlines()
    assert ": 2 robot" in full and "removed 2" in cleared and ": 0 robot" in empty
    assert mine.exists() and robot.mass_matrix([0]) == 5


def test_what_is_missing_is_said_in_one_line(folder, model, monkeypatch, tmp_path):
    def refusal(make=kg.build):
        with pytest.raises(kg.BuildError) as error:
            make(model)
        (line,) = str(error.value).splitlines()
        return line

    paths = sysconfig.get_paths() | {"include": str(tmp_path)}
    monkeypatch.setattr(sysconfig, "get_paths", lambda: paths)
    assert "Python headers" in refusal(lambda model: kg.generate(model, tmp_path / "out"))
    monkeypatch.setenv("CC", "absent-cc -m64")
    assert '"absent-cc"' in refusal()
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no C compiler" in refusal()


def test_a_build_shows_progress_on_a_terminal(folder):
    """The test of four processes shows that it is silent elsewhere."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = start(stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as stream:  # EIO is the end.
        while chunk := stream.read(1024):
            shown += chunk
    assert process.communicate()[0] == BUILT
    assert b"kinegen: deriving mass_matrix" in shown and b"kinegen: compiling" in shown
