"""Float32 input rows that exercise a network on its grid, far beyond it, and on its knots."""

from collections.abc import Iterator

import numpy as np

from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map
from kan2c.ir.terms import Splines
from kan2c.support.arrays import Float32, Float64, Indices


def input_range(network: Network) -> tuple[Float64, Float64]:
    """Each input column's grid interval, in the user's units."""
    low, high = np.sort(_landmarks(network)[0], axis=1).T
    return low, high


def on_grid(network: Network, rows: int, rng: np.random.Generator) -> Float32:
    return rng.uniform(*input_range(network), (rows, network.inputs)).astype(np.float32)


def off_grid(network: Network, rows: int, rng: np.random.Generator) -> Float32:
    """Up to three times as far from the middle as the outermost knots."""
    knots = _landmarks(network)[1]
    low, high = knots.min(axis=1), knots.max(axis=1)
    reach = np.where(high > low, 1.5 * (high - low), 1.0)
    x = (low + high) / 2 + reach * rng.uniform(-1, 1, (rows, network.inputs))
    return np.asarray(x, np.float32)


def on_knots(network: Network, rows: int, rng: np.random.Generator) -> Float32:
    """Knots, and the floats next to them on either side."""
    knots = _landmarks(network)[1].astype(np.float32)
    picks = rng.integers(knots.shape[1], size=(rows, network.inputs))
    x = knots[np.arange(network.inputs), picks]
    step = rng.integers(-1, 2, x.shape).astype(np.float32) * (1 + np.abs(x))
    return np.asarray(np.nextafter(x, x + step))


def _landmarks(network: Network) -> tuple[Float64, Float64]:
    """The first edges' interval, (inputs, 2), and knots, (inputs, n), traced back to the input."""
    if network.domain is not None:
        return network.domain, np.column_stack([network.domain, network.domain.mean(axis=1)])
    edges = next(node for node in network.nodes if isinstance(node, Edges))
    if edges.covered is not None and not edges.term(Splines):
        points = np.hstack([edges.covered, edges.covered])
    else:
        points = np.hstack(edges.grid() or [np.tile([-1.0, 1, -1, 0, 1], (edges.inputs, 1))])
    columns = np.arange(edges.inputs)
    found = [*_traced(network, edges.sources[0], columns, 0 * columns, points)]
    points = np.tile(found[0][1][0] if found else points[0], (network.inputs, 1))
    for inputs, own in found:
        points[inputs] = own
    points = np.nan_to_num(points).clip(-1e37, 1e37)
    return points[:, :2], points[:, 2:]


def _traced(
    network: Network, value: int, columns: Indices, lags: Indices, points: Float64
) -> Iterator[tuple[Indices, Float64]]:
    """Places in a row with their points, where only gathers and scalings lie between."""
    node = network.nodes[value - 1]
    if not value:
        yield (columns + 1) * network.window - 1 - lags, points
    elif isinstance(node, Map) and node.is_affine:
        with np.errstate(all="ignore"):  # a scale may be zero
            points = (points - node.offset[columns, None]) / node.scale[columns, None]
        yield from _traced(network, node.sources[0], columns, lags, points)
    elif isinstance(node, Gather):
        for part in np.unique(node.parts[columns]):
            own = node.parts[columns] == part
            place = node.columns[columns[own]], lags[own] + node.lags[columns[own]]
            yield from _traced(network, node.sources[part], *place, points[own])
