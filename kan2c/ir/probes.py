"""Float32 input rows that exercise a network on its grid, far beyond it, and on its knots."""

import numpy as np

from kan2c.ir.layers import Affine, Columns, Edges, Network, WithNormalised
from kan2c.ir.terms import Gaussians, Splines
from kan2c.support.arrays import Float32, Float64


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
    if network.staged:
        points = np.tile([-2.0, 2.0, -2.0, 0.0, 2.0], (network.inputs, 1))
        return points[:, :2], points[:, 2:]
    first, edges = next((n, e) for n, e in enumerate(network.layers) if isinstance(e, Edges))
    if edges.covered is not None and not edges.term(Splines):
        points = np.column_stack([edges.covered, edges.covered])
    elif splines := edges.term(Splines):
        points = np.column_stack([*splines.interval, splines.knots])
    elif gaussians := edges.term(Gaussians):
        centres = np.tile(gaussians.centres, (edges.inputs, 1))
        points = np.column_stack([*gaussians.interval, centres])
    else:
        points = np.tile([-1.0, 1.0, -1.0, 0.0, 1.0], (edges.inputs, 1))
    for layer in reversed(network.layers[:first]):
        if isinstance(layer, Affine):
            with np.errstate(all="ignore"):  # a scale may be zero
                points = (points - layer.offset[:, None]) / layer.scale[:, None]
        elif isinstance(layer, WithNormalised):
            points = points[: layer.inputs]
        elif isinstance(layer, Columns):
            kept, points = points, np.tile(points[0], (layer.inputs, 1))
            points[layer.kept] = kept
    points = np.nan_to_num(points).clip(-1e37, 1e37)
    return points[:, :2], points[:, 2:]
