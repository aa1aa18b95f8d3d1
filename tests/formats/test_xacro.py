import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from signal import SIGINT

import pytest

import kinegen as kg
from kinegen.cli import main
from kinegen.formats import ros_packages, xacro_file


def write(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{body}</robot>')
    return path


@pytest.fixture(autouse=True)
def without_ros(monkeypatch):
    monkeypatch.delenv("ROS_PACKAGE_PATH", raising=False)


def write_package(folder, name, mass=1):
    folder.mkdir(parents=True)
    (folder / "package.xml").write_text(f"<package><name>{name}</name></package>")
    write(
        folder / "parts/ball.xacro",
        """<xacro:macro name="ball" params="name mass:=MASS"><link name="${name}"><inertial>
        <mass value="${mass}"/><inertia ixx="${mass / 10}" iyy="${mass / 10}" izz="${mass / 10}"/>
        </inertial></link></xacro:macro>""".replace("MASS", str(mass)),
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


def using(package, path):
    include = f'<xacro:include filename="$(find {package})/parts/ball.xacro"/>'
    return write(path, include + '<xacro:ball name="a"/>')


@pytest.mark.parametrize(
    ("own", "other", "clone"),
    [
        ("zip/arm", "zip/shared", None),
        ("zip/arm", "zip/common/folder_of_another_name", None),
        ("vendor/robots/six_axis/arm", "vendor/common/shared", "vendor"),
        ("work/arm", "work/shared", "work/arm"),
        ("ws/src/vendor/robots/arm", "ws/src/grippers/common/shared", "ws/src/vendor"),
    ],
)
def test_find_looks_beside_the_files_own_package(own, other, clone, tmp_path):
    write_package(tmp_path / own, "arm", 1)
    write_package(tmp_path / other, "shared", 2)
    if clone:
        (tmp_path / clone / ".git").mkdir()
    for package, folder in ("arm", own), ("shared", other):
        assert ros_packages.find(package, tmp_path / own / "urdf/a.xacro", []) == tmp_path / folder


def test_find_prefers_given_folders_then_ros_then_neighbours(tmp_path, monkeypatch, capsys):
    write_package(tmp_path / "clone/arm", "arm")
    for mass, folder in enumerate(["clone/shared", "ros/shared", "given/deep/shared"], start=1):
        write_package(tmp_path / folder, "shared", mass)
    path = using("shared", tmp_path / "clone/arm/robot.xacro")
    assert ros_packages.find("shared", path, []) == tmp_path / "clone/shared"
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "ros"))
    assert ros_packages.find("shared", path, []) == tmp_path / "ros/shared"
    given = [tmp_path / "given/deep/shared", tmp_path / "ros"]
    assert masses(kg.Model.from_urdf(path, package_paths=given)) == {"a": 3}
    assert main(["info", str(path), "--package-path", str(tmp_path / "given")]) == 0
    assert "3 kg" in capsys.readouterr().out


def test_find_does_not_guess(tmp_path):
    write_package(tmp_path / "clone/arm", "arm")
    write_package(tmp_path / "unrelated/shared", "shared")
    path = using("shared", tmp_path / "clone/arm/robot.xacro")
    with pytest.raises(kg.ModelError, match=r"not found: shared.*package_paths.*ROS_PACKAGE_PATH"):
        kg.Model.from_urdf(path)
    with pytest.raises(kg.ModelError, match="absent, which is no folder"):
        kg.Model.from_urdf(path, package_paths=[tmp_path / "absent"])
    write_package(tmp_path / "clone/new", "shared", 2)
    write_package(tmp_path / "clone/old", "shared", 3)
    with pytest.raises(kg.ModelError, match=r"both .*new and .*old are the package"):
        ros_packages.find("shared", path, [])
    (tmp_path / "clone/old/COLCON_IGNORE").touch()
    assert ros_packages.find("shared", path, []) == tmp_path / "clone/new"


