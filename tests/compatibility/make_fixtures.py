"""Stores what a release gives. Run it with that release's Python: see README.md."""

import importlib
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import contact_scenario
import kinegen as kg
import tethered_scenario

SCENARIOS = {"dd49be9": tethered_scenario, "c2c16ca": contact_scenario}
#: Stands for the package's folder in a robot's pickle.
LOCATION = b"<package>"


def plain(value):
    """Any result as the data of JSON."""
    if isinstance(value, kg.Run):
        last = {name: getattr(value, name)[..., -1, :] for name in ("q", "qd", "aux")}
        sensors = {name: values[..., -1, :] for name, values in value.sensors.items()}
        return plain({"t": value.t, **last, "sensors": sensors})
    if isinstance(value, kg.MarkerState):
        return plain(vars(value))
    if isinstance(value, dict):
        return {name: plain(entry) for name, entry in value.items()}
    if isinstance(value, tuple):
        return {str(index): plain(entry) for index, entry in enumerate(value)}
    return np.asarray(value).tolist()


def write_json(path, entries):
    """A line for each entry."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(fixtures, temporary):
    scenario = SCENARIOS[fixtures.name]
    package = kg.generate(scenario.model(), temporary)
    products = shutil.ignore_patterns("_kernels_*", "build.json")
    shutil.copytree(package, fixtures / scenario.NAME, ignore=products, dirs_exist_ok=True)
    sys.path.insert(0, str(temporary))
    robot = importlib.import_module(scenario.NAME).load()
    numbers = {topic: results() for topic, results in scenario.results(robot).items()}

    (fixtures / "pickles").mkdir(exist_ok=True)
    values = scenario.values(robot)
    values["run"].save(fixtures / "run.npz")
    for name, value in values.items():
        numbers[name] = scenario.uses(robot)[name](value)
        (fixtures / f"pickles/{name}.pickle").write_bytes(pickle.dumps(value))
    for settings in scenario.changed, scenario.by_row:
        # Protocol 0 stores no lengths, so one path can be put in place of another.
        stored = pickle.dumps(settings(robot), protocol=0).replace(bytes(package), LOCATION)
        (fixtures / f"pickles/robot_{settings.__name__}.pickle").write_bytes(stored)
    write_json(fixtures / "numbers.json", plain(numbers))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
