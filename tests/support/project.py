"""The project's own files, and a fresh Python to run them in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
ARM = ROOT / "examples/robots/arm.urdf"
HOPPER = ROOT / "examples/robots/hopper.urdf"
DATA = ROOT / "tests/data"
SOURCE_FOLDERS = "benchmarks codegen docs examples generated runtime templates tests"
SOURCE_FILES = ".gitignore CHANGELOG.md MANIFEST.in Makefile README.md pyproject.toml setup.py"


def copy_sources(folder):
    """Copy what a distribution is built from, without the products of earlier builds."""
    products = shutil.ignore_patterns("__pycache__", "*.so", "*.egg-info")
    for name in SOURCE_FOLDERS.split():
        shutil.copytree(ROOT / name, folder / name, ignore=products, dirs_exist_ok=True)
    for name in SOURCE_FILES.split():
        shutil.copy(ROOT / name, folder)


def run_python(*arguments, cwd=None, **environment):
    """What a fresh Python prints. It must succeed, and write nothing to stderr."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=variables, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
