"""Measures, end to end, how much worse a changed model is than its original."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kan2c.arrays import Float64
from kan2c.errors import require
from kan2c.model import Autoencoder, Detector, Model
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink, padded_for
from kan2c.radio.seeds import Purpose, level_key, stream
from kan2c.symbolic import samples

_HARD_SHARE = 8  # times the errors expected: that many of the hardest trials are all kept
_WANTED_ERRORS = 800


@dataclass(frozen=True)
class Outcome:
    cost: float  # as a share of the budget, with a margin for chance; at most 1 holds
    text: str

    @property
    def holds(self) -> bool:
        return self.cost <= 1


class Judge:
    def __call__(self, candidate: Model) -> Outcome:
        raise NotImplementedError


def make_judge(model: Model, data: np.ndarray | None, budget: float | None) -> Judge:
    require(budget is None or 0 < budget < math.inf, "the budget must be positive.")
    if model.link and data is None:
        return _ErrorRateJudge(model, budget or 0.05)
    return _OutputJudge(model, data, budget or 0.01)


def decisions(model: Model, x: np.ndarray) -> np.ndarray:
    if isinstance(model.task, Detector):
        return model.network.evaluate(x)[:, 0] < 0
    return model.network.classify(x)


class _OutputJudge(Judge):
    """The share of decisions that change or, for plain values, the RMS error over their spread."""

    def __init__(self, model: Model, data: np.ndarray | None, budget: float) -> None:
        self._model, self._budget = model, budget
        self._x = samples.draw(model, 4096, data, Purpose.JUDGING)
        if model.task:
            self._expected = decisions(model, self._x)
            return
        y = model.network.evaluate(self._x)
        defined = np.isfinite(y).all(axis=1)
        require(defined.any(), "the model gives NaN on every sample; give it data that it takes.")
        self._x, self._expected = self._x[defined], y[defined]

    def __call__(self, candidate: Model) -> Outcome:
        rows = len(self._x)
        if self._model.task:
            changed = int((decisions(candidate, self._x) != self._expected).sum())
            return Outcome(
                changed / rows / self._budget, f"{changed:,} of {rows:,} decisions change"
            )
        errors = np.sqrt(
            np.mean((candidate.network.evaluate(self._x) - self._expected) ** 2, axis=0)
        )
        spread = np.maximum(self._expected.std(axis=0), 1e-6 * np.abs(self._expected).max() + 1e-30)
        worst = float(np.nan_to_num(errors / spread, nan=np.inf).max())
        text = f"RMS error {worst:.2g} of the output's standard deviation, on {rows:,} rows"
        return Outcome(worst / self._budget, text)


@dataclass(frozen=True, eq=False)
class _Trials:
    """The hard trials among many and a sample of the rest, weighted to stand for all."""

    ebn0_db: float
    budget: float
    total: int
    truth: np.ndarray
    weights: Float64
    heard: Any  # windows of samples, or the channel's gains and noise


def _thinned(margins: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Float64]:
    """Which trials to keep, and their weights. A negative margin is an error."""
    ranks = np.empty(len(margins))
    ranks[np.argsort(margins)] = np.arange(1, len(margins) + 1)
    chances = np.minimum(1, (_HARD_SHARE * max(4, (margins < 0).sum()) / ranks) ** 2)
    kept = np.flatnonzero(rng.random(len(margins)) < chances)
    return kept, 1 / chances[kept]


class _ErrorRateJudge(Judge):
    """Extra errors on the same noise, at the operating point; a detector also 1 dB above it."""

    def __init__(self, model: Model, budget: float) -> None:
        assert model.operating_point_db is not None
        points = [(model.operating_point_db, budget), (model.operating_point_db + 1, 2 * budget)]
        self._unit = "symbols" if isinstance(model.link, FtnLink) else "blocks"
        self._trials = [
            _collect(model, *point) for point in points[: 1 + (self._unit == "symbols")]
        ]
        self._before = [_wrong(model, trials) for trials in self._trials]

    def __call__(self, candidate: Model) -> Outcome:
        costs, texts = [], []
        for trials, before in zip(self._trials, self._before, strict=True):
            changes = trials.weights * (_wrong(candidate, trials).astype(int) - before)
            errors, extra = trials.weights @ before, changes.sum()
            costs.append(
                (extra + 2 * math.sqrt(changes @ changes)) / max(errors, 1) / trials.budget
            )
            texts.append(
                f"{errors + extra:,.0f} errors against {errors:,.0f} in {trials.total:,} "
                f"{self._unit} at {trials.ebn0_db:g} dB ({extra / max(errors, 1):+.1%})"
            )
        return Outcome(max(costs), "; ".join(texts))


def _wrong(model: Model, trials: _Trials) -> np.ndarray:
    x = trials.heard
    if isinstance(model.task, Autoencoder):
        x = x[:, 0] * model.task.codebook()[trials.truth] + x[:, 1]
    return np.asarray(decisions(model, x) != trials.truth)


def _collect(model: Model, ebn0_db: float, budget: float) -> _Trials:
    detects = isinstance(model.link, FtnLink)
    chunk, most_chunks = (1 << 17, 64) if detects else (1 << 14, 32)
    kept_parts: list[tuple[np.ndarray, ...]] = []
    errors = 0
    while errors < _WANTED_ERRORS and len(kept_parts) < most_chunks:
        rng = stream(0, Purpose.JUDGING, level_key(ebn0_db), len(kept_parts))
        truth, heard, margins = (_symbols if detects else _blocks)(model, rng, ebn0_db, chunk)
        kept, weights = _thinned(margins, rng)
        kept_parts.append((truth[kept], weights, heard[kept]))
        errors += (margins < 0).sum()
    truth, weights, heard = (np.concatenate(part) for part in zip(*kept_parts, strict=True))
    return _Trials(ebn0_db, budget, chunk * len(kept_parts), truth, weights, heard)


def _symbols(
    model: Model, rng: np.random.Generator, ebn0_db: float, count: int
) -> tuple[np.ndarray, ...]:
    assert isinstance(model.link, FtnLink)
    assert isinstance(model.task, Detector)
    network = model.network
    bits, heard = model.link.transmit(rng, ebn0_db, count)
    line = padded_for(heard, network.inputs, model.task.delay)
    margins = network.evaluate_stream(line)[:, 0] * (1 - 2.0 * bits)
    return bits, sliding_window_view(line, network.inputs), margins


def _blocks(
    model: Model, rng: np.random.Generator, ebn0_db: float, count: int
) -> tuple[np.ndarray, ...]:
    """Hardness is that for the nearest codeword, which costs far less than the decoder."""
    assert isinstance(model.link, BlockLink)
    assert isinstance(model.task, Autoencoder)
    codebook = model.task.codebook().astype(np.float32)
    messages = rng.integers(len(codebook), size=count)
    gain, noise = model.link.gain_and_noise(rng, model.link.noise_variance(ebn0_db), count)
    heard = np.column_stack([gain * codebook[messages] + noise, np.ones(count, np.float32)])
    columns = np.vstack([codebook.T, -(codebook**2).sum(axis=1) / 2])
    margins = np.empty(count)
    for rows in np.split(np.arange(count), count // 64):
        scores, sent = heard[rows] @ columns, (np.arange(64), messages[rows])
        margins[rows], scores[sent] = scores[sent], -np.inf
        margins[rows] -= scores.max(axis=1)
    return messages, np.stack([gain, noise], axis=1), margins
