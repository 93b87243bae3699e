"""Trains an FTN detector, choosing among shapes by their validation BER."""

import functools
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from kan2c.errors import require
from kan2c.model import Detector, Model
from kan2c.radio import bcjr
from kan2c.radio.ftn import FtnLink, padded_for
from kan2c.radio.seeds import Purpose, stream
from kan2c.training.run import Run, Stage
from kan2c.training.settings import Settings, TrainingOptions, check_size, choose_device, seeded
from kan2c.training.stack import Stack

Shape = tuple[Sequence[int] | None, int | None]  # hidden widths and grid; None for the default

_PAPER_SWEEP: dict[str, list[Shape]] = {
    "kan": [([4], 5), ([8], 3)],
    "mlp": [([width], None) for width in (8, 16, 32, 64, 128, 256)],
}
_DEFAULT_HIDDEN, _DEFAULT_GRID = {"kan": [4], "mlp": [32]}, 5

_RUN = 256  # neighbouring windows that enter a batch together, sharing their samples
_PAPER_RUNS = 3906  # for each of four noise levels: the paper's four million windows
_POOL_STEPS = 64


@dataclass(frozen=True, eq=False)
class _Examples:
    samples: Tensor  # (runs, _RUN + window - 1)
    zeros: Tensor  # (runs, _RUN): the probability that each middle bit is 0

    def __getitem__(self, runs: slice | np.ndarray) -> "_Examples":
        return _Examples(self.samples[runs], self.zeros[runs])

    def __len__(self) -> int:
        return len(self.zeros)


