"""What a compilation is asked for."""

from dataclasses import dataclass, field

from kan2c.backends.c_memory import Limits
from kan2c.budget.judges import check_budget
from kan2c.choices import INTEGERS, LOWERINGS, PRECISIONS
from kan2c.errors import require
from kan2c.model import Model
from kan2c.targets import TARGETS, Target


@dataclass(frozen=True)
class Settings:
    precision: str | None = None
    budget: float | None = None
    target: Target = TARGETS["host"]
    lowering: str = "auto"
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        require(
            self.lowering in LOWERINGS,
            "the lowering must be auto, dense or score.",
        )
        known = self.precision in (None, *PRECISIONS)
        require(known, "the precision must be float32, int16 or int8.")
        check_budget(self.budget)
        require(
            self.lowering != "score" or (self.precision not in INTEGERS and self.budget is None),
            "--lowering score is float32 with no budget, so that its pieces are the score's.",
        )
        require(
            self.precision != "float32" or self.budget is None,
            "float32 code is faithful, so it has no use for --budget.",
        )

    def chooses(self, model: Model) -> bool:
        asked = self.precision or self.budget or model.link
        return bool(asked) and self.precision != "float32" and self.lowering != "score"
