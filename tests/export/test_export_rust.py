import os
import re
import shutil

import pytest

import kinegen as kg
from support import exports as ex
from support.exports import cargo, need, numbers, run, write
from support.project import ROOT

WORKSPACE = """
[package]
name = "app"
version = "0.1.0"
edition = "2021"

[dependencies]
odd = { path = "odd" }
hopper = { path = "hopper", default-features = false }

[workspace]
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A program that depends on a crate in double, and on a no_std one with a massless leg."""
    folder = tmp_path_factory.mktemp("rust")
    kg.export(ex.awkward(), folder / "odd", lang="rust", name="odd")
    model = kg.Model("hopper", floating_base=True)
    model.add_link("body", mass=4, inertia=(0.05, 0.06, 0.04))
    model.add_link("leg")
    model.add_joint("hip", "revolute", "body", "leg")
    functions = ["gravity", "forward_dynamics"]
    kg.export(model, folder / "hopper", lang="rust", functions=functions, float32=True)
    write(folder / "Cargo.toml", WORKSPACE)
    (folder / "src/bin").mkdir(parents=True)
    shutil.copy(ROOT / "tests/data/contracts/contract.rs", folder / "src/bin")
    return folder


def test_the_crates_pass_their_own_tests(app):
    output = cargo(app, "test", "-p", "odd", "-p", "hopper", "--test", "self_test")
    functions = [len(ex.manifest(app / crate)["functions"]) for crate in ("hopper", "odd")]
    assert re.findall(r"ok\. (\d+) passed", output) == [str(2 * count) for count in functions]


def test_the_load_buffer_errors_and_names(app):
    assert cargo(app, "run", "--bin", "contract") == "done\n"


def test_every_method_gives_what_python_does(app):
    calls = ex.calls(app / "odd", kg.build(ex.awkward()), "max")
    torque, force, point = (list(v) for v in (ex.TORQUE, ex.FORCE, ex.POINT))
    text = f"""use odd::*;
fn main() -> Result<(), Box<dyn std::error::Error>> {{
    let mut robot = Robot::new();
    robot.set_gravity({list(ex.GRAVITY)});
    robot.set_base_frame({ex.BASE[:3, :3].tolist()}, {ex.BASE[:3, 3].tolist()});
    robot.set_aux([{ex.AUX}]);
    let target = LinkId::from_name("max").unwrap();
    let mut loads = robot.load_buffer();
    loads.set(Load::new(target, {torque}, [0.0; 3]))?;
    loads.add(Load::new(target, [0.0; 3], {force}))?;
    loads.set(Load::world(target, {torque}, {force}).at({point}))?;
    loads.set(Load::body_fixed(target, {force}, {torque}))?;
    loads.set(Load::mass(target, {point}))?;
    loads.set(Load::coordinate(MARKER_ANGLE, {ex.EFFORT}))?;
"""
    named = {"target": "target", "loads": "loads.as_slice()", "number": str(ex.STEP)}
    named["targets"] = '&[target, LinkId::from_name("class").unwrap(), target]'
    for call in calls:
        given = [
            named.get(kind) or f"&[{numbers(value)}]"
            for _, kind, _, value in call.arguments
            if kind != "output"
        ]
        text += f'println!("{{:?}}", robot.{call.name}({", ".join(given)})?);\n'
    write(app / "src/bin/numbers.rs", text + "Ok(())\n}\n")
    printed = cargo(app, "run", "--bin", "numbers")
    ex.assert_printed(re.sub(r"\w+ \{|\w+:|[][,}]", " ", printed), calls)


@pytest.mark.parametrize(
    ("host", "variable", "ignored"),
    [("x86_64-linux", "TARGET_CC", "HOST_CC"), ("thumbv8m.main-none", "HOST_CC", "TARGET_CC")],
)
def test_the_build_script_picks_its_compiler_as_the_cc_crate_does(
    app, tmp_path, host, variable, ignored
):
    need("rustc")
    run("rustc", "--edition=2021", app / "hopper/build.rs", "-o", tmp_path / "script")
    fixed = {"TARGET": "thumbv8m.main-none", "HOST": host, "OUT_DIR": str(tmp_path)}
    fixed |= {"OPT_LEVEL": "0", "AR": "true", ignored: "false", "PATH": os.environ["PATH"]}
    order = ["CC_thumbv8m.main-none", "CC_thumbv8m_main_none", variable, "CC"]
    for first, expected in enumerate(order):
        compilers = {name: f"echo chose {name}" for name in order[first:]}
        assert f"chose {expected} " in run(tmp_path / "script", env=fixed | compilers)
