"""Algorithm 1 for many edges at once: fits c f(a u + b) + d on u in [-1, 1].

Edges of one input share their sample weights and lie in a small space, so R^2 for all of them
against a whole grid of (a, b) is one matrix product for each function.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kan2c.ir.functions import Function
from kan2c.passes.score import count_pieces, fit_pieces, quadrature
from kan2c.support.arrays import Float64, Indices

POINTS = np.linspace(-1, 1, 64)
GRID = np.linspace(-10, 10, 41)
# A line is one multiplication at run time, so it wins where Z is this close.
LINE_BONUS = 1e-4
_CHUNK_EDGES = 1024


@dataclass(frozen=True, eq=False)
class Fits:
    """One formula for each edge; the last axis runs over edges."""

    choice: Indices  # into the library, where 0 is the line
    parameters: Float64  # a, b, c, d
    r_squared: Float64
    pieces: Indices  # Q


def usable(values: Float64) -> np.ndarray:
    """Which rows of values at POINTS are finite, hide no pole, and vary enough for float32."""
    spread = np.ptp(values, axis=-1)
    smooth = np.abs(np.diff(values)).max(axis=-1) < 0.35 * spread
    largest = np.abs(values).max(axis=-1)
    return np.asarray(smooth & (spread > 0.05 * largest) & (largest < 1e12) & (largest > 1e-12))


class Search:
    """`library[0]` must be the line, x."""

    def __init__(self, library: Sequence[Function], weight: float, epsilon: float) -> None:
        self._library, self._weight, self._epsilon = library, weight, epsilon
        pairs = np.stack(np.meshgrid(GRID, GRID, indexing="ij"), axis=-1).reshape(-1, 2)
        self._grids = []
        with np.errstate(all="ignore"):
            for function in library[1:]:
                values = function(pairs[:, :1] * POINTS + pairs[:, 1:])
                self._grids.append((pairs[usable(values)], values[usable(values)]))

    def fit(self, y: Float64, weights: Float64, width: float, finalists: int, rounds: int) -> Fits:
        """For edges' values (edges, points), on an input whose interval is `width` long.

        The `finalists` functions with the best R^2 on the grid are refined for some `rounds`.
        """
        with np.errstate(all="ignore"):
            line = np.tile([[1.0], [0.0]], len(y))
            parameters, r_squared = _regress(self._library[0], line, y, weights)
            fits = Fits(np.zeros(len(y), np.intp), parameters, r_squared, np.ones(len(y), np.intp))
            curved = np.flatnonzero(r_squared + LINE_BONUS < 1)  # nothing can beat the rest
            if len(curved) and self._grids:
                self._try_curves(fits, curved, y[curved], weights, width, finalists, rounds)
        return fits

    def _try_curves(
        self,
        fits: Fits,
        edges: Indices,
        y: Float64,
        weights: Float64,
        width: float,
        finalists: int,
        rounds: int,
    ) -> None:
        starts, grid_scores = self._grid_search(y, weights)
        ranks = np.argsort(np.argsort(-grid_scores, axis=0, kind="stable"), axis=0)
        best = fits.r_squared[edges] + self._weight + LINE_BONUS
        for number, function in enumerate(self._library[1:]):
            entered = np.flatnonzero((ranks[number] < finalists) & (grid_scores[number] >= 0))
            for first in range(0, len(entered), _CHUNK_EDGES):
                some = entered[first : first + _CHUNK_EDGES]
                inner = _refine(function, starts[number][:, some], y[some], weights, rounds)
                parameters, r_squared = _regress(function, inner, y[some], weights)
                pieces = self._pieces(function, parameters, width)
                z = r_squared + self._weight / pieces  # equation 14
                wins = z > best[some] + 1e-12
                won = edges[some[wins]]
                best[some[wins]], fits.choice[won] = z[wins], number + 1
                fits.parameters[:, won] = parameters[:, wins]
                fits.r_squared[won], fits.pieces[won] = r_squared[wins], pieces[wins]

    def _grid_search(self, y: Float64, weights: Float64) -> tuple[Float64, Float64]:
        """For each function and edge, the best (a, b) and its R^2; -1 where none is usable."""
        targets = _standardised(y, weights)
        strengths, directions = np.linalg.eigh(targets.T @ targets)
        directions = directions[:, strengths > 1e-13 * strengths[-1]]
        coordinates = targets @ directions
        starts = np.zeros((len(self._grids), 2, len(y)))
        scores = np.full((len(self._grids), len(y)), -1.0)
        for number, (pairs, values) in enumerate(self._grids):
            shapes = (_standardised(values, weights) @ directions).T
            for first in range(0, len(y) * bool(len(pairs)), 128):
                some = slice(first, first + 128)
                correlations = np.square(coordinates[some] @ shapes)
                best = correlations.argmax(axis=1)
                starts[number, :, some] = pairs[best].T
                scores[number, some] = correlations[np.arange(len(best)), best]
        return starts, scores

    def _pieces(self, function: Function, parameters: Float64, width: float) -> Indices:
        def error(pieces: int, which: np.ndarray) -> Float64:
            a, b, c, _ = parameters[:, which]
            u = 2 * quadrature(pieces)[0][:, None] - 1
            return np.asarray(width * c**2 * fit_pieces(function(a * u + b), pieces)[2])

        return count_pieces(error, np.ones(parameters.shape[1], bool), self._epsilon)


def _centred(values: Float64, weights: Float64) -> Float64:
    """Such that plain dot products are weighted covariances."""
    return np.asarray((values - (values @ weights)[:, None]) * np.sqrt(weights))


def _dots(first: Float64, second: Float64) -> Float64:
    return np.asarray(np.einsum("ep,ep->e", first, second))


def _standardised(values: Float64, weights: Float64) -> Float64:
    centred = _centred(values, weights)
    return np.asarray(centred / np.sqrt(_dots(centred, centred))[:, None])


def _regress(
    function: Function, inner: Float64, y: Float64, weights: Float64
) -> tuple[Float64, Float64]:
    """From (a, b): all four parameters, with c and d by least squares, and R^2."""
    values = function(inner[0, :, None] * POINTS + inner[1, :, None])
    shape, target = _centred(values, weights), _centred(y, weights)
    covariance, variance = _dots(shape, target), _dots(target, target)
    c = covariance / _dots(shape, shape)
    flat = variance <= 1e-24 * (y @ weights) ** 2
    r_squared = np.where(flat, 1, c * covariance / variance)
    return np.vstack([inner, c, (y - c[:, None] * values) @ weights]), r_squared


def _refine(
    function: Function, inner: Float64, y: Float64, weights: Float64, rounds: int
) -> Float64:
    """Levenberg and Marquardt's method on (a, b), with c and d projected out."""
    target, inner = _standardised(y, weights), inner.copy()
    values = np.array(function(inner[0, :, None] * POINTS + inner[1, :, None]))
    shape = _standardised(values, weights)
    damping = np.full(len(y), 1e-4)
    for _ in range(rounds):
        match = _dots(shape, target)
        residual = target - match[:, None] * shape
        nudged = function(inner[0, :, None] * POINTS + (inner[1, :, None] + 1e-6))
        slope = (nudged - values) * (1e6 * match / _dots(_centred(values, weights), shape))[:, None]
        by_a, by_b = (_centred(column, weights) for column in (slope * POINTS, slope))
        by_a, by_b = (column - _dots(column, shape)[:, None] * shape for column in (by_a, by_b))
        aa, bb, ab = _dots(by_a, by_a), _dots(by_b, by_b), _dots(by_a, by_b)
        aa, bb = aa + damping * (aa + bb), bb + damping * (aa + bb)
        ra, rb = _dots(by_a, residual), _dots(by_b, residual)
        tried = inner + np.stack([bb * ra - ab * rb, aa * rb - ab * ra]) / (aa * bb - ab**2)
        new_values = function(tried[0, :, None] * POINTS + tried[1, :, None])
        new_shape = _standardised(new_values, weights)
        better = usable(new_values) & (np.abs(_dots(new_shape, target)) > np.abs(match))
        better &= np.abs(tried[0]) < 30  # beyond that, POINTS would alias
        inner[:, better], values[better], shape[better] = (
            tried[:, better],
            new_values[better],
            new_shape[better],
        )
        damping *= np.where(better, 0.1, 30)
    return inner
