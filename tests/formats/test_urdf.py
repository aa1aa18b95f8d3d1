"""What the URDF reader takes, and how it refuses the rest. Nothing here compiles."""

import math
import warnings

import pytest

import kinegen as kg
from kinegen.cli import main
from support.project import ARM

TEXT = ARM.read_text()
ELBOW_AXIS = '<origin xyz="0.4 0 0"/>\n    <axis xyz="0 1 0"/>'
ELBOW_LIMIT = '<limit lower="-2.6" upper="2.6" effort="20" velocity="4"/>'
TOOL_INERTIA = '<inertia ixx="0.0002" ixy="0" ixz="0" iyy="0.0002" iyz="0" izz="0.0002"/>'
TOOL_MASS = '<mass value="0.25"/>'
FLANGE = '<origin xyz="0.3 0 0"/>'
END = "</robot>"


def edited(old, new):
    assert TEXT.count(old) == 1
    return TEXT.replace(old, new)


def joint(name, parent, child, kind="fixed"):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}</joint>'


def axis(text):
    return ELBOW_AXIS, f'<origin xyz="0.4 0 0"/>\n    {text}'


def chain(count, kind="continuous"):
    links = "".join(f'<link name="l{i}"/>' for i in range(count + 1))
    joints = "".join(joint(f"j{i}", f"l{i}", f"l{i + 1}", kind) for i in range(count))
    return f'<robot name="chain">{links}{joints}</robot>'


