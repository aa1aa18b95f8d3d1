"""The oldest Cython that pyproject.toml admits compiles the runtime and a package."""

import os
import subprocess
import sys
import tomllib

from support.builds import quick_compiler
from support.project import ARM, ROOT, copy_sources


def test_the_oldest_cython_is_enough(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = *project["build-system"]["requires"], *project["project"]["dependencies"]
    (floor,) = {need for need in needs if need.startswith("Cython")}
    source, site = tmp_path / "source", tmp_path / "site"
    variables = os.environ | {"PYTHONPATH": str(site), "CC": quick_compiler(tmp_path)}

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    copy_sources(source)
    install = "-m", "pip", "install", "--no-deps", "--target", site
    python(*install, floor.replace(">=", "=="))
    assert python("-c", "import Cython; print(Cython.__version__)").strip() in floor
    python(*install, "--no-build-isolation", source)
    assert "verified" in python("-m", "kinegen", "generate", ARM)
