"""The outcome of a verification."""

from __future__ import annotations

from dataclasses import dataclass

#: A line about what was not checked names at most this many functions.
_MOST_NAMES = 3


@dataclass(frozen=True)
class Check:
    """The worst error of one function, relative to the size of its results."""

    name: str
    #: NaN if nothing was compared.
    error: float
    tolerance: float
    remark: str = ""
    #: The branches and states of this function that were not compared, in words.
    unchecked: tuple[str, ...] = ()
    #: False if the function has no answer in any state, as a massless robot's centre of mass.
    compared: bool = True

    @property
    def passed(self) -> bool:
        """Whether no fault was found."""
        return not self.compared or self.error <= self.tolerance


@dataclass(frozen=True, repr=False)
class Report:
    robot: str
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def max_error(self) -> float:
        return max(check.error for check in self.checks if check.compared)

    @property
    def unchecked(self) -> tuple[str, ...]:
        """What was not compared, each with the functions that it concerns."""
        functions: dict[str, list[str]] = {}
        for check in self.checks:
            for what in check.unchecked:
                functions.setdefault(what, []).append(check.name)
        return tuple(f"{what} (in {_listed(names)})" for what, names in functions.items())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = [f"{'function':{width}}  worst error  tolerance"]
        lines += (f"{check.name:{width}}  {_outcome(check)}".rstrip() for check in self.checks)
        lines += (f"not checked: {what}" for what in self.unchecked)
        failed = sum(not check.passed for check in self.checks)
        compared = sum(check.compared for check in self.checks)
        verdict = f"FAILED {failed} of" if failed else "passed all"
        rest = ", but some things were not checked" if self.unchecked and not failed else ""
        return "\n".join([*lines, f"{self.robot}: {verdict} {compared} checks{rest}"])


def _outcome(check: Check) -> str:
    if not check.compared:
        return f"{'-':>11}  {check.tolerance:9.0e}  not checked  {check.remark}"
    verdict = "ok" if check.passed else "FAILED"
    return f"{check.error:11.1e}  {check.tolerance:9.0e}  {verdict}  {check.remark}"


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
