"""The outcome of a verification."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """The worst error of one function, relative to the size of its results."""

    name: str
    error: float
    tolerance: float
    remark: str = ""

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


@dataclass(frozen=True, repr=False)
class Report:
    robot: str
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def max_error(self) -> float:
        return max(check.error for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = [f"{'function':{width}}  worst error  tolerance"]
        lines += (
            f"{check.name:{width}}  {check.error:11.1e}  {check.tolerance:9.0e}  "
            f"{'ok' if check.passed else 'FAILED'}  {check.remark}".rstrip()
            for check in self.checks
        )
        failed = sum(not check.passed for check in self.checks)
        verdict = f"FAILED {failed} of" if failed else "passed all"
        return "\n".join([*lines, f"{self.robot}: {verdict} {len(self.checks)} checks"])
