"""Times contenders in turns, so that a slow moment of the machine hits them all."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

#: Runs something `count` times and returns the seconds that took.
Timer = Callable[[int], float]
THREADS = {1: "1 thread", 2: "2 threads"}

#: While it is set, a benchmark only builds and checks.
is_rehearsal = False


def statement(code: str, **names: Any) -> Timer:
    """A Python statement, with no wrapper around the call."""
    return timeit.Timer(code, globals=names).timeit


def interleaved(
    timers: Mapping[str, Timer], rounds: int = 31, seconds: float = 0.004
) -> dict[str, float]:
    """The median time of one repetition, for each contender."""
    if is_rehearsal:
        return dict.fromkeys(timers, 1.0)
    counts = {}
    for name, timer in timers.items():
        count = 1
        timer(count)
        while (spent := timer(count)) < seconds / 4:
            count *= 4
        counts[name] = max(1, round(count * seconds / spent))
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            samples[name].append(timer(counts[name]) / counts[name])
    return {name: statistics.median(times) for name, times in samples.items()}


@dataclass(frozen=True)
class Result:
    """Seconds per state for kinegen and its peers. The ratio is against the fastest peer."""

    robot: str
    case: str
    times: dict[str, float]
    #: A run ends by listing the ratios that are below theirs.
    target: float | None = None
    remark: str = ""

    @property
    def peers(self) -> dict[str, float]:
        return {name: time for name, time in self.times.items() if name != "kinegen"}

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.times["kinegen"]

    @property
    def printed_ratio(self) -> str:
        return f"{self.ratio:.{2 if self.ratio < 2 else 1}f}x"

    @property
    def line(self) -> str:
        peers = ", ".join(f"{name} {time * 1e9:,.0f}" for name, time in self.peers.items())
        ours = f"{self.times['kinegen'] * 1e9:,.0f}"
        return row(self.robot, self.case, ours, peers, self.printed_ratio)


def row(*cells: str) -> str:
    """Of a table in Markdown."""
    return "| " + " | ".join(cells) + " |"


def table(results: Iterable[Result]) -> Iterator[str]:
    yield row("robot", "case", "kinegen, ns", "peers, ns", "ratio")
    yield "|---|---|--:|---|--:|"
    remarks = {}
    for result in results:
        remarks[result.remark] = None
        yield result.line
    yield from (f"\n{remark}." for remark in remarks if remark)
