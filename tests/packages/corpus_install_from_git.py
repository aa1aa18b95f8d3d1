"""The main job after `pip install git+...`, which compiles the runtime once more."""

import subprocess

from test_install import check_install

from support.project import copy_sources


def test_install_from_git(tmp_path):
    source = tmp_path / "repository"
    copy_sources(source)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Sources"]:
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    check_install(f"git+{source.as_uri()}", tmp_path)
