"""URDF and builder models with contact, limits and actuators, against the same in MuJoCo."""

import itertools

import mujoco
import numpy as np
import pytest
from test_reference_steps import assert_same_steps

import kinegen as kg
from kinegen.cli import main
from kinegen.reference.mechanics import Reference
from kinegen.reference.soft.drives import drive_efforts
from kinegen.reference.soft.steps import SoftDynamics
from support.legged import G1_FEET
from support.mujoco_models import gymnasium_file, mujoco_model
from support.peers import G1

INERTIAL = """<inertial><origin xyz="0.01 0 -0.05"/><mass value="{}"/>
  <inertia ixx="0.02" iyy="0.03" izz="0.025" ixy="0" ixz="0" iyz="0"/></inertial>"""
LEG = f"""<robot name="leg">
  <link name="hip">{INERTIAL.format(3)}
    <collision><origin rpy="0.1 0.2 0"/><geometry><box size="0.2 0.3 0.1"/></geometry></collision>
  </link>
  <link name="shin">{INERTIAL.format(1)}
    <collision><geometry><cylinder radius="0.04" length="0.1"/></geometry></collision>
    <collision><origin xyz="0 0 -0.1"/><geometry><sphere radius="0.05"/></geometry></collision>
  </link>
  <joint name="knee" type="revolute"><parent link="hip"/><child link="shin"/>
    <origin xyz="0.1 0 0"/><axis xyz="0 1 0"/><limit lower="-0.1" upper="0.15"/>
    <dynamics damping="0.3" friction="0.2"/></joint>
</robot>"""


def leg(**options):
    model = kg.Model.from_urdf(LEG, floating_base=True, friction=True, collision=True, **options)
    model.add(kg.Shape(kg.GROUND, "plane", friction=1.2))
    model.add(kg.JointLimit("knee"))
    model.add(kg.DryFriction("knee"))
    model.add(kg.Servo("knee", kp=20, kv=0.5, force_range=(-9, 9)))
    return model


def test_a_urdf_steps_as_in_mujoco():
    spec = mujoco.MjSpec.from_string(
        LEG.replace("<link", '<mujoco><compiler fusestatic="false"/></mujoco><link', 1)
    )
    spec.body("hip").add_freejoint()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 1], friction=[1.2, 0, 0])
    servo = spec.add_actuator(target="knee", trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-9, 9])
    servo.set_to_position(kp=20, kv=0.5)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone, spec.option.timestep = mujoco.mjtCone.mjCONE_ELLIPTIC, 0.004
    model = leg(gravity=(0, 0, -9.81))
    model.add(kg.StepOptions(timestep=0.004, method="implicitfast"))
    model.add(kg.StepOptions(cone="elliptic"))
    kinds = assert_same_steps(spec.compile(), 8, model=model, tolerance=1e-7)
    assert kinds == {"CONTACT_ELLIPTIC", "FRICTION_DOF", "LIMIT_JOINT"}


def test_parameters_stand_for_the_numbers():
    """A weight keeps its value, so masses are left out here."""
    m = mujoco_model("pile")
    reference = Reference(kg.Model.from_mjcf(m, variable_friction=["floor", "ball"]))
    m.geom("floor").friction[0], m.geom("ball").friction[0] = 0.3, 1.5
    changed = reference.with_parameters(np.array([0.3, 1.5])), Reference(kg.Model.from_mjcf(m))
    q, qd = np.array(reference.layout.neutral), np.linspace(-1, 1, m.nv)
    first, *others = (
        SoftDynamics(each, q, qd, 0 * qd, np.zeros(0), 0.004).solution[0]
        for each in (reference, *changed)
    )
    np.testing.assert_allclose(*others, atol=1e-9)
    assert np.abs(first - others[0]).max() > 1


def test_mimic_and_locked_joints_keep_their_lengths():
    def chain(**options):
        model = kg.Model(**options)
        for n, parent in enumerate([kg.GROUND, "0", "1"]):
            model.add_link(str(n), mass=1, com=(0, 0.1, 0), inertia=(0.1, 0.1, 0.1))
            mimic = kg.Mimic("j0", -2, 0.3) if n == 1 else None
            model.add_joint(f"j{n}", "revolute", parent, str(n), mimic=mimic)
        model.add(kg.JointLimit("j1", (0, 1)))
        model.add(kg.Servo({"j1": 1, "j2": 3}, kp=10, gear=2))
        model.add(kg.JointSpringDamper({"j1": 1, "j2": 1}, stiffness=7, rest=0.1))
        return Reference(model)

    reference = chain(lock={"j2": 0.5})
    q, rest = np.array([0.4]), np.zeros(1)
    efforts = drive_efforts(reference, q, rest, np.ones(1))
    j1 = -2 * 0.4 + 0.3
    assert efforts == pytest.approx(10 * (1 - 2 * (j1 + 3 * 0.5)) * 2 * -2)
    assert reference.passive_forces(q, rest) == pytest.approx(-7 * (j1 + 0.5 - 0.1) * -2)
    (limit,) = reference.soft.limits
    assert (limit.length[0].coefficient, *limit.range) == pytest.approx((-2, -0.3, 0.7))
    assert not chain(lock=["j0"]).soft.limits


def pairs(model):
    return [(pair.first.name, pair.second.name) for pair in model._scene().pairs]


