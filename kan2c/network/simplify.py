"""Exact rewrites of a network, up to float64 rounding."""

import numpy as np

from kan2c.network.layers import Affine, Columns, Edges, Layer, Network, Products


def fold_affine(network: Network) -> Network:
    """Drop layers that do nothing, and fold each affine layer into the edges before it."""
    layers: list[Layer] = []
    for layer in network.layers:
        if _is_identity(layer):
            continue
        match layers[-1] if layers else None, layer:
            case Edges(inputs, bias, terms), Affine(scale, offset):
                scaled = tuple(term.scaled(scale) for term in terms)
                layers[-1] = Edges(inputs, bias * scale + offset, scaled)
            case Affine() as first, Affine(scale, offset):
                layers[-1] = Affine(first.scale * scale, first.offset * scale + offset)
            case _:
                layers.append(layer)
    return Network(tuple(layers))


def _is_identity(layer: Layer) -> bool:
    match layer:
        case Affine(scale, offset):
            return bool((scale == 1).all() and not offset.any())
        case Products(arities):
            return bool((arities == 1).all())
        case Columns(inputs, kept):
            return np.array_equal(kept, np.arange(inputs))
    return False
