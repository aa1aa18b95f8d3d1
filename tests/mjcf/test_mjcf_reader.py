"""What `Model.from_mjcf` makes of a file, and what it refuses."""

import pickle
import sys

import pytest

import kinegen as kg
from kinegen.cli import main
from kinegen.reference.mechanics import Reference
from support.mujoco_models import gymnasium_file, mjcf_text, mujoco_model
from support.project import ARM


def document(bodies="", rest="", joint='<joint name="j"/>', geom='<geom name="g" size="0.1"/>'):
    return f"""<mujoco><worldbody><site name="far" pos="0 0 2"/>
      <body name="b">{joint}{geom}<site name="s"/></body>{bodies}</worldbody>{rest}</mujoco>"""


def actuator(element):
    return document(rest=f"<actuator>{element}</actuator>")


def tendon(attributes):
    fixed = f'<fixed name="t" {attributes}><joint joint="j" coef="1"/></fixed>'
    return document(rest=f"<tendon>{fixed}</tendon>")


def option(attributes="", flag=""):
    return document(rest=f"<option {attributes}><flag {flag}/></option>")


def test_a_path_text_and_a_compiled_model_agree(tmp_path):
    text = mjcf_text("machine")
    fingerprints = {kg.Model.from_mjcf(s).fingerprint for s in (text, mujoco_model("machine"))}
    for name in "machine.xml", "machine.MJCF", "mächine 1.xml":
        (tmp_path / name).write_text(text)
        fingerprints.add(kg.source.as_model(tmp_path / name).fingerprint)
    fingerprints.add(pickle.loads(pickle.dumps(kg.source.as_model(text))).fingerprint)
    assert len(fingerprints) == 1


def test_a_urdf_named_xml_is_still_a_urdf(tmp_path):
    (tmp_path / "arm.xml").write_text(ARM.read_text().replace("<robot", "<!-- <mujoco> --><robot"))
    model = kg.source.as_model(tmp_path / "arm.xml")
    assert model.fingerprint == kg.Model.from_urdf(ARM).fingerprint
    assert model._scene() is None


def test_the_fingerprint_follows_includes_and_meshes(tmp_path):
    def fingerprint(damping, height):
        corners = f"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 {height}\n"
        (tmp_path / "m.obj").write_text(corners + "f 1 3 2\nf 1 2 4\nf 2 3 4\nf 1 4 3\n")
        default = f'<mujoco><default><joint damping="{damping}"/></default></mujoco>'
        (tmp_path / "part.xml").write_text(default)
        return kg.Model.from_mjcf(tmp_path / "main.xml").fingerprint

    rest = '<include file="part.xml"/><asset><mesh name="m" file="m.obj"/></asset>'
    (tmp_path / "main.xml").write_text(document('<geom type="mesh" mesh="m"/>', rest))
    assert len({fingerprint(*numbers) for numbers in ((1, 1), (2, 1), (1, 2), (1, 1))}) == 3


def test_names():
    bodies = """<body><joint/><joint name="joint1" type="slide"/><geom size="1"/><site name="b"/>
      <site name="body2"/><site/></body>"""
    model = kg.Model.from_mjcf(document(bodies))
    assert [link.name for link in model.links] == ["b", "body2_", "joint1_.frame"]
    assert [joint.name for joint in model.joints] == ["j", "joint1_", "joint1"]
    assert list(model._assembly.markers) == ["far", "s", "b.site", "body2", "site4"]


REFUSED = {
    'integrator "implicit"': option('integrator="implicit"'),
    'integrator "discrete"': option('integrator="discrete"'),
    'flag "override"': option(flag='override="enable"'),
    'flag "sleep"': option(flag='sleep="enable"'),
    'flag "diagexact"': option(flag='diagexact="enable"'),
    "flex": document(
        '<flexcomp name="f" type="grid" count="2 2 1" dim="2"><edge equality="true"/></flexcomp>'
    ),
    'gain "user" ("m")': actuator('<general name="m" joint="j" gaintype="user"/>'),
    'transmission "body"': actuator('<adhesion body="b" ctrlrange="0 1"/>'),
    'dynamics "user"': actuator('<general joint="j" dyntype="user"/>'),
    "delay": actuator('<motor joint="j" delay="0.01" nsample="6"/>'),
    "position servo on a ball": document(
        rest='<actuator><position joint="j"/></actuator>', joint='<joint name="j" type="ball"/>'
    ),
    'dampingpoly, polynomial damping ("j")': document(joint='<joint name="j" damping="1 2 0"/>'),
    'stiffnesspoly, a polynomial spring ("t")': tendon('stiffness="1 0 3"'),
    "turns a free joint": document(
        rest='<actuator><motor joint="j" gear="0 0 0 1"/></actuator>', joint='<freejoint name="j"/>'
    ),
    "springyield": document(joint='<joint stiffness="1" springyield="0.5"/>'),
    "tendon's armature": tendon('armature="0.1"'),
    "frictionloss on a free joint": document(joint='<joint type="free" frictionloss="1"/>'),
    'adhesion ("g")': document(geom='<geom name="g" size="1" adhesion="2"/>'),
    "surfacevel": document(geom='<geom size="1" surfacevel="1 0 0 0 0 0"/>'),
    "solreffriction": document(
        '<geom name="floor" type="plane" size="1 1 1"/>',
        '<option cone="elliptic"/><contact><pair geom1="g" geom2="floor" solreffriction="0.1 1"/>'
        "</contact>",
    ),
}


