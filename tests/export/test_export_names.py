"""Whatever a robot is called, its export compiles, and keeps that name if it can."""

import pytest

import kinegen as kg
from kinegen.export.naming import export_name
from support import exports as ex
from support.exports import need, run, write

#: A keyword, a tag, a type, a function, a variable, two macros, and a header.
TAKEN = ["Template", "tm", "uint", "hypot", "daylight", "si_pid", "stdin", "wctype", "nullptr_t"]


def test_exports_of_taken_names_compile_beside_the_standard_library(tmp_path):
    need("g++")
    headers = "cmath", "csignal", "cstdio", "ctime", "cwctype", "memory"
    source = "".join(f"#include <{header}>\n" for header in headers)
    for robot in TAKEN:
        model = kg.Model(robot)
        model.add_link("base")
        folder = kg.export(model, tmp_path / robot, lang="cpp", functions="gravity")
        name = ex.manifest(folder)["name"]
        assert name == f"robot_{robot.lower()}"
        source += f'#include "{name}.hpp"\n{name}::Robot a_{name};\n'
    includes = [f"-I{tmp_path / robot / 'include'}" for robot in TAKEN]
    run("g++", *ex.CPP_FLAGS, "-fsyntax-only", *includes, write(tmp_path / "main.cpp", source))


@pytest.mark.parametrize(
    ("robot", "chosen", "lang", "expected"),
    [
        ("tm", None, "c", "tm"),
        ("tm", None, "rust", "tm"),
        ("threads", None, "c", "robot_threads"),
        ("threads", None, "rust", "threads"),
        ("gamma", None, "c", "robot_gamma"),
        ("vector", None, "cpp", "vector"),
        ("panel", None, "cpp", "panel"),
        ("arm", "fork", "cpp", "fork"),
        ("arm", "threads", "c", "threads"),
    ],
)
def test_a_name_changes_only_where_it_must(robot, chosen, lang, expected):
    assert export_name(robot, chosen, lang) == expected


@pytest.mark.parametrize("chosen", ["tm", "uint", "FILE", "EOF"])
def test_a_chosen_name_that_cannot_compile_is_refused(chosen):
    with pytest.raises(ValueError, match="already means something"):
        export_name("arm", chosen, "cpp")


def test_a_broken_compiler_is_not_blamed_on_the_name(monkeypatch):
    monkeypatch.setenv("CC", "cc --no-such-flag")
    with pytest.raises(kg.BuildError, match="no-such-flag"):
        export_name("arm", None, "cpp")
