import gc
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

import kinegen as kg
from support.builds import QUICK, build_optimised, quick_compiler
from support.project import ARM, HOPPER, copy_sources

#: Workers take these files first, so that neither is left with a long one at the end.
LONGEST = [
    "test_export_c",
    "test_install",
    "test_examples",
    "test_viewer",
    "test_docs",
    "test_verify_items",
    "test_contacts",
    "test_random_trees",
    "test_contact_steps",
    "test_export_features",
    "test_urdf_cases",
    "test_redundancy",
    "test_packages",
    "test_cables",
    "test_mjcf_robots",
    "test_modal_links",
    "test_xacro",
    "test_jax",
    "test_cache",
]


def pytest_configure():
    """A derivation makes many small objects, and each full collection walks every library's too."""
    gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A temporary folder that all workers of this run see."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def cache(shared_folder):
    """A fresh cache that the workers share. KINEGEN_TEST_CACHE keeps one between runs."""
    os.environ["KINEGEN_CACHE"] = os.environ.get("KINEGEN_TEST_CACHE", str(shared_folder / "cache"))


@pytest.fixture(scope="session", autouse=True)
def quick_builds():
    os.environ.setdefault("KINEGEN_CFLAGS", QUICK)


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job starts with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def wheel(shared_folder):
    """The path of kinegen's wheel, built once a run by way of its source distribution."""
    source, dist = shared_folder / "wheel_source", shared_folder / "dist"
    with FileLock(shared_folder / "wheel.lock"):
        if not list(dist.glob("*.whl")):
            copy_sources(source)
            command = [sys.executable, "-m", "build", "--no-isolation", "-o", dist, source]
            variables = os.environ | {"CC": quick_compiler(shared_folder)}
            subprocess.run(command, cwd=shared_folder, env=variables, check=True)
    (path,) = dist.glob("*.whl")
    return path


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def arm():
    return build_optimised(ARM)


@pytest.fixture
def hopper():
    return build_optimised(kg.Model.from_urdf(HOPPER, floating_base=True))


@pytest.fixture
def unoptimised(monkeypatch):
    """The quickest build, for tests that hardly run it."""
    monkeypatch.setenv("KINEGEN_CFLAGS", "-O0")
