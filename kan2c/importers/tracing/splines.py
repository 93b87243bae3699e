"""Finds whether piecewise polynomials are B-splines, which take fewer weights."""

from typing import NamedTuple

import numpy as np

from kan2c.ir.piecewise import piece_starts, shifted
from kan2c.ir.terms import Splines
from kan2c.program.segments import rounded_up
from kan2c.support.arrays import Float64

# Of an edge's size. The module's own constants are rounded to float32, which bends its pieces.
_TOLERANCE = 1e-6
_SLIVER = 1e-6  # of the knots' size


class Edge(NamedTuple):
    """All the edges of one input."""

    knots: Float64
    origins: Float64
    polynomials: Float64  # (pieces, powers, outputs)

    def values(self, pieces: np.ndarray, x: Float64) -> Float64:
        return shifted(self.polynomials[pieces], x - self.origins[pieces])[:, 0]


def without_slivers(edge: Edge) -> Edge:
    """One knot, worked out in two ways, leaves a tiny piece. It stays if it holds another value."""
    knots, inner = edge.knots, np.arange(1, len(edge.knots))
    if not len(inner):
        return edge
    sizes = np.abs(edge.values(inner, (knots[1:] + knots[:-1]) / 2)).max(axis=0)
    reach = np.maximum(np.abs(knots[1:]), np.median(np.abs(knots)))
    is_tiny = np.diff(knots) <= _SLIVER * reach
    wide = np.flatnonzero(~np.r_[False, is_tiny, False])
    after = wide[wide.searchsorted(inner)]
    gaps = np.abs(edge.values(inner, knots[:-1]) - edge.values(after, knots[:-1]))
    with np.errstate(over="ignore"):
        is_empty = np.diff(rounded_up(knots)) == 0
    goes = is_empty | (is_tiny & (gaps <= 10 * _TOLERANCE * sizes).all(axis=1))
    pieces = ~np.r_[False, goes, False]
    return Edge(knots[np.r_[True, ~goes]], edge.origins[pieces], edge.polynomials[pieces])


def without_idle_knots(edge: Edge) -> Edge:
    """A choice between two ways to write one polynomial leaves a knot where nothing changes."""
    before, after = shifted(edge.polynomials[:-1], np.diff(edge.origins)), edge.polynomials[1:]
    is_real = (np.abs(before - after) > 1e-12 * (np.abs(before) + np.abs(after))).any(axis=(1, 2))
    # Of pieces that become one, that nearest zero gives the origin.
    runs = np.append(0, is_real.cumsum())
    order = np.lexsort([np.abs(edge.origins), runs])
    kept = order[np.unique(runs[order], return_index=True)[1]]
    return Edge(edge.knots[is_real], edge.origins[kept], edge.polynomials[kept])


def as_splines(edges: list[Edge]) -> Splines | None:
    degree = max(edge.polynomials.shape[1] for edge in edges) - 1
    count = max(2 * degree + 2, *(len(edge.knots) for edge in edges))
    knots = np.tile(np.linspace(-1, 1, count), (len(edges), 1))
    coefficients = np.zeros((len(edges), count - degree - 1, edges[0].polynomials.shape[2]))
    for number, edge in enumerate(edges):
        if not edge.polynomials.any():
            continue
        if (own := _projected(edge, degree)) is None:
            return None
        beyond = np.diff(edge.knots).mean() * np.arange(1, count - len(edge.knots) + 1)
        knots[number] = np.append(edge.knots, edge.knots[-1] + beyond)
        coefficients[number, : len(own)] = own
    return Splines(knots, coefficients) if coefficients.any() else None


def _projected(edge: Edge, degree: int) -> Float64 | None:
    knots, count = edge.knots, len(edge.knots) - degree - 1
    if count < 1 or count > 512 or np.ptp(knots) > 1e30:
        return None
    # The end pieces are tried as far again as the knots reach.
    starts = np.maximum(piece_starts(knots), knots[0] - np.ptp(knots))
    widths = np.diff(starts, append=knots[-1] + np.ptp(knots))
    x = (starts[:, None] + np.outer(widths, (np.arange(degree + 1) + 0.5) / (degree + 1))).ravel()
    y = edge.values(np.arange(len(starts)).repeat(degree + 1), x)
    basis = Splines(knots[None], np.zeros((1, count, 1))).basis(x[:, None])[:, 0]
    own = np.linalg.lstsq(basis, y)[0]
    holds = np.abs(basis @ own - y) <= _TOLERANCE * np.abs(y).max(axis=0)
    return np.asarray(own) if holds.all() else None
