"""How many rows a step works on, and the values that they give each layer."""

from collections.abc import Iterator

import numpy as np

from kan2c.budget.inputs import Inputs
from kan2c.ir.layers import Edges, Network
from kan2c.ir.model import Model
from kan2c.ir.staged import CURVE_POINTS, Staged
from kan2c.ir.terms import Splines
from kan2c.radio.seeds import Purpose
from kan2c.support.arrays import Float64


def rows_for(model: Model) -> int:
    """To judge an integer program on."""
    return int(np.clip(2**21 // max(model.network.shape), 512, 16384))


def rows_to_fit(model: Model) -> int:
    """As many as are cheap: the last layer is never evaluated on them."""
    cost = sum(layer.inputs * max(layer.outputs, 16) for layer in model.network.layers[:-1])
    return int(np.clip(2**25 // max(1, cost, 16 * model.network.inputs), 1024, 16384))


def fitting_rows(inputs: Inputs) -> Float64:
    return inputs.draw(rows_to_fit(inputs.model), Purpose.FITTING)


def edge_layers(network: Network, x: Float64 | None) -> Iterator[tuple[int, Edges, Float64 | None]]:
    """Each layer of edges with its number and its finite input rows. None stands for one-hot."""
    for number, layer in enumerate(network.layers):
        if isinstance(layer, Edges):
            yield number, layer, x
        elif isinstance(layer, Staged):
            yield number, _as_edges(layer), np.outer([-1.0, 1.0], np.ones(len(layer.stages)))
        if number + 1 < len(network.layers):
            alone = Network((layer,))
            x = alone.evaluate_one_hot() if x is None else alone.evaluate(x)
            finite = (np.abs(x) < 1e30).all(axis=1)
            x = x[finite] if finite.any() else np.zeros_like(x[:1])


def _as_edges(layer: Staged) -> Edges:
    nodes = layer.edge_nodes()
    step = 1 / CURVE_POINTS
    knots = np.tile(np.arange(-1 - step, 1 + 1.5 * step, step), (len(nodes), 1))
    return Edges(len(nodes), np.zeros(nodes.shape[2]), (Splines(knots, nodes),))


def parts(model: Model, x: Float64) -> dict[str, tuple[Network, Float64 | None]]:
    """A model's networks, each with its inputs."""
    return {part: (n, None if part == "encoder" else x) for part, n in model.networks.items()}


def with_layers(network: Network, layers: dict[int, Edges]) -> Network:
    return Network(tuple(layers.get(number, layer) for number, layer in enumerate(network.layers)))


def span(x: Float64) -> Float64:
    """(columns, 2), exact in float32 so that files and kernels keep it."""
    return np.column_stack([x.min(axis=0), x.max(axis=0)]).astype(np.float32).astype(np.float64)
