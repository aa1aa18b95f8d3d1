"""What the export tests share: toolchains, two small robots, and programs that call an export."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen_runtime.mechanism.calls import with_setting
from support.project import ARM, ROOT

C_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
CPP_FLAGS = ["-std=c++17", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
EIGEN = Path("/usr/include/eigen3")

HOSTILE = 'end */ "of\\ ??/\n{{ it }} é🦾'
GRAVITY = (0.5, -1.5, -3.0)
BASE = np.array([[0, -1, 0, 0.25], [0.6, 0, -0.8, -0.5], [0.8, 0, 0.6, 1.0], [0, 0, 0, 1]])
AUX, STEP, EFFORT = 0.75, 0.01, 1.5
MARKERS = {"marker_tip_1": "Tip 1", "marker_tip1": "tip1", "marker_angle": "angle", "marker_p": "p"}
LAST_LINK = {"odd": "max", "hopper": "leg"}
TORQUE, FORCE, POINT = (0.5, -0.25, 1.0), (2.0, 3.0, -10.0), (0.125, 0.25, -0.5)


def need(*tools):
    """Skip without a program or a folder, but fail in CI, which installs them all."""
    for tool in tools:
        if not (tool.exists() if isinstance(tool, Path) else shutil.which(tool)):
            absent(f"{tool} is not installed")


def absent(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run(*command, **options):
    """What a command prints. It must succeed."""
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def cargo(folder, *arguments):
    """Run cargo with warnings as errors."""
    need("cargo", "cc", "ar")
    return run(
        "cargo", "--offline", *arguments, cwd=folder, env=os.environ | {"RUSTFLAGS": "-Dwarnings"}
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def manifest(folder):
    return json.loads((folder / "manifest.json").read_bytes())


def awkward():
    """A fixed base, a mimic joint, friction, items, and names that are code or that collide."""
    model = kg.Model(f"robot {HOSTILE}", friction=True)
    for i, name in enumerate(["class", "tool-0", "tool_0", "3 max", HOSTILE, "max"]):
        model.add_link(name, mass=1 + i / 4, com=(0.1, -0.05, 0.02 * i), inertia=(0.02, 0.03, 0.04))
    model.add_joint(HOSTILE, "revolute", "class", "tool-0", axis=(0, 1, 0), damping=0.3)
    model.add_joint("fn", "prismatic", "tool-0", "tool_0", xyz=(0.3, 0, 0.1), limits=(-0.2, 0.2))
    model.add_joint(
        "j", "continuous", "tool_0", "3 max", axis=(0, 0, 1), mimic=kg.Mimic(HOSTILE, -0.5)
    )
    model.add_joint("int", "revolute", "3 max", HOSTILE, xyz=(0, 0.2, 0), rpy=(0.3, 0, 0.2))
    model.add_joint("weld", "fixed", HOSTILE, "max", xyz=(0.1, 0, 0.2), rpy=(0, 0.4, 0))
    tip = model.add(kg.MarkerBodyRigid("max", xyz=(0.1, 0, 0), name="Tip 1"))
    anchor = model.add(kg.MarkerBodyPosition(kg.GROUND, xyz=(1, 1, 1), name="tip1"))
    model.add(kg.MarkerNodeCoordinate("int", name="angle"))
    model.add(kg.FirstOrderNode("valve", (0.5,)))
    model.add(kg.MarkerNodeODE1Coordinate("valve", 0, name="p"))
    model.add(kg.StateEquation("p", -2 * sp.Symbol("p"), inputs={"p": "p"}))
    model.add(kg.SpringDamper(anchor, tip, stiffness=kg.Parameter("count", 12.0), damping=0.3))
    return model


def hopper():
    model = kg.Model("hopper", floating_base=True)
    model.add_link("body", mass=4, com=(0.02, 0, 0.05), inertia=(0.05, 0.06, 0.04))
    model.add_link("leg", mass=0.7, com=(0, 0.01, -0.2), inertia=(0.01, 0.01, 0.002))
    model.add_joint("hip", "revolute", "body", "leg", xyz=(0.1, 0, -0.1), axis=(0, 1, 0))
    return model


@dataclass
class Call:
    """A function of an export, with its arguments, and what Python gives for them."""

    name: str
    #: Name, kind, size and value.
    arguments: list
    expected: np.ndarray


def calls(folder, robot, target):
    """Each exported function that Python has too, with settings and every kind of load."""
    robot.set_gravity(GRAVITY)
    if not robot.floating_base:
        robot.set_base_frame(BASE)
    loads = [
        kg.Load(target, torque=TORQUE, force=FORCE),
        kg.Force(target, FORCE, point=POINT),
        kg.Torque(target, TORQUE),
        kg.Force(target, TORQUE, body_fixed=True),
        kg.Torque(target, FORCE, body_fixed=True),
        kg.MassLoad(robot.link_names[-1], POINT),
    ]
    if "angle" in robot.marker_names:
        loads.append(kg.CoordinateForce("angle", EFFORT))
        robot = with_setting(robot, "aux", [AUX])
    targets = [target, robot.link_names[0], target]
    rng, found = np.random.default_rng(3), []
    for function in manifest(folder)["functions"]:
        if function["name"] == "solve_ik":  # It takes goals, and test_export_control.py has it.
            continue
        arguments = []
        for name, kind, shape in function["arguments"]:
            size = int(np.prod([len(targets) if n == "target_count" else n for n in shape]))
            value = {"target": target, "targets": targets, "loads": loads, "number": STEP}.get(kind)
            if kind == "input":
                is_position = name in ("q", "q0", "q1")
                value = robot.random_configuration(rng) if is_position else rng.normal(size=size)
            arguments.append((name, kind, size, value))
        given = [value for _, kind, _, value in arguments if kind != "output"]
        outputs = [name for name, kind, _, _ in arguments if kind == "output"]
        if parts := in_python(robot, function["name"], given, outputs):
            flat = [np.ravel(getattr(part, "matrix", part)) for part in parts]
            found.append(Call(function["name"], arguments, np.concatenate(flat)))
    assert {"gravity", "inverse_dynamics", "forward_dynamics", "step_rk4"} <= {
        call.name for call in found
    }
    return found


def in_python(robot, function, given, outputs):
    """A function's outputs from the method that stands for it, or nothing if none does."""
    if function in MARKERS:
        state = robot.marker(MARKERS[function], *given)
        return [getattr(state, output) for output in outputs]
    if function in ("step_rk4", "step_semi_implicit_euler"):
        return robot.step(*given, method=function.removeprefix("step_"))
    if function == "accelerations":
        return [robot.accelerations(*given[:-1], loads=given[-1])]
    if not hasattr(robot, function):
        return ()
    method = getattr(robot, function)
    result = method(*given) if callable(method) else method
    return result if isinstance(result, tuple) else [result]