FAULTS = [
    (END, '<link name="tool"/>' + END, 66, ['link "tool"', "duplicate", "arm.urdf:32"]),
    (END, joint("elbow", "base", "tool") + END, 66, ['joint "elbow"', "duplicate"]),
    (END, '<link name="stray"/>' + END, 66, ['"base", "stray"', "roots"]),
    (END, joint("brace", "base", "tool") + END, 66, ['"brace"', '"flange"', "loop"]),
    (END, joint("back", "tool", "base") + END, 40, ['"back"', "loop"]),
    (END, '<link name="a"/>' + joint("self", "a", "a") + END, 66, ['"self"', "loop"]),
    ('<child link="tool"/>', '<child link="tol"/>', 61, ['"flange"', 'Did you mean "tool"']),
    ('<child link="tool"/>', "", 61, ['"flange"', "needs a <child>"]),
    ('<link name="tool">', "<link>", 32, ['"name"']),
    ('type="fixed"', 'type="screw"', 61, ['"screw"', '"revolute"']),
    (*axis('<axis xyz="0 0 0"/>'), 54, ['"elbow"', "axis is zero"]),
    (*axis('<axis xyz="0 1"/>'), 58, ['"elbow"', "3 finite"]),
    (TOOL_MASS, '<mass value="-1"/>', 32, ['"tool"', "negative"]),
    (TOOL_MASS, '<mass value="NaN"/>', 35, ['"tool"', "NaN", "finite"]),
    (TOOL_MASS, '<mass value="1e999"/>', 32, ['"tool"', "finite"]),
    (TOOL_MASS, '<mass value="0,25"/>', 35, ['"tool"', "comma"]),
    (TOOL_MASS, '<mass value="1_000"/>', 35, ['"tool"', "1_000"]),
    (TOOL_MASS, '<mass value="250 g"/>', 35, ['"tool"', "250 g"]),
    (TOOL_MASS, "", 33, ['"tool"', "needs a <mass>"]),
    (TOOL_INERTIA, '<inertia ixx="1" iyy="1"/>', 36, ['"tool"', '"izz"']),
    (FLANGE, '<origin xyz="0.3, 0, 0"/>', 64, ['"flange"', "spaces"]),
    (FLANGE, '<origin xyz="inf 0 0"/>', 61, ['"flange"', "finite"]),
    (FLANGE, '<origin rpy="0 0 1" quat_xyzw="0 0 0 1"/>', 61, ["keep one"]),
    (FLANGE, '<origin quat_xyzw="0 0 0 0"/>', 61, ["quat_xyzw is zero"]),
    (FLANGE, FLANGE + '<origin rpy="0 0 1"/>', 64, ["second <origin>"]),
    (ELBOW_LIMIT, '<mimic joint="sholder"/>', 54, ['mean "shoulder"', "mimic=False"]),
    (ELBOW_LIMIT, '<mimic joint="elbow"/>', 54, ["cycle", "mimic=False"]),
    (ELBOW_LIMIT, '<mimic multiplier="2"/>', 59, ['"joint"']),
    # Unexpanded xacro.
    (TOOL_MASS, '<mass value="${payload}"/>', 35, ["xacro"]),
    (FLANGE, '<origin xyz="$(arg reach) 0 0"/>', 64, ["xacro"]),
    (TOOL_MASS, '<xacro:box mass="1"/>', 35, ["xacro:box", "xacro=True"]),
    (TOOL_MASS, '<mass value="1"><xacro:attribute/></mass>', 35, ["xacro:attribute"]),
    ('<link name="tool">', '<link name="tool"><xacro:cube/>', 32, ["xacro:cube"]),
    (FLANGE, '<xacro:insert_block name="origin"/>', 64, ["xacro:insert_block"]),
    (END, '<xacro:gripper parent="tool"/>' + END, 66, ["xacro:gripper"]),
    (END, '<include filename="gripper.xml"/>' + END, 66, ["xacro"]),
    ('name="arm">', 'name="arm" xmlns:x="http://ros.org/wiki/xacro"><x:hand/>', 3, ["x:hand"]),
    # Slips and the habits of other formats, which a default would hide.
    (FLANGE, '<orgin xyz="0.3 0 0"/>', 64, ["<origin>"]),
    (FLANGE, '<origin xzy="0.3 0 0"/>', 64, ['"xyz"']),
    (FLANGE, '<origin xyz="0.3 0 0" ryp="0 0 1"/>', 64, ['"rpy"']),
    (FLANGE, '<origin xyz="0.3 0 0" quat="0 0 1 0"/>', 64, ['"quat_xyzw"']),
    (FLANGE, '<origin xyz="0.3 0 0" quat_wxyz="0 0 1 0"/>', 64, ['"quat_xyzw"']),
    (FLANGE, '<origin x="0.3" y="0" z="0"/>', 64, ['"xyz"']),
    (FLANGE, "<origin>0.3 0 0</origin>", 64, ["not text"]),
    (FLANGE, "<pose>0.3 0 0 0 0 0</pose>", 64, ["<origin>"]),
    (*axis("<axis>0 1 0</axis>"), 58, ["not text"]),
    (*axis("<axis><xyz>0 1 0</xyz></axis>"), 58, ['attribute "xyz"']),
    ('type="fixed"', 'type="fixed" axis="0 0 1"', 61, ["element <axis>"]),
    (ELBOW_LIMIT, "<limit><lower>-1</lower></limit>", 59, ['attribute "lower"']),
    (ELBOW_LIMIT, '<limit min="-1" max="1"/>', 59, ['"lower"']),
    (END, '<link name="a"><Inertial/></link>' + END, 66, ["<inertial>"]),
    (END, '<link name="a" mass="2"/>' + END, 66, ["<inertial>"]),
    (END, '<link name="a"><inertial mass="2"/></link>' + END, 66, ["<mass>"]),
    (END, '<link name="a"><mass value="2"/></link>' + END, 66, ["belongs in <inertial>"]),
    (END, '<Link name="a"/>' + END, 66, ["<link>"]),
    # XML.
    (FLANGE, '<origin xyz="0.3 0 0">', 65, ["not closed"]),
    (FLANGE, "<origin xyz=“0.3 0 0”/>", 64, ["curly quote"]),
    (END, "", 67, ["cut short"]),
    (END, END + "<robot/>", 66, ["</robot>"]),
    (END, END + "\0<robot/>", 66, ["invalid XML"]),
    (END, "\0" + END, 66, ["invalid XML"]),
    ("<!-- A", "My arm <!-- A", 2, ["before <robot>"]),
    ("<robot ", '<!DOCTYPE robot [<!ENTITY m "2">]><robot ', 3, ['entity "m"']),
    ("<robot ", '<!DOCTYPE robot [<!ENTITY m SYSTEM "arm.urdf">]><robot ', 3, ['entity "m"']),
    ('"1.0"?>', '"1.0" encoding="Shift_JIS"?>', 1, ["encoding", "UTF-8"]),
    ('"1.0"?>', '"1.0" encoding="nonesuch"?>', 1, ["encoding", "UTF-8"]),
]