def test_xacro_under_another_name_is_expanded_on_request(robot_file, monkeypatch, capsys):
    renamed = robot_file.rename(robot_file.with_name("robot.xacro.urdf"))
    monkeypatch.chdir(renamed.parent)
    for source in renamed, renamed.read_text():
        with pytest.raises(kg.ModelError, match=r"unexpanded xacro.*xacro=True \(--xacro\)"):
            kg.Model.from_urdf(source, xacro_args={})
        assert masses(kg.Model.from_urdf(source, xacro=True))["base"] == 2
        assert masses(kg.Model.from_urdf(source, xacro_args={"mass": 1}))["base"] == 1
    assert main(["info", str(renamed), "--xacro"]) == 0
    assert "2 links" in capsys.readouterr().out


def test_includes_are_beside_a_symbolic_link_or_else_its_target(tmp_path):
    body = '<xacro:include filename="parts/ball.xacro"/><xacro:ball name="a"/>'
    write_package(tmp_path / "store", "store", 1)
    link = tmp_path / "robots [2]/robot.xacro"
    write_package(link.parent, "robots", 2)
    link.symlink_to(write(tmp_path / "store/robot.xacro", body))
    assert masses(kg.Model.from_urdf(link)) == {"a": 2}
    (link.parent / "parts/ball.xacro").unlink()
    assert masses(kg.Model.from_urdf(link)) == {"a": 1}


def test_includes_may_be_optional_patterns_or_in_another_encoding(tmp_path):
    part = '\n<?xml version="1.0" encoding="latin1"?><robot><link name="pièce"/></robot>\0'
    (tmp_path / "part1.xml").write_bytes(part.encode("latin1"))
    body = '<xacro:include filename="no.xml" optional="true"/><xacro:include filename="part*.xml"/>'
    assert masses(kg.Model.from_urdf(write(tmp_path / "robot.xacro", body))) == {"pièce": 0}


def test_escapes_stay_text(tmp_path):
    body = """<link name="$${1 + 1} $$(arg a) ${1 + 1}"/>
        <gazebo><plugin config="$$(find absent)/$${name}.yaml">$$(env ABSENT)</plugin></gazebo>"""
    model = kg.Model.from_urdf(write(tmp_path / "robot.xacro", body))
    assert model.links[0].name == "${1 + 1} $(arg a) 2"


def doubling(params, call, start):
    return f"""<xacro:macro name="m" params="n {params}"><xacro:if value="${{n}}">{call}</xacro:if>
        </xacro:macro>{start}"""


TWICE = '<a><xacro:insert_block name="b"/><xacro:insert_block name="b"/></a>'
DOUBLINGS = {
    "calls": doubling("", 2 * '<xacro:m n="${n - 1}"/>', '<xacro:m n="60"/>'),
    "blocks": doubling(
        "*b", '<xacro:m n="${n - 1}">' + TWICE + "</xacro:m>", '<xacro:m n="60"><a/></xacro:m>'
    ),
    "text": doubling("s", '<xacro:m n="${n - 1}" s="${s}${s}"/>', '<xacro:m n="60" s="ab"/>'),
    "includes": '<xacro:include filename="60.xacro"/>',
}


