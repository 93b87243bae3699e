"""Window layers in stages. Each filters the samples and earlier stages, and bends the result."""

from dataclasses import dataclass

import numpy as np

from kan2c.support.arrays import Float64

CURVE_POINTS = 8


@dataclass(frozen=True, eq=False)
class Taps:
    source: int  # 0 for the samples, and n + 1 for stage n
    half: Float64  # of a symmetric filter, from its centre outwards

    @property
    def reach(self) -> int:
        return len(self.half) - 1

    @property
    def whole(self) -> Float64:
        return np.concatenate([self.half[:0:-1], self.half])


@dataclass(frozen=True, eq=False)
class Stage:
    """The curve is odd, linear between its values at 1/8 to 8/8, and level beyond."""

    taps: tuple[Taps, ...]
    curve: Float64 | None  # the last stage has none

    @property
    def nodes(self) -> Float64:
        """The curve from -1 to 1."""
        assert self.curve is not None
        return np.concatenate([-self.curve[::-1], [0], self.curve])


@dataclass(frozen=True, eq=False)
class Staged:
    """From a window of samples to one value for its middle. An edge is a tap times a curve."""

    stages: tuple[Stage, ...]

    outputs = 1

    @property
    def delays(self) -> list[int]:
        """Of each source: how many samples it needs on either side."""
        delays = [0]
        for stage in self.stages:
            delays.append(max(delays[taps.source] + taps.reach for taps in stage.taps))
        return delays

    @property
    def inputs(self) -> int:
        return 2 * self.delays[-1] + 1

    def evaluate(self, x: Float64) -> Float64:
        """A longer row gives a value for each of its windows."""
        signals, delays = [x], self.delays
        for stage, delay in zip(self.stages, delays[1:], strict=True):
            y = np.zeros((len(x), x.shape[1] - 2 * delay))
            for taps in stage.taps:
                first = delay - delays[taps.source] - taps.reach
                for place, weight in enumerate(taps.whole, first):
                    y += weight * signals[taps.source][:, place : place + y.shape[1]]
            if stage.curve is not None:
                y = np.interp(y, np.linspace(-1, 1, 2 * CURVE_POINTS + 1), stage.nodes)
            signals.append(y)
        return signals[-1]

    def edge_nodes(self) -> Float64:
        """(sources, nodes, taps): every edge, as a function of its source's sum from -1 to 1."""
        curves = [np.linspace(-1, 1, 2 * CURVE_POINTS + 1), *(s.nodes for s in self.stages[:-1])]
        weights = [
            [w for stage in self.stages for t in stage.taps if t.source == source for w in t.whole]
            for source in range(len(curves))
        ]
        most = max(map(len, weights))
        padded = np.array([row + [0.0] * (most - len(row)) for row in weights])
        return np.asarray(np.array(curves)[:, :, None] * padded[:, None])

    def describe(self) -> str:
        sizes = ("+".join(str(2 * t.reach + 1) for t in stage.taps) for stage in self.stages)
        return f"{len(self.stages)} stages of {', '.join(sizes)} symmetric taps"
