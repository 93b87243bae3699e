"""Linear layers on lags as filters, and the pass that folds their symmetric taps."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kan2c.ir.nodes import Edges
from kan2c.lower.building import Builder, Places
from kan2c.program.arithmetic import Routine
from kan2c.program.kernel import Vector
from kan2c.program.program import Program
from kan2c.program.stream_kernels import Filter, Tap
from kan2c.support.arrays import Float64

_MOST_TAPS = 512


def filter_weights(layer: Edges, places: Places) -> Float64 | None:
    """If it is best written out tap by tap: with one output, or where a third of them fold."""
    if not (layer.base and layer.is_only("identity") and places[:, 2].any()):
        return None
    weights = layer.base.weights
    if not 0 < (taps := np.count_nonzero(weights)) <= _MOST_TAPS:
        return None
    distinct = sum(len({*column} - {0}) for column in weights.T)
    return weights if layer.outputs == 1 or 3 * distinct <= 2 * taps else None


def make_filter(
    builder: Builder,
    places: Places,
    start: np.ndarray,
    weights: np.ndarray,
    tap: Routine,
    feature: Callable[[Vector], Routine],
) -> Filter:
    taps = []
    for output, source in np.argwhere(weights.T).tolist() or [[0, 0]]:
        number, column, lag = places[source].tolist()
        line = builder.line(builder.vectors[number], feature(builder.vectors[number]))
        taps.append(Tap(output, line, column, (lag,), weights[source, output]))
    return Filter(taps[0].line, start, tap, tuple(taps))


def fold_taps(program: Program) -> Program:
    """Two taps of a line that have the same weight are added first, and multiplied once."""
    kernels = (_folded(k) if isinstance(k, Filter) else k for k in program.kernels)
    return replace(program, kernels=tuple(kernels))


def _folded(kernel: Filter) -> Filter:
    def place(tap: Tap) -> tuple[int, int, int]:
        return tap.output, tap.line.number, tap.column

    taps = []
    ordered = sorted(kernel.taps, key=lambda tap: (place(tap), tap.weight, tap.lags))
    for alike, group in itertools.groupby(ordered, lambda tap: tap._replace(lags=())):
        lags = [lag for tap in group for lag in tap.lags]
        while lags:  # from both ends, which mirrors them about a common centre
            taps.append(alike._replace(lags=(lags.pop(), *lags[:1])))
            lags = lags[1:]
    taps.sort(key=lambda tap: (place(tap), tap.lags[0] - tap.lags[-1]))
    return replace(kernel, taps=tuple(taps))
