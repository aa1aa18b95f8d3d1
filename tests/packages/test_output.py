"""An output folder loses nothing but what kinegen recorded writing there."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import kinegen as kg
from kinegen.build.output import replacing, write_files
from support.project import DATA

HEADER = "include/kinegen_abi.h"
EXTENSION = "_kernels_0123456789abcdef.so"


def export(*names):
    """The files of a small stand-in for an export."""
    files = dict.fromkeys([HEADER, *names], "generated")
    return files | {"manifest.json": json.dumps({"fingerprint": "f", "files": sorted(files)})}


def put(folder, files):
    with replacing(folder) as draft:
        write_files(files, draft)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_names_like_ours_are_left_alone(tmp_path):
    put(tmp_path, export("src/old.c"))
    mine = dict.fromkeys(["build.json", "_kernels_notes.txt", EXTENSION, "src/mine.c"], "mine")
    write_files(mine, tmp_path)
    put(tmp_path, export("src/new.c"))
    assert contents(tmp_path) == export("src/new.c") | mine


def test_a_released_package_is_replaced_whole(tmp_path):
    package = shutil.copytree(DATA / "dd49be9/tethered", tmp_path / "package")
    record = {"extension": EXTENSION, "checksums": {EXTENSION: "", "manifest.json": ""}}
    mine = {"_kernels_fedcba9876543210.so": "mine"}
    write_files({"build.json": json.dumps(record), EXTENSION: ""} | mine, package)
    put(package, export())
    assert contents(package) == export() | mine


@pytest.mark.parametrize(
    "manifest",
    ['{"fingerprint": "f", "files": ["data.csv"]}', '["data.csv"]', '{"files": 3}', "not JSON"],
)
def test_another_tools_manifest_counts_for_nothing(tmp_path, manifest):
    theirs = {"manifest.json": manifest, "data.csv": "theirs"}
    write_files(theirs, tmp_path)
    with pytest.raises(kg.BuildError, match="did not write"):
        put(tmp_path, export())
    assert contents(tmp_path) == theirs


def test_nothing_is_removed_outside_the_folder_or_through_a_link(tmp_path):
    folder, outside = tmp_path / "out", tmp_path / "outside"
    listed = export("../outside/a", str(outside / "a"), "linked/a", "link")
    write_files({"out/manifest.json": listed["manifest.json"], "outside/a": "mine"}, tmp_path)
    (folder / "linked").symlink_to(outside)
    (folder / "link").symlink_to(outside / "a")
    put(folder, export())
    assert contents(outside) == {"a": "mine"} and (folder / "link").is_symlink()


@pytest.mark.parametrize(
    "obstruct",
    [
        lambda src: write_files({"new.c": "mine"}, src),
        lambda src: src.write_text("a file, where a folder must go"),
        lambda src: (src / "new.c").mkdir(parents=True),
        lambda src: src.symlink_to("include"),
        lambda src: (src.mkdir(), (src / "new.c").symlink_to("absent")),
    ],
)
def test_an_obstacle_stops_the_run_before_any_change(tmp_path, obstruct):
    put(tmp_path, export("old.c"))
    obstruct(tmp_path / "src")
    before = contents(tmp_path)
    with pytest.raises(kg.BuildError, match=r"src.* in the way"):
        put(tmp_path, export("a.c", "src/new.c"))
    assert contents(tmp_path) == before


def test_a_mount_point(tmp_path, monkeypatch):
    """It holds lost+found, and nothing can be renamed into it."""
    folder, replace = tmp_path / "mounted", os.replace
    (folder / "lost+found").mkdir(parents=True)

    def replace_within(source, destination):
        assert folder in Path(source).parents
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_within)
    put(folder, export())
    assert contents(folder) == export() and list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("renames", [0, 3, 4])
@pytest.mark.parametrize("is_first", [True, False])
def test_the_next_run_clears_what_a_killed_one_left(tmp_path, renames, is_first):
    if not is_first:
        put(tmp_path, export("old.c", "z.c"))
    code = f"""
import itertools, os, pathlib, sys
from kinegen.build.output import replacing, write_files
count = itertools.count()
def die(event, _):
    if event == "os.rename" and next(count) == {renames}:
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
with replacing(pathlib.Path.cwd()) as draft:
    write_files({export("a.c", "y.c")}, draft)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    put(tmp_path, export("b.c"))
    assert contents(tmp_path) == export("b.c")
