"""Pose errors in exports. The self-tests of whole exports call them in each language too."""

import numpy as np
from scipy.spatial.transform import Rotation

import kinegen as kg
from support import exports as ex
from support.exports import need, run, write
from support.project import ARM

FUNCTIONS = ["forward_kinematics", "pose_error", "pose_error_jacobian"]


def test_the_error_of_a_tool_and_its_jacobian(tmp_path):
    need("gcc", "g++")
    kg.export(ARM, tmp_path, lang="cpp", functions=FUNCTIONS, verify=True)
    program = """#include <cstdio>
        #include "include/arm.hpp"
        int main() {
            const arm::Robot robot;
            auto pose = robot.forward_kinematics({0.3, -0.5, 0.8}, arm::LINK_TOOL);
            const auto desired = arm::Pose::at({0.4, 0, 0.3});
            for (double x : robot.pose_error(pose, desired)) std::printf("%.17g ", x);
            const auto jacobian = robot.pose_error_jacobian(pose, desired);
            for (int n = 0; n < 36; ++n) std::printf("%.17g ", jacobian.data()[n]);
            double *const in_place = pose.data();
            if (arm_pose_error(nullptr, in_place, desired.data(), in_place)) return 1;
            for (int n = 0; n < 6; ++n) std::printf("%.17g ", in_place[n]);
            return arm_pose_error(nullptr, desired.data(), in_place, in_place) != KINEGEN_BAD_POSE;
        }"""
    run("gcc", *ex.C_FLAGS, "-c", *tmp_path.glob("src/*.c"), cwd=tmp_path)
    source = write(tmp_path / "main.cpp", program)
    run("g++", *ex.CPP_FLAGS, source, *tmp_path.glob("*.o"), cwd=tmp_path)
    pose = kg.build(ARM).forward_kinematics([0.3, -0.5, 0.8], "tool")
    error = [
        *Rotation.from_matrix(pose.rotation.T).as_rotvec(),
        *((0.4, 0, 0.3) - pose.translation),
    ]
    expected = [*error, *pose.error_jacobian(kg.Pose((0.4, 0, 0.3))).ravel(), *error]
    np.testing.assert_allclose(np.array(run(tmp_path / "a.out").split(), float), expected, 0, 1e-13)


def test_a_users_function_may_have_that_name(tmp_path):
    model = kg.Model.from_urdf(ARM)
    model.add(kg.Function(lambda robot: 1, name="pose_error"))
    (function,) = ex.manifest(kg.export(model, tmp_path, functions="pose_error"))["functions"]
    assert function == {"name": "pose_error", "arguments": [["out", "output", []]]}
