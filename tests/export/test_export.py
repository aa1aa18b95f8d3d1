"""The export command, its output folder, and the examples in its documentation."""

import sys

import pytest

import kinegen as kg
from kinegen.cli import main
from support import exports as ex
from support.exports import need, run, write
from support.project import ARM, ROOT


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def export(folder, *options):
    return main(["export", str(ARM), "-o", str(folder), *options])


def test_the_command_exports_chosen_functions_and_reports_float32(tmp_path, capsys):
    options = "--lang c --name tiny --float32 --function gravity --function jacobian"
    assert export(tmp_path, *options.split()) == 0
    header = (tmp_path / "include/tiny.h").read_text()
    assert "tiny_gravity(" in header
    assert "tiny_jacobian(" in header
    assert not any(b"mass_matrix" in text for text in files(tmp_path).values())
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[-2:]]
    errors = ex.manifest(tmp_path)["float32_errors"]
    assert [(row[0], float(row[2]), float(row[3])) for row in rows] == [
        (error["function"], error["absolute"], error["relative"]) for error in errors
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--function gravty", 'Did you mean "gravity"'),
        ("--name 3d", "cannot name a package"),
        ("--name namespace", "already means something"),
    ],
)
def test_the_command_refuses(tmp_path, capsys, options, message):
    assert export(tmp_path / "out", "--lang", "c", *options.split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(ValueError, match="unknown language 'go'"):
        kg.export(ARM, tmp_path, lang="go")
    with pytest.raises(ValueError, match="functions is empty"):
        kg.export(ARM, tmp_path, functions=[])


def test_an_export_replaces_only_its_own_files_and_is_deterministic(tmp_path):
    kg.export(ARM, tmp_path / "a", lang="rust", functions=["mass_matrix"])
    write(tmp_path / "a/src/mine.c", "kept")
    for folder in "a", "b":
        kg.export(ARM, tmp_path / folder, lang="cpp", functions=["gravity"], float32=True)
    assert files(tmp_path / "a") == files(tmp_path / "b") | {"src/mine.c": b"kept"}
    with pytest.raises(kg.BuildError, match="files that kinegen did not write"):
        kg.export(ARM, tmp_path)


def test_the_documented_python():
    ex.assert_documented_result(run(sys.executable, "-c", ex.documented("python"), cwd=ROOT))


@pytest.mark.parametrize(
    ("lang", "command"), [("c", ["gcc", *ex.C_FLAGS]), ("cpp", ["g++", *ex.CPP_FLAGS])]
)
def test_the_documented_c_and_cpp(tmp_path, lang, command):
    need("gcc", command[0])
    kg.export(ARM, tmp_path, lang=lang, functions=["gravity"])
    run("gcc", "-c", *tmp_path.glob("src/*.c"), cwd=tmp_path)
    source = write(tmp_path / f"main.{lang}", ex.documented(lang))
    run(*command, "-Iinclude", source, *tmp_path.glob("*.o"), "-lm", cwd=tmp_path)
    ex.assert_documented_result(run(tmp_path / "a.out"))


def test_the_documented_rust(tmp_path):
    kg.export(ARM, tmp_path, lang="rust", functions=["gravity"])
    write(tmp_path / "examples/gravity.rs", ex.documented("rust"))
    ex.assert_documented_result(ex.cargo(tmp_path, "run", "--example", "gravity"))
