"""Plots over time."""

from __future__ import annotations

import math
from typing import Any

from kinegen_runtime.drawing.canvas import VERBATIM, new_figure, saved
from kinegen_runtime.output import File
from kinegen_runtime.package.coordinates import Array

_LONGEST_LEGEND = 12


def plot(t: Array, series: dict[str, tuple[list[str], Array]], path: File | None) -> Any:
    """A panel for each series, whose values are (rollouts, times, columns)."""
    figure = new_figure(path, (7.5, 0.6 + 1.9 * len(series)), layout="constrained")
    panels = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
    for ax, (name, (labels, values)) in zip(panels, series.items(), strict=True):
        handles = []
        for i in range(len(labels)):
            look = {"color": f"C{i % 10}", "ls": ("-", "--", ":")[i // 10 % 3], "lw": 1.2}
            handles += ax.plot(t, values[..., i].T, **look)[:1]
        ax.set_title(name, loc="left", fontsize="medium", **VERBATIM)
        ax.grid(alpha=0.3)
        if handles and any(labels) and len(labels) <= 2 * _LONGEST_LEGEND:
            # A legend would leave out a name that starts with "_", so they are set afterwards.
            place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
            columns = math.ceil(len(labels) / _LONGEST_LEGEND)
            legend = ax.legend(
                handles, ["-"] * len(handles), fontsize=7, labelspacing=0.2, ncols=columns, **place
            )
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set(text=label, **VERBATIM)
    panels[-1].set_xlabel("t, s")
    return saved(figure, path)
