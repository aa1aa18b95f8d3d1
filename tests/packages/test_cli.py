import re
import subprocess
import sys

import pytest

import kinegen as kg
from kinegen import api
from kinegen.cli import main
from support.peers import PANDA
from support.project import ARM, HOPPER, ROOT


@pytest.fixture
def kinegen(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        captured = capsys.readouterr()
        return captured.out + captured.err

    return run


def test_generate_then_verify(kinegen, tmp_path, monkeypatch, unoptimised):
    monkeypatch.chdir(tmp_path)
    printed = kinegen("generate", HOPPER, "--floating-base", "--name", "hop")
    assert "generated/hop" in printed and "verified" in printed
    check = "verify", HOPPER, "--package", "generated/hop"
    assert "passed all" in kinegen(*check, "--floating-base")
    assert "other options" in kinegen(*check, status=1)
    assert f"mean {tmp_path}/generated/hop?" in kinegen(
        "verify", HOPPER, "--package", "generated", status=1
    )


@pytest.mark.parametrize(
    "command",
    [
        ["generate", "--name", "wrong"],
        ["export", "--lang", "rust"],
        ["export", "--lang", "c", "--float32", "--function", "gravity"],
    ],
)
def test_wrong_code_is_not_written(command, kinegen, tmp_path, monkeypatch, unoptimised):
    """The compiler at fault takes a twentieth off gravity's results."""
    wrapper = tmp_path / "cc"
    wrapper.write_text(
        "#!/bin/sh\n"
        "for source in src/gravity.c ../src/gravity.c; do\n"
        "    [ ! -f $source ] || sed -i 's/out\\[1\\] = \\([^0]\\)/out[1] = 0.95f * \\1/' $source\n"
        "done\n"
        'exec cc "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    arguments = *command, ARM, "--function", "gravity", "-o", tmp_path / "out"
    message = kinegen(*arguments, status=1)
    assert "nothing was written" in message and re.search(r"^gravity .* FAILED", message, re.M)
    assert not list(tmp_path.glob("out/**/*"))
    assert "verified" not in kinegen(*arguments, "--no-verify")
    assert list(tmp_path.glob("out/**/gravity.c"))


def test_verify_builds_when_given_no_package(kinegen):
    assert "arm: passed all" in kinegen("verify", ARM)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["--floating-base"], {"floating_base": True}),
        (["--no-mimic"], {"mimic": False}),
        (["--friction"], {"friction": True}),
        (["--lock", "elbow=-0.5", "--lock", "waist"], {"lock": {"elbow": -0.5, "waist": None}}),
        (["--armature", "elbow=0.1"], {"armature": {"elbow": 0.1}}),
        (["--joint-order", "breadth_first"], {"joint_order": "breadth_first"}),
        (
            ["--joint-order", "elbow,waist,shoulder"],
            {"joint_order": ["elbow", "waist", "shoulder"]},
        ),
    ],
)
def test_each_flag_is_its_option(flags, options, kinegen, monkeypatch):
    calls = []
    monkeypatch.setattr(api, "generate", lambda *given, **named: calls.append((*given, named)))
    kinegen("generate", ARM, "-o", "there", "--native", "--feature", "derivatives", *flags)
    ((model, directory, named),) = calls
    assert model.fingerprint == kg.Model.from_urdf(ARM, **options).fingerprint
    assert (directory, named["native"], named["features"]) == ("there", True, ["derivatives"])


def test_info_needs_no_compiler(kinegen, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    lines = [
        " ".join(line.split()) for line in kinegen("info", HOPPER, "--floating-base").split("\n")
    ]
    assert lines[0] == "hopper: 4 links, 9.5 kg, 9 positions, 8 velocities"
    assert "shin (0.5 kg), prismatic joint leg" in lines
    assert "8 7 leg prismatic 0 0.2 4 600" in lines
    assert "= 1 * panda_finger_joint1 +0" in kinegen("info", PANDA)
    assert "held at 0.25" in kinegen("info", ARM, "--lock", "elbow=0.25")


def test_info_gives_each_warning_once(kinegen):
    output = kinegen("info", ROOT / "tests/data/urdf_cases/inertia_triangle_slightly_off.urdf")
    assert output.count("no real body") == 1


def test_a_python_model_keeps_its_options_and_imports_its_neighbours(kinegen, tmp_path):
    (tmp_path / "hopper_location.py").write_text(f"PATH = {str(HOPPER)!r}")
    (tmp_path / "robot.py").write_text(
        "import kinegen, hopper_location\n"
        "model = kinegen.Model.from_urdf(hopper_location.PATH, floating_base=True, lock=['hip'])\n"
        "assert __name__ != '__main__'"
    )
    assert "7 velocities" in kinegen("info", tmp_path / "robot.py")
    assert "6 velocities" in kinegen("info", tmp_path / "robot.py", "--lock", "leg")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\nx / 0", "robot.py:2: ZeroDivisionError"),
        ("model = (", "SyntaxError"),
        ("model = 3", "must set a variable `model`"),
        ("raise SystemExit", "robot.py:1: SystemExit"),
    ],
)
def test_a_faulty_python_model(code, message, kinegen, tmp_path):
    (tmp_path / "robot.py").write_text(code)
    assert message in kinegen("info", tmp_path / "robot.py", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "absent.py"], "absent.py"),
        (["info", ARM, "--lock", "elbow=0,5"], "not a number"),
        (["info", ARM, "--armature", "elbow"], "elbow=0.01"),
        (["info", ARM, "--xacro-arg", "mass"], "NAME=VALUE"),
        (["generate", ARM, "--name", "7"], "cannot name a package"),
        (["generate", ARM, "-o", ARM], "cannot be written"),
        (["verify", ARM, "--package", "absent"], "missing"),
    ],
)
def test_an_error_is_one_line(arguments, message, kinegen):
    (line,) = kinegen(*arguments, status=1).splitlines()
    assert line.startswith("kinegen: error: ") and message in line


def test_errors_go_to_stderr_with_a_status():
    command = [sys.executable, "-m", "kinegen", "info", "absent.urdf"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert (
        result.stderr == "kinegen: error: absent.urdf: cannot be read: No such file or directory\n"
    )
