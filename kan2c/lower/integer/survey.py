"""Runs a network on typical inputs, to find each value's range and how much it matters."""

from dataclasses import dataclass, replace
from typing import NamedTuple, assert_never

import numpy as np

from kan2c.budget.slopes import importances, seen_values
from kan2c.ir.functions import ACTIVATIONS
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.nodes import (
    Body,
    Edges,
    Gather,
    Map,
    Node,
    Normalise,
    Reduce,
    Sweep,
    Trellis,
    body_of,
)
from kan2c.lower.building import places_in
from kan2c.lower.filters import filter_weights
from kan2c.lower.integer.expansion import Expansion, expand
from kan2c.lower.integer.lookups import curve_span
from kan2c.lower.integer.patches import shared_spans
from kan2c.lower.integer.sums import Reader
from kan2c.lower.integer.words import Span, Words
from kan2c.program.kernel import Vector
from kan2c.support.arrays import Float64, Indices

_SWEPT_ROWS = 1 << 14
_MARGIN = 0.15  # of a hidden value's measured range, on each side
_NARROWEST = 1e-26  # an output that is always zero still needs a step that float32 can hold


@dataclass(frozen=True, eq=False)
class Stage:
    span: Span  # of a node's outputs, or its body's
    reader: Reader
    expansion: Expansion | None = None  # of edges that have forms to choose from
    is_window: bool = False  # its inputs are one vector at several lags
    reads: tuple[Span, Span] | None = None  # of a sweep's source, and of its body's inputs


