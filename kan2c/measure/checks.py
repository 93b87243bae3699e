"""The result of a verification."""

from dataclasses import dataclass

import numpy as np

from kan2c.arrays import Float32


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Verification:
    """True only if every check passed."""

    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()  # measured, but not judged

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = [
            f"{'ok' if check.passed else 'FAIL':4}  {check.name:{width}}  {check.detail}"
            for check in self.checks
        ]
        return "\n".join([*lines, *self.notes])


def differing_values(a: Float32, b: Float32) -> int:
    """By bits, except that any NaN equals any NaN."""
    return int(((a.view(np.uint32) != b.view(np.uint32)) & ~(np.isnan(a) & np.isnan(b))).sum())