class _Data:
    """The paper's fixed set, split 70/15/15, or fresh samples labelled by BCJR's posteriors."""

    def __init__(
        self, link: FtnLink, window: int, settings: Settings, device: torch.device
    ) -> None:
        self.link, self.window, self.settings, self.device = link, window, settings, device
        self.runs = -(-settings.batch // _RUN)
        self._pool = functools.lru_cache(maxsize=1)(self._make_pool)
        levels = settings.operating_point_db + np.arange(4.0)
        self.fixed = self.test = None
        if settings.recipe == "paper":
            everything = self._draw(levels, _PAPER_RUNS, False, Purpose.TRAINING, 0)
            first, second = (round(len(everything) * share) for share in (0.7, 0.85))
            self.fixed, self.test = everything[:first], everything[second:]
            self.validation = everything[first:second]
        else:
            self.validation = self._draw(levels, 1024, False, Purpose.VALIDATION)

    def _draw(self, levels_db: np.ndarray, runs: int, soft: bool, *place: int) -> _Examples:
        rng, samples = stream(self.settings.seed, *place), []
        zeros: list[np.ndarray] = []
        for ebn0_db in levels_db.tolist():
            bits, heard = self.link.transmit(rng, ebn0_db, runs * _RUN)
            padded = padded_for(heard, self.window, (self.window - 1) // 2)
            samples.append(sliding_window_view(padded, _RUN + self.window - 1)[::_RUN])
            if soft:
                zeros.append(0.5 + 0.5 * np.tanh(bcjr.log_ratios(self.link, ebn0_db, heard) / 2))
            else:
                zeros.append(1 - bits.astype(np.float32))
        arrays = np.concatenate(samples), np.concatenate(zeros).reshape(-1, _RUN)
        examples = _Examples(*(torch.from_numpy(array).to(self.device) for array in arrays))
        return examples[rng.permutation(len(examples))]

    def _make_pool(self, number: int) -> _Examples:
        if self.fixed:
            order = stream(self.settings.seed, Purpose.TRAINING, 1, number).permutation(
                len(self.fixed)
            )
            return self.fixed[order]
        levels = np.array([self.settings.operating_point_db])
        # A trellis that cannot hold the interference would teach its own errors.
        soft = bcjr.default_memory(self.link) < 8
        return self._draw(levels, self.runs * _POOL_STEPS, soft, Purpose.TRAINING, 2, number)

    def batch(self, step: int) -> _Examples:
        steps_per_pool = max(1, len(self.fixed) // self.runs) if self.fixed else _POOL_STEPS
        number, index = divmod(step, steps_per_pool)
        return self._pool(number)[index * self.runs : (index + 1) * self.runs]


def train_detector(
    output: str | os.PathLike[str] | None = None,
    link: FtnLink = FtnLink(),  # noqa: B008
    *,
    shapes: Sequence[Shape] | None = None,
    window: int = 65,
    device: str | None = None,
    progress: bool = False,
    **options: Unpack[TrainingOptions],
) -> Model:
    """Train, and save to `output` if it is given; the same call then resumes an interrupted run.

    Each of `shapes` is (hidden widths, grid). All are trained, and the one with the fewest
    validation errors is kept. docs/training.md describes the recipes.
    """
    paper = options.get("recipe") == "paper"
    if paper:
        settings = Settings(13_670, 2048, 1e-3, 0, link.operating_point_db).but(options)
    else:
        # Tuned for each architecture: an MLP has eight times the edges to penalise.
        rate, sparsity = (2e-2, 1e-6) if options.get("arch") == "mlp" else (1e-2, 1e-5)
        settings = Settings(16_000, 4096, rate, 0, link.operating_point_db, sparsity).but(options)
    sweep = [
        (
            _DEFAULT_HIDDEN[settings.arch] if hidden is None else list(hidden),
            _DEFAULT_GRID if grid is None else grid,
        )
        for hidden, grid in shapes or (_PAPER_SWEEP[settings.arch] if paper else [(None, None)])
    ]
    require(0 < window <= 1025, f"the window must have 1 to 1025 samples, not {window}.")
    on = choose_device(device)
    for hidden, grid in sweep:
        check_size([[window, *hidden, 1]], grid, settings, on)
    recipe = asdict(settings) | {"window": window}
    candidates = [{"hidden": hidden, "grid": grid} for hidden, grid in sweep]
    identity = recipe | asdict(link) | {"shapes": repr(candidates)}
    run = Run(None if output is None else Path(output), identity, progress)

    data = _Data(link, window, settings, on)
    stacks = [_train(run, data, hidden, grid) for hidden, grid in sweep]
    scores = [_score(stack, data.validation) for stack in stacks]
    best = min(range(len(stacks)), key=lambda n: scores[n]["errors"])
    recipe |= candidates[best]
    recipe["validation"] = [shape | score for shape, score in zip(candidates, scores, strict=True)]
    if data.test:
        recipe["test"] = _score(stacks[best], data.test)
    model = Model(
        stacks[best].export(),
        f"kan2c {settings.arch.upper()}",
        task=Detector((window - 1) // 2),
        link=link,
        operating_point_db=settings.operating_point_db,
        recipe=recipe,
    )
    return run.finish(model)


def _train(run: Run, data: _Data, hidden: Sequence[int], grid: int) -> Stack:
    settings, widths = data.settings, [data.window, *hidden, 1]
    with seeded(settings.seed):
        stack = Stack("stream", settings.arch, widths, grid, settings.degree).to(data.device)

    def loss(step: int) -> Tensor:
        batch = data.batch(step)
        values = stack.values(batch.samples, settings.updates_grids(step))
        entropy = nn.functional.binary_cross_entropy_with_logits(values[-1][..., 0], batch.zeros)
        return (
            entropy + settings.sparsity * stack.edge_size_total(values)
            if settings.sparsity
            else entropy
        )

    name = f"{widths}" + f", grid {grid}" * (settings.arch == "kan")
    run.optimise(
        Stage(name, stack, loss, settings.steps, settings.learning_rate, settings.recipe != "paper")
    )
    return stack


@torch.no_grad()
def _score(stack: Stack, examples: _Examples) -> dict[str, int]:
    errors = 0
    for first in range(0, len(examples), 64):
        part = examples[first : first + 64]
        errors += int(((stack.values(part.samples)[-1][..., 0] >= 0) != (part.zeros > 0.5)).sum())
    return {"errors": errors, "bits": examples.zeros.numel()}
