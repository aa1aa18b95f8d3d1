import re
import shutil
import subprocess
from typing import Annotated

import pytest

import kinegen as kg
from kinegen.derive.kernels import programs
from kinegen.derive.tree import signatures as kernel
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, zeros
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package import catalog
from support import exports as ex
from support import linkages, rigs
from support.exports import C_FLAGS, SANITIZERS, need, run, write
from support.project import ARM, ROOT

ROBOTS = {"odd": (ex.awkward, "Tip 1"), "hopper": (ex.hopper, "leg")}
PROGRAMS = ROOT / "tests/data/contracts"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the double exports odd/ and hopper/."""
    folder = tmp_path_factory.mktemp("c")
    for name, (model, _) in ROBOTS.items():
        kg.export(model(), folder / name, name=name)
    return folder


@pytest.fixture(scope="module", params=["gcc", "clang"])
def link(request, folder):
    """Runs a program with both robots and their self-tests, all under the sanitizers."""
    compiler = [request.param, *C_FLAGS, *SANITIZERS]
    need(request.param)
    probe = [*compiler, write(folder / "probe.c", "int main(void) { return 0; }\n")]
    if subprocess.run([*probe, "-o", folder / "probe"], check=False).returncode:
        ex.absent(f"{request.param} has no sanitizer runtimes")
    objects = []
    for name in ROBOTS:
        build = folder / f"{name}_{request.param}"
        build.mkdir()
        run(*compiler, "-DKINEGEN_NO_MAIN", "-c", *(folder / name).glob("*/*.c"), cwd=build)
        objects += build.glob("*.o")

    def link(source):
        includes = [f"-I{folder / name / 'include'}" for name in ROBOTS]
        run(*compiler, *includes, source, *objects, "-lm", "-o", folder / "program")
        return run(folder / "program")

    return link


@pytest.mark.parametrize("name", ROBOTS)
def test_every_function_gives_what_python_does(folder, link, name):
    model, target = ROBOTS[name]
    calls = ex.calls(folder / name, kg.build(model()), target)
    ex.assert_printed(link(write(folder / "main.c", ex.c_program(name, calls, target))), calls)


def test_self_tests_refusals_and_aliasing(link):
    assert link(PROGRAMS / "contract.c") == "done\n"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_optimised_code_has_no_warning_heap_or_mutable_global(folder, compiler, tmp_path):
    need(compiler, "nm")
    sources = (folder / "odd").glob("src/*.c")
    run(compiler, *C_FLAGS, "-O2", "-march=native", "-c", *sources, cwd=tmp_path)
    symbols = re.findall(r" (\w) (\S+)$", run("nm", *tmp_path.glob("*.o")), re.MULTILINE)
    assert {kind for kind, _ in symbols} <= set("TtrU")
    defined = {symbol for kind, symbol in symbols if kind == "T"}
    assert "odd_gravity" in defined
    assert all(symbol.startswith("odd_") for symbol in defined)
    needed = {symbol for kind, symbol in symbols if kind == "U"} - defined
    allowed = r"mem(cpy|set|move)|strcmp|sin|cos|sincos|tanh|sqrt|atan2|__stack_chk_\w+|_GLOBAL\w+"
    assert [symbol for symbol in needed if not re.fullmatch(allowed, symbol)] == []
    run(compiler, folder / "odd/tests/self_test.c", *tmp_path.glob("*.o"), "-lm", cwd=tmp_path)
    assert "cases passed" in run(tmp_path / "a.out")


def self_test(folder, *flags):
    need("gcc")
    run("gcc", *C_FLAGS, *flags, *folder.glob("*/*.c"), "-lm", "-o", folder / "self_test")
    return subprocess.run([folder / "self_test"], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("float32", "factor"), [(False, "1.000000001"), (True, "1.0001f")])
def test_the_self_test_notices_a_small_error(tmp_path, float32, factor):
    kg.export(ARM, tmp_path, functions=["gravity", "mass_matrix"], float32=float32)
    assert self_test(tmp_path).stdout == "arm: all 4 cases passed\n"
    source = tmp_path / "src/mass_matrix.c"
    write(source, source.read_text().replace("out[0] = ", f"out[0] = {factor} * "))
    result = self_test(tmp_path)
    assert (result.returncode, set(result.stdout.splitlines())) == (1, {"FAILED: arm_mass_matrix"})


@pytest.mark.parametrize("float32", [False, True])
def test_a_closed_chain_is_tested_where_it_is_assembled(tmp_path, float32):
    functions = ["forward_dynamics", "constraint_forces", "step_rk4"]
    kg.export(rigs.four_bar(), tmp_path, functions=functions, float32=float32)
    assert (tmp_path / "tests/self_test.c").read_text().count("== KINEGEN_OK") == 6
    assert self_test(tmp_path, "-Wdouble-promotion").returncode == 0
    for error in ex.manifest(tmp_path)["float32_errors"]:
        assert (error["states"], error["refused"]) == (200, 0)
        assert (error["relative"] or 0) < 1e-4


@pytest.mark.parametrize("rig", [linkages.geared_hoist, lambda: linkages.parallelogram(1.5708)])
def test_single_precision_drops_no_equation_and_keeps_no_rounded_one(tmp_path, rig):
    functions = ["forward_dynamics", "constraint_forces"]
    kg.export(rig(), tmp_path, functions=functions, float32=True, verify=True)
    for error in ex.manifest(tmp_path)["float32_errors"]:
        assert error["refused"] == 0 and (error["relative"] or 0) < 1e-3


def test_a_robot_that_cannot_move_exports(tmp_path):
    model = kg.Model("statue")
    model.add_link("only")
    assert self_test(kg.export(model, tmp_path)).returncode == 0


def test_a_singular_mass_matrix_names_its_joint(tmp_path):
    model = ex.hopper()
    model.add_link("toe")
    model.add_joint(ex.HOSTILE, "revolute", "leg", "toe")
    kg.export(model, tmp_path / "c", functions=["forward_dynamics"])
    assert self_test(tmp_path / "c").returncode == 0
    main = """#include <stdio.h>
        #include "c/include/hopper.h"
        int main(void) {
            double q[9], zero[8] = {0}, out[8];
            hopper_neutral(q);
            const int status = hopper_forward_dynamics(NULL, q, zero, zero, NULL, 0, out);
            printf("%d %s", status, hopper_status_message(status));
        }
