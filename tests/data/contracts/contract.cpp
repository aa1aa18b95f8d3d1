// What the C++ interface promises beside its numbers, for the two robots of exports.py.
#include <Eigen/Geometry>
#include <cassert>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <vector>

#include "hopper.hpp"
#include "odd.hpp"

static_assert(!std::is_convertible_v<hopper::LinkId, odd::LinkId>);
static_assert(!std::is_convertible_v<int, odd::LinkId>);
static_assert(!std::is_constructible_v<odd::Input<3>, double, double>);
static_assert(!std::is_convertible_v<std::vector<hopper::Load>, odd::Loads>);
static_assert(std::is_same_v<hopper::Real, float>);

template <class Call>
int status_of(Call call)
{
    try {
        (void)call();
    } catch (const odd::Error &error) {
        assert(std::strlen(error.what()) > 0);
        return error.status();
    }
    return KINEGEN_OK;
}

int main()
{
    odd::Robot robot;
    const odd::Load load{odd::LINK_TOOL_0, {0, 1, 0}, Eigen::Vector3d(1, 2, -10)};
    const odd::Vector<3> expected = robot.gravity({0.5, 0.125, 1}, {load});
    assert(expected != robot.gravity({0.5, 0.125, 1}));
    assert(robot.gravity({0.5, 0.125, 1}, {}) == robot.gravity({0.5, 0.125, 1}));
    const std::array<odd::LinkId, 0> none{};
    assert(robot.whole_body_terms({0.5, 0.125, 1}, {0, 0, 0}, none).jacobians.size() == 0);

    const double plain[] = {0.5, 0.125, 1};
    const Eigen::Vector3d fixed(0.5, 0.125, 1);
    const Eigen::VectorXd dynamic = fixed;
    Eigen::MatrixXd rows = Eigen::MatrixXd::Zero(2, 3);
    rows.row(1) = fixed;
    const odd::Load array[] = {load};
    assert(robot.gravity(plain, array) == expected);
    assert(robot.gravity(std::vector{0.5, 0.125, 1.0}, std::vector{load}) == expected);
    assert(robot.gravity(fixed, {{odd::LINK_TOOL_0, {0, 1, 0}, {1, 2, -10}}}) == expected);
    assert(robot.gravity(dynamic, {&load, 1}) == expected);
    assert(robot.gravity(rows.row(1), {load}) == expected);
    assert(robot.gravity(rows.transpose() * Eigen::Vector2d(0, 1), {load}) == expected);

    assert(status_of([&] { return robot.gravity(std::vector<double>(2)); }) == odd::Error::wrong_size);
    assert(status_of([&] { return robot.gravity(rows.col(0)); }) == odd::Error::wrong_size);
    assert(status_of([&] { return robot.gravity({0, NAN, 0}); }) == KINEGEN_NOT_FINITE);
    assert(status_of([&] { return robot.jacobian(fixed, odd::LinkId{99}); }) == KINEGEN_BAD_TARGET);
    assert(odd::link_id("tool-0") == odd::LINK_TOOL_0 && !odd::link_id("tool"));

    odd::Robot slack = robot;
    slack.set_parameters({0});
    assert(robot.parameters()[odd::PARAMETER_COUNT_0] == 12 && robot.aux()[0] == 0.5);
    assert(slack.passive_forces(fixed, {0, 0, 0})[0] == 0 && robot.passive_forces(fixed, {0, 0, 0})[0] != 0);

    odd::Robot moved = robot;
    moved.set_base_frame(Eigen::Isometry3d(Eigen::Translation3d(1, 2, 3)));
    assert(moved.forward_kinematics(fixed, odd::LINK_CLASS)(1, 3) == 2);
    assert(moved.forward_kinematics_all(fixed)(0, 2, 3) == 3);
    assert(robot.forward_kinematics(fixed, odd::LINK_CLASS)(1, 3) == 0);

    const hopper::Robot single;
    assert(std::abs(single.gravity(single.neutral())[5] - 4.7f * 9.80665f) < 1e-4f);
    std::puts("done");
}
