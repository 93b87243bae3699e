"""The result of a verification."""

from dataclasses import dataclass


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
