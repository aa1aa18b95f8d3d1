"""Whatever happens to the cache or to a build, the next call gives a working robot."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import sysconfig
import termios
from contextlib import suppress
from pathlib import Path

import pytest

import kinegen as kg
from kinegen.build import cache, toolchain
from kinegen.cli import main
from support.project import run_python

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


def test_eight_processes_compile_once(folder, tmp_path, monkeypatch):
    wrap_compiler(tmp_path, monkeypatch, f'echo "$@" >> "{tmp_path}/log"')
    processes = [start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(8)]
    assert [process.communicate()[0] for process in processes] == [BUILT] * 8
    assert (tmp_path / "log").read_text().count("-o module") == 1


def test_a_killed_build_is_cleared_away(folder, model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        wrap_compiler(tmp_path, patch, 'case "$*" in *"-o module") kill -9 $PPID; exit;; esac')
        assert start().wait() == -signal.SIGKILL
    assert list(folder.glob("*.building.*"))
    assert kg.build(model).mass_matrix([0]) == 2
    assert not list(folder.glob("*.building.*"))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.so", lambda content: content[: len(content) // 2]),
        ("manifest.json", lambda content: content.replace(b'"link_count": ', b'"link_count": 1')),
        ("build.json", lambda content: b""),
    ],
    ids=["library", "manifest", "record"],
)
def test_a_damaged_entry_is_rebuilt(folder, model, pattern, damage):
    kg.build(model)
    (path,) = folder.glob(f"*/{pattern}")
    content = path.read_bytes()
    path.unlink()  # This process has the library mapped.
    path.write_bytes(damage(content))
    assert kg.build(model).potential_energy([0]) == 0
    assert path.read_bytes() == content


def test_a_cache_that_cannot_be_written(folder, model):
    folder.write_text("Permissions do not bind root, but nobody can create a folder in a file.")
    with pytest.warns(RuntimeWarning, match="KINEGEN_CACHE"):
        assert kg.build(model).mass_matrix([0]) == 2


def test_a_disk_that_fills_while_compiling(folder, model, tmp_path, monkeypatch):
    full = 'case "$PWD" in "$FULL"*) exec cc "$@" -o /dev/full;; esac'
    wrap_compiler(tmp_path, monkeypatch, f'case "$*" in *" -c single"*) {full};; esac')
    monkeypatch.setenv("FULL", "/")
    with pytest.raises(kg.BuildError, match=r"nor can a temporary one \(No space"):
        kg.build(model)
    monkeypatch.setenv("FULL", str(folder))
    with pytest.warns(RuntimeWarning, match="No space left.*KINEGEN_CACHE"):
        assert kg.build(model).mass_matrix([0]) == 2
    assert {path.suffix for path in folder.iterdir()} <= {".lock"}


def test_another_compiler_or_processor_misses(folder, model, tmp_path, monkeypatch):
    def misses():
        try:
            cache.robot((model.fingerprint, [], False), make=lambda folder: 1 / 0)
        except ZeroDivisionError:
            return True
        return False

    with monkeypatch.context() as patch:
        wrap_compiler(tmp_path, patch, "")
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    kg.build(model)
    for change in (
        lambda patch: patch.setenv("CC", f"{tmp_path / 'cc'} -DOTHER"),
        lambda patch: patch.delenv("CC"),
        lambda patch: patch.setattr(cache, "cpu_model", lambda: ["another"]),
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
print(json.dumps([m.__file__ for name, m in sys.modules.items() if name.startswith("kinegen.")]))
"""
    imported = set(map(Path, json.loads(run_python("-c", code, *kg.__path__))))
    assert len(imported) > 50 and imported <= set(cache.generator_files())


def test_a_hit_needs_no_write_compiler_or_sympy(folder, model):
    kg.build(model)
    guard = """
import os, sys
def refuse(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.rename", "os.remove", "subprocess.Popen"):
        raise SystemExit(f"{event} {arguments}")
sys.addaudithook(refuse)
sys.modules.update(dict.fromkeys(["sympy", "jinja2", "Cython", "filelock", "xacro"]))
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
    def refusal():
        with pytest.raises(kg.BuildError) as error:
            kg.build(model)
        (line,) = str(error.value).splitlines()
        return line

    paths = sysconfig.get_paths() | {"include": str(tmp_path)}
    monkeypatch.setattr(sysconfig, "get_paths", lambda: paths)
    assert "Python headers" in refusal()
    monkeypatch.setenv("CC", "absent-cc -m64")
    assert '"absent-cc"' in refusal()
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no C compiler" in refusal()


def test_a_long_build_shows_progress_on_a_terminal(folder, tmp_path, monkeypatch):
    """The test of eight processes shows that it is silent elsewhere."""
    wrap_compiler(tmp_path, monkeypatch, "sleep 0.6")
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = start(stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as stream:  # EIO is the end.
        while chunk := stream.read(1024):
            shown += chunk
    assert process.communicate()[0] == BUILT
    assert b"kinegen: compiling" in shown
