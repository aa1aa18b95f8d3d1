import csv
import json
import os
import pickle
import resource
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import kinegen as kg
from support.pendulum import pendulum
from support.project import ROOT

#: Saved in format 1. Never regenerate it: later versions must keep opening this very file.
FIXTURE = ROOT / "tests/data/dd49be9/run_format_1.npz"
NAMES = ["t", "about", "=1+1", 'a,"b"\nc', "../up", "file", "τ 力", "\udc80"]


@pytest.fixture(params=[(), (2, 3)], ids=["single", "batch"])
def run(arm, request, rng):
    sensors = [kg.SensorMarker("tool", "Position", name) for name in NAMES]
    sensors += [kg.SensorMarker("tool", "RotationMatrix")]
    return arm.simulate(rng.normal(size=(*request.param, 3)), None, 0.005, sensors=sensors)


def test_npz_keeps_everything(run, tmp_path):
    run.save(tmp_path / "run.NPZ")
    back = kg.Run.load(tmp_path / "run.NPZ")
    assert (list(back.sensors), back.labels) == ([*NAMES, "tool.RotationMatrix"], run.labels)
    for name in "t", "q", "qd", "aux", "sensors":
        np.testing.assert_equal(getattr(back, name), getattr(run, name))


def test_csv_has_a_column_per_number_and_every_digit(run, tmp_path):
    run.save(tmp_path / "run.csv")
    with open(tmp_path / "run.csv", encoding="utf-8", newline="") as file:
        headings, *rows = csv.reader(file)
    columns = dict(zip(headings, np.array(rows, dtype=float).T, strict=True))
    assert len(columns) == (run.q.ndim > 2) + 1 + 6 + 3 * len(NAMES) + 9
    assert all(heading[0].isalpha() for heading in headings)
    assert (columns["q[elbow]"] == run.q[..., 2].ravel()).all()
    assert (columns[f"sensor {NAMES[3]}[1]"] == run.sensors[NAMES[3]][..., 1].ravel()).all()
    R = run.sensors["tool.RotationMatrix"]
    assert (columns["sensor tool.RotationMatrix[02]"] == R[..., 0, 2].ravel()).all()
    assert (columns["t"].reshape(-1, 6) == run.t).all()
    if run.q.ndim > 2:
        assert (columns["rollout"] == np.repeat(range(6), 6)).all()


def test_a_run_in_format_1_opens(arm):
    old = kg.Run.load(FIXTURE)
    new = arm.simulate(
        [0.1, 0.2, 0.3], None, 0.01, 2e-3, sensors=kg.SensorMarker("tool", "Position")
    )
    assert old.labels["q"] == ["waist", "shoulder", "elbow"] and old.aux.shape == (6, 0)
    for name in "t", "q", "qd":
        np.testing.assert_allclose(getattr(old, name), getattr(new, name), 0, 1e-12)
    np.testing.assert_allclose(old.sensors["tool.Position"], new.sensors["tool.Position"], 0, 1e-12)


def test_other_files_are_refused(tmp_path):
    np.save(tmp_path / "array.npy", [1])
    np.savez(tmp_path / "other.npz", q=[1])
    np.savez(tmp_path / "pickled.npz", about=np.array([{}]))
    (tmp_path / "empty.npz").touch()
    (tmp_path / "cut.npz").write_bytes(FIXTURE.read_bytes()[:-100])
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} is not a run"):
            kg.Run.load(path)
    np.savez(tmp_path / "new.npz", about=json.dumps({"format": 2}))
    with pytest.raises(ValueError, match="newer kinegen"):
        kg.Run.load(tmp_path / "new.npz")
    with pytest.raises(ValueError, match=r"\.npz or \.csv"):
        kg.Run.load(FIXTURE).save(tmp_path / "run.txt")
    with pytest.raises(TypeError, match="not a batch"):
        kg.Run.load(FIXTURE)[0]


@pytest.mark.parametrize("name", ["run.npz", "run.csv", "plot.svg", "robot.png", "run.gif"])
def test_a_write_that_fails_leaves_the_earlier_file(arm, name, tmp_path):
    run, path = arm.simulate([0.1, 0.2, 0.3], None, 0.05), tmp_path / name
    write = {
        "plot.svg": run.plot,
        "robot.png": lambda path: arm.draw(None, path),
        "run.gif": lambda path: arm.animate(run, path),
    }.get(name, run.save)
    write(path)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))  # A full disk.
    try:
        with pytest.raises(OSError, match=f"too large: '{path}'"):
            write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_saving_keeps_links_permissions_and_pipes(tmp_path):
    run, link, real = kg.Run.load(FIXTURE), tmp_path / "link.csv", tmp_path / "real"
    real.touch(0o600)
    link.symlink_to(real)
    run.save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        run.save(pipe)
        assert reader.read() == real.read_bytes() != b""
    with pytest.raises(FileNotFoundError, match=r"nowhere/run\.npz"):
        run.save(tmp_path / "nowhere/run.npz")


def test_a_run_records_its_model_and_parameters(tmp_path):
    robot = kg.build(model := pendulum())
    robot.set_parameters({"length": [[0.5], [2.0]], "mass": 3})
    robot.simulate(np.zeros((3, 1)), None, 0.002).save(tmp_path / "run.npz")
    run = pickle.loads(pickle.dumps(kg.Run.load(tmp_path / "run.npz")))
    assert (run.model.name, run.model.fingerprint) == ("pendulum", model.fingerprint)
    assert run[:, 2].model.parameters["length"].tolist() == [0.5, 2]
    run[1, 0].save(tmp_path / "one.npz")
    assert kg.Run.load(tmp_path / "one.npz").model.parameters == {
        "mass": 3,
        "centre": 1,
        "length": 2,
    }
    assert kg.Run.load(FIXTURE).model is None


def test_an_animation_has_the_runs_geometry_and_times(arm, tmp_path):
    robot, long = kg.build(pendulum()), kg.build(pendulum())
    long.set_parameters({"length": 3})
    run = long.simulate([0.3], None, 0.08, time=100)
    robot.animate(run, ours := tmp_path / "ours.gif")
    long.animate(replace(run, model=None), expected := tmp_path / "expected.gif")
    assert ours.read_bytes() == expected.read_bytes() and Image.open(ours).n_frames == 3
    with pytest.raises(ValueError, match='made with the model "pendulum", not "arm"'):
        arm.animate(run, ours)