def numbers(values):
    return ", ".join(repr(float(value)) for value in np.ravel(values))


def c_program(name, calls, target, real="double", suffix="h"):
    """C that makes the calls and prints their results."""
    torque, force, point = (f"{{{numbers(v)}}}" for v in (TORQUE, FORCE, POINT))
    text = f"""#include <stdio.h>
#include "{name}.{suffix}"
int main(void) {{
    const int target = {name}_link_id("{target}");
    const int targets[] = {{target, 0, target}};
    const {name}_load loads[] = {{
        {{.link_id = target, .torque = {torque}, .force = {force}}},
        {{target, {torque}, {force}, KINEGEN_LOAD_WORLD, {point}}},
        {{target, {force}, {torque}, KINEGEN_LOAD_BODY_FIXED, {{0}}}},
        {{.link_id = {name}_link_id("{LAST_LINK[name]}"), .force = {point},
         .kind = KINEGEN_LOAD_MASS}},
        {{{name}_link_id("angle"), {{0}}, {{{EFFORT}}}, KINEGEN_LOAD_COORDINATE, {{0}}}},
    }};
    const size_t load_count = loads[4].link_id < 0 ? 4 : 5;
    const {real} dt = {STEP}, aux[] = {{{AUX}}};
    const {name}_context context = {{
        .size = sizeof context, .gravity = {{{numbers(GRAVITY)}}},
        .base_rotation = {{{numbers(BASE[:3, :3])}}},
        .base_translation = {{{numbers(BASE[:3, 3])}}}, .aux = aux,
    }};
"""
    for call in calls:
        arrays, passed, printing = "", ["&context"], ""
        for argument, kind, size, value in call.arguments:
            passed.append(
                {"loads": "loads, load_count", "targets": "targets, 3"}.get(kind, argument)
            )
            if kind == "input":
                arrays += f"const {real} {argument}[] = {{{numbers(value)}}};\n"
            elif kind == "output" and not size:
                passed[-1] = "NULL"
            elif kind == "output":
                arrays += f"{real} {argument}[{size}];\n"
                printing += f'for (int i = 0; i < {size}; ++i) printf("%.17g ", {argument}[i]);\n'
        check = f"if ({name}_{call.name}({', '.join(passed)})) return 1;\n"
        text += f'{{\n{arrays}{check}{printing}puts("");\n}}\n'
    return text + "}\n"


def assert_printed(output, expected_calls, tolerance=1e-12):
    """The output has a line of numbers for each call."""
    for line, call in zip(output.splitlines(), expected_calls, strict=True):
        allowed = tolerance * max(1, np.abs(call.expected).max())
        actual = np.array(line.split(), float)
        np.testing.assert_allclose(
            actual, call.expected, 0, allowed, err_msg=call.name, strict=True
        )


def cythonize(source):
    """Compile a module that cimports from the packages beside it."""
    need("cc")
    run(sys.executable, "-m", "cython", "-3", "-I.", source.name, cwd=source.parent)
    flags = "-shared", "-fPIC", f"-I{sysconfig.get_paths()['include']}"
    run("cc", *flags, source.with_suffix(".c"), "-o", source.with_suffix(".so"))


def documented(language, page="export"):
    """The first example in a language on a page of the manual."""
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def assert_documented_result(output):
    robot = kg.build(ARM)
    expected = robot.gravity([0.3, -0.5, 0.8], [kg.Load("tool", force=(0, 0, -10))])
    for text in output, documented("text"):
        np.testing.assert_allclose(np.array(text.split(), float), expected, rtol=0, atol=1e-6)
