/* Prints what test_export_control.py expects, and checks what is refused. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "arm.h"

static const double q0[] = {0, -0.8, 1.5}, q[] = {2.9, 0.4, -1.1};
static const double tool[] = {0, -1, 0, 0.1, 1, 0, 0, 0.05, 0, 0, 1, -0.2, 0, 0, 0, 1};

static void print(const double *values, int count)
{
    for (int i = 0; i < count; ++i) printf("%.17g ", values[i]);
    puts("");
}

static void solve(const arm_goal *goals, size_t count, const arm_ik_options *options, const double *posture)
{
    double line[5];
    const int status = arm_solve_ik(NULL, q0, goals, count, options, posture, line, line + 4);
    assert(status == KINEGEN_OK || status == KINEGEN_NOT_REACHED);
    line[3] = status == KINEGEN_OK;
    print(line, 5);
}

static int refusal(arm_goal goal, size_t count, arm_ik_options options)
{
    double out[3] = {7, 7, 7};
    const int status = arm_solve_ik(NULL, q0, &goal, count, &options, NULL, out, NULL);
    assert(out[0] == 7);
    return status;
}

static void check_refusals(double *parameters)
{
    const arm_goal good = arm_position_goal(ARM_LINK_TOOL, q);
    const arm_ik_options defaults = arm_default_ik_options();
    arm_goal goal = good;
    arm_ik_options options = defaults;
    assert(refusal(good, ARM_MOST_GOALS + 1, defaults) == KINEGEN_TOO_MANY_GOALS);
    assert(refusal(arm_position_goal(-1, q), 1, defaults) == KINEGEN_BAD_TARGET);
    assert(refusal(arm_pose_goal(ARM_LINK_TOOL, NULL), 1, defaults) == KINEGEN_BAD_POSE);
    goal.weights[4] = -1;
    assert(refusal(goal, 1, defaults) == KINEGEN_BAD_VALUE);
    goal.pose[3] = NAN;
    assert(refusal(goal, 1, defaults) == KINEGEN_NOT_FINITE);
    options.max_iterations = 0;
    assert(refusal(good, 1, options) == KINEGEN_BAD_VALUE);

    double by_columns[16], out[16];
    for (int i = 0; i < 16; ++i) by_columns[i] = tool[i % 4 * 4 + i / 4];
    assert(arm_forward_kinematics_with_tool(NULL, q, ARM_LINK_TOOL, by_columns, out) == KINEGEN_BAD_POSE);

    const double indefinite[] = {1, 2, 0, 2, 1, 0, 0, 0, 1}, skew[] = {1, 0.1, 0, 0, 1, 0, 0, 0, 1};
    assert(arm_set_payload(parameters, ARM_LINK_BASE, 1, NULL, NULL) == KINEGEN_BAD_TARGET);
    assert(arm_set_payload(parameters, ARM_LINK_TOOL, -1, NULL, NULL) == KINEGEN_BAD_VALUE);
    assert(arm_set_payload(parameters, ARM_LINK_TOOL, 1, NULL, indefinite) == KINEGEN_BAD_VALUE);
    assert(arm_set_payload(parameters, ARM_LINK_TOOL, 1, NULL, skew) == KINEGEN_BAD_VALUE);
    assert(arm_set_payload(parameters, ARM_LINK_TOOL, 0, NULL, NULL) == KINEGEN_OK);
    assert(!memcmp(parameters, arm_default_context().parameters, ARM_PARAMETER_COUNT * sizeof(double)));
    assert(arm_joint_id("tool") == -1 && arm_joint_id(NULL) == -1);
}

int main(void)
{
    arm_joint joint;
    for (int id = 0; arm_get_joint(id, &joint) == KINEGEN_OK; ++id) {
        assert(arm_joint_id(joint.name) == id && joint.position == id && joint.velocity_count == 1);
        printf("%s ", joint.name);
    }
    puts("");

    double pose[16];
    assert(!arm_forward_kinematics_with_tool(NULL, q, ARM_LINK_TOOL, tool, pose));
    print(pose, 16);
    arm_goal goals[2] = {arm_pose_goal(ARM_LINK_TOOL, pose), arm_position_goal(ARM_LINK_TOOL, (double[]){1, 0, 0.3})};
    memcpy(goals[0].tool, tool, sizeof tool);
    solve(goals, 1, NULL, NULL);
    solve(goals + 1, 1, NULL, NULL);

    arm_ik_options options = arm_default_ik_options();
    options.restarts = 0;
    options.hold[2] = 1;
    goals[0] = arm_pose_goal(ARM_LINK_TOOL, pose);
    goals[1] = arm_position_goal(ARM_LINK_FOREARM, (double[]){0, 0, 0.4});
    for (int i = 0; i < 6; ++i) goals[0].weights[i] = goals[1].weights[i] = 0;
    goals[0].weights[3] = 2;
    goals[0].in_goal_axes = 1;
    solve(goals, 2, &options, (double[]){1, 0, 0});

    double parameters[ARM_PARAMETER_COUNT], J[18], M[9], bias[3], limits[12];
    const double com[] = {0.1, 0, 0.05}, inertia[] = {3, 1, 0, 1, 4, 0, 0, 0, 5};
    arm_context context = arm_default_context();
    context.parameters = memcpy(parameters, context.parameters, sizeof parameters);
    assert(!arm_set_payload(parameters, ARM_LINK_TOOL, 9, NULL, NULL));
    assert(!arm_set_payload(parameters, ARM_LINK_TOOL, 2, com, inertia));
    assert(!arm_control_terms_with_tool(&context, q, q, ARM_LINK_TOOL, tool, NULL, 0, pose, J, M, bias));
    print(M, 9);
    assert(!arm_limits(limits, limits + 3, limits + 6, limits + 9));
    print(limits, 12);
    check_refusals(parameters);
    return 0;
}
