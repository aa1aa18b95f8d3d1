"""Figures and their files. matplotlib is imported only when one is made."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

from kinegen_runtime.output import File, replacing_file

#: Names are the user's: a "$" in one is not mathematics.
VERBATIM = {"parse_math": False, "usetex": False}


def new_figure(path: File | None, size: tuple[float, float], **options: Any) -> Any:
    """A figure for a file bypasses pyplot: it needs no display, and is freed like any object."""
    if path is None:
        return imported("matplotlib.pyplot").figure(figsize=size, **options)
    return imported("matplotlib.figure").Figure(figsize=size, **options)


def saved(figure: Any, path: File | None) -> Any:
    if path is not None:
        if not Path(path).suffix:  # matplotlib would write to another name.
            raise ValueError(f"{path}: give the picture a suffix, such as .png, .svg or .pdf")
        with replacing_file(path) as draft:
            figure.savefig(draft, dpi=120, bbox_inches="tight", pad_inches=0.25)
    return figure


def imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'drawing needs the extra "plot": pip install matplotlib ({error})',
            name=error.name,
        ) from None
