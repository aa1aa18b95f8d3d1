"""Pictures, animations and plots. matplotlib is imported only when one is made."""

from __future__ import annotations

import dataclasses
import importlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from kinegen_runtime.drawing.sketch import Sketch, Style
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given
from kinegen_runtime.output import File, replacing_file
from kinegen_runtime.package.coordinates import Array

#: Names are the user's: a "$" in one is not mathematics.
_VERBATIM = {"parse_math": False, "usetex": False}
_LONGEST_LEGEND = 12


def draw(
    robot: Mechanics, q: Given = None, path: File | None = None, *, ax: Any = None, **settings: Any
) -> Any:
    """Draw links, connectors, constraints and markers at q, and return matplotlib's figure.

    It is saved if there is a `path`, and `ax` gives 3-D axes to draw in. The settings are
    show_links, show_connectors, show_constraints, show_terrain, show_markers, marker_size,
    marker_color, simplified (a cross, not a cube), show_basis, basis_size, show_numbers,
    show_names and view.
    """
    q = calls.positions(robot, "q", robot.neutral() if q is None else q)
    if q.ndim != 1:
        raise ValueError(f"draw takes one q, not a batch of shape {q.shape}")
    sketch = Sketch(robot, q[None], _style(settings))
    if ax is None:
        ax = _axes(_new_figure(path, (6.4, 4.8)))
    elif getattr(ax, "name", None) != "3d":
        raise TypeError('ax must be matplotlib axes made with projection="3d"')
    _Artists(ax, sketch)
    return _saved(ax.figure, path)


def animate(
    robot: Mechanics,
    t: Array,
    q: Array,
    path: File,
    fps: float,
    speed: float,
    settings: dict[str, Any],
) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"{path}: an animation is saved as .gif")
    if not (0 < fps <= 50 and 0 < speed < math.inf):
        raise ValueError(f"fps must be in (0, 50] and speed positive, not {fps} and {speed}")
    if q.ndim != 2:
        raise ValueError("animate takes one rollout: pick it from the batch with run[i]")
    if (is_finite := np.isfinite(q).all(axis=1)).any():  # A rollout that diverged ends there.
        t, q = t[is_finite], q[is_finite]
    period = round(100 / fps) / 100  # A GIF counts hundredths of a second.
    duration = t[-1] - t[0]
    count = min(len(t), math.ceil(duration / (period * speed) * (1 - 1e-9)) + 1)
    shown = np.interp(np.linspace(t[0], t[-1], count), t, np.arange(len(t)))
    steps = shown.round().astype(int)
    sketch = Sketch(robot, calls.positions(robot, "q", q[steps]), _style(settings))
    figure = _new_figure(path, (5.6, 4.2))
    artists = _Artists(_axes(figure), sketch)
    clock = figure.text(0.02, 0.95, "", family="monospace")

    # The axes stand still, and take far longer to draw than the robot: draw them once.
    canvas = _imported("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    moving = [*artists.lines, *artists.texts, clock]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()
    background, images, frames = canvas.copy_from_bbox(figure.bbox), _imported("PIL.Image"), []
    for state, step in enumerate(steps):
        artists.show(state)
        clock.set_text(f"t = {t[step]:.3f} s")
        canvas.restore_region(background)
        for artist in moving:
            figure.draw_artist(artist)
        image = images.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(image.quantize(method=images.Quantize.FASTOCTREE))
    seconds = min(max(period, duration / speed / max(count - 1, 1)), 600)
    options = {"duration": round(100 * seconds) * 10, "loop": 0, "optimize": False}
    with replacing_file(path) as draft:
        frames[0].save(draft, save_all=True, append_images=frames[1:], **options)


def plot(t: Array, series: dict[str, tuple[list[str], Array]], path: File | None) -> Any:
    """A panel for each series, whose values are (rollouts, times, columns)."""
    figure = _new_figure(path, (7.5, 0.6 + 1.9 * len(series)), layout="constrained")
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


class _Artists:
    """The artists of a sketch, in axes that fit all its states with equal scales."""

    def __init__(self, ax: Any, sketch: Sketch) -> None:
        self.sketch = sketch
        self.lines = [
            ax.plot(*points[0].T, gid=f"{kind} {name}", **look)[0]
            for kind, name, points, look in sketch.strokes
        ]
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
            if side < 0.35 * extent.max():  # Only one tick fits.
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


def _axes(figure: Any) -> Any:
    return figure.add_axes((0, 0.03, 1, 0.94), projection="3d")


def _new_figure(path: File | None, size: tuple[float, float], **options: Any) -> Any:
    """A figure for a file bypasses pyplot: it needs no display, and is freed like any object."""
    if path is None:
        return _imported("matplotlib.pyplot").figure(figsize=size, **options)
    return _imported("matplotlib.figure").Figure(figsize=size, **options)


def _saved(figure: Any, path: File | None) -> Any:
    if path is not None:
        if not Path(path).suffix:  # matplotlib would write to another name.
            raise ValueError(f"{path}: give the picture a suffix, such as .png, .svg or .pdf")
        with replacing_file(path) as draft:
            figure.savefig(draft, dpi=120, bbox_inches="tight", pad_inches=0.25)
    return figure


def _imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'drawing needs the extra "plot": pip install matplotlib ({error})',
            name=error.name,
        ) from None
