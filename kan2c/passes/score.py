"""The non-linearity score Q: how many equal linear pieces a function needs (equations 9 to 17)."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kan2c.budget import samples
from kan2c.budget.inputs import any_inputs
from kan2c.errors import require
from kan2c.ir.functions import X
from kan2c.ir.model import Model
from kan2c.ir.nodes import Edges
from kan2c.support.arrays import Float64, Indices

EPSILON = 1e-2
MOST_PIECES = 256  # what an edge scores if no number suffices, as across a pole
_VALUES_PER_STEP = 1 << 21


@functools.cache
def quadrature(pieces: int) -> tuple[Float64, Float64, Float64]:
    """Gauss's points in [0, 1] for all pieces; and within one, their weights and offsets."""
    offsets, weights = np.polynomial.legendre.leggauss(max(8, 64 // pieces))
    points = (np.arange(pieces)[:, None] + (offsets + 1) / 2) / pieces
    return points.ravel(), weights / 2, offsets / 2


def fit_pieces(values: Float64, pieces: int) -> tuple[Float64, Float64, Float64]:
    """From (points, ...): each piece's middle value and rise, and the mean squared error."""
    _, weights, offsets = quadrature(pieces)
    by_piece = values.reshape(pieces, len(weights), -1)
    middles = weights @ by_piece
    centred = by_piece - middles[:, None]
    rises = 12 * (weights * offsets) @ centred
    errors = (weights @ np.square(centred, out=centred) - rises**2 / 12).mean(axis=0)
    shape = values.shape[1:]
    return middles.reshape(-1, *shape), rises.reshape(-1, *shape), errors.reshape(shape)


def count_pieces(
    error: Callable[[int, np.ndarray], Float64], present: np.ndarray, epsilon: float
) -> Indices:
    """The least N with `error(N, which) < epsilon` for each present function, and else 0.

    `error` gives E(N) for the functions that the mask `which` selects.
    """
    require(0 < epsilon < np.inf, "epsilon must be positive.")
    counts: Indices = np.where(present, MOST_PIECES, 0)
    open_ = present.copy()
    with np.errstate(all="ignore"):
        for pieces in range(1, MOST_PIECES):
            if not open_.any():
                break
            errors = error(pieces, open_)
            counts[open_] = np.where(errors < epsilon, pieces, MOST_PIECES)
            open_[open_] = errors >= epsilon  # NaN, from an undefined edge, ends the search too
    return counts


def function_score(
    function: Callable[[Float64], Float64], low: float, high: float, epsilon: float = EPSILON
) -> int:
    """Q of one vectorised function on [low, high]."""

    def error(pieces: int, _: np.ndarray) -> Float64:
        x = low + (high - low) * quadrature(pieces)[0]
        return (high - low) * fit_pieces(np.asarray(function(x))[:, None], pieces)[2]

    return int(count_pieces(error, np.ones(1, bool), epsilon)[0])


def fit_edges(
    layer: Edges, bounds: Float64, pieces: int, which: np.ndarray
) -> tuple[Float64, Float64, Float64]:
    """`fit_pieces` for the edges that the mask selects, in its order."""
    points = quadrature(pieces)[0][:, None]
    sources = np.flatnonzero(which.any(axis=1))
    step = max(1, _VALUES_PER_STEP // (len(points) * (which.any(axis=0).sum() + 32)))
    fits = []
    for inputs in np.split(sources, range(step, len(sources), step)):
        outputs = np.flatnonzero(which[inputs].any(axis=0))
        low, high = bounds[inputs].T
        values = layer.subset(inputs, outputs).edge_values(low + (high - low) * points)
        fits.append(fit_pieces(values[:, which[inputs][:, outputs]], pieces))
    middles, rises, errors = (np.concatenate(part, axis=-1) for part in zip(*fits, strict=True))
    return middles, rises, errors


def edge_scores(layer: Edges, bounds: Float64, epsilon: float) -> Indices:
    """(inputs, outputs): Q of each edge, and 0 for one that is pruned or constant."""

    def error(pieces: int, which: np.ndarray) -> Float64:
        widths = np.diff(bounds)[np.nonzero(which)[0], 0]
        return np.asarray(widths * fit_edges(layer, bounds, pieces, which)[2])

    return count_pieces(error, layer.varying(), epsilon)


@dataclass(frozen=True, eq=False)
class LayerScore:
    part: str  # "encoder", "decoder" or "network"
    number: int  # in that network's nodes
    layer: Edges
    bounds: Float64 | None  # (inputs, 2); None for one-hot inputs
    edges: Indices  # (inputs, outputs)
    activations: int = 0  # an MLP's, on this layer's inputs

    @property
    def total(self) -> int:
        return int(self.edges.sum()) + self.activations


@dataclass(frozen=True, eq=False)
class Scoring:
    """By default Q is taken over the range that each input covers."""

    epsilon: float = EPSILON
    rows: Float64 | None = None  # the user's; by default those that the model is known to see
    on_grid: bool = False  # over the grid interval instead, as the paper does
    ranges: Iterator[Any] | None = None  # or these, for each layer that is not one-hot in turn


def score_layers(model: Model, scoring: Scoring) -> list[LayerScore]:
    inputs = any_inputs(model, scoring.rows)
    rows = samples.fitting_rows(inputs) if inputs.rows is None else inputs.sample
    return [
        _score_layer(part, number, layer, x, scoring)
        for part, fed in samples.parts(model, rows).items()
        for number, layer, x in samples.edge_layers(*fed)
    ]


def _score_layer(
    part: str, number: int, layer: Edges, x: Float64 | None, scoring: Scoring
) -> LayerScore:
    epsilon = scoring.epsilon
    given = next(scoring.ranges) if scoring.ranges and x is not None else None
    if layer.is_dense and (base := layer.base):  # equation 16
        each = function_score(base.function, -1, 1, epsilon) * (base.function.expression != X)
        bounds = None if x is None else samples.span(x)
        ones = np.ones(base.weights.shape, np.intp)
        return LayerScore(part, number, layer, bounds, ones, each * layer.inputs)
    if x is None:  # a line passes through both values that the input takes
        return LayerScore(
            part, number, layer, None, (layer.one_hot_values()[1] != 0).astype(np.intp)
        )
    bounds = samples.span(x) if layer.covered is None or scoring.rows is not None else layer.covered
    if scoring.on_grid and (grid := layer.grid()):
        bounds = grid[0]
    if given is not None:
        bounds = np.array(given, float).reshape(layer.inputs, 2)
    return LayerScore(part, number, layer, bounds, edge_scores(layer, bounds, epsilon))
