import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import kinegen as kg

ROOT = Path(__file__).parents[1]
ARM = ROOT / "examples/robots/arm.urdf"
HOPPER = ROOT / "examples/robots/hopper.urdf"


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A temporary folder that all workers of this run see."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def cache(shared_folder):
    """A fresh cache that the workers share. KINEGEN_TEST_CACHE keeps one between runs."""
    os.environ["KINEGEN_CACHE"] = os.environ.get("KINEGEN_TEST_CACHE", str(shared_folder / "cache"))


@pytest.fixture(scope="session")
def wheel(shared_folder):
    """The path of kinegen's wheel, built once a run by way of its source distribution."""
    source, dist = shared_folder / "wheel_source", shared_folder / "dist"
    with FileLock(shared_folder / "wheel.lock"):
        if not list(dist.glob("*.whl")):
            copy_sources(source)
            command = [sys.executable, "-m", "build", "--no-isolation", "-o", dist, source]
            subprocess.run(command, cwd=shared_folder, check=True)
    (path,) = dist.glob("*.whl")
    return path


def copy_sources(folder):
    """Copy what a distribution is built from, without the products of earlier builds."""
    products = shutil.ignore_patterns("__pycache__", "*.so", "*.egg-info")
    for name in "codegen", "runtime", "templates":
        shutil.copytree(ROOT / name, folder / name, ignore=products, dirs_exist_ok=True)
    for name in "MANIFEST.in", "README.md", "pyproject.toml", "setup.py":
        shutil.copy(ROOT / name, folder)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def arm():
    return kg.build(ARM)


@pytest.fixture
def hopper():
    return kg.build(kg.Model.from_urdf(HOPPER, floating_base=True))


@pytest.fixture
def unoptimised(monkeypatch):
    """Halves the time of a build, for tests that are not about the machine code."""
    monkeypatch.setenv("KINEGEN_CFLAGS", "-O0")


def run_python(*arguments, cwd=None, **environment):
    """What a fresh Python prints. It must succeed, and write nothing to stderr."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=variables, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
