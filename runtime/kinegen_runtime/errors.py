"""The exceptions, and helpers for their messages."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Sequence
from typing import SupportsInt


class KinegenError(Exception):
    """The base of kinegen's own errors. Bad arguments raise `ValueError` or `TypeError`."""


class ModelError(KinegenError):
    """A description of a robot is wrong, or cannot be read."""


class BuildError(KinegenError):
    """A package cannot be compiled or loaded, or lacks a feature."""


class SolverError(KinegenError):
    """A computation has no answer, or did not reach it.

    `residual` is how far off it ended, and `time` how far a simulation got. If a kernel refused,
    `status` is the number that its C function returns.
    """

    status: int | None = None

    def __init__(
        self, message: str, residual: float | None = None, time: float | None = None
    ) -> None:
        super().__init__(message)
        self.residual, self.time = residual, time


class ModelWarning(UserWarning):
    """A description of a robot is doubtful, and is used as given."""


def row_label(index: Sequence[SupportsInt]) -> str:
    """Starts a message about one row of a batch."""
    row = tuple(map(int, index))
    return f"row {row[0] if len(row) == 1 else row}: " if row else ""


def listing(names: Collection[str], most: int = 12) -> str:
    shown = ", ".join(f'"{name}"' for name in list(names)[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def suggestion(name: object, known: Collection[str]) -> str:
    """A sentence, with a space before it, that offers the nearest name. Empty if none is near."""
    folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)
    return f' Did you mean "{folded[nearest[0]]}"?' if nearest else ""