@pytest.mark.parametrize("feature", REFUSED)
def test_a_feature_that_is_lacking_is_named(feature):
    with pytest.raises(kg.ModelError, match="does not support") as error:
        kg.Model.from_mjcf(REFUSED[feature])
    assert feature in str(error.value)


def test_values_that_are_not_known_are_refused():
    m = mujoco_model("rig")
    m.opt.enableflags, m.opt.disableflags, m.actuator_gaintype[0] = 1 << 20, 1 << 25, 99
    with pytest.raises(kg.ModelError, match=r'"number 1048576".*"number 33554432".*"number 99"'):
        kg.Model.from_mjcf(m)


def test_faults_in_the_source(tmp_path, monkeypatch):
    with pytest.raises(kg.ModelError, match=r"absent\.xml: cannot be read"):
        kg.build(tmp_path / "absent.xml")
    with pytest.raises(kg.ModelError, match=r"MuJoCo cannot compile it.*sise"):
        kg.build(document(geom='<geom sise="1"/>'))
    with pytest.raises(kg.ModelError, match="no bodies"):
        kg.build("<mujoco/>")
    with pytest.raises(kg.ModelError, match="from_mjcf"):
        kg.Model.from_urdf(document())
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(ImportError, match="mujoco-core"):
        kg.Model.from_mjcf(document())


def test_pairs_of_all_kinds_are_selected_and_listed(capsys):
    assert main(["info", str(gymnasium_file("pusher"))]) == 0
    listed = capsys.readouterr().out.partition("that may touch")[2].splitlines()
    assert sum(line.startswith("  capsule") and "with cylinder" in line for line in listed) == 3


def test_multiccd_is_read():
    for flag in "enable", "disable":
        text = document('<geom size="1"/>', f'<option><flag multiccd="{flag}"/></option>')
        (pair,) = kg.Model.from_mjcf(text)._scene().pairs
        assert pair.multiccd == (flag == "enable")


def test_the_limit_on_pairs():
    def balls(count):
        return document('<body><freejoint/><geom size="1"/></body>' * count)

    assert len(kg.Model.from_mjcf(balls(140))._scene().pairs) == 9870
    with pytest.raises(kg.ModelError, match="limit of 10000"):
        kg.Model.from_mjcf(balls(141))._scene()


def test_a_mocap_body_spares_its_children():
    hand = """<body name="hand" mocap="true" pos="1 0 0"><geom name="palm" size="0.1"/>
      <body><joint/><geom name="finger" size="0.1"/></body></body>"""
    model = kg.Model.from_mjcf(document(hand))
    assert not model._warned
    pairs = [(pair.first.name, pair.second.name) for pair in model._scene().pairs]
    assert pairs == [("g", "palm"), ("g", "finger")]


def test_variable_friction_and_gains():
    model = kg.Model.from_mjcf(mujoco_model("machine"), variable_gains=["aim", "pace"])
    defaults = {"aim.kp": 5, "aim.kv": 1, "pace.gain": 0.8, "pace.bias.rate": -0.8}
    assert Reference(model).parameters == defaults
    model = kg.Model.from_mjcf(mujoco_model("g1"), variable_friction="left_foot_floor")
    assert Reference(model).parameters == {"left_foot_floor.friction": 0.6}
    with pytest.raises(kg.ModelError, match=r'names no actuator: "am".*"aim"'):
        kg.Model.from_mjcf(mujoco_model("machine"), variable_gains=["am"])