@pytest.mark.parametrize(("old", "new", "line", "words"), FAULTS, ids=[f[1][:40] for f in FAULTS])
def test_a_fault_is_named_with_its_file_and_line(old, new, line, words, tmp_path):
    path = tmp_path / "arm.urdf"
    path.write_text(edited(old, new), encoding="utf-8")
    with pytest.raises(kg.ModelError) as refusal:
        kg.Model.from_urdf(path)
    assert str(refusal.value).startswith(f"{path}:{line}: ")
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<?xml", "\n  \n<?xml"),
        ("<?xml", "\ufeff<?xml"),
        ("<robot ", '<!DOCTYPE robot><robot xmlns="http://www.ros.org" version="1.1" '),
        (END, '<gazebo><sensor:camera/><joint name="elbow"/></gazebo>' + END),
        (END, "<Gazebo/><materials/><transmissions/><ros2_control/> stray text" + END),
        ('<link name="tool">', '<link name="tool"><Visual/><colision/><contact/>'),
        ('<link name="tool">', '<link name="tool"><visual><mesh filename="no.stl"/></visual>'),
        ('<link name="tool">', '<link name="tool"><visual><xacro:blue/></visual>'),
        ('<link name="tool">', '<link name="tool"><collision><a><xacro:box/></a></collision>'),
        (END, '<gazebo><link><xacro:if value="${sim}"/></link></gazebo>' + END),
        (END, "<ros2_control><xacro:drive/></ros2_control>" + END),
        (END, END + "\0"),
        (END, END + "\n<!-- end -->\0\0\r\n\0"),
        (FLANGE, '<origin xyz=" +3E-1\n\t.0 -0. " rpy="0 0 0"/>'),
        (FLANGE, '<origin xyz="0.3 0 0" quat_xyzw="0 0 0 2"/>'),
        (FLANGE, FLANGE + '<mimic joint="nobody"/><axis xyz="0 0 0"/>'),
        (FLANGE, FLANGE + FLANGE),
        axis('<axis rpy="0 0 0" xyz="0 5 0"/>'),
        (ELBOW_LIMIT, ELBOW_LIMIT + '<dynamics D="1" K="7000"/><safety_controller k="1"/>'),
        (TOOL_INERTIA, '<inertia ixx="2e-4" iyy="2e-4" izz="2e-4"/>'),
        (TOOL_INERTIA, TOOL_INERTIA.replace("/>", ' iyx="0" izx="0" izy="0"/>')),
    ],
)
def test_another_spelling_is_the_same_model(old, new):
    assert kg.Model.from_urdf(edited(old, new)).fingerprint == kg.Model.from_urdf(ARM).fingerprint


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "windows-1252"])
def test_a_declared_encoding_is_read(encoding, tmp_path):
    text = edited('"1.0"?>', f'"1.0" encoding="{encoding}"?>').replace("elbow", "coudé")
    (tmp_path / "arm.urdf").write_text(text, encoding=encoding, newline="\r\n")
    for source in tmp_path / "arm.urdf", text:
        assert kg.Model.from_urdf(source).joints[2].name == "coudé"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["", "\0", "\r\n\0\0\0"])
def test_a_file_may_end_in_nuls(encoding, start, end, tmp_path):
    (tmp_path / "arm.urdf").write_bytes((start + TEXT.strip() + end).encode(encoding))
    assert kg.Model.from_urdf(tmp_path / "arm.urdf").joints == kg.Model.from_urdf(ARM).joints


def test_lines_are_counted_past_leading_blank_ones():
    with pytest.raises(kg.ModelError, match="URDF text:37: "):
        kg.Model.from_urdf("\n\r\n " + edited(TOOL_MASS, '<mass value="x"/>'))


