"""States that are converted give the same kinematics and dynamics in Pinocchio and in MuJoCo."""

from xml.etree import ElementTree

import mujoco
import numpy as np
import pinocchio as pin
import pytest

import kinegen as kg
from support.peers import ANGULAR_FIRST, GO2, PANDA, assert_close

GRAVITY = (0, 0, -9.80665)
LIMIT = '<limit lower="-9" upper="9" effort="1" velocity="1"/>'
#: Name, type, parent and axis. Neither library orders them so.
JOINTS = [
    ("slide", "prismatic", "wheel", "0 0.6 0.8"),
    ("table", "planar", "world", "0 0 1"),
    ("free", "floating", "world", "1 0 0"),
    ("ball", "spherical", "free", "1 0 0"),
    ("wheel", "continuous", "table", "0 1 0"),
    ("hinge", "revolute", "ball", "0.6 0 0.8"),
]


def urdf(joints):
    """Each joint has a link of its own name."""
    text = '<robot name="joints"><link name="world"/>'
    for name, kind, parent, axis in joints:
        text += f"""
        <link name="{name}"><inertial>
          <origin xyz="0.1 0.02 -0.03"/><mass value="1.5"/>
          <inertia ixx="0.05" ixy="0" ixz="0" iyy="0.04" iyz="0" izz="0.06"/>
        </inertial></link>
        <joint name="{name}" type="{kind}">
          <parent link="{parent}"/><child link="{name}"/><axis xyz="{axis}"/>
          <origin xyz="0.3 -0.1 0.2" rpy="0.4 -0.3 0.8"/>
          {LIMIT if kind in ("revolute", "prismatic") else ""}
        </joint>"""
    return text + "</robot>"


def every_joint_in_pinocchio():
    """Its URDF reader knows no ball joint, so the model is put together here."""
    model = pin.Model()
    kinds = {
        "table": pin.JointModelPlanar(),
        "wheel": pin.JointModelRUBY(),
        "slide": pin.JointModelPrismaticUnaligned(0, 0.6, 0.8),
        "free": pin.JointModelFreeFlyer(),
        "ball": pin.JointModelSpherical(),
        "hinge": pin.JointModelRevoluteUnaligned(0.6, 0, 0.8),
    }
    origin = pin.SE3(pin.rpy.rpyToMatrix(0.4, -0.3, 0.8), np.array([0.3, -0.1, 0.2]))
    inertia = pin.Inertia(1.5, np.array([0.1, 0.02, -0.03]), np.diag([0.05, 0.04, 0.06]))
    parents = {name: parent.replace("world", "universe") for name, _, parent, _ in JOINTS}
    for name, kind in kinds.items():
        joint = model.addJoint(model.getJointId(parents[name]), kind, origin, name)
        model.appendBodyToJoint(joint, inertia, pin.SE3.Identity())
        model.addBodyFrame(name, joint, pin.SE3.Identity(), 0)
    return model


def in_mujoco(text):
    model = mujoco.MjModel.from_xml_string(text)
    model.opt.gravity = GRAVITY
    return model


def go2_in_mujoco():
    """Without the meshes, which MuJoCo cannot read, and with a free joint of another name."""
    tree = ElementTree.parse(GO2)
    for link in tree.iter("link"):
        for shape in [*link.findall("visual"), *link.findall("collision")]:
            link.remove(shape)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(tree.getroot(), "unicode"))
    spec.body("base").add_freejoint(name="trunk")
    spec.option.gravity, spec.compiler.fusestatic = GRAVITY, False
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
    return spec.compile()


@pytest.fixture
def go2():
    return kg.build(kg.Model.from_urdf(GO2, floating_base=True))


def states(robot, rng, *lead):
    """q, qd, qdd, and the efforts that belong to them."""
    dq, qd, qdd = rng.uniform(-1.5, 1.5, (3, *lead, robot.generalized_count))
    q = robot.integrate(robot.neutral(), dq)
    return q, qd, qdd, robot.inverse_dynamics(q, qd, qdd)


