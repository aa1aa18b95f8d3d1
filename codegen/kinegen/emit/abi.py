"""The runtime's abi.h, which is the one place that numbers the statuses and the kinds of load."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files


def header() -> str:
    return (files("kinegen_runtime") / "abi.h").read_text("utf-8")


@cache
def constants() -> dict[str, int]:
    """Its enumerators, without their prefix."""
    return {name: int(value) for name, value in re.findall(r"KINEGEN_(\w+) = (\d+)", header())}


def messages() -> dict[str, str]:
    """What each status below KINEGEN_SINGULAR means, from its comment."""
    statuses = re.findall(r"KINEGEN_(\w+) = \d+,? */\* (.*?) \*/", header().split("}")[0])
    return {name: text for name, text in statuses if constants()[name] < constants()["SINGULAR"]}