def test_what_is_not_a_urdf(tmp_path):
    for source, message in [
        (tmp_path / "absent.urdf", "absent.urdf: cannot be read"),
        (tmp_path, "cannot be read"),
        ("<sdf/>", "starts with <robot>, not <sdf>"),
        ("<robot/>", "no links"),
    ]:
        with pytest.raises(kg.ModelError, match=message):
            kg.Model.from_urdf(source)
    for read in kg.Model.from_urdf, kg.build:
        with pytest.raises(TypeError, match="bytes"):
            read(TEXT.encode())


def test_missing_limits_are_infinite():
    elbow = kg.Model.from_urdf(edited(ELBOW_LIMIT, '<limit effort="3"/>')).joints[2]
    assert (elbow.limits, elbow.effort_limit) == ((-math.inf, math.inf), 3)


@pytest.mark.parametrize(("given", "limits"), [('lower="-2"', (-2, 0)), ('upper="3"', (0, 3))])
def test_one_limit_alone_leaves_the_other_at_zero(given, limits):
    assert kg.Model.from_urdf(edited(ELBOW_LIMIT, f"<limit {given}/>")).joints[2].limits == limits


@pytest.mark.parametrize("given", ['lower="1" upper="-1"', 'lower="0" upper="-1"', 'lower="2"'])
def test_reversed_limits_are_none_with_a_warning(given, tmp_path, capsys):
    path = tmp_path / "arm.urdf"
    path.write_text(edited(ELBOW_LIMIT, f'<limit {given} effort="3"/>'))
    with pytest.warns(kg.ModelWarning, match='above the upper for "elbow"'):
        elbow = kg.Model.from_urdf(path).joints[2]
    assert (elbow.limits, elbow.effort_limit) == ((-math.inf, math.inf), 3)
    assert main(["info", str(path)]) == 0
    assert 'above the upper for "elbow"' in capsys.readouterr().out


def test_a_floating_base_under_a_floating_joint_gets_a_warning(recwarn):
    world = '<link name="world"/><link name="odom"/>' + joint("start", "world", "odom")
    text = edited(END, world + joint("free", "odom", "base", "floating") + END)
    kg.Model.from_urdf(text)
    kg.Model.from_urdf(text, floating_base=True, lock=["free"])
    ball = '<link name="ball"/>' + joint("thrown", "tool", "ball", "floating")
    kg.Model.from_urdf(edited(END, ball + END), floating_base=True)
    assert not recwarn
    with pytest.warns(kg.ModelWarning, match='already floats, on the joint "free"'):
        kg.Model.from_urdf(text, floating_base=True)


def test_unphysical_inertias_are_kept_with_one_warning():
    text = edited('izz="0.0002"', 'izz="0.5"').replace('ixx="0.012"', 'ixx="-0.012"')
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = kg.Model.from_urdf(text)
        model._layout()
        kg.Model.from_urdf(ARM)
    assert [warning.category for warning in caught] == [kg.ModelWarning]
    assert '"base", "tool"' in str(caught[0].message)
    assert model.links[-1].inertia[2][2] == 0.5


def test_the_limit_on_moving_joints():
    assert len(kg.Model.from_urdf(chain(500)).joints) == 500
    assert len(kg.Model.from_urdf(chain(501), lock=["j7"]).joints) == 501
    with pytest.raises(kg.ModelError, match="501 moving joints and the limit is 500"):
        kg.Model.from_urdf(chain(501))


def test_the_limit_on_links():
    with pytest.raises(kg.ModelError, match="10000 links"):
        kg.Model.from_urdf(chain(10_000, "fixed"))


def test_the_limit_on_size(tmp_path):
    path = tmp_path / "large.urdf"
    path.write_bytes(TEXT.encode().ljust(64 * 2**20))
    assert kg.Model.from_urdf(path).name == "arm"
    path.write_bytes(TEXT.encode().ljust(64 * 2**20 + 1))
    with pytest.raises(kg.ModelError, match="64 MB"):
        kg.Model.from_urdf(path)
    path.unlink()


def test_the_limit_on_nesting():
    assert kg.Model.from_urdf(edited(END, "<a>" * 99 + "</a>" * 99 + END)).name == "arm"
    with pytest.raises(kg.ModelError, match="deeper than the limit of 100"):
        kg.Model.from_urdf(edited(END, "<a>" * 100 + "</a>" * 100 + END))