def converted_rows(robot, model, rng):
    """Our states and theirs, from one batch that also comes back as it was."""
    converter, ours = robot.converter(model), states(robot, rng, 2, 2)
    theirs = converter.to_library(*ours)
    for back, own in zip(converter.from_library(*theirs), ours, strict=True):
        assert_close(back, own, 1e-14)
    return [([x[row] for x in ours], [x[row] for x in theirs]) for row in np.ndindex(2, 2)]


def assert_same_in_pinocchio(robot, model, links, rng):
    model.gravity.linear, data = np.array(GRAVITY), model.createData()
    for (q, qd, qdd, _), (*state, tau) in converted_rows(robot, model, rng):
        assert_close(pin.rnea(model, data, *state), tau)
        pin.forwardKinematics(model, data, *state)
        for link in links:
            frame = model, data, model.getFrameId(link, pin.FrameType.BODY)
            v = pin.getFrameVelocity(*frame, pin.LOCAL_WORLD_ALIGNED).vector
            a = pin.getFrameClassicalAcceleration(*frame, pin.LOCAL_WORLD_ALIGNED).vector
            pose = pin.updateFramePlacement(*frame).homogeneous
            assert_close(robot.forward_kinematics(q, link), pose)
            assert_close(robot.forward_velocity_kinematics(q, qd, link), v[ANGULAR_FIRST])
            assert_close(robot.forward_acceleration_kinematics(q, qd, qdd, link), a[ANGULAR_FIRST])


def assert_same_in_mujoco(robot, model, links, rng, tolerance=1e-9):
    data, velocity = mujoco.MjData(model), np.zeros(6)
    for (q, qd, *_), theirs in converted_rows(robot, model, rng):
        data.qpos, data.qvel, qacc, data.qfrc_applied = theirs
        mujoco.mj_forward(model, data)
        assert_close(data.qacc, qacc, tolerance)
        for link in links:
            body = data.body(link)
            pose = kg.Pose(body.xpos, np.roll(body.xquat, -1))
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, velocity, 0)
            assert_close(robot.forward_kinematics(q, link), pose)
            assert_close(robot.forward_velocity_kinematics(q, qd, link), velocity)


def test_every_joint_in_pinocchio(unoptimised, rng):
    robot = kg.build(kg.Model.from_urdf(urdf(JOINTS)))
    assert_same_in_pinocchio(robot, every_joint_in_pinocchio(), robot.joint_names, rng)


def test_every_joint_in_mujoco(unoptimised, rng):
    robot = kg.build(kg.Model.from_urdf(urdf(JOINTS)))
    assert_same_in_mujoco(robot, in_mujoco(urdf(JOINTS)), robot.joint_names, rng)


def test_mujoco_slides_a_planar_joint_along_other_axes(unoptimised, rng):
    text = urdf([("table", "planar", "world", "0.8 0 0.6")])
    robot = kg.build(kg.Model.from_urdf(text))
    assert_same_in_mujoco(robot, in_mujoco(text), ["table"], rng)
    with pytest.raises(ValueError, match="another normal"):
        robot.converter(in_mujoco(urdf([JOINTS[1]])))


def test_a_floating_base(go2, rng):
    model = pin.buildModelFromUrdf(str(GO2), pin.JointModelFreeFlyer())
    assert_same_in_pinocchio(go2, model, ["base", "RL_foot"], rng)
    # MuJoCo finds principal axes by an iteration that stops early.
    assert_same_in_mujoco(go2, go2_in_mujoco(), ["base", "RL_foot"], rng, tolerance=1e-5)