@pytest.mark.parametrize("kind", DOUBLINGS)
def test_doubling_stops_at_a_stated_limit(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(xacro_file, "MAX_MEGABYTES", 200)
    monkeypatch.setattr(xacro_file, "MAX_SECONDS", 10 if kind == "text" else 0.2)
    write(tmp_path / "0.xacro", "")
    for level in range(60):
        write(tmp_path / f"{level + 1}.xacro", 2 * f'<xacro:include filename="{level}.xacro"/>')
    limit = "200 MB" if kind == "text" else "0.2 s"
    with pytest.raises(kg.ModelError, match=f"limit of {limit}"):
        kg.Model.from_urdf(write(tmp_path / "robot.xacro", DOUBLINGS[kind]))


def test_a_macro_may_recurse_to_make_a_long_chain(tmp_path):
    step = """<link name="l${n}"/><xacro:m n="${n - 1}"/>
        <joint name="j${n}" type="fixed"><parent link="l${n - 1}"/><child link="l${n}"/></joint>"""
    body = doubling("", step, '<link name="l0"/><xacro:m n="200"/>')
    assert len(kg.Model.from_urdf(write(tmp_path / "robot.xacro", body)).joints) == 200


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<xacro:nothing/>", "nothing. Define the macro"),
        ('<xacro:include filename="absent.xacro"/>', "absent.xacro.*relative name"),
        ('<xacro:include filename="bad.xacro"/>', "recursion.*includes itself"),
        ('<xacro:include filename="part.xacro"/>', r"in .*part\.xacro.*division.*Correct"),
        ('<xacro:include filename="broken.xacro"/>', r"broken\.xacro:1: .*not closed"),
        ('<xacro:include filename="$(find absent)/a"/>', "not found: absent.*--package-path"),
        ('<link name="$(arg unset)"/>', "--xacro-arg unset=VALUE"),
        ('<link name="$(env KINEGEN_UNSET)"/>', "KINEGEN_UNSET.*optenv"),
        ('<link name="$(eval 1 / 0)"/>', "division by zero"),
        ('<link name="${length}"/>', "'length' is not defined.*xacro:property"),
        ("<link name=\"${xacro.load_yaml('absent.yaml')}\"/>", "absent.yaml.*relative name"),
        ('<xacro:macro name="m" params="a"/><xacro:m/>', r'macro "m".*\[a\]. Give each'),
        ("<link>", r"bad\.xacro:1: invalid XML"),
        ("<sensor:camera/>", "Declare each prefix"),
        ('<link name="a"/><link name="${\'a\'}"/>', r"\(expanded\).*duplicate"),
    ],
)
def test_a_fault_names_its_cure_and_no_python_class(body, message, tmp_path):
    write(tmp_path / "part.xacro", '<link name="${1 / 0}"/>')
    write(tmp_path / "broken.xacro", "<link>")
    with pytest.raises(kg.ModelError, match=message) as refusal:
        kg.Model.from_urdf(write(tmp_path / "bad.xacro", body))
    assert not re.search("<class|Error|Exception|Errno", str(refusal.value))


def test_expansions_leave_xacro_and_xacrodoc_as_they_were(tmp_path, monkeypatch):
    import xacro
    import xacrodoc
    import yaml

    def state():
        finder = xacrodoc.packages._finder
        shared = vars(xacro), vars(xacro.substitution_args), vars(finder), os.environ
        return finder, repr([*shared, yaml.SafeLoader.yaml_constructors, sys.path])

    def mass_of(number):
        folder = tmp_path / f"clone{number}"
        write_package(folder / "arm", "arm")
        write_package(folder / "shared", "shared", "${xacro.load_yaml('mass.yaml').mass}")
        (folder / "arm/mass.yaml").write_text(f"mass: !millimeters {1000 * number}")
        with pytest.raises(kg.ModelError):
            kg.Model.from_urdf(using("mine", folder / "arm/robot.xacro"))
        return masses(kg.Model.from_urdf(using("shared", folder / "arm/robot.xacro")))["a"]

    write_package(tmp_path / "elsewhere/mine", "mine")
    monkeypatch.setattr(xacrodoc.packages, "_finder", xacrodoc.packages.PackageFinder())
    xacrodoc.packages.look_in([tmp_path / "elsewhere"])
    before = state()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(mass_of, range(2))) == [0, 1]
    assert state() == before


def test_ctrl_c_stops_an_expansion(tmp_path):
    interrupt = threading.Timer(0.1, os.kill, (os.getpid(), SIGINT))
    with pytest.raises(KeyboardInterrupt):
        interrupt.start()
        kg.Model.from_urdf(write(tmp_path / "robot.xacro", DOUBLINGS["calls"]))
