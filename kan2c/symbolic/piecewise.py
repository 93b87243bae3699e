"""Replaces each edge by exactly its Q uniform linear pieces. Lossy."""

import numpy as np

from kan2c.errors import Kan2cError, require
from kan2c.model import Model
from kan2c.network.layers import Layer, Network
from kan2c.network.pieces import Pieces, PiecewiseEdges
from kan2c.symbolic.score import MOST_PIECES, LayerScore, fit_edges


def to_pieces(model: Model, scores: list[LayerScore]) -> Model:
    """Dense and one-hot layers are linear pieces already, and stay."""
    require(not model.network.staged, "a staged model is linear pieces already; drop --lowering.")
    layers = {part: list(network.layers) for part, network in model.networks.items()}
    for score in scores:
        layers[score.part][score.number] = _layer(score)
    return model.with_networks({part: Network(tuple(each)) for part, each in layers.items()})


def _layer(score: LayerScore) -> Layer:
    layer, bounds = score.layer, score.bounds
    if bounds is None or layer.is_dense:
        return layer
    if (score.edges >= MOST_PIECES).any():
        source, target = np.argwhere(score.edges >= MOST_PIECES)[0]
        raise Kan2cError(
            f"the edge from input {source} to output {target} of layer {score.number} is undefined "
            f"within its range, or needs {MOST_PIECES} pieces or more.",
            "Give the true range with --calibrate, raise --epsilon, or use --lowering auto.",
        )
    groups = []
    for count in np.unique(score.edges[score.edges > 0]).tolist():
        sources, targets = np.nonzero(score.edges == count)
        middles, rises, _ = fit_edges(layer, bounds, count, score.edges == count)
        widths = np.diff(bounds)[sources, 0] / count
        slopes = rises / np.where(widths > 0, widths, np.inf)
        lines = np.stack([middles.T, slopes.T], axis=1)
        groups.append(Pieces(bounds, sources, targets, lines, layer.outputs))
    constants = layer.edge_values(bounds.mean(axis=1)[None])[0] * (score.edges == 0)
    return PiecewiseEdges(layer.inputs, layer.bias + constants.sum(axis=0), tuple(groups))
