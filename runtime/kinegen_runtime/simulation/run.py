"""The record of a simulation, and its files."""

from __future__ import annotations

import csv
import json
import warnings
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.drawing import figures
from kinegen_runtime.errors import ModelWarning, listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.output import File, replacing_file
from kinegen_runtime.package.coordinates import Array

#: The version of saved NPZ files. An addition that an older reader may ignore keeps it.
_FORMAT = 1
_STATES = ("q", "qd", "aux")
R = TypeVar("R", bound=Description)


@dataclass(frozen=True, eq=False)
class Provenance:
    """A model's name and fingerprint, and the settings that its geometry depends on."""

    name: str
    fingerprint: str
    #: As in `Robot.parameters`: a number, or an array with a value for each rollout.
    parameters: Mapping[str, Any]
    #: The rotation of a fixed base, by rows, and its position.
    base_rotation: list[float]
    base_translation: list[float]

    @staticmethod
    def of(robot: Description) -> Provenance:
        manifest, settings = calls.manifest(robot), calls.settings(robot)
        values, layout = settings.values.tolist(), settings.layout
        base = values[layout.base_rotation.span], values[layout.base_translation.span]
        parameters = robot.parameters if manifest.parameters else {}
        return Provenance(manifest.name, manifest.fingerprint, parameters, *base)

    def indexed(self, lead: tuple[int, ...], select: Callable[[Array], Array]) -> Provenance:
        """With `select` applied to the parameters that differ by rollout, broadcast to `lead`."""
        own = self.parameters.items()
        values = {name: select(np.broadcast_to(x, lead)) if np.ndim(x) else x for name, x in own}
        return replace(self, parameters=values)

    def applied_to(self, robot: R, fingerprint: str) -> R:
        """A fork with these settings. `fingerprint` is that of the model which the user gave."""
        known = robot.parameters
        if fingerprint != self.fingerprint:
            if robot.name != self.name:
                raise ValueError(
                    f'the run was made with the model "{self.name}", not "{robot.name}". '
                    "Give the model that made it"
                )
            unknown = [name for name in self.parameters if name not in known]
            without = f", without the run's parameters {listing(unknown)}" if unknown else ""
            warnings.warn(
                f'the run was made with another version of "{self.name}", or with other options. '
                f"It is drawn with the geometry of this one{without}",
                ModelWarning,
                stacklevel=2,
            )
        robot = calls.with_setting(robot, "base_rotation", self.base_rotation)
        robot = calls.with_setting(robot, "base_translation", self.base_translation)
        robot.set_parameters({name: x for name, x in self.parameters.items() if name in known})
        return robot


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """States over time: `q[k]` is the state at `t[k]`. A batch has its dimensions before time."""

    t: Array
    q: Array
    qd: Array
    aux: Array
    #: Each sensor's values by its name, in the order given.
    sensors: Mapping[str, Array]
    #: A name for each entry of "q", "qd" and "aux".
    labels: Mapping[str, list[str]]
    #: The `name`, `fingerprint` and `parameters` of what made it. None in a run of kinegen 0.1.
    model: Provenance | None = None

    @property
    def diverged(self) -> NDArray[np.bool_]:
        """Whether each rollout failed, with `on_divergence="mark"`. It has NaN from there on."""
        return np.asarray(np.isnan(self.qd[..., -1, :]).any(axis=-1))

    def save(self, path: File) -> None:
        """Write a `.npz`, which `Run.load` reads back, or a `.csv` with a column per number."""
        write = {".npz": self._write_npz, ".csv": self._write_csv}.get(Path(path).suffix.lower())
        if write is None:
            raise ValueError(f"{path}: a run is saved as .npz or .csv")
        with replacing_file(path) as draft:
            write(draft)

    @classmethod
    def load(cls, path: File) -> Run:
        """Read a `.npz` that `save` wrote."""
        with open(path, "rb") as stream:
            try:
                file = np.lib.npyio.NpzFile(stream)
                about = json.loads(str(file["about"]))
                if about["format"] <= _FORMAT:
                    t, q, qd, aux = (file[name] for name in ("t", *_STATES))
                    sensors = {name: file[f"sensor_{i}"] for i, name in enumerate(about["sensors"])}
                    model = Provenance(**about["model"]) if about.get("model") else None
                    model = model and model.indexed(q.shape[:-2], np.array)
                    return cls(t, q, qd, aux, sensors, about["labels"], model)
            except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
                raise ValueError(f"{path} is not a run saved as .npz, or is damaged") from None
        raise ValueError(f"{path} was saved by a newer kinegen")

    def plot(self, path: File | None = None) -> Any:
        """Plot the states and sensors over time, and return matplotlib's figure."""
        if not (series := self._series()):
            raise ValueError("the run has no coordinates or sensors to plot")
        return figures.plot(self.t, series, path)

    def __getitem__(self, rollouts: Any) -> Run:
        """Some rollouts of a batch. The index applies to the leading dimensions alone."""
        if not (lead := self.q.shape[:-2]):
            raise TypeError("this run is not a batch; run.q[k] is the state at run.t[k]")
        rows = np.unravel_index(np.arange(np.prod(lead)).reshape(lead)[rollouts], lead)
        sensors = {name: values[rows] for name, values in self.sensors.items()}
        model = self.model and self.model.indexed(lead, lambda values: values[rows])
        q, qd, aux = self.q[rows], self.qd[rows], self.aux[rows]
        return replace(self, q=q, qd=qd, aux=aux, sensors=sensors, model=model)

    def __repr__(self) -> str:
        batch = f"{self.q.shape[:-2]} x " if self.q.ndim > 2 else ""
        return f"<Run: {batch}{len(self.t) - 1} steps to t = {self.t[-1]:g} s>"

    def _series(self) -> dict[str, tuple[list[str], Array]]:
        """Each group of columns: their labels, and their values as (rollouts, times, columns)."""
        shape = int(np.prod(self.q.shape[:-2])), len(self.t)
        series = {name: (self.labels[name], getattr(self, name)) for name in _STATES}
        for name, values in self.sensors.items():
            entries = np.ndindex(values.shape[self.q.ndim - 1 :])
            series[f"sensor {name}"] = ["".join(map(str, entry)) for entry in entries], values
        return {
            name: (labels, values.reshape(*shape, len(labels)))
            for name, (labels, values) in series.items()
            if labels
        }

    def _write_npz(self, path: Path) -> None:
        about = {"format": _FORMAT, "sensors": list(self.sensors), "labels": self.labels}
        about["model"] = self.model and vars(self.model)
        arrays: dict[str, Any] = {name: getattr(self, name) for name in ("t", *_STATES)}
        arrays |= {f"sensor_{i}": values for i, values in enumerate(self.sensors.values())}
        with open(path, "wb") as file:
            np.savez(file, about=json.dumps(about, default=np.ndarray.tolist), **arrays)

    def _write_csv(self, path: Path) -> None:
        series, is_batch = self._series(), self.q.ndim > 2
        # Each heading starts with a word of ours, so a spreadsheet takes no name for a formula.
        headings = [f"{name}[{label}]" for name, (labels, _) in series.items() for label in labels]
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["rollout", "t", *headings] if is_batch else ["t", *headings])
            for rollout in range(int(np.prod(self.q.shape[:-2]))):
                table = np.column_stack(
                    [self.t, *(values[rollout] for _, values in series.values())]
                )
                writer.writerows([rollout, *row] if is_batch else row for row in table.tolist())
