"""The kernel of a staged network, which keeps a line of recent values for each stage."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kan2c.ir.staged import CURVE_POINTS, Staged, Taps
from kan2c.program.arithmetic import Operand, Routine, Value, clamp, trace
from kan2c.program.program import Kernel, Vector, Work
from kan2c.support.arrays import Float64, Int32


@dataclass(frozen=True, eq=False)
class Filter:
    """Taps at equal distances from the centre are added first, and multiplied once."""

    source: int
    lag: int  # of the centre
    weights: np.ndarray  # from the centre outwards

    @property
    def distances(self) -> list[int]:
        """Those that have a weight, in the order in which they are summed."""
        return [*map(int, np.flatnonzero(self.weights))]


@dataclass(frozen=True, eq=False)
class Bend:
    """In float32 the routine is the curve. With a table, it gives an entry and its weights."""

    routine: Routine
    table: Int32 | None = None  # (segments, 2): a value and a rise


@dataclass(frozen=True, eq=False)
class Cascade(Kernel):
    feature: Routine  # of a sample
    tap: Routine  # sum + x * weight
    stages: tuple[tuple[Filter, ...], ...]
    bends: tuple[Bend, ...]  # after each stage but the last
    history: int  # samples before the newest that the result depends on

    @property
    def filters(self) -> list[Filter]:
        return [each for stage in self.stages for each in stage]

    @property
    def kept(self) -> int:
        """Earlier values that a line must hold."""
        return max(each.lag + len(each.weights) - 1 for each in self.filters)

    @property
    def stored_pieces(self) -> int:
        return sum(len(f.distances) for f in self.filters) + 2 * CURVE_POINTS * len(self.bends)

    def work(self) -> Work:
        distances = [distance for each in self.filters for distance in each.distances]
        lookups = sum(bend.table is not None for bend in self.bends)
        return [
            *((1, self.feature), (len(distances), self.tap), (sum(map(bool, distances)), "adds")),
            *((1, bend.routine) for bend in self.bends),
            *((2 * lookups, "multiplies"), (lookups, "adds"), (lookups, "bitwise")),
        ]


def filters(
    layer: Staged, number: int, weights: Callable[[Taps], np.ndarray]
) -> tuple[Filter, ...]:
    delays = layer.delays
    return tuple(
        Filter(taps.source, delays[number + 1] - delays[taps.source], weights(taps))
        for taps in layer.stages[number].taps
    )


def float_cascade(layer: Staged) -> Cascade:
    numbers = range(len(layer.stages))
    return Cascade(
        Vector(0, 1),
        trace("sample", lambda x: x, ["x"]),
        trace("tap", lambda total, x, weight: total + x * weight, ["total", "x", "weight"]),
        tuple(filters(layer, n, lambda taps: taps.half.astype(np.float32)) for n in numbers),
        tuple(Bend(_curve(stage.nodes[CURVE_POINTS:])) for stage in layer.stages[:-1]),
        layer.inputs - 1,
    )


def _curve(values: Float64) -> Routine:
    """An odd curve is a sum of clamps, each weighted by the slope that is lost at its end."""
    losses = -np.diff(np.diff(values) * CURVE_POINTS, append=0)

    def curve(x: Value) -> Operand:
        ends = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
        first, *rest = (
            clamp(x, -e, e) * w for e, w in zip(ends.tolist(), losses.tolist(), strict=True)
        )
        total: Value = sum(rest, start=first)
        return total

    return trace("curve", curve, ["x"])
