"""What a user does with a model that has contact. Releases and today's code run this same file."""

import numpy as np

import kinegen as kg

NAME = "stamper"
Q, QD = np.array([0.098, 0.05]), np.array([-0.2, 0.4])
CONTROLS = np.array([0.1])
#: More than any CPU has lanes, and no multiple of them.
ROWS = 11
URDF = """
<robot name="stamper">
  <link name="base"/>
  <link name="ram">
    <inertial><mass value="2"/><inertia ixx="0.02" iyy="0.02" izz="0.01"/></inertial>
  </link>
  <link name="foot">
    <inertial>
      <origin xyz="0.03 0 -0.05"/><mass value="0.5"/><inertia ixx="0.002" iyy="0.003" izz="0.002"/>
    </inertial>
  </link>
  <joint name="lift" type="prismatic">
    <parent link="base"/><child link="ram"/><axis xyz="0 0 1"/><limit lower="0" upper="1"/>
  </joint>
  <joint name="ankle" type="revolute">
    <parent link="ram"/><child link="foot"/><axis xyz="0 1 0"/><limit lower="-1" upper="0.052"/>
  </joint>
</robot>"""
#: It has each kind of item that only the reader of MJCF makes.
MJCF = """
<mujoco model="pair">
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1"/>
    <body name="a" pos="0 0 0.1" gravcomp="0.5">
      <joint name="a" type="slide" stiffness="3" actuatorfrcrange="-1 1"/>
      <geom name="a" size="0.1"/>
    </body>
    <body name="b" pos="1 0 0.5"><joint name="b" axis="0 1 0"/><geom size="0.1"/></body>
  </worldbody>
  <contact><pair geom1="floor" geom2="a"/><exclude body1="a" body2="b"/></contact>
  <equality><joint joint1="a" joint2="b"/><connect body1="b" anchor="0 0.1 0"/></equality>
  <actuator><motor joint="a"/></actuator>
  <keyframe><key name="home" qpos="0.01 0.02"/></keyframe>
</mujoco>"""


def model():
    """A ram with a foot, whose heel is a sphere and whose toe is a hull, above a plane."""
    model = kg.Model.from_urdf(URDF, variable_inertia=["foot"])
    toe = [(0.1, 0, -0.1), (0.05, 0.03, -0.05), (0.05, -0.03, -0.05), (0.12, 0, -0.04)]
    model.add(kg.Shape(kg.GROUND, "plane", friction=0.1))
    model.add(
        kg.Shape("foot", "sphere", 0.03, (-0.05, 0, -0.075), friction=kg.Parameter("mu", 0.8))
    )
    model.add(kg.Shape("foot", "hull", vertices=toe))
    model.add(kg.JointLimit("ankle"))
    model.add(kg.DryFriction("lift", 0.5))
    model.add(kg.Servo("ankle", kp=5, kv=0.2))
    model.add(kg.StepOptions(timestep=0.002, method="implicitfast"))
    return model


def changed(robot):
    """A fork in which every kind of setting differs from the model's."""
    robot = robot.fork()
    robot.set_gravity((0.5, -1.5, -8))
    robot.set_payload("foot", mass=0.25, com=(0.02, 0, -0.1))
    robot.set_parameters({"mu": 0.3})
    return robot


def by_row(robot):
    robot = changed(robot)
    robot.set_parameters({"mu": np.linspace(0.2, 1, ROWS)})
    return robot


def dynamics(robot, q=Q):
    """Numbers that depend on every setting."""
    return {"step": robot.step(q, QD, None, robot.timestep, controls=CONTROLS)}


def simulate(robot, controls=CONTROLS, **how):
    sensors = [kg.SensorMarker("foot", "ContactForce"), kg.SensorMarker("foot", "Acceleration")]
    return robot.simulate(Q, QD, 0.02, controls=controls, sensors=sensors, **how)


def solve_ik(robot):
    goal = robot.forward_kinematics([0.4, -0.3], "foot")
    return robot.solve_ik(Q, {"foot": goal}, kg.IkOptions(max_iterations=50))


def results(robot):
    """Each topic, and a function that gives its results."""
    plans = np.sin(np.arange(ROWS * 5)).reshape(ROWS, 5, 1)
    return {
        "description": lambda: {
            "names": [*robot.joint_names, *robot.link_names, *robot.control_names],
            "timestep": robot.timestep,
            "parameters": robot.parameters,
        },
        "single": lambda: dynamics(robot),
        "batch": lambda: dynamics(robot, Q + np.outer(np.arange(ROWS), (0.001, -0.01))),
        "changed": lambda: dynamics(changed(robot)),
        "by_row": lambda: dynamics(by_row(robot)),
        "simulations": lambda: {
            "plans": simulate(robot, plans, hold=2, record_every=5, on_divergence="mark"),
            "controller": simulate(robot, lambda t, q, qd: t - 0.1 * qd[1:]),
            "euler": simulate(robot, method="semi_implicit_euler"),
        },
        # Any answer within the solver's tolerance is right.
        "inverse_kinematics": lambda: solve_ik(robot).q.round(4),
    }


def values(robot):
    """An object of each class that users may have pickled, other than a robot."""
    return {
        "run": simulate(robot),
        "ik_result": solve_ik(robot),
        "model": model(),
        "mjcf_model": kg.Model.from_mjcf(MJCF),
    }


def uses(robot):
    """For each of `values`, a function that puts it to use and gives results."""

    def step_from_home(model):
        robot = kg.build(model)
        return robot.step(robot.keyframe("home"), QD, None, robot.timestep, controls=[2])

    return {
        "run": lambda run: (run, run.diverged),
        "ik_result": lambda result: result._asdict(),
        "model": lambda model: dynamics(kg.build(model)),
        "mjcf_model": step_from_home,
    }
