"""What a user does with a constrained model. Releases and today's code run this same file."""

from pathlib import Path

import numpy as np
import sympy as sp

import kinegen as kg

NAME = "tethered"
ARM = Path(__file__).parents[2] / "examples/robots/arm.urdf"
BASE = np.array([[1, 0, 0, 0.02], [0, 0.8, -0.6, 0], [0, 0.6, 0.8, -0.03], [0, 0, 0, 1]])
Q = np.array([0.3, 0.1, -0.2, 0.2, np.sqrt(0.91)])
QD, QDD = np.array([0.5, -0.3, 0.2, 0.4]), np.array([1.0, 0.2, -0.7, 0.3])
EFFORTS = np.array([0.2, -0.01, 0.02, 0.01])
#: What dd49be9 made of Q and QD with `assemble`. Any other state on the tether is as right.
ASSEMBLED = (
    [
        0.41515114739345366,
        0.10145708346780113,
        -0.16431272035659808,
        0.20520778491758973,
        0.9594777512545241,
    ],
    [-0.022242885442759985, -0.22747387927966736, -0.08791181864579717, 0.33989552447590626],
)
#: More than any CPU has lanes, and no multiple of them.
ROWS = 11


def model(tether=True):
    """A crank and a ball joint on a tether, with a spring and a muscle that lags."""
    model = kg.Model(NAME, variable_inertia=["bob"])
    model.add_link("base")
    model.add_link("crank", mass=1, com=(0.15, 0, 0), inertia=(0.01, 0.02, 0.02))
    model.add_link("bob", mass=0.5, com=(0, 0, -0.2), inertia=(0.01, 0.012, 0.005))
    model.add_joint("motor", "revolute", "base", "crank", axis=(0, 1, 0), limits=(-2, 2))
    model.add_joint("ball", "spherical", "crank", "bob", xyz=(0.3, 0, 0))
    tip = model.add(kg.MarkerBodyRigid("bob", xyz=(0, 0, -0.3), name="tip"))
    post = model.add(kg.MarkerBodyPosition(kg.GROUND, xyz=(0.8, 0.1, -0.2), name="post"))
    model.add(kg.MarkerNodeCoordinate("motor", name="angle"))
    model.add(kg.FirstOrderNode("muscle", reference=[0.5]))
    active = model.add(kg.MarkerNodeODE1Coordinate("muscle", name="active"))
    a = sp.Symbol("a")
    model.add(kg.StateEquation(active, -2 * a, inputs={"a": active}))
    model.add(kg.ForceLaw(post, "crank", 3 * a, inputs={"a": active}))
    model.add(kg.ForceLaw(post, "bob", 2 * a, inputs={"a": active}))
    model.add(kg.SpringDamper(post, "bob", stiffness=kg.Parameter("k", 12.0), damping=0.3))
    if tether:
        model.add(kg.ConnectorDistance(post, tip, 0.6, name="tether"))
    return model


def loads():
    return [
        kg.Load("bob", torque=(0.1, 0, -0.2), force=(1, 2, 3)),
        kg.Force("tip", (0.5, -1, 2), point=(0.1, 0, 0)),
        kg.Force("crank", (0, 1, 0), body_fixed=True),
        kg.Torque("tip", (0.1, 0.2, 0)),
        kg.MassLoad("bob", (1, 0, 0.5)),
        kg.CoordinateForce("angle", 0.4),
        kg.CoordinateForce("active", 0.7),
    ]


def changed(robot):
    """A fork in which every kind of setting differs from the model's."""
    robot = robot.fork()
    robot.set_gravity((0.5, -1.5, -8))
    robot.set_base_frame(BASE)
    robot.set_payload("bob", mass=0.25, com=(0.02, 0, -0.1))
    robot.set_parameters({"k": 20})
    return robot


def by_row(robot):
    robot = changed(robot)
    robot.set_parameters({"k": np.linspace(5, 25, ROWS)})
    return robot


def dynamics(robot, q=Q):
    """Numbers that depend on every setting."""
    return {
        "inverse_dynamics": robot.inverse_dynamics(q, QD, QDD, loads()),
        "forward_dynamics": robot.forward_dynamics(q, QD, EFFORTS, loads(), aux=[0.8]),
        "potential_energy": robot.potential_energy(q),
    }


def calls(robot, q):
    tool = kg.Pose((0.1, 0, 0.2), (0, 0.6, 0, 0.8))
    buffer = robot.load_buffer()
    buffer.set("bob", force=(0, 0, -10))
    pushes = [kg.Force("tip", np.outer(np.arange(ROWS), (0.1, 0, -0.2)))]
    return dynamics(robot, q) | {
        "forward_kinematics": robot.forward_kinematics(q, "tip", tool=tool),
        "forward_kinematics_all": robot.forward_kinematics_all(q),
        "velocity": robot.forward_velocity_kinematics(q, QD, "tip"),
        "acceleration": robot.forward_acceleration_kinematics(q, QD, QDD, "tip"),
        "jacobian": robot.jacobian(q, robot.link_id("bob"), tool=tool),
        "jacobian_derivative": robot.jacobian_derivative(q, QD, "tip"),
        "mass_matrix": robot.mass_matrix(q),
        "coriolis_matrix": robot.coriolis_matrix(q, QD),
        "velocity_product_forces": robot.velocity_product_forces(q, QD),
        "gravity with a buffer": robot.gravity(q, buffer),
        "gravity with a load by row": robot.gravity(q, pushes),
        "passive_forces": robot.passive_forces(q, QD, aux=[0.1]),
        "control_terms": robot.control_terms(q, QD, "tip", loads()),
        "center_of_mass": robot.center_of_mass(q),
        "center_of_mass_jacobian": robot.center_of_mass_jacobian(q),
        "centroidal_momentum_matrix": robot.centroidal_momentum_matrix(q),
        "kinetic_energy": robot.kinetic_energy(q, QD),
        "difference": robot.difference(robot.neutral(), robot.integrate(q, QD)),
        "aux_rates": robot.aux_rates(q, QD, loads()),
        "constraints": robot.constraints(q, QD),
        "constraint_forces": robot.constraint_forces(q, QD, EFFORTS, loads()),
        "markers": {name: robot.marker(name, q, QD) for name in robot.marker_names},
    }


