"""Fluid forces, against MuJoCo and closed forms. corpus_fluid.py has the derivatives."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.steps import step
from support.mujoco_models import mujoco_model, to_mujoco
from support.mujoco_steps import INTEGRATORS, trajectories

SINKER = """<mujoco><option density="800" viscosity="2" wind="0 0 0.5"/><worldbody>
  <body name="sinker"><joint type="slide"/><geom type="box" size="0.1 0.2 0.3" mass="6"/></body>
</worldbody></mujoco>"""


def drag(x, y, z, speed):
    """On a box with these half sizes that moves along z."""
    return -2 * 800 * x * y * abs(speed) * speed - 6 * np.pi * 2 * (x + y + z) / 3 * speed


@pytest.mark.parametrize("method", INTEGRATORS)
def test_the_reference_steps_as_mujoco_does(method):
    m = mujoco_model("fluid")
    m.opt.integrator = INTEGRATORS[method]
    reference, steps = MotionReference(kg.Model.from_mjcf(m)), trajectories(m, steps=2, speed=2)
    for q, qd, expected in zip(*steps.state, steps.next_qvel, strict=True):
        end = step(reference, method, q, qd, 0 * qd, np.zeros(0), np.array([m.opt.timestep]))
        np.testing.assert_allclose(to_mujoco(m, *end[:2])[1], expected, rtol=0, atol=1e-12)


def test_implicitfast_steps_as_mujoco_does():
    m = mujoco_model("paddle")
    _, errors = trajectories(m, steps=20, speed=2).errors(kg.build(kg.Model.from_mjcf(m)))
    assert errors.max() < 1e-12


def test_the_box_follows_the_inertia_and_an_added_link_has_its_own():
    model = kg.Model.from_mjcf(SINKER, variable_inertia=["sinker"])
    model.add_link("cube", mass=3, inertia=(0.02, 0.02, 0.02))
    model.add_joint("mount", "fixed", "sinker", "cube")
    robot, of_cube = kg.build(model), drag(0.1, 0.1, 0.1, -1.5)
    for mass, size in (6, 1), (24, 0.5), (0, 0):
        robot.set_parameters({"sinker.mass": mass})
        expected = drag(0.1 * size, 0.2 * size, 0.3 * size, -1.5) + of_cube
        np.testing.assert_allclose(robot.passive_forces([0], [-1]), [expected], rtol=1e-12)


def test_the_equations_have_the_drag():
    equations = kg.equations(kg.Model.from_mjcf(SINKER))
    force = equations.passive_forces.subs(equations.qd[0], 2)
    assert float(force[0]) == pytest.approx(drag(0.1, 0.2, 0.3, 1.5))


def test_it_is_off_without_springs_and_dampers():
    m = mujoco.MjModel.from_xml_string(SINKER)
    m.opt.disableflags = mujoco.mjtDisableBit.mjDSBL_SPRING | mujoco.mjtDisableBit.mjDSBL_DAMPER
    assert not MotionReference(kg.Model.from_mjcf(m)).passive_forces(np.zeros(1), np.ones(1)).any()


def test_flexible_bodies_are_refused():
    model = kg.Model.from_mjcf(SINKER)
    section = {"mass_per_length": 3, "bending_stiffness": 4, "axial_stiffness": 300}
    model.add(kg.Cable2D("whip", start=(0, 1), end=(1, 1), elements=1, **section))
    with pytest.raises(kg.ModelError, match=r"fluid .* flexible bodies"):
        kg.build(model)
