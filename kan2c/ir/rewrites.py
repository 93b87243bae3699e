"""Rewrites of a whole network that change it, or its argmax, by rounding at most."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from kan2c.ir.functions import Function
from kan2c.ir.layers import Affine, Columns, Edges, Layer, Network, Products
from kan2c.ir.terms import Base, Gaussians, Splines, Term
from kan2c.support.arrays import Float64


def fold_affine(network: Network) -> Network:
    """Drop layers that do nothing, and fold each affine layer into the edges before it."""
    layers: list[Layer] = []
    for layer in network.layers:
        if _is_identity(layer):
            continue
        match layers[-1] if layers else None, layer:
            case Edges() as edges, Affine(scale, offset):
                layers[-1] = replace(edges.scaled(scale), bias=edges.bias * scale + offset)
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


def map_weights(network: Network, change: Callable[[Float64], Float64]) -> Network:
    """Apply `change` to all real arrays but knots and bounds, which are compared exactly."""

    def visit(part: Any) -> Any:
        if isinstance(part, np.ndarray) and part.dtype.kind == "f":
            return change(part)
        if isinstance(part, tuple):
            return tuple(map(visit, part))
        if is_dataclass(part) and not isinstance(part, Function | type):
            names = [field.name for field in fields(part) if field.name not in ("knots", "bounds")]
            return replace(part, **{name: visit(getattr(part, name)) for name in names})
        return part

    return Network(visit(network.layers))


def round_to_float32(network: Network) -> Network:
    """Halves a model file."""
    return map_weights(network, lambda weights: weights.astype(np.float32).astype(np.float64))


def remove_common_term(layer: Edges) -> Edges:
    """Subtract each input's mean edge from all its edges. That never changes an argmax.

    An input with a pruned edge is left alone, since the edge would come back.
    """
    whole = layer.present().all(axis=1)

    def centred(weights: Float64) -> Float64:
        return np.asarray(weights - (weights.mean(axis=-1, keepdims=True).T * whole).T)

    def visit(term: Term) -> Term:
        if isinstance(term, Splines | Gaussians):
            return replace(term, coefficients=centred(term.coefficients))
        return replace(term, weights=centred(term.weights)) if isinstance(term, Base) else term

    return replace(layer, terms=tuple(map(visit, layer.terms)))
