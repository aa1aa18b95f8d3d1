"""Whole CUDA exports: run on the host, and compiled by nvcc, NVRTC, CMake and Warp."""

import os
import re
import subprocess
import sys

import pytest
import sympy as sp

import kinegen as kg
from support import cuda, driven_rigs, flexible_rigs, legged, rigs, shelf
from support import exports as ex
from support.exports import need, run, write
from support.mujoco_models import mjcf_text
from support.project import ARM, ROOT

WARP_EXAMPLE = ROOT / "examples/cuda/warp_rollouts.py"


def every_primitive(robot, q, x):
    """Each function of the C library that generated code can call."""
    unary = sp.tan, sp.asin, sp.acos, sp.atan, sp.sinh, sp.cosh, sp.tanh, sp.exp, sp.floor, sp.Abs
    y = robot.forward_kinematics(q, "tool").translation[0] / 2
    return [*(f(y) for f in unary), sp.log(2 + y), (2 + y) ** x, sp.atan2(x, y), sp.sqrt(2 + y)]


def arm_with_a_function():
    model = kg.Model.from_urdf(ARM, variable_inertia=["forearm"])
    model.add(kg.Function(every_primitive, x=()))
    return model


def scene(name):
    return lambda: kg.Model.from_mjcf(mjcf_text(name))