def test_which_shapes_of_a_urdf_touch():
    left, right = ([f"{foot}.{n}" for n in range(4)] for foot in G1_FEET)
    model = kg.Model.from_urdf(G1, floating_base=True, collision=G1_FEET)
    floor = model.add(kg.Shape(kg.GROUND, "plane"))
    assert pairs(model) == [(floor, ball) for ball in left + right]
    model = kg.Model.from_urdf(G1, collision=G1_FEET, self_collision=True)
    assert pairs(model) == list(itertools.product(left, right))
    model.add(kg.NoContact(*G1_FEET))
    assert not pairs(model)
    model.add(kg.ShapePair(right[0], left[1], condim=1))
    assert pairs(model) == [(right[0], left[1])]
    assert not pairs(kg.Model.from_urdf(LEG, self_collision=True))  # A fixed base and its child.


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae"])
def test_a_mesh_is_its_hull(tmp_path, suffix):
    import trimesh

    (tmp_path / "parts/urdf").mkdir(parents=True)
    cube = trimesh.creation.box().subdivide().apply_translation((0, 0, 2))
    cube.export(tmp_path / f"parts/cube.{suffix}")
    mesh = f'<mesh filename="package://parts/cube.{suffix}" scale="0.2 0.3 0.1"/>'
    (path := tmp_path / "parts/urdf/leg.urdf").write_text(
        LEG.replace('<box size="0.2 0.3 0.1"/>', mesh)
    )
    model = kg.Model.from_urdf(path, floating_base=True, collision="hip")
    model.add(kg.Shape(kg.GROUND, "plane"))
    hull = model._scene().pairs[0].second
    corners = list(itertools.product((-0.1, 0.1), (-0.15, 0.15), (-0.05, 0.05)))
    np.testing.assert_allclose(sorted(np.round(hull.vertices, 9).tolist()), corners)
    np.testing.assert_allclose(
        hull.placement.xyz @ np.array(hull.placement.rotation), (0, 0, 0.2), atol=1e-9
    )
    assert [len(face.corners) for face in hull.faces] == [4] * 6
    (tmp_path / f"parts/cube.{suffix}").write_text("no mesh")
    with pytest.raises(kg.ModelError, match=r'leg\.urdf:4: link "hip"'):
        kg.Model.from_urdf(path, collision=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<sphere radius="0.05"/>', '<cone radius="1"/>', "<cone> is no shape"),
        ('<sphere radius="0.05"/>', '<mesh filename="a.stl"/>', "'a.stl' was not found"),
        ('radius="0.05"', 'radius="0,05"', "decimal point"),
        ('radius="0.05"', 'radius="0"', "positive radius"),
        (
            '<origin xyz="0 0 -0.1"/>',
            '<orgin xyz="0 0 -0.1"/>',
            "Did you mean the element <origin>",
        ),
    ],
)
def test_faults_in_collision_elements_count_only_on_request(old, new, message):
    kg.Model.from_urdf(LEG.replace(old, new))
    with pytest.raises(kg.ModelError, match=f'URDF text:9: link "shin".*{message}'):
        kg.Model.from_urdf(LEG.replace(old, new), collision=True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kg.Shape("shin", "plane"), "must be on something that does not move"),
        (lambda: kg.Shape("shin", "cone"), "kind must be one of"),
        (lambda: kg.Shape("shin", "box", 0.1), "half of each"),
        (lambda: kg.Shape("shin", "hull", vertices=np.eye(4, 3) * (1, 0, 0)), "one line"),
        (lambda: kg.Shape("shin", "sphere", 1, condim=2), "condim must be one of"),
        (lambda: kg.Shape("shin", "sphere", 1, friction=-1), "negative"),
        (lambda: kg.Shape("shin", "sphere", 1, solref=(0.02, -1)), "time constant"),
        (lambda: kg.Shape("shin", "sphere", 1, name="hip.0"), 'another shape is named "hip.0"'),
        (lambda: kg.ShapePair("hip.0", "shin"), 'no shape "shin"'),
        (lambda: kg.Servo("kne", kp=1), 'no joint "kne".*"knee"'),
        (lambda: kg.JointLimit("knee", (1, 0)), "is empty"),
        (lambda: kg.JointLimit({"knee": 2}), "give a range"),
        (lambda: kg.StepOptions(method="euler"), "semi_implicit_euler"),
    ],
)
def test_refusals(make, message):
    model = leg()
    with pytest.raises(kg.ModelError, match=message):
        model.add(make())
        model._scene()


def test_springs_alone_make_no_scene():
    model = kg.Model.from_urdf(LEG)
    before = model.fingerprint
    model.add(kg.JointSpringDamper("knee", stiffness=3))
    assert model._scene() is None
    assert model.fingerprint != before


def test_the_command_line_opts_in(tmp_path, capsys):
    (path := tmp_path / "leg.urdf").write_text(LEG)
    for flags, count in (["--collision"], 3), (["--collision-link", "shin"], 2):
        assert main(["info", str(path), "--floating-base", "--ground", *flags]) == 0
        assert f"Pairs of shapes that may touch ({count})" in capsys.readouterr().out
    assert main(["info", str(gymnasium_file("hopper")), "--collision"]) != 0
    assert "apply to URDF" in capsys.readouterr().err
