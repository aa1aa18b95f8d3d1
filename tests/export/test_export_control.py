"""What exports have for controllers: inverse kinematics, joints and limits, payloads and tools."""

import numpy as np
import pytest

import kinegen as kg
from support import exports as ex
from support import rigs
from support.exports import need, run, write
from support.project import ARM, ROOT

PROGRAMS = ROOT / "tests/data/contracts"
FUNCTIONS = ["forward_kinematics", "control_terms", "gravity", "solve_ik"]


def model():
    return kg.Model.from_urdf(ARM, variable_inertia=["tool"])


def exported(folder, lang):
    return kg.export(model(), folder, lang=lang, functions=FUNCTIONS)


@pytest.fixture(scope="module")
def expected():
    """What each program prints, a line at a time."""
    robot, q0, q = kg.build(model()), [0, -0.8, 1.5], [2.9, 0.4, -1.1]
    tool = kg.Pose((0.1, 0.05, -0.2), (0, 0, 1, 1))
    pose = robot.forward_kinematics(q, "tool", tool=tool)
    found = [
        robot.solve_ik(q0, {"tool": pose}, tool={"tool": tool}),
        robot.solve_ik(q0, {"tool": (1, 0, 0.3)}),
        robot.solve_ik(
            q0,
            {"tool": pose, "forearm": (0, 0, 0.4)},
            kg.IkOptions(restarts=0),
            [1, 0, 0],
            weights={"tool": (0, 0, 0, 2, 0, 0), "forearm": (1, 1, 1, 0, 0, 0)},
            axes="goal",
            hold=robot.joint_names[2],
        ),
    ]
    assert [one.solved for one in found] == [True, False, True]
    robot.set_payload("tool", 2, (0.1, 0, 0.05), [[3, 1, 0], [1, 4, 0], [0, 0, 5]])
    limits = robot.lower_limits, robot.upper_limits, robot.velocity_limits, robot.effort_limits
    mass_matrix = robot.control_terms(q, q, "tool", tool=tool)[2]
    numbers = [pose, *([*one.q, one.solved, one.residual] for one in found), mass_matrix, limits]
    return robot.joint_names, [np.ravel(line) for line in numbers]


def assert_printed(output, expected):
    names, *lines = output.splitlines()
    assert names.split() == expected[0]
    for number, (line, values) in enumerate(zip(lines, expected[1], strict=True)):
        # Near a least distance, q is known only to the square root of the distance's precision.
        tolerance = 1e-3 if number == 2 else 1e-6
        np.testing.assert_allclose(np.array(line.split(), float), values, rtol=0, atol=tolerance)


def test_c_and_cpp_give_what_python_does(tmp_path, expected):
    need("gcc", "g++")
    exported(tmp_path, "cpp")
    run("gcc", *ex.C_FLAGS, *ex.SANITIZERS, "-c", *tmp_path.glob("src/*.c"), cwd=tmp_path)
    for source, command in ("c", ["gcc", *ex.C_FLAGS]), ("cpp", ["g++", *ex.CPP_FLAGS]):
        sources = PROGRAMS / f"control.{source}", *tmp_path.glob("*.o")
        run(*command, *ex.SANITIZERS, "-Iinclude", *sources, "-lm", cwd=tmp_path)
        assert_printed(run(tmp_path / "a.out"), expected)


def test_rust_gives_what_python_does(tmp_path, expected):
    exported(tmp_path, "rust")
    write(tmp_path / "examples/control.rs", (PROGRAMS / "control.rs").read_text())
    assert_printed(ex.cargo(tmp_path, "run", "--example", "control"), expected)


@pytest.mark.parametrize("float32", [False, True])
def test_a_closed_chain_verifies_and_passes_its_self_test(tmp_path, float32):
    need("gcc")
    kg.export(rigs.four_bar(), tmp_path, functions="solve_ik", float32=float32, verify=True)
    assert (tmp_path / "tests/self_test.c").read_text().count("status == KINEGEN_OK") == 2
    flags = *ex.C_FLAGS, "-Wdouble-promotion", "-Wfloat-conversion"
    run("gcc", *flags, *tmp_path.glob("*/*.c"), "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out") == "four_bar: all 2 cases passed\n"
