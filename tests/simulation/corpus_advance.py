"""`advance` and mocap poses wherever they need a build of their own."""

import numpy as np
import pytest

import kinegen as kg
from kinegen_runtime.loader import load_robot
from support import exports as ex
from support.extras import optional
from support.item_kinds import mechanism
from support.mocap_rigs import DRAGGED, assert_gradients, assert_same, driven_pendulum, inputs
from support.project import DATA

PROGRAMS = DATA / "contracts"


@pytest.fixture(scope="module")
def robot():
    return kg.build(DRAGGED)


def advance(robot, q, qd, controls, aux, poses):
    return robot.advance(q, qd, controls, 3, aux, poses)


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_gradients_through_contact_sensors_and_mocap_poses(robot, library):
    assert_gradients(library, robot, advance, inputs(robot, (2,)))


def test_pytorch_compiles_it_into_one_graph(robot):
    torch, given = optional("torch"), inputs(robot, (2,))
    bound = kg.for_torch(robot)
    compiled = torch.compile(lambda *x: advance(bound, *x), fullgraph=True, backend="aot_eager")
    assert_same(compiled(*map(torch.tensor, given)), advance(robot, *given), 1e-9)


def test_the_reference_agrees_where_mocap_bodies_have_moved(tmp_path):
    model = kg.Model.from_mjcf(DRAGGED, variable_placement=["hand.fixed"])
    functions = ["advance", "forward_kinematics_all"]
    package = kg.generate(model, tmp_path, functions=functions, features=["gradients"])
    report = kg.verify(load_robot(package), model, samples=2)
    assert report.passed, report


def test_a_package_in_float32_has_it(robot, tmp_path):
    package = kg.generate(DRAGGED, tmp_path, functions=["advance"], float32=True)
    given = inputs(robot, (20,))
    end = advance(load_robot(package), *given)
    assert {part.dtype for part in end[:4]} == {np.dtype(np.float32)}
    assert_same(end, advance(robot, *given), 1e-2)


def test_flexible_bodies_take_implicit_steps():
    robot = kg.build(mechanism({"Flexible bodies"}))
    q, qd = robot.neutral(), np.zeros((2, robot.generalized_count))
    qd[1, 0] = np.nan
    end, run = robot.advance(q, qd, steps=3), robot.simulate(q, None, 3 * (robot.timestep or 1e-3))
    assert end.diverged.tolist() == [False, True]
    assert_same((end.q[0], end.qd[0]), (run.q[-1], run.qd[-1]), 1e-9)


def assert_printed(output, robot):
    """Each program takes six steps in three calls, and prints velocities and sensors."""
    end = robot.advance(robot.neutral(), None, [2], 6, [0.5], robot.keyframe("raised", "mocap"))
    assert_same(np.array(output.split(), float).reshape(7, 2).T, (end.qd, end.sensordata), 1e-8)


def test_c_and_cpp_give_what_python_does(robot, tmp_path):
    ex.need("gcc", "g++")
    kg.export(DRAGGED, tmp_path, lang="cpp", functions=["advance"])
    ex.run("gcc", *ex.C_FLAGS, "-c", *tmp_path.glob("src/*.c"), cwd=tmp_path)
    for source, command in ("c", ["gcc", *ex.C_FLAGS]), ("cpp", ["g++", *ex.CPP_FLAGS]):
        sources = PROGRAMS / f"advance.{source}", *tmp_path.glob("*.o")
        ex.run(*command, "-Iinclude", *sources, "-lm", cwd=tmp_path)
        assert_printed(ex.run(tmp_path / "a.out"), robot)


def test_rust_gives_what_python_does(robot, tmp_path):
    kg.export(DRAGGED, tmp_path, lang="rust", functions=["advance"])
    ex.write(tmp_path / "examples/advance.rs", (PROGRAMS / "advance.rs").read_text())
    assert_printed(ex.cargo(tmp_path, "run", "--example", "advance"), robot)


def test_an_export_advances_the_time(tmp_path):
    ex.need("gcc")
    kg.export(driven_pendulum(), tmp_path, functions=["advance"])
    program = """#include <stdio.h>
        #include "driven.h"
        int main(void) {
            double q = 0.3, qd = 0, force = 1;
            driven_context context = driven_default_context();
            context.time = 0.1;
            if (driven_advance(&context, &q, &qd, &force, 4, NULL, 0, &q, &qd, NULL)) return 1;
            printf("%.17g %.17g", q, qd);
        }
    """
    sources = ex.write(tmp_path / "main.c", program), *tmp_path.glob("src/*.c")
    ex.run("gcc", *ex.C_FLAGS, "-Iinclude", *sources, "-lm", cwd=tmp_path)
    end = kg.build(driven_pendulum()).advance([0.3], [0], steps=4, forces=[1], time=0.1)
    assert_same(np.array(ex.run(tmp_path / "a.out").split(), float), (*end.q, *end.qd))