STEPS = ["step_semi_implicit_euler", "forward_dynamics"]
DISTANCES = ["collides", "distance", "distances", "motion_collides"]
#: A model, and the options of its export.
EXPORTS = {
    "function": (arm_with_a_function, {"features": ["derivatives", "identification"]}),
    "items": (ex.awkward, {"float32": True}),
    "loop": (rigs.four_bar, {"functions": [*STEPS, "project_state", "solve_ik"]}),
    "contacts": (legged.one_leg, {"functions": ["contact_dynamics", "impact"]}),
    "time": (driven_rigs.restless, {"functions": STEPS[:1]}),
    "cables": (flexible_rigs.planar_items, {"functions": ["forward_dynamics", "element_matrices"]}),
    "pile": (scene("pile"), {"functions": ["advance"], "float32": True}),
    "distances": (shelf.panda_at_shelf, {"functions": DISTANCES, "float32": True}),
    "planning": (
        shelf.panda_at_shelf,
        {"functions": [*DISTANCES, "solve_ik"], "features": "planning"},
    ),
    "sensors": (scene("sensors"), {"functions": ["sensed_step_implicitfast"]}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_it_is_right_on_the_host_and_compiles_for_a_gpu(name, tmp_path):
    need("g++", "clang++")
    model, options = EXPORTS[name]
    kg.export(model(), tmp_path, lang="cuda", name="robot", verify=True, **options)
    source = write(tmp_path / "main.cpp", '#include "include/robot.cuh"\n')
    for compiler in "g++", "clang++":
        run(compiler, *ex.CPP_FLAGS, "-fsyntax-only", source)
    run(cuda.nvcc(), *cuda.FLAGS, *cuda.link_flags(), "tests/self_test.cu", cwd=tmp_path)
    assert "cases passed on the host" in run(tmp_path / "a.out")
    functions = {function["name"] for function in ex.manifest(tmp_path)["functions"]}
    compiled = cuda.resources(cuda.with_nvrtc(cuda.kernels(tmp_path), tmp_path))
    assert compiled.keys() == functions - {"solve_ik"}


def test_a_program_for_the_c_export_gives_what_python_does(tmp_path):
    need("g++")
    kg.export(ex.awkward(), tmp_path, lang="cuda", name="odd")
    calls = ex.calls(tmp_path, kg.build(ex.awkward()), "Tip 1")
    source = write(tmp_path / "main.cpp", ex.c_program("odd", calls, "Tip 1", suffix="cuh"))
    run("g++", "-std=c++20", *ex.SANITIZERS, "-Iinclude", source, cwd=tmp_path)
    ex.assert_printed(run(tmp_path / "a.out"), calls)


def test_the_pointers_of_a_default_context_are_not_followed(tmp_path):
    """To a device, those of a context that the host made lead nowhere."""
    need("g++")
    kg.export(arm_with_a_function(), tmp_path, lang="cuda", functions="total_mass")
    program = """#include <cstdio>
        #include "include/arm.cuh"
        int main() {
            arm_context context = arm_default_context();
            double own[ARM_PARAMETER_COUNT], masses[2];
            context.parameters = context.default_parameters = own;
            for (double &value : own) value = NAN;
            if (arm_total_mass(&context, masses)) return 1;
            context = arm_default_context();
            for (int i = 0; i < ARM_PARAMETER_COUNT; ++i) own[i] = context.parameters[i];
            context.parameters = own;
            if (arm_set_payload(own, ARM_LINK_FOREARM, 2, nullptr, nullptr)) return 1;
            if (arm_total_mass(&context, masses + 1)) return 1;
            std::printf("%.17g %.17g", masses[0], masses[1]);
        }"""
    run("g++", *ex.CPP_FLAGS, write(tmp_path / "main.cpp", program), cwd=tmp_path)
    mass = sum(link.mass for link in arm_with_a_function().links)
    assert list(map(float, run(tmp_path / "a.out").split())) == pytest.approx([mass, mass + 2])


def test_arguments_past_a_threads_stack_are_refused(tmp_path):
    model = kg.Model.from_urdf(ARM)
    model.add(kg.Function(lambda robot, x: x[0], name="first", x=66_000))
    with pytest.raises(ValueError, match=r'"first" cannot be exported for CUDA: .* 512'):
        kg.export(model, tmp_path, lang="cuda", functions="function")


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    return kg.export(ARM, folder, lang="cuda", functions=["gravity", "solve_ik"], float32=True)


@pytest.mark.parametrize("has_nvcc", [True, False])
def test_cmake_builds_the_self_test_and_installs_the_header(arm, has_nvcc, tmp_path):
    need("cmake", "g++")
    build, prefix, user = tmp_path / "build", tmp_path / "prefix", tmp_path / "user"
    variables = os.environ | {"CUDAARCHS": "90"}
    if has_nvcc:
        variables |= {"CUDACXX": cuda.nvcc(), "CUDAFLAGS": " ".join(cuda.link_flags())}
    absent = [] if has_nvcc else ["-DCMAKE_CUDA_COMPILER=NOTFOUND"]
    run("cmake", "-S", arm, "-B", build, *absent, env=variables)
    run("cmake", "--build", build)
    host, device = run(build / "arm_self_test").splitlines()
    assert host == "arm: all 4 cases passed on the host"
    assert re.match("arm: (not run on a device: |all 4 cases passed on the device, )", device)
    assert ("without a CUDA compiler" in device) != has_nvcc
    run("cmake", "--install", build, "--prefix", prefix)
    language, source = ("CUDA", "main.cu") if has_nvcc else ("CXX", "main.cpp")
    project = f"""cmake_minimum_required(VERSION 3.18)
        project(user LANGUAGES {language})
        find_package(arm 1.0 REQUIRED)
        add_executable(user {source})
        target_link_libraries(user PRIVATE arm::arm)"""
    write(user / "CMakeLists.txt", project)
    write(user / source, '#include "arm.cuh"\nint main() { return arm_link_id("base"); }')
    run("cmake", "-S", user, "-B", user / "build", f"-DCMAKE_PREFIX_PATH={prefix}", env=variables)
    run("cmake", "--build", user / "build")
    run(user / "build/user")


#: Stands for CUDA's runtime: a launch runs on the host, and then reports RESULT or LAUNCH_ERROR.
MOCK_RUNTIME = """
enum cudaError_t { cudaSuccess, cudaErrorNoDevice, cudaErrorInsufficientDriver,
                   cudaErrorStubLibrary, cudaErrorLaunchFailure };
enum { cudaMemcpyDeviceToHost };
struct cudaDeviceProp { const char *name = "a mock"; };
static int memory;
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *, int) { return cudaSuccess; }
inline cudaError_t cudaMalloc(int **to, size_t) { *to = &memory; return cudaSuccess; }
inline cudaError_t cudaLaunchKernel(void (*kernel)(int *), int, int, void **arguments)
{ kernel(*(int **)arguments[0]); return LAUNCH_ERROR; }
inline cudaError_t cudaMemcpy(int *to, int *from, size_t, int) { *to = RESULT; return cudaSuccess; }
inline void cudaFree(int *) {}
inline const char *cudaGetErrorString(cudaError_t) { return "launch failure"; }
"""


@pytest.mark.parametrize(
    ("result", "error", "status", "last_line"),
    [
        ("*from", "cudaSuccess", 0, "arm: all 4 cases passed on the device, a mock"),
        ("0", "cudaSuccess", 1, "FAILED on the device: arm_solve_ik (wrong result)"),
        ("1", "cudaErrorLaunchFailure", 1, "FAILED on the device: arm_solve_ik (launch failure)"),
    ],
)
def test_the_self_test_reports_what_a_mock_device_did(
    arm, result, error, status, last_line, tmp_path
):
    need("g++")
    write(tmp_path / "cuda_runtime.h", MOCK_RUNTIME)
    macros = "__CUDACC__", "__host__=", "__device__=", "__global__=", "__noinline__="
    defined = [f"-D{x}" for x in (*macros, f"RESULT={result}", f"LAUNCH_ERROR={error}")]
    run("g++", *defined, "-I.", "-xc++", arm / "tests/self_test.cu", cwd=tmp_path)
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (status, last_line)


def test_the_warp_example_runs_and_compiles_for_a_gpu(tmp_path):
    program = f"""import runpy, warp
example = runpy.run_path({str(WARP_EXAMPLE)!r})
warp.compile_aot_module(example["roll_out"].module, arch=90, module_dir="aot", use_ptx=False)"""
    variables = os.environ | {"WARP_CACHE_PATH": str(tmp_path / "cache")}
    assert "4096 rollouts" in run(sys.executable, "-c", program, cwd=tmp_path, env=variables)
    (cubin,) = tmp_path.glob("aot/*.cubin")
    assert b"roll_out" in cubin.read_bytes()


def test_warps_compiler_for_the_cpu_knows_every_primitive(tmp_path):
    kg.export(arm_with_a_function(), tmp_path, lang="cuda", functions="every_primitive")
    program = """import pathlib, warp as wp
header = pathlib.Path("include/arm.cuh").read_text()
wp.set_module_options({"extra_build_options": wp.ModuleBuildOptions(extra_cpu_preamble=header)})
@wp.func_native("double q[3] = {}, out[14]; return arm_every_primitive(nullptr, q, 1, out) + 1;")
def call() -> int: ...
@wp.kernel
def check(out: wp.array[int]):
    out[0] = call()
out = wp.zeros(1, int, device="cpu")
wp.launch(check, 1, [out], device="cpu")
assert out.numpy()[0] == 1"""
    variables = os.environ | {"WARP_CACHE_PATH": str(tmp_path / "cache")}
    run(sys.executable, write(tmp_path / "main.py", program), cwd=tmp_path, env=variables)
