import os
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

import kinegen as kg
from support.project import ARM, HOPPER, copy_sources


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
