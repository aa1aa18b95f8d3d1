import os
from pathlib import Path

import numpy as np
import pytest

import kinegen as kg

ROOT = Path(__file__).parents[1]
ARM = ROOT / "examples/robots/arm.urdf"


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """A fresh cache that the workers share. KINEGEN_TEST_CACHE keeps one between runs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["KINEGEN_CACHE"] = os.environ.get("KINEGEN_TEST_CACHE", str(shared / "cache"))


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def arm():
    return kg.build(ARM)