def survey(
    model: Model, span: Span, x: Float64, everywhere: bool, reaches: list[tuple[Float64, float]]
) -> list[Stage]:
    """With `everywhere`, inputs may be anywhere in `span`, not only where the rows of `x` are.

    The hidden values of each set of rows in `reaches` fit their spans too, with its margin.
    """
    network, decision = model.network, model.task.decision
    seen = seen_values(network, x)
    covered = [(seen, _MARGIN), *((seen_values(network, rows), share) for rows, share in reaches)]
    ranges = np.ptp(seen[-1], axis=0)
    ranges = np.maximum(ranges.max() if decision else ranges, 1e-6 * np.abs(seen[-1]).max(0))
    weights = importances(network, seen, np.full(network.outputs, ranges.clip(1e-30) ** -2.0))
    values = [Words(places_in(Vector(0, network.channels)), span[:: network.window])]
    stages, metrics = [], _metric_layers(network)
    for value, node in enumerate(network.nodes, 1):
        reader: Reader = "layer" if value < len(network.nodes) else decision or "values"
        source = values[node.sources[0]]
        if y := in_place(node, [values[n] for n in node.sources]):
            stage = Stage(y.span, reader)
        else:
            assert not isinstance(node, Gather)
            outputs = [(each[value], margin) for each, margin in covered]
            is_exact = (everywhere and not source.places[:, 0].any()) or value in metrics
            sight = _Sight(seen[node.sources[0]], outputs, weights[value], is_exact, bool(decision))
            stage = _stage(node, source, sight, reader, network.readers(value))
            span = stage.span.tiled(node.outputs // len(stage.span.half))
            y = Words(places_in(Vector(value, node.outputs)), span)
        values.append(y)
        stages.append(stage)
    # With one scale for all, a trellis adds them as they are.
    size = max((stages[n - 1].span.around_zero().half.max() for n in metrics), default=0)
    for n in metrics:
        zeros = 0 * stages[n - 1].span.half
        stages[n - 1] = replace(stages[n - 1], span=Span(zeros, zeros + size))
    return stages


def _metric_layers(network: Network) -> set[int]:
    """The values of edges that only a trellis reads. None may saturate: the largest decide."""
    values = {node.sources[0] for node in network.nodes if isinstance(node, Trellis)}
    gathers = [n for value in values - {0} if isinstance(n := network.nodes[value - 1], Gather)]
    values |= {source for gather in gathers for source in gather.sources}
    return {
        value
        for value in values - {0}
        if isinstance(network.nodes[value - 1], Edges) and len(network.readers(value)) == 1
    }


class _Sight(NamedTuple):
    """A node on typical rows."""

    inputs: Float64
    outputs: list[tuple[Float64, float]]  # each set with its margin
    importance: Float64
    is_exact: bool  # its span must hold all that its inputs' span can give
    decides: bool


def _stage(
    node: Body | Sweep | Trellis, source: Words, sight: _Sight, reader: Reader, readers: list[Node]
) -> Stage:
    match node:
        case Sweep(patches, body):
            reads, inputs = shared_spans(patches, source.span)
            sight = sight._replace(
                inputs=node.some_rows(sight.inputs)[:_SWEPT_ROWS],
                outputs=[(y.reshape(-1, body.outputs), margin) for y, margin in sight.outputs],
                importance=sight.importance.reshape(-1, body.outputs).sum(axis=0),
            )
            patch = Words(places_in(Vector(0, patches.shape[1])), inputs)
            reader = reader if reader == "values" else "layer"
            return replace(_stage(body, patch, sight, reader, readers), reads=(reads, inputs))
        case Edges():
            expansion = None
            if (taps := filter_weights(node, source.places)) is not None:
                centre, half = source.span.centre, np.abs(source.span.half)
                reach = Span(node.bias + centre @ taps, half @ np.abs(taps))
            else:
                expansion, reach = expand(
                    node,
                    source.span,
                    sight.inputs,
                    sight.importance,
                    groups=_groups(source),
                    ranks_only=reader == "argmax",
                    evenness=0.02 if sight.decides else 0.3,
                )
            span = reach if sight.is_exact else _measured(sight.outputs, reach)
            return Stage(_resolvable(span, reach, readers), reader, expansion, _is_window(source))
        case Map():
            return Stage(curve_span(node, source.span, _measured(sight.outputs, None)), reader)
        case Normalise():
            return Stage(_normalised(node, sight.outputs), reader)
        case Trellis():
            return Stage(_measured(sight.outputs, None), reader)
        case Reduce(_, operation):
            if operation == "maximum":
                return Stage(source.span.common()[: node.outputs], reader)
            return Stage(_measured(sight.outputs, None), reader)
        case _:
            assert_never(node)


def in_place(node: Node, sources: list[Words]) -> Words | None:
    """Gathers and scalings only change which words are meant, and what they stand for."""
    if isinstance(node, Map) and node.is_affine:
        return Words(sources[0].places, sources[0].span.scaled(node.scale, node.offset))
    return Words.gathered(node, sources) if isinstance(node, Gather) else None


def _is_window(x: Words) -> bool:
    return bool(x.places[:, 2].any() and not np.ptp(x.places[:, 0]))


def _groups(x: Words) -> Indices:
    """In a window, the lags of one column are one group."""
    if not _is_window(x):
        return np.arange(len(x.places))
    return np.unique(x.places[:, :2], axis=0, return_inverse=True)[1].ravel()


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


def _normalised(layer: Normalise, outputs: list[tuple[Float64, float]]) -> Span:
    """Once standardised, each input may go as far as any other has."""
    own, gain = _measured(outputs, None), np.where(layer.gain == 0, np.inf, layer.gain)
    standard = np.vstack([(y - layer.bias) / gain for y, _ in outputs])
    pooled = np.outer([standard.min(), standard.max()], layer.gain) + layer.bias
    ends = np.vstack([pooled, own.centre + np.outer([-1, 1], own.half)])
    return Span.between(ends.min(axis=0), ends.max(axis=0))


def _resolvable(span: Span, reach: Span, readers: list[Node]) -> Span:
    """Not so narrow beside the sum's bound that few bits are left for it.

    Where its reader is level beyond some point, it ends there, and saturation does that work.
    Then the edges after a ReLU are straight, and a curve's corners lie on its table's entries.
    """
    low, high = span.centre - span.half, span.centre + span.half
    match [*map(body_of, readers)]:
        case [Edges() as layer] if layer.is_only("relu"):
            low = np.maximum(low, 0)
        case [Map(function=function)] if function == ACTIVATIONS["relu"]:
            low = np.maximum(low, 0)
        case _ if ends := _moving_within(readers):
            fills = 16 * span.half > ends[1] - ends[0]
            low, high = np.where(fills, ends[0], low), np.where(fills, ends[1], high)
    least = (np.abs(reach.centre - low) + reach.half) / 64 + 1e-9 * np.abs(low) + _NARROWEST
    return Span.between(low, np.maximum(high, low + least))


def _moving_within(readers: list[Node]) -> tuple[float, float] | None:
    """The interval beyond which they are all level, if they are curves that share one."""
    bodies = map(body_of, readers)
    ends = {body.function.moves_within() if isinstance(body, Map) else None for body in bodies}
    return ends.pop() if len(ends) == 1 else None
