import pytest

import kinegen as kg
from kinegen.cli import main


def write(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{body}</robot>')
    return path


def write_package(folder, name):
    folder.mkdir(parents=True)
    (folder / "package.xml").write_text(f"<package><name>{name}</name></package>")
    write(
        folder / "parts/ball.xacro",
        """<xacro:macro name="ball" params="name mass"><link name="${name}"><inertial>
        <mass value="${mass}"/><inertia ixx="${mass / 10}" iyy="${mass / 10}" izz="${mass / 10}"/>
        </inertial></link></xacro:macro>""",
    )


@pytest.fixture
def robot_file(tmp_path):
    write_package(tmp_path / "mine", "mine")
    return write(
        tmp_path / "mine/urdf/robot.urdf.xacro",
        """<xacro:include filename="../parts/ball.xacro"/>
        <xacro:arg name="mass" default="2"/><xacro:arg name="hand" default="true"/>
        <xacro:ball name="base" mass="$(arg mass)"/>
        <xacro:if value="$(arg hand)"><xacro:ball name="hand" mass="${pi}"/>
        <joint name="wrist" type="continuous"><parent link="base"/><child link="hand"/></joint>
        </xacro:if>""",
    )


def masses(model):
    return {link.name: round(link.mass, 3) for link in model.links}


def test_arguments_and_includes_relative_to_the_file(robot_file):
    changed = kg.Model.from_urdf(robot_file, xacro_args={"mass": 5.5, "hand": False})
    assert masses(changed) == {"base": 5.5}
    assert masses(kg.Model.from_urdf(robot_file)) == {"base": 2, "hand": 3.142}


def test_arguments_on_the_command_line(robot_file, capsys):
    assert main(["info", str(robot_file), "--xacro-arg", "mass:=7", "--xacro-arg", "hand=0"]) == 0
    assert "1 links, 7 kg" in capsys.readouterr().out


def test_an_argument_that_the_file_ignores_is_reported(robot_file, recwarn):
    kg.Model.from_urdf(robot_file, xacro_args={"mass": 1, "hand": True})
    assert not recwarn
    with pytest.warns(kg.ModelWarning, match='"mas". Did you mean "mass"'):
        kg.Model.from_urdf(robot_file, xacro_args={"mas": 1})


def test_find_looks_upward_and_in_the_ros_package_path(tmp_path, monkeypatch):
    write_package(tmp_path / "src/one", "one")
    write_package(tmp_path / "src/two", "two")
    body = '<xacro:include filename="$(find {})/parts/ball.xacro"/><xacro:ball name="a" mass="3"/>'
    own = write(tmp_path / "src/one/urdf/own.xacro", body.format("one"))
    other = write(tmp_path / "src/one/urdf/other.xacro", body.format("two"))
    monkeypatch.delenv("ROS_PACKAGE_PATH", raising=False)
    assert masses(kg.Model.from_urdf(own)) == {"a": 3}
    with pytest.raises(kg.ModelError, match=r"not found: two.*ROS_PACKAGE_PATH"):
        kg.Model.from_urdf(other)
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "src"))
    assert masses(kg.Model.from_urdf(other)) == {"a": 3}


def test_only_a_file_named_xacro_is_expanded(robot_file):
    renamed = robot_file.rename(robot_file.with_name("robot.xacro.urdf"))
    for source in renamed, renamed.read_text():
        with pytest.raises(kg.ModelError, match="unexpanded xacro"):
            kg.Model.from_urdf(source)
    with pytest.raises(kg.ModelError, match=r"named \*\.xacro"):
        kg.Model.from_urdf(renamed, xacro_args={"mass": 1})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<xacro:nothing/>", "nothing"),
        ('<xacro:include filename="absent.xacro"/>', "absent.xacro"),
        ('<xacro:include filename="bad.xacro"/>', "recursion"),
        ('<xacro:include filename="part.xacro"/>', r"in .*part\.xacro.*division"),
        ('<link name="$(arg unset)"/>', "unset"),
        ("<link>", r"bad\.xacro:1: invalid XML"),
        ('<link name="a"/><link name="${\'a\'}"/>', r"\(expanded\).*duplicate"),
    ],
)
def test_a_fault_is_a_model_error(body, message, tmp_path):
    write(tmp_path / "part.xacro", '<link name="${1 / 0}"/>')
    with pytest.raises(kg.ModelError, match=message):
        kg.Model.from_urdf(write(tmp_path / "bad.xacro", body))
