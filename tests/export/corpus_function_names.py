"""Every keyword, and every word of the generated code, as the name of a user's function."""

import builtins
import keyword
import re
import sys

import pytest
import sympy as sp

import kinegen as kg
from kinegen.emit.function_names import DECLARED
from kinegen.emit.names import KEYWORDS
from support import exports as ex
from support.exports import need, run, write
from support.project import ROOT


def words_of(*languages):
    """Those of the templates' own text, without their comments and Jinja's expressions."""
    paths = [path for language in languages for path in ROOT.glob(f"templates/{language}/*")]
    text = "\n".join(path.read_text("utf-8") for path in paths)
    code = re.sub(r"(?s:{{.*?}}|{%.*?%}|/\*.*?\*/)|//.*|# .*", " ", text)
    return set(re.findall(r"\b[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)*\b", code))


def model_with(names):
    """It has every optional member: parameters, a payload, first-order states and time."""
    model = kg.Model("arm", variable_inertia=["link"])
    model.add_link("base")
    model.add_link("link", mass=1, inertia=(1, 1, 1))
    model.add_joint("joint", "revolute", "base", "link")
    model.add(kg.FirstOrderNode("valve", (0.5,)))
    model.add(kg.MarkerNodeODE1Coordinate("valve", 0, name="p"))
    model.add(kg.StateEquation("p", sp.Symbol("time"), inputs={"p": "p"}))
    for n, name in enumerate(names):
        model.add(kg.Function(lambda robot, n=n: (n, 1), name=name))
    return model


@pytest.mark.parametrize("lang", ["cpp", "rust", "cuda"])
def test_exports(lang, tmp_path):
    need("g++")
    macros = {"assert", "errno", "stdin", "linux", "NULL", "EOF", "offsetof"}
    names = sorted((KEYWORDS | macros | words_of(lang)) - DECLARED)
    kg.export(model_with(names), tmp_path, lang=lang, functions=["function", "solve_ik"])
    if lang == "rust":
        assert f"{2 * len(names) + 2} passed" in ex.cargo(tmp_path, "test", "--test", "self_test")
        return
    header = "arm.hpp" if lang == "cpp" else "arm.cuh"
    headers = "cassert", "cerrno", "cmath", "cstddef", "cstdio", header
    source = write(tmp_path / "main.cpp", "".join(f"#include <{x}>\n" for x in headers))
    run("g++", *ex.CPP_FLAGS, "-std=gnu++20", "-fsyntax-only", "-Iinclude", source, cwd=tmp_path)


def test_a_package_takes_even_the_names_of_its_own_functions(tmp_path, unoptimised):
    from Cython.Compiler.Scanning import pyx_reserved_words

    python = {*keyword.kwlist, *keyword.softkwlist, *pyx_reserved_words, *dir(builtins)}
    own = {"gravity", "kernel_gravity", "lanes_gravity", *DECLARED}
    names = sorted(x for x in python | own | words_of("cython") if x.islower())
    kg.generate(model_with(names), tmp_path, functions=["function", "gravity"])
    program = f"""import arm
robot = arm.load()
print(*(int(robot.function(name)()[0]) for name in {names}))"""
    assert run(sys.executable, "-c", program, cwd=tmp_path).split() == [
        str(n) for n in range(len(names))
    ]
