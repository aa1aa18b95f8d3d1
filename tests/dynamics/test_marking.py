"""Marking a number as a parameter changes no result. `corpus_marking.py` has more models."""

import mujoco
import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft import steps
from support.marking import Marker, assert_same_results
from support.mujoco_models import mjcf_text
from support.mujoco_steps import trajectories
from support.project import ARM
from support.random_scenes import random_scene

SKATE = """<mujoco><worldbody><geom name="ice" type="plane" size="5 5 1"/>
  <body pos="0 0 0.099"><freejoint/><geom name="skate" size="0.1" friction="0.3"/></body>
  </worldbody><contact><pair name="skate" geom1="ice" geom2="skate" friction="1 0.05"/></contact>
</mujoco>"""


def assert_same_reference(plain, marked, rng):
    """The readers and the scene alone, which needs no build."""
    references = MotionReference(plain), MotionReference(marked)
    qd, forces, change = rng.normal(size=(3, references[0].dof))
    q = references[0].integrate(np.array(references[0].layout.neutral), change / 10)
    scene, results = references[0].soft, []
    controls = rng.normal(size=len(scene.actuators) if scene else 0)
    for reference in references:
        reference = reference.with_parameters(np.array(list(reference.parameters.values())))
        inputs = q, qd, forces, controls, np.array(0.002)
        step = steps.step(reference, "implicitfast", *inputs)[1] if scene else []
        results.append(np.append(step, reference.inverse_dynamics(q, qd, forces)))
    np.testing.assert_allclose(*results, rtol=1e-8, atol=1e-9 * abs(results[0]).max())


def with_pairs(seed):
    """A random scene's bodies on a floor, by pairs with five coefficients and a geom's name."""
    rng, spec = np.random.default_rng(seed), mujoco.MjSpec.from_string(mjcf_text("pile"))
    spec.option.fricmix, spec.option.cone = seed % 3, seed % 2
    for name in rng.choice([geom.name for geom in spec.geoms[1:]], 4, replace=False):
        friction = rng.choice([0, 0.3, 1.2], 5) * (1, 1, 0.05, 0.01, 0.01)
        spec.add_pair(name=name, geomname1="floor", geomname2=name, condim=6, friction=friction)
    return spec.compile()


@pytest.mark.filterwarnings("ignore::kinegen.ModelWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scene", [random_scene, with_pairs])
def test_the_options_of_mjcf(scene, seed, rng):
    m = scene(seed)
    plain = kg.Model.from_mjcf(m)
    options = Marker(seed, 0.5).options(plain)
    marked = kg.Model.from_mjcf(m, variable_friction=True, variable_gains=True, **options)
    assert_same_reference(plain, marked, rng)
    assert_same_reference(plain, Marker(seed, 0.5).model(plain), rng)


def denavit_hartenberg(**options):
    body = {"mass": 2, "com": (0.1, 0, 0.2), "inertia": (0.2, 0.3, 0.4)}
    rows = [
        kg.DHRow(a=0.3, alpha=0.5, theta=0.2, **body),
        kg.DHRow(d=0.1, type="prismatic", **body),
    ]
    return kg.Model.from_dh(rows, **options)


def urdf(**options):
    return kg.Model.from_urdf(ARM, floating_base=True, **options)


@pytest.mark.parametrize("read", [urdf, denavit_hartenberg])
def test_the_options_of_the_other_readers(read, rng):
    assert_same_reference(read(), read(**Marker(0).options(read())), rng)


def chain(mark=lambda value: value):
    """Every way to give a link's inertia and a joint's origin. Items have zeros and exponents."""
    model, rng = kg.Model("chain"), np.random.default_rng(0)
    inertias = [
        {"inertia": mark((0.2, 0.3, 0.4))},
        {"inertia": mark((0.2, 0.01, 0.0, 0.3, -0.02, 0.4))},
        {"inertia": mark(((0.2, 0.01, 0.0), (0.01, 0.3, 0.02), (0.0, 0.02, 0.4)))},
        {"inertia": (0.2, 0.3, 0.4), "rpy": (0.3, 0.2, 0.1)},
    ]
    parent = kg.GROUND
    for kind, inertia in zip(("revolute", "prismatic", "fixed", "ball"), inertias, strict=True):
        com, xyz, rpy = (mark(tuple(x)) for x in rng.uniform(-0.5, 0.5, (3, 3)).tolist())
        turn = {"quat_xyzw": (0.6, 0, 0, 0.8)} if kind == "prismatic" else {"rpy": rpy}
        model.add_link(kind, mass=mark(1.5), com=com, **inertia)
        model.add_joint(kind, kind, parent, kind, xyz=xyz, axis=(1, 2, 2), **turn)
        parent = kind
    anchor = model.add(kg.MarkerBodyPosition(kg.GROUND, (0, 0, 1)))
    for item in [
        kg.SpringDamper(anchor, "ball", stiffness=3),
        kg.ForceLaw(anchor, "fixed", 2 * sp.Symbol("length") ** 3),
        kg.MassLoad("fixed", (1, 0, 0)),
        kg.Shape(kg.GROUND, "plane", friction=0),
        kg.Shape("ball", "sphere", 0.3, condim=6),
        kg.DryFriction("revolute", 0),
        kg.Servo("prismatic", kp=20),
        kg.Actuator({"revolute": 1, "prismatic": -2}),
        kg.JointSpringDamper("ball", stiffness=1),
    ]:
        model.add(item)
    return model


def test_parameters_in_links_joints_and_items(unoptimised):
    mark = Marker(0)
    families = "step", "soft_dynamics", "inverse_dynamics", "potential_energy"
    assert_same_results(chain(), mark.model(chain(mark)), families)


def test_each_sliding_coefficient_of_a_pair_is_a_parameter(unoptimised):
    m = mujoco.MjModel.from_xml_string(SKATE)
    robot = kg.build(kg.Model.from_mjcf(m, variable_friction=["skate"]))
    defaults = {"skate.friction": 0.3, "skate.pair.friction": 1, "skate.pair.friction2": 0.05}
    assert robot.parameters == defaults
    for m.pair_friction[0, 1] in 0.05, 0.4:
        robot.set_parameters({"skate.pair.friction2": m.pair_friction[0, 1]})
        assert trajectories(m, steps=20, speed=1).errors(robot)[1].max() < 1e-6


@pytest.mark.parametrize("option", ["variable_placement", "variable_inertia"])
def test_a_singular_mass_matrix_is_still_refused(option, unoptimised):
    """Three hinges move one point mass in a plane."""
    names = ["a", "b", "c", "bob"]
    model = kg.Model("singular", **{option: names})
    for parent, name in zip([kg.GROUND, *names], names, strict=False):
        model.add_link(name, mass=float(name == "bob"))
        kind = "fixed" if name == "bob" else "revolute"
        model.add_joint(name, kind, parent, name, xyz=(0.7, 0.2, 0.4), axis=(1, 2, 3))
    robot = kg.build(model)
    for q in np.random.default_rng(0).normal(size=(20, 3)):
        with pytest.raises(kg.SolverError, match="singular"):
            robot.forward_dynamics(q, [0, 0, 0], [1, 0, 0])
