import csv
import json

import numpy as np
import pytest

import kinegen as kg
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
