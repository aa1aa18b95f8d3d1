"""Pictures of robots and runs. Only this module uses matplotlib, and only when it is called."""

from __future__ import annotations

import dataclasses
import importlib
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.drawing.sketch import Sketch, Style
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.package.coordinates import Array

if TYPE_CHECKING:
    from kinegen_runtime import Robot, Run

File: TypeAlias = str | os.PathLike[str]

#: Names are the user's: a "$" in one is not mathematics.
_VERBATIM = {"parse_math": False, "usetex": False}
_LONGEST_LEGEND = 12


def draw(robot: Robot, q: ArrayLike, path: File | None, ax: Any, settings: dict[str, Any]) -> Any:
    q = robot._rows("q", q)
    if q.ndim != 1:
        raise ValueError(f"draw takes one q, not a batch of shape {q.shape}")
    sketch = Sketch(robot, q[None], _style(settings))
    if ax is None:
        ax = _axes(_figure(path, (6.4, 4.8)))
    elif getattr(ax, "name", None) != "3d":
        raise TypeError('ax must be matplotlib axes made with projection="3d"')
    _Stage(ax, sketch)
    return _saved(ax.figure, path)


def animate(
    robot: Robot, run: Run, path: File, fps: float, speed: float, settings: dict[str, Any]
) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"{path}: an animation is saved as .gif")
    if not (0 < fps <= 50 and 0 < speed < math.inf):
        raise ValueError(f"fps must be in (0, 50] and speed positive, not {fps} and {speed}")
    if run.q.ndim != 2:
        raise ValueError("animate takes one rollout: pick it from the batch with run[i]")
    period = round(100 / fps) / 100  # A GIF counts hundredths of a second.
    count = min(len(run.t), math.ceil(run.t[-1] / (period * speed) * (1 - 1e-9)) + 1)
    shown = np.interp(np.linspace(0, run.t[-1], count), run.t, np.arange(len(run.t)))
    steps = shown.round().astype(int)
    sketch = Sketch(robot, robot._rows("q", run.q[steps]), _style(settings))
    figure = _figure(path, (5.6, 4.2))
    stage = _Stage(_axes(figure), sketch)
    clock = figure.text(0.02, 0.95, "", family="monospace")

    # The axes stand still, and take far longer to draw than the robot: draw them once.
    canvas = _imported("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    moving = [*stage.lines, *stage.texts, clock]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()
    background, images, frames = canvas.copy_from_bbox(figure.bbox), _imported("PIL.Image"), []
    for state, step in enumerate(steps):
        stage.show(state)
        clock.set_text(f"t = {run.t[step]:.3f} s")
        canvas.restore_region(background)
        for artist in moving:
            figure.draw_artist(artist)
        image = images.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(image.quantize(method=images.Quantize.FASTOCTREE))
    seconds = min(max(period, run.t[-1] / speed / max(count - 1, 1)), 600)
    options = {"duration": round(100 * seconds) * 10, "loop": 0, "optimize": False}
    frames[0].save(path, save_all=True, append_images=frames[1:], **options)


def plot(t: Array, series: dict[str, tuple[list[str], Array]], path: File | None) -> Any:
    """A panel for each series, whose values are (rollouts, times, columns)."""
    figure = _figure(path, (7.5, 0.6 + 1.9 * len(series)), layout="constrained")
    panels = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
    for ax, (name, (labels, values)) in zip(panels, series.items(), strict=True):
        handles = []
        for i in range(len(labels)):
            look = {"color": f"C{i % 10}", "ls": ("-", "--", ":")[i // 10 % 3], "lw": 1.2}
            handles += ax.plot(t, values[..., i].T, **look)[:1]
        ax.set_title(name, loc="left", fontsize="medium", **_VERBATIM)
        ax.grid(alpha=0.3)
        if handles and any(labels) and len(labels) <= 2 * _LONGEST_LEGEND:
            # A legend would leave out a name that starts with "_", so they are set afterwards.
            place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
            columns = math.ceil(len(labels) / _LONGEST_LEGEND)
            legend = ax.legend(
                handles, ["-"] * len(handles), fontsize=7, labelspacing=0.2, ncols=columns, **place
            )
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set(text=label, **_VERBATIM)
    panels[-1].set_xlabel("t, s")
    return _saved(figure, path)


class _Stage:
    """The artists of a sketch, in axes that fit all its states with equal scales."""

    def __init__(self, ax: Any, sketch: Sketch) -> None:
        self.sketch = sketch
        self.lines = [ax.plot(*s.points[0].T, gid=s.name, **s.look)[0] for s in sketch.strokes]
        offset = _imported("matplotlib.transforms").offset_copy
        look = {
            "color": sketch.style.marker_color,
            "fontsize": 9,
            "ha": "center",
            "va": "bottom",
            "transform": offset(ax.transData, ax.figure, y=11, units="points"),
            "bbox": {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85},
            "zorder": 10,
            **_VERBATIM,
        }
        self.texts = [ax.text(*at[0], text, **look) for text, at in sketch.labels]
        low, high = sketch.bounds
        extent = np.maximum(1.1 * (high - low), 0.3 * sketch.size)
        for name, middle, side in zip("xyz", (low + high) / 2, extent, strict=True):
            ax.set(**{f"{name}lim": (middle - side / 2, middle + side / 2), f"{name}label": name})
            ax.locator_params(axis=name, nbins=max(2, round(6 * side / extent.max())))
            getattr(ax, f"{name}axis").set_pane_color((0.97, 0.97, 0.97, 1))
            if side < 0.35 * extent.max():  # There is room for one tick.
                tick = round(middle, -math.floor(math.log10(side)))
                ax.set(**{f"{name}ticks": [tick + 0.0]})
        ax.tick_params(labelsize=7, pad=0, colors="0.35")
        ax.set_box_aspect(extent)
        ax.set_proj_type("ortho")
        ax.view_init(*sketch.style.view)

    def show(self, state: int) -> None:
        for line, stroke in zip(self.lines, self.sketch.strokes, strict=True):
            line.set_data_3d(*stroke.points[state].T)
        for text, label in zip(self.texts, self.sketch.labels, strict=True):
            text.set_position_3d(label.position[state])


def _style(settings: dict[str, Any]) -> Style:
    known = [field.name for field in dataclasses.fields(Style)]
    if unknown := sorted(settings.keys() - known):
        name = unknown[0]
        raise TypeError(
            f'there is no setting "{name}".{suggestion(name, known)} There are {listing(known)}.'
        )
    style = Style(**settings)
    if not _imported("matplotlib.colors").is_color_like(style.marker_color):
        raise ValueError(f"marker_color is not a colour: {style.marker_color!r}")
    return style


def _figure(path: File | None, size: tuple[float, float], **options: Any) -> Any:
    """One for a file stays out of pyplot: it needs no display, and is freed like any object."""
    if path is None:
        return _imported("matplotlib.pyplot").figure(figsize=size, **options)
    return _imported("matplotlib.figure").Figure(figsize=size, **options)


def _axes(figure: Any) -> Any:
    return figure.add_axes((0, 0.03, 1, 0.94), projection="3d")


def _saved(figure: Any, path: File | None) -> Any:
    if path is not None:
        if not Path(path).suffix:  # matplotlib would write to another name.
            raise ValueError(f"{path}: give the picture a suffix, such as .png, .svg or .pdf")
        figure.savefig(path, dpi=120, bbox_inches="tight", pad_inches=0.25)
    return figure


def _imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"drawing needs the extra kinegen[plot]: pip install matplotlib ({error})",
            name=error.name,
        ) from None