"""
    sources = write(tmp_path / "main.c", main), *tmp_path.glob("c/src/*.c")
    run("gcc", *C_FLAGS, *sources, "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out") == f"1007 the mass matrix is singular at joint '{ex.HOSTILE}'"


@pytest.mark.parametrize(("float32", "spin"), [(False, 1e50), (True, 1e6)])
def test_a_quaternion_that_overflows_is_refused(tmp_path, float32, spin):
    """Only the quaternion's length overflows, so every number of the result is finite."""
    model = kg.Model("ball", floating_base=True)
    model.add_link("body", mass=1, inertia=(1, 1, 1))
    kg.export(model, tmp_path, functions=["step_rk4"], float32=float32)
    main = f"""#include "include/ball.h"
        int main(void) {{
            {"float" if float32 else "double"} q[7], qd[6] = {{1}}, zero[6] = {{0}}, a[7], b[6];
            ball_neutral(q);
            if (ball_step_rk4(0, q, qd, zero, 1, 0, 0, a, b, 0) != KINEGEN_OK) return 1;
            qd[0] = {spin};
            return ball_step_rk4(0, q, qd, zero, 1, 0, 0, a, b, 0) == KINEGEN_OVERFLOW ? 0 : 2;
        }}
"""
    need("gcc")
    run("gcc", write(tmp_path / "main.c", main), *tmp_path.glob("src/*.c"), "-lm", cwd=tmp_path)
    run(tmp_path / "a.out")


