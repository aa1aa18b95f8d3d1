"""Names are data: they never change a number, and never become code or a path."""

import io
import tokenize
from xml.sax.saxutils import quoteattr

import pytest
from Cython.Utils import detect_opened_file_encoding

import kinegen as kg
from kinegen.cli import main
from kinegen.pipeline import package_sources
from kinegen.selection import Selection
from kinegen_runtime.loader import load_robot
from support.peers import assert_close
from support.project import ARM

NAMES = {
    "arm": '../../up """ */ \n#error {{ 1/0 }} \\',
    "base": "*/ int x = ; /*",
    "turret": "a b",
    "upper_arm": "A_B",
    "forearm": "肘 ключ \u202e 🦾",
    "tool": "{% raise %}%s{0}??/\n",
    "waist": "class",
    "shoulder": "'\"\\N{\r\t",
    "elbow": "a b",
    "flange": " ",
}


def test_any_name_gives_the_same_numbers(arm, rng, tmp_path, capsys, unoptimised):
    text = ARM.read_text()
    for old, new in NAMES.items():
        text = text.replace(f'"{old}"', quoteattr(new))
    path, output = tmp_path / "odd.urdf", tmp_path / "a/b/c"
    path.write_text(text, encoding="utf-8")
    package = kg.generate(path, output)
    assert package.parent == output and package.name.isidentifier()
    assert {p for p in tmp_path.rglob("*") if p.is_file() and package not in p.parents} == {path}
    compile((package / "__init__.py").read_bytes(), "__init__.py", "exec")
    header = (package / f"include/{package.name}.h").read_text("utf-8")
    assert "肘 ключ <U+202E> 🦾" in header and "<U+002A>/ int x = ; /<U+002A>" in header

    robot = load_robot(package)
    assert robot.name == NAMES["arm"]
    assert robot.joint_names == [NAMES[name] for name in arm.joint_names]
    assert robot.link_names == [NAMES[name] for name in arm.link_names]
    q, qd, qdd = rng.normal(size=(3, 3))
    for link in arm.link_names:
        assert_close(
            robot.inverse_dynamics(q, qd, qdd, [kg.Force(NAMES[link], qd)]),
            arm.inverse_dynamics(q, qd, qdd, [kg.Force(link, qd)]),
        )
    assert main(["info", str(path)]) == 0
    assert all(line.isprintable() for line in capsys.readouterr().out.split("\n"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("kernels", "kernels"),  # Files of the package have these names too.
        ("real", "real"),
        ("import", "robot_import"),
        ("\0\ud800", "robot"),
    ],
)
def test_a_package_is_named_after_its_robot(name, expected, tmp_path, unoptimised):
    model = kg.Model(name)
    model.add_joint(name, "prismatic", kg.GROUND, model.add_link(name, mass=2))
    package = kg.generate(model, tmp_path)
    assert package == tmp_path / expected
    robot = load_robot(package)
    assert (robot.name, robot.joint_names) == (name, [name])
    assert robot.mass_matrix([0]).tolist() == [[2]]


@pytest.mark.parametrize(
    "name", ["../out", "a.b", "7dof", "class", "json", "numpy", "é", "", "a\n"]
)
def test_a_chosen_package_name_must_be_importable(name, tmp_path):
    with pytest.raises(ValueError, match="cannot name a package"):
        kg.generate(ARM, tmp_path / "out", name=name)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["coding:utf-7 +AAo-x = 1+AAoAIw-", "a fileencoding= latin-1"])
def test_a_name_declares_no_encoding(name):
    model = kg.Model(name)
    model.add_link(name)
    sources = package_sources(model, "robot", Selection())
    for path in (path for path in sources if path.endswith((".py", ".pxd", ".pyx"))):
        content = sources[path].encode()
        assert tokenize.detect_encoding(io.BytesIO(content).readline)[0] == "utf-8", path
        assert detect_opened_file_encoding(io.BytesIO(content)) == "UTF-8", path
