"""How many rows a step works on, and the values that they give each layer."""

from collections.abc import Iterator

import numpy as np

from kan2c.budget.inputs import Inputs
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Sweep, body_of
from kan2c.radio.seeds import Purpose
from kan2c.support.arrays import Float64


def rows_for(model: Model) -> int:
    """To judge an integer program on."""
    network = model.network
    return int(np.clip(min(2**21 // max(network.shape), 2**24 // sum(network.widths)), 512, 16384))


def rows_to_fit(model: Model) -> int:
    """As many as are cheap: the last layer is never evaluated on them."""
    nodes, widths = model.network.nodes[:-1], model.network.widths
    cost = sum(
        (n.patches.size if isinstance(n, Sweep) else widths[n.sources[0]])
        * max(body_of(n).outputs, 16)
        for n in nodes
        if not isinstance(n, Gather)
    )
    inputs = model.network.inputs
    return int(
        np.clip(2**25 // max(1, cost, 16 * inputs), np.clip(2**24 // inputs, 64, 1024), 16384)
    )


def fitting_rows(inputs: Inputs) -> Float64:
    return inputs.draw(rows_to_fit(inputs.model), Purpose.FITTING)


def edge_layers(network: Network, x: Float64 | None) -> Iterator[tuple[int, Edges, Float64 | None]]:
    """Each node of edges or curves, with its number and its finite inputs. None is one-hot."""
    values = [x if x is None else network.steps(x)[:, -1]]
    later = network.values(x)
    for number, node in enumerate(network.nodes):
        if number:
            y = next(later)
            finite = (np.abs(y) < 1e30).all(axis=1)
            values.append(y[finite] if finite.any() else np.zeros_like(y[:1]))
        body, rows = body_of(node), values[node.sources[0]]
        layer = body.as_edges() if isinstance(body, Map) and not body.is_affine else body
        if isinstance(layer, Edges):
            if isinstance(node, Sweep) and rows is not None:
                rows = node.some_rows(rows)
            yield number, layer, rows


def parts(model: Model, x: Float64) -> dict[str, tuple[Network, Float64 | None]]:
    """A model's networks, each with its inputs."""
    return {part: (n, None if part == "encoder" else x) for part, n in model.networks.items()}


def span(x: Float64) -> Float64:
    """(columns, 2), exact in float32 so that files and kernels keep it."""
    return np.column_stack([x.min(axis=0), x.max(axis=0)]).astype(np.float32).astype(np.float64)
