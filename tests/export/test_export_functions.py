"""The user's own functions in exports, under any name."""

import re

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.cli import main
from kinegen.emit.function_names import DECLARED
from support import exports as ex
from support.exports import need, run, write
from support.project import ARM, ROOT

Q, GOAL, GAIN, WEIGHTS = (0.3, -0.5, 0.8), (0.4, 0.0, 0.3), 2.5, ((1, 2, 3), (4, 5, 6))
#: Each name, its C function after the prefix, and its method. Function n multiplies by n + 1.
ODD_NAMES = [
    ("class", "class", "function_class"),
    ("fn", "fn", "function_fn"),
    ("new", "new", "function_new"),
    ("Real", "Real", "function_Real"),
    ("a b", "a_b_4", "a_b_4"),
    ("a_b", "a_b", "a_b"),
    ("aB", "aB", "function_aB"),
    ("é🦾", "function", "function"),
    (ex.HOSTILE, "end_of_it", "end_of_it"),
    ("link id", "link_id_9", "link_id_9"),
    ("arm_a_b", "arm_a_b", "function_arm_a_b"),
    ("pose", "pose", "pose"),
]


def reach(robot, q, goal):
    return robot.forward_kinematics(q, "tool").translation - goal


def mixed(robot, q, gain, weights):
    return gain * sp.sin(q[0]), weights * q


def arm_with(*functions):
    model = kg.Model.from_urdf(ARM)
    for function in functions:
        model.add(function)
    return model


def scaling(name, factor):
    """Its arguments are named as variables and keywords of the generated code are."""

    def scale(robot, work, work_copy, *, auto):
        return factor * work[0] + work_copy * auto, work

    return kg.Function(scale, name=name, work=2, work_copy=(), auto=())


@pytest.fixture(scope="module")
def model():
    odd = (scaling(name, n + 1) for n, (name, _, _) in enumerate(ODD_NAMES))
    return arm_with(*odd, kg.Function(reach, goal=3), kg.Function(mixed, gain=(), weights=(2, 3)))


@pytest.fixture(scope="module")
def assert_printed():
    """reach, its Jacobian by q, mixed, and the first result of each odd function."""
    robot = kg.build(ARM)
    position, by_q = robot.forward_kinematics(Q, "tool").translation, robot.jacobian(Q, "tool")[3:]
    parts = position - GOAL, by_q[1], [GAIN * np.sin(Q[0])], np.dot(WEIGHTS, Q)
    expected = np.concatenate([*parts, np.arange(len(ODD_NAMES)) + 1 + 0.5])
    return lambda text: np.testing.assert_allclose(
        np.array(text.split(), float), expected, rtol=0, atol=1e-12, strict=True
    )


def export(model, folder, lang):
    functions = ["reach", "mixed", *(name for name, _, _ in ODD_NAMES)]
    return kg.export(model, folder, lang=lang, functions=functions)


C_PROGRAM = f"""
#include <stdio.h>
static void show(const double *x, int count) {{ while (count--) printf("%.17g ", *x++); }}
int main(void) {{
    const double q[] = {{{ex.numbers(Q)}}}, goal[] = {{{ex.numbers(GOAL)}}};
    const double weights[] = {{{ex.numbers(WEIGHTS)}}}, x[] = {{1, 0}};
    double out[3], by_q[9], by_goal[9];
    if (arm_reach(NULL, q, goal, out)) return 1;
    if (arm_reach_derivatives(NULL, q, goal, by_q, by_goal)) return 1;
    show(out, 3), show(by_q + 3, 3);
    if (arm_mixed(NULL, q, {GAIN}, weights, out, out + 1)) return 1;
    show(out, 3);
    {"".join(f"arm_{c}(NULL, x, 2, 0.25, out, out + 1), show(out, 1);" for _, c, _ in ODD_NAMES)}
}}
"""


