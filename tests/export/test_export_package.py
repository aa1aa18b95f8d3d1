"""A generated Python package as a wheel, and from Cython."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kinegen as kg
from support import exports as ex
from support.exports import run, write
from support.project import ARM

BUILD = sys.executable, "-m", "build", "--no-isolation"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """Holds the packages hopper/ and arm/."""
    folder = tmp_path_factory.mktemp("generated")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KINEGEN_CFLAGS", "-O0")
        kg.generate(ex.hopper(), folder, functions="gravity")
        kg.generate(ARM, folder, functions="gravity")
    return folder


@pytest.fixture(scope="module")
def site(generated, wheel, tmp_path_factory):
    """The site-packages of an environment with only NumPy, kinegen and hopper's wheel."""
    folder = tmp_path_factory.mktemp("clean")
    shutil.copytree(generated / "hopper", folder / "source")
    write(folder / "source/_kernels_stale.so", "not listed in build.json")
    run(*BUILD, "-o", folder / "dist", folder / "source")  # By way of the source distribution.
    shutil.rmtree(folder / "source")
    venv.create(folder / "env", symlinks=True)
    pip = sys.executable, "-m", "pip", "--python", folder / "env/bin/python"
    run(
        *pip,
        "install",
        "--no-index",
        "--no-deps",
        "--no-compile",
        "--ignore-installed",
        wheel,
        *folder.glob("dist/*.whl"),
    )
    (site,) = folder.glob("env/lib/*/site-packages")
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (site / path.name).symlink_to(path)
    return site


def test_the_wheel_is_tagged_and_holds_one_extension(site):
    (built,) = site.parents[3].glob("dist/*.whl")
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    assert built.name.endswith(f"-{python}-{python}-{platform}.whl")
    names = zipfile.ZipFile(built).namelist()
    assert len([name for name in names if name.endswith(".so")]) == 1
    assert {"hopper/kernels.pxd", "hopper/include/hopper.h"} <= set(names)
    metadata = next(site.glob("hopper-*/METADATA")).read_text().splitlines()
    assert [line for line in metadata if "Requires-Dist" in line] == ["Requires-Dist: numpy>=2"]


def test_the_wheel_runs_without_a_compiler_or_sympy(site):
    script = """if True:
        import importlib.util, shutil, hopper
        from kinegen_runtime import Load
        assert not importlib.util.find_spec("sympy") and not shutil.which("cc")
        robot = hopper.load()
        print(robot.gravity(robot.neutral(), [Load("leg", force=(1, 2, 3))]).tolist())
    """
    printed = run(site.parents[2] / "bin/python", "-I", "-c", script, env={"PATH": ""})
    robot = kg.build(ex.hopper())
    expected = robot.gravity(robot.neutral(), [kg.Load("leg", force=(1, 2, 3))])
    np.testing.assert_allclose(json.loads(printed), expected, rtol=0, atol=1e-13)


def test_a_damaged_package_makes_no_wheel(generated, tmp_path):
    package = shutil.copytree(generated / "arm", tmp_path / "arm")
    next(package.glob("_kernels_*")).write_bytes(b"cut short")
    result = subprocess.run([*BUILD, "--wheel", package], capture_output=True, text=True)
    assert result.returncode
    assert "has changed since it was built" in result.stdout + result.stderr


def test_cython_calls_two_robots_without_the_gil(generated, site, tmp_path):
    """hopper comes from its installed wheel, and arm from its generated folder."""
    (tmp_path / "hopper").symlink_to(site / "hopper")
    (tmp_path / "arm").symlink_to(generated / "arm")
    source = """
from arm cimport kernels as arm
from hopper cimport kernels as hopper
from hopper.constants cimport GENERALIZED_COUNT, LINK_LEG, LOAD_WORLD, ZERO_QUATERNION

def efforts(list configuration):
    cdef double q[8]
    cdef double out[GENERALIZED_COUNT + 3]
    cdef hopper.kinegen_load load
    cdef hopper.kinegen_context context
    cdef int status
    q = configuration
    load = hopper.kinegen_load(LINK_LEG, [0, 0, 0], [1, 2, 3], LOAD_WORLD, [0, 0, 0])
    with nogil:
        context = hopper.default_context()
        context.gravity[2] = -1.62
        status = hopper.gravity(&context, q, &load, 1, out)
        status = status or arm.gravity(NULL, q, NULL, 0, &out[GENERALIZED_COUNT])
    return hopper.status_message(status).decode() if status == ZERO_QUATERNION else list(out)
"""
    write(tmp_path / "user.pyx", source)
    ex.cythonize(tmp_path / "user.pyx")
    robot = kg.build(ex.hopper())
    q = robot.random_configuration(1)
    script = f"""if True:
        import json, hopper, user
        hopper.load()
        print(json.dumps([user.efforts({q.tolist()}), user.efforts([0] * 8)]))
    """
    efforts, refusal = json.loads(run(sys.executable, "-c", script, cwd=tmp_path))
    robot.set_gravity((0, 0, -1.62))
    expected = [*robot.gravity(q, [kg.Force("leg", (1, 2, 3))]), *kg.build(ARM).gravity(q[:3])]
    np.testing.assert_allclose(efforts, expected, rtol=0, atol=1e-13)
    assert "quaternion is zero" in refusal


def test_the_documented_cython_gives_what_python_does(generated, tmp_path):
    (tmp_path / "arm").symlink_to(generated / "arm")
    ex.cythonize(write(tmp_path / "example.pyx", ex.documented("cython")))
    ex.assert_documented_result(run(sys.executable, "-c", "import example", cwd=tmp_path))