def mjcf_in_pinocchio(bodies, folder):
    """Pinocchio's inertia of a geom is not MuJoCo's, so each <geom/> becomes an <inertial>."""
    bodies = bodies.replace("<geom/>", '<inertial pos="0.1 0 0.05" mass="2" diaginertia="3 4 5"/>')
    (path := folder / "robot.xml").write_text(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    return path, pin.buildModelFromMJCF(str(path))


@pytest.mark.filterwarnings("ignore:Deprecated function")
def test_an_mjcf_in_pinocchio(unoptimised, tmp_path, rng):
    """A turned root, a ball, several joints in a body, and joints and a body without names."""
    path, model = mjcf_in_pinocchio(
        """<body name="trunk" pos="1 0.5 0.4" euler="20 -30 90"><freejoint/><geom/>
          <body name="thigh" pos="0 1 0" euler="90 0 0"><joint type="ball" pos="0 0 0.1"/><geom/>
            <body pos="1 0 0"><joint ref="30"/><geom/>
              <body name="foot" pos="0 0 0.2"><joint name="joint0" type="ball"/><geom/></body>
          </body></body>
          <body name="arm" pos="0 0.3 0">
            <joint name="reach" type="slide"/><joint axis="0 1 0"/><joint name="roll"/><geom/>
          </body>
        </body>""",
        tmp_path,
    )
    order = ["roll", "joint1", "reach", "joint0_", "joint5", "joint2", "joint0"]
    robot = kg.build(kg.Model.from_mjcf(path, joint_order=order, gravity=GRAVITY))
    assert_same_in_pinocchio(robot, model, ["trunk", "thigh", "foot", "arm"], rng)
    assert_same_in_mujoco(robot, in_mujoco(path.read_text()), ["trunk", "foot", "arm"], rng)


def test_free_bodies_whose_frames_pinocchio_puts_elsewhere(unoptimised, rng):
    """Both frames of each free joint are moved, and the robot's masses differ by row."""
    own, model = kg.Model("bodies", floating_base=True, variable_inertia=["b"]), pin.Model()
    com, moments = np.array([0.1, 0.02, -0.03]), (0.05, 0.04, 0.06)
    for name, joint_name in ("b", "b_free"), ("base", "root_joint"), ("a", "to a"):
        own.add_link(name, mass=1.5, com=com, inertia=moments)
        if name != "base":
            own.add_joint(f"to {name}", "floating", kg.GROUND, name, xyz=(1, 2, 3), rpy=(1, 0, 2))
        start, body = (pin.exp6(rng.normal(size=6)) for _ in range(2))
        joint = model.addJoint(0, pin.JointModelFreeFlyer(), start, joint_name)
        model.appendBodyToJoint(joint, pin.Inertia(1.5, com, np.diag(moments)), body)
        model.addBodyFrame(name, joint, body, 0)
    robot = kg.build(own)
    assert_same_in_pinocchio(robot, model, ["a", "b", "base"], rng)

    state = states(robot, rng)
    expected = robot.converter(model).to_library(*state)
    robot.set_parameters({"b.mass": [1, 2]})
    np.testing.assert_equal(robot.converter(model).to_library(*state), expected)


def test_mimic_joints_must_be_so_in_both(rng):
    robot = kg.build(PANDA)
    model = pin.buildModelFromUrdf(str(PANDA), mimic=True)
    assert_same_in_pinocchio(robot, model, ["panda_rightfinger"], rng)
    with pytest.raises(ValueError, match='no coordinates for "panda_finger_joint2"'):
        robot.converter(pin.buildModelFromUrdf(str(PANDA)))


def test_what_cannot_be_converted_is_named(go2, hopper):
    model = pin.buildModelFromUrdf(str(GO2), pin.JointModelFreeFlyer())
    converter, q, rest = go2.converter(model), go2.neutral(), np.zeros(18)
    assert converter.to_library(q, forces=rest)[1:3] == (None, None)
    for call, message in [
        (lambda: converter.to_library(q, qdd=rest), "qdd needs qd"),
        (lambda: converter.to_library(0 * q), "zero quaternion"),
        (lambda: converter.from_library(rest), "q must have 19 entries"),
        (lambda: go2.converter(pin.buildModelFromUrdf(str(GO2))), "has no free joint"),
        (lambda: hopper.converter(model), f'no .* joint "{hopper.joint_names[0]}"'),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="not Data"):
        go2.converter(model.createData())
