"""Runs a network on typical inputs, to find each value's range and how much it matters."""

from dataclasses import dataclass

import numpy as np

from kan2c.errors import require
from kan2c.ir.functions import ACTIVATIONS
from kan2c.ir.layers import Affine, Columns, Edges, Layer, Network, WithNormalised
from kan2c.ir.model import Classifier, Detector, Model
from kan2c.ir.terms import Base
from kan2c.lower.integer.expansion import Expansion, expand
from kan2c.lower.integer.words import Span
from kan2c.support.arrays import Float64

_MARGIN = 0.15  # of a hidden value's measured range, on each side
_SLOPE_ROWS = 32
_NARROWEST = 1e-26  # an output that is always zero still needs a step that float32 can hold


@dataclass(frozen=True, eq=False)
class Stage:
    layer: Layer
    span: Span  # of its outputs
    expansion: Expansion | None = None
    streams: bool = False  # its inputs are a window of one stream


def survey(
    model: Model, span: Span, x: Float64, everywhere: bool, reaches: list[tuple[Float64, float]]
) -> list[Stage]:
    """With `everywhere`, inputs may be anywhere in `span`, not only where the rows of `x` are.

    The hidden values of each set of rows in `reaches` fit their spans too, with its margin.
    """
    layers = model.network.layers
    seen = _values(layers, x)
    covered = [(seen, _MARGIN), *((_values(layers, rows), margin) for rows, margin in reaches)]
    importances = _importances(model, seen)
    stages, first = [], True
    for number, layer in enumerate(layers):
        outputs = [(values[number + 1], margin) for values, margin in covered]
        expansion, last, streams = None, number + 1 == len(layers), False
        if isinstance(layer, Affine):
            span = span.scaled(layer.scale, layer.offset)
        elif isinstance(layer, Columns):
            span = span[layer.kept]
        elif isinstance(layer, Edges):
            streams = first and isinstance(model.task, Detector)
            expansion, reach = expand(
                layer,
                span,
                seen[number],
                importances[number],
                streams=streams,
                ranks_only=last and isinstance(model.task, Classifier),
                evenness=0.02 if model.task else 0.3,
            )
            span = reach if first and everywhere else _measured(outputs, reach)
            span = _resolvable(span, reach, not last and _rectifies(layers[number + 1]))
        elif isinstance(layer, WithNormalised):
            span = _normalised(layer, span, outputs)
        else:
            span = _measured(outputs, None)
        first &= isinstance(layer, Affine | Columns)
        stages.append(Stage(layer, span, expansion, streams))
    return stages


def _values(layers: tuple[Layer, ...], x: Float64) -> list[Float64]:
    """Each layer's inputs, and then some outputs, for the rows on which the model is defined."""
    seen = [x]
    for layer in layers:
        rows = max(256, 2**21 // layer.outputs)
        y = Network((layer,)).evaluate(seen[-1][:rows], 1e30)
        seen.append(y[np.isfinite(y).all(axis=1)])
        require(len(seen[-1]), "the model gives NaN on every sample; give it data that it takes.")
    return seen


def _importances(model: Model, seen: list[Float64]) -> list[Float64]:
    """For each layer's outputs: the mean squared slope of the result, relative to its range."""
    layers = model.network.layers
    ranges = np.ptp(seen[-1], axis=0)
    ranges = np.maximum(ranges.max() if model.task else ranges, 1e-6 * np.abs(seen[-1]).max(0))
    importances = [np.full(len(ranges), ranges.clip(1e-30) ** -2.0)]
    for layer, x in zip(layers[:0:-1], seen[-2:0:-1], strict=True):
        steps = 1e-3 * np.ptp(x, axis=0) + 1e-9 * np.abs(x).max(axis=0) + 1e-30
        x = x[:: max(1, len(x) // _SLOPE_ROWS)]
        with np.errstate(all="ignore"):
            if isinstance(layer, Edges):
                moves = (layer.edge_values(x + steps) - layer.edge_values(x)).swapaxes(0, 1)
            else:
                moves = (layer.evaluate(x + step) - layer.evaluate(x) for step in np.diag(steps))  # type: ignore[assignment]
            squares = [np.nan_to_num(m**2, posinf=0).mean(axis=0) @ importances[-1] for m in moves]
        importance = np.array(squares) / steps**2
        # A slope of zero on a few rows does not show that a node never matters.
        least = 1e-6 * np.max(squares) / steps**2
        importances.append(np.maximum(importance, least).clip(1e-60, 1e60))
    return importances[::-1]


def _measured(outputs: list[tuple[Float64, float]], reach: Span | None) -> Span:
    lows, highs = [], []
    for y, share in outputs:
        low, high = y.min(axis=0), y.max(axis=0)
        margin = share * (high - low) + 1e-9 * np.abs(low) + 1e-30
        lows.append(low - margin)
        highs.append(high + margin)
    ends = np.array([np.min(lows, axis=0), np.max(highs, axis=0)])
    if reach:
        ends = ends.clip(reach.centre - reach.half, reach.centre + reach.half)
    return Span.between(*ends)


def _normalised(layer: WithNormalised, before: Span, outputs: list[tuple[Float64, float]]) -> Span:
    """The inputs keep their spans. Once standardised, each may go as far as any other has."""
    n, own = layer.inputs, _measured(outputs, None)
    gain = np.where(layer.gain == 0, np.inf, layer.gain)
    standard = np.vstack([(y[:, n:] - layer.bias) / gain for y, _ in outputs])
    pooled = np.outer([standard.min(), standard.max()], layer.gain) + layer.bias
    ends = np.vstack([pooled, own.centre[n:] + np.outer([-1, 1], own.half[n:])])
    after = Span.between(ends.min(axis=0), ends.max(axis=0))
    half = np.abs(before.half) + 1e-30
    return Span(np.concatenate([before.centre, after.centre]), np.concatenate([half, after.half]))


def _rectifies(layer: Layer) -> bool:
    base = layer.term(Base) if isinstance(layer, Edges) and len(layer.terms) == 1 else None
    return base is not None and base.function.expression == ACTIVATIONS["relu"].expression


def _resolvable(span: Span, reach: Span, rectified: bool) -> Span:
    """Not so narrow beside the sum's bound that few bits are left for it.

    Before a ReLU it starts at zero, so that saturation does the ReLU and the edges are straight.
    """
    low, high = span.centre - span.half, span.centre + span.half
    low = np.maximum(low, 0) if rectified else low
    least = (np.abs(reach.centre - low) + reach.half) / 64 + 1e-9 * np.abs(low) + _NARROWEST
    return Span.between(low, np.maximum(high, low + least))
