"""A staged detector in torch, which starts as an equaliser followed by soft cancellation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.errors import require
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Map
from kan2c.ir.staged import CURVE_POINTS, Stage, staged
from kan2c.radio.bcjr import default_memory
from kan2c.radio.equaliser import mmse_taps
from kan2c.radio.ftn import FtnLink
from kan2c.support.arrays import Float64
from kan2c.training.layers import to_numpy
from kan2c.training.torch_network import TorchNetwork, as_tensor

_CURVE_END = 2  # in symbols' amplitudes
_FIRST_DOUBT, _LAST_DOUBT = 0.2, 0.02  # the variance that a stage's soft symbols start out with


def default_taps(link: FtnLink) -> list[int]:
    """Longer interference is cancelled best by many short stages."""
    return [15, 9, 9] if default_memory(link) <= 4 else [21, *[7] * 20]


def starting_point(
    link: FtnLink, ebn0_db: float, taps: Sequence[int], skip_taps: int
) -> list[Stage]:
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
        halves = {source: scale * w[len(w) // 2 :] for source, w in each.items()}
        stages.append(Stage(halves, None if last else curve))
    return stages


class _Filter(nn.Module):
    def __init__(self, halves: dict[int, Float64]) -> None:
        super().__init__()
        self.signals = [*halves]
        self.unit = max(np.abs(half).max() for half in halves.values())  # they move in proportion
        self.moved = nn.ParameterList(as_tensor(half / self.unit) for half in halves.values())

    def halves(self) -> list[Tensor]:
        return [half * self.unit for half in self.moved]

    def forward(self, x: Tensor) -> Tensor:
        return x @ torch.cat([part for half in self.halves() for part in (half[1:].flip(0), half)])


class _Curve(nn.Module):
    def __init__(self, values: Float64) -> None:
        super().__init__()
        self.values = nn.Parameter(as_tensor(values))

    def forward(self, x: Tensor) -> Tensor:
        zero, ends = x.new_zeros(1), torch.arange(1, CURVE_POINTS + 1).to(x) / CURVE_POINTS
        losses = -(self.values.diff(prepend=zero) * CURVE_POINTS).diff(append=zero)
        return (losses * ends) @ nn.functional.hardtanh(torch.outer(1 / ends, x[:, 0]))


class StagedModule(nn.Module):
    """It has the methods of a `Stack` that the detector's trainer uses."""

    def __init__(self, start: Sequence[Stage]) -> None:
        super().__init__()
        self.filters = [_Filter(stage.halves) for stage in start]
        self.curves = [_Curve(stage.curve) for stage in start if stage.curve is not None]
        network, own = staged(start), {Edges: iter(self.filters), Map: iter(self.curves)}
        trained = {n: next(own[type(x)]) for n, x in enumerate(network.nodes) if type(x) in own}
        self.graph = TorchNetwork(network, trained)

    def values(self, samples: Tensor, update_grids: bool = False) -> list[Tensor]:
        return [self.graph(samples[..., None])]

    def export(self) -> Network:
        halves = (
            dict(zip(f.signals, map(to_numpy, f.halves()), strict=True)) for f in self.filters
        )
        curves = [*(to_numpy(curve.values) for curve in self.curves), None]
        return staged([*map(Stage, halves, curves, strict=True)])
