"""The runtime's abi.h, which is the one place that numbers the statuses and the kinds of load."""

from __future__ import annotations

import re
from importlib.resources import files


def header() -> str:
    return (files("kinegen_runtime") / "abi.h").read_text("utf-8")


def constants() -> dict[str, int]:
    """Its enumerators, without their prefix."""
    return {name: int(value) for name, value in re.findall(r"KINEGEN_(\w+) = (\d+)", header())}
