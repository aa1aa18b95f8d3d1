"""The hash that tells whether a package, a run or a cached kernel was made from a model."""

from __future__ import annotations

import hashlib

#: Raise it in a release that changes the hash of a model that the last release accepted.
VERSION = 2


def fingerprint(records: object) -> str:
    """The version, and a hash of the `repr` of the records, which must show all their content."""
    return f"{VERSION}-{hashlib.sha256(ascii(records).encode()).hexdigest()}"


def is_current(stored: str) -> bool:
    """Whether a stored fingerprint can be compared with one of today. Version 1 has no prefix."""
    return stored.startswith(f"{VERSION}-")