def test_c_and_cpp(model, assert_printed, tmp_path):
    need("gcc", "g++")
    export(model, tmp_path, "cpp")
    run("gcc", *ex.C_FLAGS, "-c", *tmp_path.glob("src/*.c"), cwd=tmp_path)
    linked = "-Iinclude", *tmp_path.glob("*.o"), "-lm"
    calls = "".join(f"show(robot.{m}({{1, 0}}, 2, 0.25).out_0);" for _, _, m in ODD_NAMES)
    cpp = f"""#include <cstdio>
        #include "arm.hpp"
        static void show(double x) {{ std::printf("%.17g ", x); }}
        int main() {{
            const arm::Robot robot;
            const arm::Vector<3> q{{{ex.numbers(Q)}}}, goal{{{ex.numbers(GOAL)}}};
            for (double x : robot.reach(q, goal)) show(x);
            for (int j = 0; j < 3; ++j) show(robot.reach_derivatives(q, goal).by_q(1, j));
            const auto [first, second] = robot.mixed(q, {GAIN}, {{{ex.numbers(WEIGHTS)}}});
            show(first), show(second[0]), show(second[1]);
            {calls}
        }}"""
    for command, source in (
        (["gcc", *ex.C_FLAGS], write(tmp_path / "main.c", '#include "arm.h"' + C_PROGRAM)),
        (["g++", *ex.CPP_FLAGS], write(tmp_path / "main.cpp", cpp)),
    ):
        run(*command, source, *linked, cwd=tmp_path)
        assert_printed(run(tmp_path / "a.out"))
    assert "| `a b` | `arm_a_b_4` | `a_b_4` |" in (tmp_path / "README.md").read_text("utf-8")


def test_cuda(model, assert_printed, tmp_path):
    need("g++")
    export(model, tmp_path, "cuda")
    source = write(tmp_path / "main.cpp", '#include "arm.cuh"' + C_PROGRAM)
    run("g++", *ex.CPP_FLAGS, "-Iinclude", source, cwd=tmp_path)
    assert_printed(run(tmp_path / "a.out"))


def test_rust(model, assert_printed, tmp_path):
    export(model, tmp_path, "rust")
    calls = "".join(f"show(&[robot.{m}(&[1., 0.], 2., 0.25)?.out_0]);" for _, _, m in ODD_NAMES)
    program = f"""fn show(x: &[f64]) {{ x.iter().for_each(|x| println!("{{x}}")) }}
        fn main() -> Result<(), arm::Error> {{
            let (robot, q, goal) = (arm::Robot::new(), [{ex.numbers(Q)}], [{ex.numbers(GOAL)}]);
            show(&robot.reach(&q, &goal)?);
            show(&robot.reach_derivatives(&q, &goal)?.by_q[1]);
            let both = robot.mixed(&q, {GAIN}, &[{ex.numbers(WEIGHTS)}])?;
            show(&[both.out_0, both.out_1[0], both.out_1[1]]);
            {calls}
            Ok(())
        }}"""
    write(tmp_path / "examples/own.rs", program)
    assert_printed(ex.cargo(tmp_path, "run", "--example", "own"))


@pytest.mark.parametrize("name", ["total_mass", "neutral", "load", "a_derivatives"])
def test_a_name_that_is_taken_is_refused(name, tmp_path):
    model = arm_with(scaling("a", 1), scaling(name, 2))
    with pytest.raises(ValueError, match=f'"{name}" cannot be exported .* arm_{name} or .* name='):
        kg.export(model, tmp_path, functions=["a", name])
    assert not list(tmp_path.iterdir())


def test_the_command_selects_a_function(tmp_path, capsys):
    script = f"""import kinegen as kg
model = kg.Model.from_urdf({str(ARM)!r})
model.add(kg.Function(lambda robot, q: q.dot(q), name="distance"))
model.add(kg.Function(lambda robot, q: 2 * q, name="double"))
"""
    command = ["export", str(write(tmp_path / "model.py", script)), "--lang", "c", "--no-verify"]
    command += "-o", str(tmp_path / "out")
    assert main([*command, "--function", "distance", "--function", "double_derivatives"]) == 0
    exported = {function["name"] for function in ex.manifest(tmp_path / "out")["functions"]}
    assert exported == {"distance", "distance_derivatives", "double_derivatives"}
    assert main([*command, "--function", "distanse"]) == 1
    assert 'Did you mean "distance"' in capsys.readouterr().err


def test_every_name_that_a_template_declares_is_reserved():
    paths = [*ROOT.glob("templates/c/*"), *ROOT.glob("templates/export/*.[ch].jinja")]
    text = "".join(path.read_text("utf-8") for path in paths)
    assert set(re.findall(r"{{ name }}_(\w*[a-z])\b", text)) <= DECLARED
