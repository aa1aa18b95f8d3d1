// Prints what test_export_control.py expects.
#include <cassert>
#include <cstdio>
#include <vector>

#include "arm.hpp"

using arm::Goal;

template <class... T>
void print(const T &...arrays)
{
    ([](const auto &values) { for (double value : values) std::printf("%.17g ", value); }(arrays), ...);
    std::puts("");
}

void print(const arm::IkResult &found) { print(found.q, arm::Vector<2>{double(found.solved), found.residual}); }

int main()
{
    for (const arm::Joint &joint : arm::JOINTS) {
        assert(arm::joint_id(joint.name) == joint.position);
        std::printf("%s ", joint.name);
    }
    std::puts("");

    arm::Robot robot;
    const arm::Vector<3> q0{0, -0.8, 1.5}, q{2.9, 0.4, -1.1};
    const arm::Matrix<4, 4> tool{{0, -1, 0, 0.1, 1, 0, 0, 0.05, 0, 0, 1, -0.2, 0, 0, 0, 1}};
    const auto pose = robot.forward_kinematics_with_tool(q, arm::LINK_TOOL, tool);
    print(pose);
    print(robot.solve_ik(q0, {Goal::pose(arm::LINK_TOOL, pose).with_tool(tool)}));
    print(robot.solve_ik(q0, {Goal::position(arm::LINK_TOOL, {1, 0, 0.3}).with_tool(arm::Pose::at({0, 0, 0}))}));

    arm::IkOptions options;
    options.restarts = 0;
    options.hold[2] = true;
    const std::vector goals{
        Goal::pose(arm::LINK_TOOL, pose).weighted({0, 0, 0, 2, 0, 0}).in_goal_axes(),
        Goal::position(arm::LINK_FOREARM, {0, 0, 0.4}).weighted({1, 1, 1, 0, 0, 0}),
    };
    print(robot.solve_ik(q0, goals, options, {1, 0, 0}));

    robot.set_payload(arm::LINK_TOOL, 9);
    robot.set_payload(arm::LINK_TOOL, 2, {0.1, 0, 0.05}, {3, 1, 0, 1, 4, 0, 0, 0, 5});
    const auto [place, J, M, bias] = robot.control_terms_with_tool(q, q, arm::LINK_TOOL, tool);
    print(M);
    print(arm::LOWER_LIMITS, arm::UPPER_LIMITS, arm::VELOCITY_LIMITS, arm::EFFORT_LIMITS);

    options.damping = -1;
    try {
        (void)robot.solve_ik(q0, goals, options);
    } catch (const arm::Error &error) {
        return error.status() != KINEGEN_BAD_VALUE;
    }
    return 1;
}
