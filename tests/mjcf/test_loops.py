"""MJCF's equalities: loops of the mechanism in kinematics and dynamics, and soft in a step."""

import pickle

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.model.soft.model_items import SoftWeld
from support.families import verify_families
from support.mujoco_models import converged
from support.peers import assert_close

pytestmark = pytest.mark.usefixtures("unoptimised")

#: A planar four-bar on a turntable, and a finger that follows its crank along a parabola.
GRIPPER = """
<mujoco>
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0"/><geom size="0.02" pos="0.03 0.01 0.05" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="table"><joint name="turn" axis="0.3 0 1" armature="0.01"/><geom/>
      <body name="crank"><joint name="crank" ref="0.1"/><geom/>
        <body name="rod" pos="0 0 0.1"><joint name="pin"/><geom/><site name="tip" pos="0.1 0 0.1"/>
        </body>
      </body>
      <body name="rocker" pos="0.3 0 0"><joint name="pivot"/><geom/></body>
      <body name="finger" pos="0 0.1 0"><joint name="finger" ref="-0.2"/><geom/></body>
    </body>
  </worldbody>
  <equality>
    <connect name="closure" body1="rod" body2="rocker" anchor="0.3 0 0.12" solref="0.1 1"/>
    <joint name="cam" joint1="finger" joint2="crank" polycoef="0.05 0.8 0.3 0 0"/>
  </equality>
</mujoco>"""

#: A free body that an arm holds by sites, which start exactly half a turn apart.
HOLDER = """
<mujoco>
  <default><geom size="0.05" pos="0.03 0.01 0.05" contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="arm"><joint name="a"/><geom/><site name="grip" pos="0.2 0 0" quat="0 1 0 0"/></body>
    <body name="b" pos="0 1 0"><joint name="b" type="slide"/><geom/></body>
    <body name="load" pos="0.2 0 0"><freejoint name="free"/><geom/><site name="handle"/></body>
  </worldbody>
  <tendon>
    <fixed name="sum"><joint joint="a" coef="0.1"/><joint joint="b" coef="2"/></fixed>
  </tendon>
  <equality><weld site1="handle" site2="grip"/><tendon tendon1="sum" polycoef="0.1"/></equality>
</mujoco>"""

DRAGGED = """
<mujoco>
  <default><geom size="0.05" contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="hand" mocap="true"><body name="palm" pos="0.1 0 0"/>
      <body name="flap"><joint/><geom/></body>
    </body>
    <body name="post"/><body name="box"><freejoint/><geom/></body>
  </worldbody>
  <equality>
    <weld name="drive" body1="palm" body2="box"/>
    <connect name="tether" body1="box" body2="post" anchor="0 0 1"/>
    <connect name="latch" body1="flap" body2="hand" anchor="1 0 0"/>
    <weld name="idle" body1="post"/>
  </equality>
</mujoco>"""


def equalities(m, qpos):
    """MuJoCo's residuals and their Jacobian."""
    d = mujoco.MjData(m)
    d.qpos = qpos
    mujoco.mj_forward(m, d)
    return d.efc_pos[: d.ne].copy(), d.efc_J.reshape(-1, m.nv)[: d.ne].copy()


def exact_accelerations(m, qpos, qvel, forces):
    """From MuJoCo's M, bias and Jacobian, with J̇ by a central difference."""
    d, J, jacobians = mujoco.MjData(m), equalities(m, qpos)[1], []
    d.qpos, d.qvel = qpos, qvel
    mujoco.mj_forward(m, d)
    for h in 1e-6, -1e-6:
        mujoco.mj_integratePos(m, moved := qpos.copy(), qvel, h)
        jacobians.append(equalities(m, moved)[1])
    inverse = np.zeros((m.nv, m.nv))
    mujoco.mj_solveM(m, d, inverse, np.eye(m.nv))
    free, bias = inverse @ (forces - d.qfrc_bias), np.subtract(*jacobians) @ qvel / 2e-6
    return free - inverse @ J.T @ np.linalg.pinv(J @ inverse @ J.T, 1e-10) @ (J @ free + bias)


