"""The ids of links and markers."""

from __future__ import annotations


class TargetId(int):
    """An integer that remembers its model, so that another model can refuse it."""

    fingerprint: str

    def __new__(cls, index: int, fingerprint: str) -> TargetId:
        self = super().__new__(cls, index)
        self.fingerprint = fingerprint
        return self

    def __getnewargs__(self) -> tuple[int, str]:  # type: ignore[override]
        return int(self), self.fingerprint
