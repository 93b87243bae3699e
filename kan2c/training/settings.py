"""Settings that both trainers take, checked before any work starts."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict

import psutil
import torch

from kan2c.errors import Kan2cError, printable, require
from kan2c.support.limits import check_shape


class TrainingOptions(TypedDict, total=False):
    """Keyword options of both trainers. What is left out comes from the recipe."""

    arch: str
    recipe: str
    degree: int
    steps: int
    batch: int
    learning_rate: float
    sparsity: float
    grid_updates: int
    operating_point_db: float
    seed: int


@dataclass(frozen=True)
class Settings:
    steps: int
    batch: int
    learning_rate: float
    grid_updates: int
    operating_point_db: float
    sparsity: float = 0.0
    arch: str = "kan"
    recipe: str = "best"
    degree: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        require(
            self.arch in ("kan", "mlp", "staged", "trellis"),
            "the architecture must be kan, mlp, staged or trellis.",
        )
        require(self.recipe in ("best", "paper"), "the recipe must be best or paper.")
        require(1 <= self.degree <= 7, f"the degree must be from 1 to 7, not {self.degree}.")
        require(self.batch > 1, "a batch needs at least two examples.")
        require(0 < self.learning_rate < math.inf, "the learning rate must be positive.")
        require(
            abs(self.operating_point_db) <= 50, "the operating point must be within 50 dB of 0."
        )
        for name in ("steps", "sparsity", "grid_updates", "seed"):
            require(0 <= getattr(self, name) < math.inf, f"{name} must be finite and not negative.")

    def but(self, options: Any) -> Self:
        return replace(
            self, **{name: value for name, value in options.items() if value is not None}
        )

    def without_splines(self, options: Any) -> Self:
        """The same, for a staged model or a trellis."""
        foreign = any(options.get(name) for name in ("sparsity", "grid_updates", "degree"))
        require(
            not foreign and options.get("recipe") != "paper",
            f"a {options['arch']} model has no paper recipe, sparsity, grid or degree.",
        )
        return self.but(options)

    def updates_grids(self, step: int) -> bool:
        """Evenly through the first half, which leaves time to settle."""
        every = max(1, self.steps // 2 // max(1, self.grid_updates))
        return step % every == 0 and step // every < self.grid_updates


def choose_device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name == "cpu" or (
        kind == "cuda" and (index or "0") in map(str, range(torch.cuda.device_count()))
    ):
        return torch.device(name)
    raise Kan2cError(f"torch sees no device called {printable(name)}.", "Use --device cpu.")


def check_size(
    networks: Sequence[Sequence[int]], grid: int, settings: Settings, device: torch.device
) -> None:
    require(min(map(min, networks)) > 0 and grid > 0, "widths and the grid must be positive.")
    for widths in networks:
        check_shape(widths)
    features = grid + settings.degree + 2 if settings.arch == "kan" else 1
    weights = features * sum(a * b for widths in networks for a, b in itertools.pairwise(widths))
    last = networks[-1]
    values = settings.batch * (4 * last[-1] + 8 * features * sum(last[1:-1]))
    # Weights are held with gradients, Adam's moments, the best state and the float64 export.
    needed = 4 * (12 * weights + values)
    free = (
        torch.cuda.mem_get_info(device)[0]
        if device.type == "cuda"
        else psutil.virtual_memory().available
    )
    if needed > free:
        raise Kan2cError(
            f"this model cannot fit in memory: training needs about {needed / 1e9:,.1f} GB, "
            f"and {free / 1e9:,.1f} GB are free.",
            "Choose a smaller code, narrower layers or a smaller batch.",
        )


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Initial weights come from the CPU's generator, which the caller gets back untouched."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        yield
