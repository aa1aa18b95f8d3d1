"""Each kind of model and step: the plan minimises the cost that `step` and the functions give."""

import signal
import threading
import time

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support import hopping, legged, rigs
from support.plans import assert_optimal
from support.project import ARM


def stage(robot, q, qd, forces, goal):
    return robot.difference(goal, q), 0.3 * qd, 0.05 * forces


def driven(robot, q, qd, controls, goal):
    return robot.difference(goal, q), 0.3 * qd, 0.05 * controls


def end(robot, q, qd, goal):
    return 3 * robot.difference(goal, q), qd


def check(model, q, goal, dt=0.02, running=stage, final=end, guess=0, qd=None, **options):
    for function in running, final:
        model.add(kg.Function(function, goal=len(goal)))
    robot = kg.build(model)
    costs = [robot.function(function.__name__).bind(goal=goal) for function in (running, final)]
    size = robot.control_count if options.get("by") else robot.generalized_count
    given = {"running": costs[0], "final": costs[1], "tolerance": 1e-12} | options
    plan = robot.optimize(q, qd, np.full((19, size), guess), dt, **given)
    assert plan.iterations
    assert_optimal(robot, plan, dt, *costs, **options)
    return plan


def on_a_ball():
    model = kg.Model("on_a_ball", floating_base=True)
    for name in "trunk", "arm", "hand":
        rigs.body(model, name)
    model.add_joint("shoulder", "ball", "trunk", "arm", xyz=0.2 * rigs.Y)
    model.add_joint("wrist", "spherical", "arm", "hand", xyz=0.3 * rigs.X)
    return model


@pytest.mark.parametrize("method", ["semi_implicit_euler", "rk4"])
def test_quaternions_and_a_base_that_nothing_drives(method):
    robot = kg.build(on_a_ball())
    (q, goal), (qd, _) = rigs.state(robot, np.random.default_rng(0), (2,), 0.3)
    most = np.repeat([0, np.inf], 6)
    check(on_a_ball(), q, goal, qd=qd, method=method, bounds=(-most, most))


def test_a_base_is_driven_only_by_bounds_of_its_own():
    robot = kg.build(model := on_a_ball())
    q, most = robot.neutral(), np.array([0, 0, 0, 0, 0, 20, *[np.inf] * 6])
    assert check(model, q, q, bounds=(-most, most)).forces[:, 5].max() > 1
    robot = kg.build(model)
    for bounds in None, (-5, 5), (-robot.effort_limits, robot.effort_limits):
        final = robot.function("end").bind(goal=q)
        plan = robot.optimize(q, None, np.ones((5, 12)), 0.01, final=final, bounds=bounds)
        assert not plan.forces[:, :6].any() and not plan.gains[:, :6].any()


def test_a_closed_loop():
    robot = kg.build(rigs.four_bar())
    q, goal = (robot.assemble(robot.neutral() + turn)[0] for turn in (0, 0.3))
    most = np.array([np.inf, 0, 0])
    check(rigs.four_bar(), q, goal, bounds=(-most, most))


def test_controls_with_activations_and_limits():
    model = kg.Model("quadrotor", floating_base=True)
    model.add_link("frame", mass=0.8, inertia=(0.004, 0.004, 0.007))
    for n, (x, y) in enumerate([(0.1, 0.1), (-0.1, 0.1), (-0.1, -0.1), (0.1, -0.1)]):
        rotor = model.add(kg.MarkerBodyRigid("frame", (x, y, 0), name=f"rotor{n}"))
        lag = {"dynamics": "filterexact", "time_constant": 0.05, "control_range": (0, 3)}
        model.add(kg.Actuator(rotor, gear=(0, 0, 0.02 * (-1) ** n, 0, 0, 1), **lag))

    def lagging(robot, q, qd, aux, controls, goal):
        return *driven(robot, q, qd, controls, goal), 0.1 * (aux - controls)

    start, goal = [0, 0, 0, 0, 0, 0, 1], [0.3, 0, 0.1, 0, 0, 0, 1]
    plan = check(model, start, goal, 0.05, lagging, guess=2, by="controls", bounds=(0, 3))
    assert plan.controls.max() == 3 and not plan.forces.any()


@pytest.mark.parametrize("dynamics", [None, "filter"])
def test_a_schedule_of_contacts_whose_wrenches_the_cost_reads(dynamics):
    robot = kg.build(hopping.hopper(dynamics))
    problem, guess = hopping.problem(robot), np.zeros((hopping.STEPS, 2))
    plan = robot.optimize(hopping.START, None, guess, hopping.DT, tolerance=1e-12, **problem)
    problem["bounds"] = [-0.2, -20], [np.inf, 60]
    assert_optimal(robot, plan, hopping.DT, by="controls", **problem)
    assert plan.wrenches[8].any() and not plan.wrenches[5:8].any()