def test_a_negative_mass_or_moment_is_refused(tmp_path):
    model = kg.Model("cart", variable_inertia=["wheel"])
    model.add_link("frame", mass=kg.Parameter("load", 2), inertia=(1, kg.Parameter("pitch", 1), 1))
    model.add_link("wheel", mass=1, inertia=(0.1, 0.2, 0.1))
    model.add_joint("rail", "prismatic", kg.GROUND, "frame", xyz=(kg.Parameter("x", 1), 0, 0))
    model.add_joint("axle", "continuous", "frame", "wheel")
    kg.export(model, tmp_path, functions=["gravity"])
    main = """#include <stdio.h>
        #include <string.h>
        #include "include/cart.h"
        int main(void) {
            for (int i = 0; i < CART_PARAMETER_COUNT; ++i) {
                double q[2] = {0}, out[2], parameters[CART_PARAMETER_COUNT];
                cart_context context = cart_default_context();
                context.parameters = memcpy(parameters, context.parameters, sizeof parameters);
                parameters[i] = 0;
                if (cart_gravity(&context, q, NULL, 0, out)) return 1;
                parameters[i] = -0.01;
                puts(cart_status_message(cart_gravity(&context, q, NULL, 0, out)));
            }
        }
"""
    need("gcc")
    run(
        "gcc",
        *C_FLAGS,
        write(tmp_path / "main.c", main),
        *tmp_path.glob("src/*.c"),
        "-lm",
        cwd=tmp_path,
    )
    messages = zip(Tree(model).parameters, run(tmp_path / "a.out").splitlines(), strict=True)
    refused = {name: message for name, message in messages if message != "no error"}
    moments = {f"wheel.inertia.{axes}" for axes in ("xx", "yy", "zz")}
    assert refused.keys() == {"load", "pitch", "wheel.mass", *moments}
    assert all(message.endswith("is negative") for message in refused.values())


def drift(
    tree,
    qd: kernel.Rates,
    unused: Annotated[Array, In(0)],
    dt: Annotated[Array, In()],
    moved: kernel.RatesOut,
    nothing: Annotated[Array, Out(0, "nv")],
    time: kernel.NumberOut,
):
    """A kernel with a number, empty arrays, and more working memory than the stack holds."""
    memory = zeros("memory", 9000)
    memory[8999] = dt[0]
    moved.write(qd[k] * memory[8999] for k in range(tree.nv))
    time[0] = 2 * dt[0]


@pytest.mark.parametrize("float32", [False, True])
def test_a_new_kernel_reaches_every_language(monkeypatch, tmp_path, float32):
    need("g++")
    monkeypatch.setattr(programs, "drift", Routine(drift), raising=False)
    added = catalog.Family("kernels.programs.drift", catalog.Scope.NO_BRANCH)
    monkeypatch.setitem(catalog.FAMILIES, added.name, added)
    for lang in "cpp", "rust":
        kg.export(ARM, tmp_path / lang, lang=lang, functions="drift", float32=float32)
    assert self_test(tmp_path / "cpp", "-Wdouble-promotion").returncode == 0
    assert "2 passed" in ex.cargo(tmp_path / "rust", "test", "--test", "self_test")
    main = """#include "cpp/include/arm.hpp"
        int main() {
            const auto [moved, nothing, time] = arm::Robot().drift({2, 4, 6}, {}, 0.5);
            if (moved != arm::Vector<3>{1, 2, 3} || nothing.size() || time != 1) return 1;
            arm::Real qd[3] = {}, out[3], t;
            return arm_drift(nullptr, qd, nullptr, 1, out, nullptr, &t) != KINEGEN_BAD_CONTEXT;
        }
"""
    run("gcc", "-c", *tmp_path.glob("cpp/src/*.c"), cwd=tmp_path)
    run(
        "g++",
        *ex.CPP_FLAGS,
        write(tmp_path / "main.cpp", main),
        *tmp_path.glob("*.o"),
        cwd=tmp_path,
    )
    run(tmp_path / "a.out")


