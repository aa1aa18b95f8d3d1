"""The main job, with kinegen installed outside the checkout."""

import os
import re
import site
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

from support.builds import quick_compiler
from support.project import ARM, ROOT, copy_sources


def test_the_source_distribution_holds_all_that_the_tests_read(wheel, tmp_path):
    copy_sources(tmp_path)
    needed = {path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()}
    with tarfile.open(next(wheel.parent.glob("*.tar.gz"))) as archive:
        held = {Path(*Path(name).parts[1:]) for name in archive.getnames()}
    assert needed <= held


def test_generate_verify_and_import(wheel, tmp_path):
    check_install(str(wheel), tmp_path)


def check_install(requirement, tmp_path):
    venv = tmp_path / "venv"
    variables = os.environ | {"PYTHONPATH": "", "CC": quick_compiler(tmp_path)}

    def run(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=variables, text=True, capture_output=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    # The dependencies are borrowed from this environment, without its editable kinegen.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python, kinegen = venv / "bin/python", venv / "bin/kinegen"
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(python, "-m", "pip", "install", *offline, requirement)

    run(kinegen, "generate", ARM, "-o", ".")
    assert "passed all" in run(kinegen, "verify", ARM, "--package", "arm")
    code = (
        "import arm, kinegen, kinegen_runtime as r; arm.load(); print(kinegen.__file__, r.__file__)"
    )
    assert run(python, "-c", code).count(str(packages)) == 2
    for typing_file in "kinegen/py.typed", "kinegen_runtime/native/core.pyi":
        assert (packages / typing_file).exists()


def test_nothing_makes_pip_ask_for_our_name():
    """That name on PyPI is not ours."""
    patterns = "*.md", "docs/*.md", "codegen/**/*.py", "runtime/**/*.py*", "templates/**/*.jinja"
    texts = (path for pattern in patterns for path in ROOT.glob(pattern) if path.suffix != ".pyc")
    asking = re.compile(r"""pip install (-\S+ )*["']?kinegen|\bkinegen(\[[\w,{}]+\]|[<>=~]=)""")
    assert not [str(path) for path in texts if asking.search(path.read_text("utf-8"))]
