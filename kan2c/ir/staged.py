"""Builds the graph of a staged detector: symmetric filters, with an odd curve between each two."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy

from kan2c.ir.functions import ACTIVATIONS, Function, clamp
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Node
from kan2c.ir.terms import Features
from kan2c.support.arrays import Float64

_USUAL_RANGE = [-2.0, 2.0]  # of samples, in symbols' amplitudes


class Stage(NamedTuple):
    # From the centre outwards, for each signal that it reads: 0 is the samples, n + 1 stage n.
    halves: dict[int, Float64]
    # Its values at 1/n to n/n. It is linear between and level beyond. The last stage has none.
    curve: Float64 | None


def staged(stages: Sequence[Stage], demappers: Sequence[Float64] = ()) -> Network:
    """It decides the middle of its window.

    For QAM, each bit's ratio is a curve of the last stage. `demappers` has its values from -1 to 1.
    """
    nodes: list[Node] = []
    values, delays = [0], [0]  # of each signal
    for halves, curve in stages:
        delays.append(max(delays[signal] + len(half) - 1 for signal, half in halves.items()))
        taps = [
            (part, delays[-1] - delays[signal] - offset, half[abs(offset)])
            for part, (signal, half) in enumerate(halves.items())
            for offset in range(1 - len(half), len(half))
        ]
        parts, lags, weights = map(np.array, zip(*taps, strict=True))
        covered = None if nodes else np.tile(_USUAL_RANGE, (len(taps), 1))
        linear = Features.base(ACTIVATIONS["identity"], weights[:, None])
        nodes.append(Gather.of(0, lags, parts, sources=tuple(values[signal] for signal in halves)))
        nodes.append(Edges(len(taps), np.zeros(1), (linear,), covered))
        nodes += [] if curve is None else [Map(np.ones(1), np.zeros(1), _odd_curve(curve))]
        values.append(len(nodes))
    if len(demappers):
        last = (len(nodes),)
        nodes += [Map(np.ones(1), np.zeros(1), _curve(each), sources=last) for each in demappers]
        nodes.append(Gather.of(0, 0, range(len(demappers)), sources=range(-len(demappers), 0)))
    return Network(2 * delays[-1] + 1, tuple(nodes), 2 * delays[-1] + 1)


def _odd_curve(values: Float64) -> Function:
    """A sum of clamps, each weighted by the slope that is lost at its end."""
    losses = -np.diff(np.diff(values, prepend=0) * len(values), append=0)
    ends = (sympy.Rational(n + 1, len(values)) for n in range(len(values)))
    clamps = (loss * clamp(-end, end) for loss, end in zip(losses.tolist(), ends, strict=True))
    return Function("curve", sympy.Add(*clamps))


def _curve(values: Float64) -> Function:
    """Through evenly spaced points: a clamp for each straight stretch."""
    pieces = len(values) - 1
    slopes = np.diff(values) * pieces / 2
    bends = np.flatnonzero(np.abs(np.diff(slopes)) > 1e-9 * np.abs(slopes).max()) + 1
    total = sympy.Float(values[0])
    for first, last in itertools.pairwise([0, *bends.tolist(), pieces]):
        low, high = (sympy.Rational(2 * end - pieces, pieces) for end in (first, last))
        total += slopes[first].item() * (clamp(low, high) - low)
    return Function("demapper", total)