def test_cmake_by_subdirectory_and_by_package(tmp_path):
    need("cmake", "make", "g++")
    kg.export(ARM, tmp_path / "app/arm", functions=["gravity"])
    kg.export(ex.hopper(), tmp_path / "hopper", lang="cpp", functions=["gravity"])
    for arguments in "-S hopper -B built", "--build built", "--install built --prefix installed":
        run("cmake", *arguments.split(), cwd=tmp_path)
    assert "100% tests passed" in run("ctest", cwd=tmp_path / "built")
    shutil.rmtree(tmp_path / "hopper")
    shutil.rmtree(tmp_path / "built")
    (tmp_path / "installed").rename(tmp_path / "moved")

    project = """cmake_minimum_required(VERSION 3.15)
        project(app CXX)
        set(CMAKE_CXX_STANDARD 11)
        add_subdirectory(arm)
        find_package(hopper 2 QUIET)
        if(hopper_FOUND)
            message(FATAL_ERROR "another major version was accepted")
        endif()
        find_package(hopper 1.0 REQUIRED)
        add_executable(app main.cpp)
        target_link_libraries(app arm::arm hopper::hopper)
"""
    main = """#include <cstdio>
        #include <arm.h>
        #include <hopper.hpp>
        int main() {
            double q[3] = {};
            const hopper::Robot robot;
            if (arm_gravity(nullptr, q, nullptr, 0, q)) return 1;
            std::printf("%.17g %.17g", q[1], robot.gravity(robot.neutral())[5]);
        }
"""
    write(tmp_path / "app/CMakeLists.txt", project)
    write(tmp_path / "app/main.cpp", main)
    run("cmake", "-S", "app", "-B", "b", f"-DCMAKE_PREFIX_PATH={tmp_path / 'moved'}", cwd=tmp_path)
    run("cmake", "--build", "b", cwd=tmp_path)
    expected = kg.build(ARM).gravity([0, 0, 0])[1], 4.7 * 9.80665
    assert list(map(float, run(tmp_path / "b/app").split())) == pytest.approx(expected, rel=1e-13)


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    return kg.export(ex.hopper(), tmp_path_factory.mktemp("float32"), float32=True)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_float32_is_as_close_to_python_as_it_reports(single, compiler, tmp_path):
    need(compiler)
    flags = [*C_FLAGS, "-Wdouble-promotion", "-Wfloat-conversion"]
    run(compiler, *flags, "-c", *single.glob("src/*.c"), cwd=tmp_path)
    calls = ex.calls(single, kg.build(ex.hopper()), "leg")
    main = write(tmp_path / "main.c", ex.c_program("hopper", calls, "leg", "float"))
    run(compiler, f"-I{single}/include", main, *tmp_path.glob("*.o"), "-lm", cwd=tmp_path)
    errors = ex.manifest(single)["float32_errors"]
    for line, call in zip(run(tmp_path / "a.out").splitlines(), calls, strict=True):
        reported = max(e["relative"] or 0 for e in errors if e["function"] == call.name)
        assert 1e-8 < reported < 1e-4 or not call.expected.any(), call.name
        ex.assert_printed(line, [call], tolerance=4 * reported)


def speck(inertia):
    model = kg.Model("speck")
    model.add_link("base")
    model.add_link("rotor", mass=1e-6, inertia=(inertia,) * 3)
    model.add_link("disc", mass=1e-6, inertia=(inertia,) * 3)
    model.add_joint("spin", "continuous", "base", "rotor")
    model.add_joint("tilt", "continuous", "rotor", "disc", rpy=(0, 0, 1))
    return model


def test_float32_computes_tiny_inertias_or_says_that_it_cannot(tmp_path):
    options = {"functions": ["forward_dynamics"], "float32": True}
    (error,) = ex.manifest(kg.export(speck(1e-12), tmp_path, **options))["float32_errors"]
    assert error["relative"] < 1e-5
    assert error["refused"] == 0
    with pytest.raises(kg.BuildError, match="forward_dynamics cannot be computed in float32"):
        kg.export(speck(1e-42), tmp_path, **options)


def measure_on_cortex_m4(folder, name):
    """Flash and stack by function. The script fails on a wrong result or on double arithmetic."""
    need("arm-none-eabi-gcc", "qemu-system-arm")
    table = run(ROOT / "examples/cortex_m4/measure.sh", folder, name).splitlines()[1:]
    return {row[0]: (int(row[1]), int(row[2])) for row in map(str.split, table)}


def test_float32_runs_on_a_cortex_m4(single):
    functions = [function["name"] for function in ex.manifest(single)["functions"]]
    assert list(measure_on_cortex_m4(single, "hopper")) == [*functions, "all"]


def test_the_documented_flash_and_stack_are_current(tmp_path):
    page = (ROOT / "docs/export.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) \| ([\d,]+) \|", page, re.MULTILINE)
    assert len(rows) >= 3
    kg.export(ARM, tmp_path, float32=True, functions=[row[0] for row in rows])
    measured = measure_on_cortex_m4(tmp_path, "arm")
    for function, *sizes in rows:  # Versions of the compiler and of newlib differ a little.
        documented = [int(size.replace(",", "")) for size in sizes]
        assert measured[function] == pytest.approx(documented, rel=0.2), function