@pytest.mark.parametrize("text", [GRIPPER, HOLDER], ids=["gripper", "holder"])
def test_assembly_and_dynamics_hold_the_equalities_exactly(text, rng):
    m, robot = mujoco.MjModel.from_xml_string(text), kg.build(kg.Model.from_mjcf(text))
    assert len(robot.marker_names) == m.nsite
    converter, (qd, forces) = robot.converter(m), rng.normal(size=(2, m.nv))
    q, qd = robot.assemble(robot.neutral(), qd)
    qdd = robot.forward_dynamics(q, qd, forces)
    qpos, qvel, qacc, qfrc = converter.to_library(q, qd, qdd, forces)
    assert np.abs(equalities(m, qpos)[0]).max() < 1e-10
    np.testing.assert_allclose(qacc, exact_accelerations(m, qpos, qvel, qfrc), atol=1e-6)


def test_inverse_kinematics_keeps_the_loops_closed():
    m, robot = mujoco.MjModel.from_xml_string(GRIPPER), kg.build(kg.Model.from_mjcf(GRIPPER))
    reached = robot.assemble([0.4, 0.6, 0, 0, 0], hold=["turn", "crank"])[0]
    goal = robot.forward_kinematics(reached, "tip").translation
    found = robot.solve_ik(robot.neutral(), {"tip": goal})
    assert found.solved
    assert np.abs(equalities(m, found.q)[0]).max() < 1e-9


def test_a_run_stays_soft_and_its_open_states_keep_their_freedoms():
    m, robot = mujoco.MjModel.from_xml_string(GRIPPER), kg.build(kg.Model.from_mjcf(GRIPPER))
    d = mujoco.MjData(converged(m))
    d.qpos[2] += 0.1
    d.qvel[0] = 3
    run = robot.simulate(d.qpos, d.qvel, 10 * robot.timestep)
    for _ in range(10):
        mujoco.mj_step(m, d)
    q, qd = run.q[-1], run.qd[-1]
    np.testing.assert_allclose(q, d.qpos, atol=1e-9)
    state = robot.constraints(q, qd)
    assert np.abs(state.residual).max() > 0.01
    assert np.linalg.matrix_rank(state.jacobian, 1e-12) == 3
    qdd = robot.forward_dynamics(q, qd, np.zeros(5))
    assert_close(state.jacobian @ qdd, -state.bias)
    assert abs(robot.inverse_dynamics(q, qd, qdd)[0]) < 1e-12  # The loops do not turn the table.


def test_a_step_holds_a_hard_constraint_beside_soft_equalities():
    model = kg.Model.from_mjcf(GRIPPER)
    ends = map(kg.MarkerNodeCoordinate, ("turn", "pivot"))
    model.add(kg.ConnectorCoordinate(*ends, factor1=2, name="gear"))
    robot = kg.build(model)
    assert robot.constraint_names == ["gear", "closure", "cam"]
    run = robot.simulate(robot.neutral() + 0.1 * np.eye(5)[2], None, 0.02)
    gear, *soft = robot.constraints(run.q[-1]).residual
    assert abs(gear) < 1e-9 * abs(run.q[-1, 0])  # The table has turned.
    assert np.abs(soft).max() > 0.01
    with pytest.raises(ValueError, match='misses the constraint "gear"'):
        robot.simulate(robot.neutral() + 0.1, None, 0.02)


def test_the_reference_agrees():
    families = "constraint_equations", "constraint_forces", "forward_dynamics_derivatives"
    report = verify_families(kg.Model.from_mjcf(HOLDER), families)
    assert report.passed, report


def loops_of(model):
    return [loop.name for loop in model._assembly.constraints(model._scope())]


@pytest.mark.parametrize("placed", [[], ["hand.fixed"]])
def test_a_weld_to_a_mocap_body_is_no_loop_in_a_file_or_an_older_pickle(placed):
    model = kg.Model.from_mjcf(DRAGGED, variable_placement=placed)
    assert kg.build(model).constraint_names == ["tether", "latch"]
    older = kg.Model.from_mjcf(DRAGGED, variable_placement=placed, rounding=1e-5)
    older._file_warnings = () if placed else ('the mocap body "hand" stays where the file puts it',)
    for weld in older._assembly.of_type(SoftWeld):
        del vars(weld)["is_drive"]
    assert pickle.loads(pickle.dumps(older)).fingerprint == model.fingerprint


def test_locked_joints_leave_no_loop_and_names_do_not_clash():
    model = kg.Model.from_mjcf(GRIPPER, lock=["crank", "finger"])
    assert loops_of(model) == ["closure"]
    model.add(kg.ConnectorDistance("tip", "finger", 0.2, name="closure"))
    assert loops_of(model) == ["closure", "closure.equality"]