def test_contacts_and_a_closed_loop():
    def pressing(robot, q, qd, qdd, forces, wrenches, goal):
        return *stage(robot, q, qd, forces, goal), 0.02 * wrenches, 0.01 * qdd

    q, active = kg.build(legged.linkage_leg()).neutral(), np.arange(19)[:, None] > 4
    most = np.repeat([0, np.inf, 0], [6, 1, 3])
    check(legged.linkage_leg(), q, q, 0.005, pressing, active=active, bounds=(-most, most))


def chain():
    model, parent = kg.Model("chain"), kg.GROUND
    for n in range(3):
        model.add_link(link := f"rod{n}", mass=1, com=(0, 0, -0.1), inertia=(0.004, 0.004, 0.001))
        model.add_joint(f"pin{n}", "revolute", parent, link, xyz=(0, 0, -0.2), axis=rigs.Y)
        parent = link
    model.add(kg.Function(stage, goal=3))
    return kg.build(model)


def test_ctrl_c_ends_a_long_solve():
    robot = chain()
    options = {"running": robot.function("stage").bind(goal=(3, 0, 0)), "bounds": (-0.5, 0.5)}
    robot.optimize(np.zeros(3), None, np.zeros((2, 3)), 0.001, **options)
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        robot.optimize(np.zeros(3), None, np.zeros((100_000, 3)), 0.001, tolerance=0, **options)
    assert time.monotonic() - began < 3


def test_an_unstable_robot_from_a_guess_that_falls_and_at_its_goal():
    robot, upright, guess = chain(), np.array([np.pi, 0, 0]), np.zeros((200, 3))
    running = robot.function("stage").bind(goal=upright)
    with pytest.raises(kg.SolverError, match="the motion has diverged"):
        robot.optimize(upright + 0.05, None, guess, 0.04, running=running, max_iterations=0)
    for limit in 1, 100:
        plan = robot.optimize(
            upright + 0.05, None, guess, 0.04, running=running, max_iterations=limit
        )
        assert plan.iterations <= min(limit, 5) and np.abs(plan.q[100] - upright).max() < 0.01
    assert plan.converged and np.abs(plan.q[100] - upright).max() < 1e-4
    plan = robot.optimize(upright, None, guess, 0.04, running=running)
    assert plan.converged and plan.cost < 1e-20


def test_soft_contact():
    model = kg.Model("puck")
    model.add_link("slide", mass=0.1)
    model.add_link("puck", mass=1, inertia=(0.01, 0.01, 0.01))
    model.add_joint("x", "prismatic", kg.GROUND, "slide", axis=rigs.X)
    model.add_joint("z", "prismatic", "slide", "puck", axis=rigs.Z)
    model.add(kg.Shape(kg.GROUND, "plane"))
    model.add(kg.Shape("puck", "sphere", 0.1))
    plan = check(model, [0, 0.0995], [0.05, 0.05], 0.005)
    assert plan.q[:, 1].min() > 0.099


def test_loads_parameters_time_damping_accelerations_and_a_dense_final_cost():
    model = kg.Model.from_urdf(ARM, variable_inertia=["tool"])
    for joint in range(7):
        rigs.body(model, link := f"extra{joint}", 0.2)
        parent = f"extra{joint - 1}" if joint else "tool"
        model.add_joint(link + "_joint", "revolute", parent, link, axis=np.eye(3)[joint % 3])

    def smooth(robot, q, qd, qdd, time, goal):
        return q - sp.sin(time) * goal, 0.02 * qdd, 0.1 * robot.center_of_mass(q)

    def energetic(robot, q, qd, time, goal):
        return robot.kinetic_energy(q, qd) - time, 3 * (q - goal)

    mass = next(name for name in kg.build(model).parameters if "mass" in name)
    options = {"loads": [kg.Force("tool", (1, 2, 3))], "parameters": {mass: 0.7}, "time": 0.4}
    model.add(kg.Function(smooth, goal=10))
    model.add(kg.Function(energetic, goal=10))
    robot = kg.build(model)
    heavier = robot.fork()
    heavier.set_parameters(options["parameters"])
    costs = [heavier.function(name).bind(goal=np.full(10, 0.2)) for name in ("smooth", "energetic")]
    guess = np.tile(heavier.gravity(np.zeros(10), options["loads"]), (10, 1))
    given = {"running": costs[0], "final": costs[1], "tolerance": 1e-12}
    plan = robot.optimize(np.zeros(10), np.full(10, 0.1), guess, 0.01, **given, **options)
    assert_optimal(robot, plan, 0.01, *costs, **options)
