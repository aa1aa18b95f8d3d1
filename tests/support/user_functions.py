"""Users' functions that run on a `Robot` as they do on symbols. That gives expected values."""

import numpy as np

import kinegen as kg
from kinegen.verify.trial import verify_subject
from support.peers import assert_close
from support.subjects import SomeKernels

TOOL = kg.Pose((0.1, -0.05, 0.2), (0.1, 0.2, -0.3, 0.9))


def reach(robot, q, goal):
    return robot.forward_kinematics(q, "tool").translation - goal


def tracking(robot, q, qd, goal, gain):
    """Computed torque."""
    return robot.inverse_dynamics(q, qd, gain * robot.difference(q, goal) - 20 * qd)


def kinematics(robot, q, qd, qdd, where, turn):
    pose = robot.forward_kinematics(q, "foot", tool=TOOL)
    desired = kg.Pose(where, turn)
    return (
        pose.error(desired),
        pose.error(TOOL),
        pose.error_jacobian(TOOL) @ robot.jacobian(q, "foot") @ qd,
        (pose.inverse() @ robot.forward_kinematics(q, "trunk")).rotation_xyzw,
        robot.forward_velocity_kinematics(q, qd, "shin"),
        robot.forward_acceleration_kinematics(q, qd, qdd, "corner1"),
        robot.difference(robot.integrate(q, qd / 10), robot.neutral()),
        robot.center_of_mass(robot.integrate(q, qdd / 10)),
        robot.centroidal_momentum_matrix(q) @ qd,
    )


def dynamics(robot, q, qd, forces, push):
    loads = [kg.Force("shin", push), kg.Torque("trunk", (0, 1, 2), body_fixed=True)]
    qdd = robot.forward_dynamics(q, qd, forces, loads)
    return qdd, robot.inverse_dynamics(q, qd, 2 * qdd), robot.kinetic_energy(q, qd)


def stance(robot, q, qd, forces, active):
    qdd, wrenches = robot.contact_dynamics(q, qd, forces, active)
    return qdd, wrenches[4:, :], robot.impact(q, qd, active)[0]


def random_arguments(robot, name, rng):
    arguments = {x.name: rng.normal(size=x.shape) for x in robot.function(name).record.arguments}
    if "q" in arguments:
        arguments["q"] = robot.integrate(
            robot.neutral(), rng.uniform(-1, 1, robot.generalized_count)
        )
    return arguments


def flat(results):
    several = results if isinstance(results, tuple) else (results,)
    return np.concatenate([np.ravel(result) for result in several])


def differences(robot, function, arguments, name, step=1e-6):
    """The Jacobian by one argument, by central differences."""
    value = arguments[name]
    size = robot.generalized_count if name == "q" else np.size(value)

    def moved(change):
        there = (
            robot.integrate(value, change)
            if name == "q"
            else value + change.reshape(np.shape(value))
        )
        return flat(function(**arguments | {name: there}))

    return np.transpose([moved(x) - moved(-x) for x in step * np.eye(size)]) / (2 * step)


def assert_exact_derivatives(robot, function, arguments):
    for name, by in zip(arguments, function.derivatives(**arguments), strict=True):
        if name != "active":
            expected = differences(robot, function, arguments, name)
            assert_close(by.reshape(expected.shape), expected, 1e-7)


def assert_matches_python(robot, function, arguments):
    """The compiled function gives what the Python one does on the robot itself."""
    compiled = robot.function(function.__name__)
    assert_close(flat(compiled(**arguments)), flat(function(robot, **arguments)), 1e-11)
    assert_exact_derivatives(robot, compiled, arguments)


def checks(robot, model, families=("function", "function_derivatives", "function_vjp")):
    """Of the kernels of the model's functions, by name."""
    report = verify_subject(SomeKernels(robot, families), model)
    return {x.name: x for x in report.checks if x.name.split()[0] in families}


def assert_verifies(robot, model, name):
    found = checks(robot, model)
    for family in "function", "function_derivatives", "function_vjp":
        check = found[f"{family} {name!r}"]
        assert check.compared and check.passed, check
