"""Motions, spheres and clearance in each language's export, against Python's answers."""

# ruff: noqa: E501

import numpy as np
import pytest

import kinegen as kg
from support.exports import C_FLAGS, CPP_FLAGS, SANITIZERS, cargo, need, run, write
from support.planning_models import arm_at_sheet
from support.shelf import panda_at_shelf

OPTIONS = {"functions": ["collides", "distance", "distances", "solve_ik"], "features": "planning"}
CENTRES, RADII = [(0.3, 0.5, 0.3), (0, 0.6, 0.35), (1, 1, 1)], [0.1, 0.02, 0]
#: Each prints whether two motions collide, a distance, its pair, and a q that keeps a clearance.
C = """#include <math.h>
#include <stdio.h>
#include "arm.h"
int main(void) {
    const double centres[] = {0.3, 0.5, 0.3, 0, 0.6, 0.35, 1, 1, 1}, radii[] = {0.1, 0.02, 0};
    const double left[] = {1.1, 0, 0}, right[] = {-1, 0, 0}, far[] = {2, 0, 0}, bad[] = {-1, NAN};
    double tree[ARM_SPHERE_TREE_SIZE(3)], hits[2], distance, gradient[3], pair[2], points[6], q[3];
    arm_context context = arm_default_context();
    arm_ik_options options = arm_default_ik_options();
    if (arm_collides_with_spheres(NULL, left, 0, hits) || hits[0]) return 1;
    if (arm_sort_spheres(centres, 3, radii, 2, tree) != KINEGEN_BAD_VALUE) return 2;
    if (arm_sort_spheres(centres, 3, bad, 1, tree) != KINEGEN_BAD_VALUE) return 3;
    if (arm_sort_spheres(centres, 3, bad + 1, 1, tree) != KINEGEN_NOT_FINITE) return 4;
    if (arm_sort_spheres(NULL, 0, NULL, 0, tree) || arm_sort_spheres(centres, 3, radii, 3, tree)) return 5;
    context.spheres = tree;
    options.clearance = NAN;
    if (arm_solve_ik(&context, left, NULL, 0, &options, NULL, q, NULL) != KINEGEN_NOT_FINITE) return 6;
    options.clearance = 0.01;
    if (arm_motion_collides(&context, left, right, 0, hits)
        || arm_motion_collides_with_spheres(&context, far, left, 0, hits + 1)
        || arm_distance_with_spheres(&context, left, &distance, gradient, pair, points)
        || arm_solve_ik(&context, left, NULL, 0, &options, NULL, q, NULL)) return 7;
    printf("%g %g %.17g %g %.17g %.17g %.17g", hits[0], hits[1], distance, pair[1], q[0], q[1], q[2]);
}
"""
CPP = """#include <cstdio>
#include "arm.hpp"
int main() {
    arm::Robot first;
    first.set_spheres(std::vector<arm::Vector<3>>(5), {0.1});
    first.set_spheres({{0.3, 0.5, 0.3}, {0, 0.6, 0.35}, {1, 1, 1}}, {0.1, 0.02, 0});
    const arm::Robot robot = first;
    first.set_spheres({}, {});
    const arm::Vector<3> left{1.1, 0, 0}, right{-1, 0, 0}, far{2, 0, 0};
    arm::IkOptions options;
    options.clearance = 0.01;
    const auto near = robot.distance_with_spheres(left);
    const auto q = robot.solve_ik(left, {}, options).q;
    std::printf("%g %g %.17g %g %.17g %.17g %.17g", robot.motion_collides(left, right, 0),
        robot.motion_collides_with_spheres(far, left, 0), near.distance, near.pair[1], q[0], q[1], q[2]);
}
"""
RUST = """fn main() -> Result<(), arm::Error> {
    let mut robot = arm::Robot::new();
    let centres = [[0.3, 0.5, 0.3], [0.0, 0.6, 0.35], [1.0; 3]];
    robot.set_spheres(&centres, &[0.1, 0.02, 0.0])?;
    assert!(robot.set_spheres(&centres, &[0.1, 0.2]).is_err());
    let (left, right, far) = ([1.1, 0.0, 0.0], [-1.0, 0.0, 0.0], [2.0, 0.0, 0.0]);
    let options = arm::IkOptions { clearance: 0.01, ..Default::default() };
    let near = robot.distance_with_spheres(&left)?;
    let q = robot.solve_ik(&left, &[], &options, None)?.q;
    println!("{} {} {} {} {} {} {}", robot.motion_collides(&left, &right, 0.0)?,
        robot.motion_collides_with_spheres(&far, &left, 0.0)?, near.distance, near.pair[1], q[0], q[1], q[2]);
    Ok(())
}
"""


@pytest.mark.parametrize("lang", ["c", "cpp", "rust"])
def test_a_program_gets_pythons_answers(lang, tmp_path):
    kg.export(arm_at_sheet(), tmp_path, lang=lang, name="arm", **OPTIONS)
    if lang == "rust":
        write(tmp_path / "examples/main.rs", RUST)
        cargo(tmp_path, "build", "--no-default-features")
        cargo(tmp_path, "test", "--test", "self_test")
        output = cargo(tmp_path, "run", "--quiet", "--example", "main")
    else:
        need("cc", "c++")
        flags = *SANITIZERS, "-O1", "-Iinclude", "-Isrc"
        run("cc", *C_FLAGS, *flags, "-c", *tmp_path.glob("src/*.c"), cwd=tmp_path)
        source = write(tmp_path / f"main.{lang}", C if lang == "c" else CPP)
        compiler = ("cc", *C_FLAGS) if lang == "c" else ("c++", *CPP_FLAGS)
        run(*compiler, *flags, source, *tmp_path.glob("*.o"), "-lm", "-o", "main", cwd=tmp_path)
        output = run(tmp_path / "main")
    robot, cloud, left = kg.build(arm_at_sheet()), kg.Spheres(CENTRES, RADII), [1.1, 0, 0]
    near = robot.distance(left, spheres=cloud)
    q = robot.solve_ik(left, {}, clearance=0.01, spheres=cloud).q
    assert near.distance < 0
    expected = [1, 1, near.distance, near.pair[1], *q]
    np.testing.assert_allclose(np.array(output.split(), float), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("lang", "float32"), [("c", True), ("cuda", False)])
def test_the_pandas_export_verifies(lang, float32, tmp_path):
    kg.export(
        panda_at_shelf(), tmp_path, lang=lang, name="panda", float32=float32, verify=True, **OPTIONS
    )
    header = next(tmp_path.glob("include/panda.*")).read_text("utf-8")
    assert "panda_distances_with_spheres(" in header and "clearance;" in header
