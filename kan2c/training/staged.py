"""A staged detector in torch, which starts as an equaliser followed by soft cancellation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.errors import require
from kan2c.ir.layers import Network
from kan2c.ir.staged import CURVE_POINTS, Stage, Staged, Taps
from kan2c.radio.bcjr import default_memory
from kan2c.radio.equaliser import mmse_taps
from kan2c.radio.ftn import FtnLink
from kan2c.training.layers import to_numpy

_CURVE_END = 2  # in symbols' amplitudes
_FIRST_DOUBT, _LAST_DOUBT = 0.2, 0.02  # the variance that a stage's soft symbols start out with


def default_taps(link: FtnLink) -> list[int]:
    """Longer interference is cancelled best by many short stages."""
    return [15, 9, 9] if default_memory(link) <= 4 else [21, *[7] * 20]


def starting_point(link: FtnLink, ebn0_db: float, taps: Sequence[int], skip_taps: int) -> Staged:
    """Each stage has so many `taps` on the one before, and `skip_taps` on the samples."""
    odd = all(0 < count <= 255 and count % 2 for count in (*taps, skip_taps))
    require(odd and 0 < len(taps) <= 64, "give 1 to 64 stages an odd number of taps, up to 255.")
    first = mmse_taps(link, ebn0_db, taps[0])
    filters = [{0: first / (first @ link.taps(np.arange(taps[0]) - taps[0] // 2))}]
    doubts = np.geomspace(_FIRST_DOUBT, _LAST_DOUBT, len(taps) - 1)
    for number, (count, doubt) in enumerate(zip(taps[1:], doubts, strict=True), 1):
        forward = mmse_taps(link, ebn0_db, skip_taps, doubt)
        lags = np.arange(count)[:, None] - count // 2 + np.arange(skip_taps) - skip_taps // 2
        response = link.taps(lags) @ forward
        cancelling = -response * (np.arange(count) != count // 2)
        filters.append(
            {0: forward / response[count // 2], number: cancelling / response[count // 2]}
        )
    stages = []
    for number, each in enumerate(filters, 1):
        last = number == len(filters)
        scale = 2 / link.noise_variance(ebn0_db) if last else 1 / _CURVE_END
        curve = np.tanh(2 * _CURVE_END * np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS)
        halves = (Taps(source, scale * w[len(w) // 2 :]) for source, w in each.items())
        stages.append(Stage(tuple(halves), None if last else curve))
    return Staged(tuple(stages))


class StagedModule(nn.Module):
    """It has the methods of a `Stack` that the detector's trainer uses."""

    ends: Tensor

    def __init__(self, start: Staged) -> None:
        super().__init__()
        self.start = start
        # Each stage's weights move in proportion to their size.
        self.units = [max(np.abs(taps.half).max() for taps in s.taps) for s in start.stages]
        self.halves = nn.ModuleList(
            nn.ParameterList(torch.tensor(taps.half / unit).float() for taps in stage.taps)
            for stage, unit in zip(start.stages, self.units, strict=True)
        )
        self.curves = nn.ParameterList(torch.tensor(s.curve).float() for s in start.stages[:-1])
        self.register_buffer(
            "ends", torch.arange(1, CURVE_POINTS + 1)[:, None, None] / CURVE_POINTS
        )

    def _halves(self, number: int) -> list[Tensor]:
        return [half * self.units[number] for half in self.halves[number].parameters()]

    def values(self, samples: Tensor, update_grids: bool = False) -> list[Tensor]:
        signals, delays = [samples], self.start.delays
        for number, stage in enumerate(self.start.stages):
            y = samples.new_zeros(())
            for taps, half in zip(stage.taps, self._halves(number), strict=True):
                spare = delays[number + 1] - delays[taps.source] - taps.reach
                x = signals[taps.source][:, spare : -spare or None]
                y = y + _filtered(x, torch.cat([half[1:].flip(0), half]))
            if stage.curve is not None:
                slopes = self.curves[number].diff(prepend=y.new_zeros(1)) * CURVE_POINTS
                losses = -slopes.diff(append=y.new_zeros(1))
                y = torch.tensordot(losses, y.clamp(-self.ends, self.ends), 1)
            signals.append(y)
        return [signals[-1][..., None]]

    def export(self) -> Network:
        curves = [*map(to_numpy, self.curves), None]
        stages = []
        for number, (stage, curve) in enumerate(zip(self.start.stages, curves, strict=True)):
            halves = zip(stage.taps, self._halves(number), strict=True)
            stages.append(Stage(tuple(Taps(t.source, to_numpy(h)) for t, h in halves), curve))
        return Network((Staged(tuple(stages)),))


def _filtered(x: Tensor, weights: Tensor) -> Tensor:
    """By a banded matrix, which is far faster in torch than a convolution with one channel."""
    width, count = x.shape[1], x.shape[1] - len(weights) + 1
    if len(weights) == 1:
        return x * weights
    rows = nn.functional.pad(weights, (0, count)).repeat(count)[: count * width]
    return x @ rows.view(count, width).T
