"""What a package says of a user's own function."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

Shape: TypeAlias = tuple[int, ...]

#: The arguments whose sizes are the model's.
MODEL_SIZED = "q", "qd", "qdd", "forces", "controls", "aux", "active", "wrenches", "time"


@dataclass(frozen=True)
class FunctionArgument:
    name: str
    #: (), (n,) or (m, n). A kernel takes the entries by rows, in one dimension.
    shape: tuple[int, ...]
    #: Its name in the kernel and in generated code, where the user's could be a keyword.
    identifier: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class FunctionRecord:
    """Its kernels have its index among the manifest's `functions` as their variant."""

    name: str
    arguments: tuple[FunctionArgument, ...]
    results: tuple[tuple[int, ...], ...]
    #: A hash of what it computes.
    digest: str
    #: Whether it returns a tuple, even of one result.
    returns_tuple: bool = False

    @property
    def result_size(self) -> int:
        """The number of entries in all its results."""
        return sum(map(math.prod, self.results))
