"""Stores what a release gives. Run it with that release's Python: see README.md."""

import importlib
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import kinegen as kg
import scenario
import surface

#: Stands for the package's folder in a robot's pickle.
LOCATION = b"<package>"


def write_json(path, entries):
    """A line for each entry."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(checkout, fixtures, temporary):
    arm_file = checkout / "examples/robots/arm.urdf"
    arm = kg.build(arm_file, features=["identification"])
    write_json(
        fixtures / "surface.json",
        surface.python_surface(arm, arm_file)
        | surface.command_surface()
        | surface.export_surface(temporary, arm_file)
        | surface.cython_surface(checkout / "generated/arm"),
    )

    package = kg.generate(scenario.model(), temporary)
    products = shutil.ignore_patterns("_kernels_*", "build.json")
    shutil.copytree(package, fixtures / scenario.NAME, ignore=products, dirs_exist_ok=True)
    sys.path.insert(0, str(temporary))
    robot = importlib.import_module(scenario.NAME).load()
    numbers = {topic: results() for topic, results in scenario.results(robot).items()}

    (fixtures / "pickles").mkdir(exist_ok=True)
    for name, value in scenario.values(robot, arm).items():
        (fixtures / f"pickles/{name}.pickle").write_bytes(pickle.dumps(value))
        numbers[name] = scenario.uses(robot)[name](value)
    for settings in scenario.changed, scenario.by_row:
        # Protocol 0 stores no lengths, so one path can be put in place of another.
        stored = pickle.dumps(settings(robot), protocol=0).replace(bytes(package), LOCATION)
        (fixtures / f"pickles/robot_{settings.__name__}.pickle").write_bytes(stored)
    write_json(fixtures / "numbers.json", scenario.plain(numbers))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*map(Path, sys.argv[1:]), Path(folder))
