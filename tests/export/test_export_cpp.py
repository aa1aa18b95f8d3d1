import subprocess

import pytest

import kinegen as kg
from support import exports as ex
from support.exports import CPP_FLAGS, need, numbers, run, write
from support.project import ROOT


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the exports odd/ and hopper/, each with its objects."""
    need("gcc")
    folder = tmp_path_factory.mktemp("cpp")
    kg.export(ex.awkward(), folder / "odd", lang="cpp", name="odd")
    kg.export(ex.hopper(), folder / "hopper", lang="cpp", functions=["gravity"], float32=True)
    for export in folder.iterdir():
        run("gcc", "-c", *export.glob("src/*.c"), cwd=export)
    return folder


def compiled(folder, compiler, source, *flags):
    need(compiler)
    includes = [f"-I{path}" for path in folder.glob("*/include")]
    objects = folder.glob("*/*.o")
    run(compiler, *CPP_FLAGS, *includes, *flags, source, *objects, "-o", folder / "program")
    return folder / "program"


@pytest.mark.parametrize(("compiler", "flag"), [("g++", "-O1"), ("clang++", "-fno-exceptions")])
def test_every_method_gives_what_python_does_without_eigen(folder, compiler, flag):
    calls = ex.calls(folder / "odd", kg.build(ex.awkward()), "max")
    torque, force, point = (f"{{{numbers(v)}}}" for v in (ex.TORQUE, ex.FORCE, ex.POINT))
    text = f"""#include <cstdio>
#include "odd.hpp"
using odd::Load;
void print(double value) {{ std::printf("%.17g ", value); }}
template <class T> void print(const T &values) {{ for (double value : values) print(value); }}
int main() {{
    odd::Robot robot;
    robot.set_gravity({{{numbers(ex.GRAVITY)}}});
    robot.set_base_frame(odd::Matrix<4, 4>{{{{{numbers(ex.BASE)}}}}});
    robot.set_aux({{{ex.AUX}}});
    const odd::LinkId target = *odd::link_id("max");
"""
    loads = f"""{{{{target, {torque}, {force}}}, Load::world(target, {torque}, {force}).at({point}),
        Load::body_fixed(target, {force}, {torque}), Load::mass(target, {point}),
        Load::coordinate(odd::MARKER_ANGLE, {ex.EFFORT})}}"""
    targets = "std::array{target, odd::LinkId{0}, target}"
    named = {"target": "target", "targets": targets, "loads": loads, "number": str(ex.STEP)}
    for call in calls:
        given = [
            named.get(kind) or f"{{{numbers(value)}}}"
            for _, kind, _, value in call.arguments
            if kind != "output"
        ]
        fields = [f"result.{name}" for name, kind, *_ in call.arguments if kind == "output"]
        printing = "".join(f"print({f});" for f in (fields if len(fields) > 1 else ["result"]))
        text += f'{{ auto result = robot.{call.name}({", ".join(given)}); {printing} puts(""); }}\n'
    program = compiled(folder, compiler, write(folder / "main.cpp", text + "}\n"), flag)
    ex.assert_printed(run(program), calls)


def test_eigen_arguments_errors_and_two_robots(folder):
    need(ex.EIGEN)
    source = ROOT / "tests/data/contracts/contract.cpp"
    assert run(compiled(folder, "g++", source, f"-isystem{ex.EIGEN}")) == "done\n"


def test_a_wrong_fixed_size_does_not_compile(folder):
    need("g++")
    source = '#include "odd.hpp"\nauto efforts = odd::Robot().gravity(std::array<double, 4>{});\n'
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{folder}/odd/include", "-xc++", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode
    assert "the vector has the wrong number of entries" in result.stderr