def searching(tether=True):
    """A robot of today. One of format 1 has no kernel for assembly and inverse kinematics."""
    return kg.build(model(tether))


def simulations(robot):
    q, qd = searching().assemble(Q, QD, hold=["motor"])
    table = np.outer(np.sin(np.arange(20)), EFFORTS)
    sensors = [kg.SensorMarker("tip", "Position"), kg.SensorMarker("active", "Coordinates")]

    def simulate(**how):
        return robot.simulate(q, qd, 0.02, 1e-3, loads(), sensors=sensors, **how)

    methods = "rk4", "semi_implicit_euler", "implicit"
    return {
        "assemble": (q, qd),
        "step": {m: robot.step(q, qd, EFFORTS, 1e-3, loads(), method=m) for m in methods},
        "table": {method: simulate(forces=table, method=method) for method in methods},
        "tables": simulate(forces=np.multiply.outer(np.arange(ROWS), table)),
        "controller": {
            method: simulate(forces=lambda t, q, qd: t - 0.01 * qd, method=method)
            for method in methods
        },
        "right_hand_side": robot.right_hand_side(EFFORTS)(0, [*q, *qd, 0.5]),
    }


def drawing(robot):
    """The extent of the picture's scene, and what is written in it."""
    from matplotlib.figure import Figure

    axes = Figure().add_subplot(projection="3d")
    robot.draw(Q, ax=axes, show_names=True, show_basis=True)
    labels = {text.get_text(): text.get_position_3d() for text in axes.texts}
    return {"extent": axes.get_w_lims(), "labels": labels}


def results(robot):
    """Each topic, and a function that gives its results."""
    moves = np.outer(np.linspace(0, 1, ROWS), QD)
    return {
        "description": lambda: {
            "names": [*robot.joint_names, *robot.link_names, *robot.marker_names],
            "constraints": robot.constraint_names,
            "limits": (robot.neutral(), robot.lower_limits, robot.upper_limits),
            "parameters": robot.parameters,
        },
        "single": lambda: calls(robot, Q),
        "batch": lambda: calls(robot, robot.integrate(Q, moves)),
        "changed": lambda: dynamics(changed(robot)),
        "by_row": lambda: dynamics(by_row(robot)),
        "simulations": lambda: simulations(robot),
        "drawing": lambda: drawing(robot),
    }


def fit(arm):
    """An identification of a robot that has that feature."""
    q, qd, qdd, noise = np.random.default_rng(0).normal(size=(4, 12, arm.generalized_count))
    return arm.identify(q, qd, qdd, arm.inverse_dynamics(q, qd, qdd) + 0.01 * noise)


def values(robot):
    """An object of each class that users may have pickled, other than a robot."""
    return {
        "loads": loads(),
        "pose": robot.forward_kinematics([Q, robot.neutral()], "tip"),
        "id": robot.marker_id("tip"),
        "run": simulations(robot)["table"]["rk4"],
        "ik_options": kg.IkOptions(max_iterations=7),
        "sensor": kg.SensorMarker("tip", "Velocity", name="speed"),
        "marker_state": robot.marker("tip", Q, QD),
        "constraint_state": robot.constraints(Q, QD),
        "constraint_forces": robot.constraint_forces(Q, QD, EFFORTS),
        "fit": fit(kg.build(ARM, features=["identification"])),
        "errors": [
            kg.SolverError("it diverged", residual=0.5, time=2.0),
            kg.BuildError("no compiler"),
            kg.ModelError("no link"),
            kg.KinegenError("anything"),
            kg.ModelWarning("doubtful"),
        ],
    }


def uses(robot):
    """For each of `values`, a function that puts it to use and gives results."""
    fitted = "values", "standard_errors", "covariance", "residuals", "rms", "unexcited"
    return {
        "loads": lambda loads: robot.gravity(Q, loads),
        "pose": lambda pose: (pose, robot.jacobian(Q, "bob", tool=pose[0])),
        "id": lambda id: (id, robot.jacobian(Q, id)),
        "run": lambda run: run,
        "ik_options": lambda options: (
            options.max_iterations,
            options == kg.IkOptions(max_iterations=7),
            searching(tether=False).inverse_kinematics(
                Q, "tip", robot.forward_kinematics(Q, "tip"), options
            ),
        ),
        "sensor": lambda sensor: robot.simulate(*ASSEMBLED, 0.002, sensors=[sensor]),
        "marker_state": lambda state: state,
        "constraint_state": lambda state: state._asdict(),
        "constraint_forces": lambda forces: forces._asdict(),
        "fit": lambda fit: {
            **{name: getattr(fit, name) for name in fitted},
            "base": (fit.base.names, fit.base.columns, fit.base.matrix, fit.base.values),
            "prints every name": all(name in str(fit) for name in fit.base.names),
        },
        "errors": lambda errors: (
            [f"{error}: {type(error) is getattr(kg, type(error).__name__)}" for error in errors],
            (errors[0].residual, errors[0].time),
        ),
    }
