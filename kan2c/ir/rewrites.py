"""Rewrites of a whole network that change it, or its argmax, by rounding at most."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from kan2c.ir.bases import OnBasis
from kan2c.ir.functions import Function
from kan2c.ir.network import Network
from kan2c.ir.nodes import Body, Edges, Gather, Map, Node, Normalise, Reduce, Sweep
from kan2c.ir.terms import Features, Term
from kan2c.support.arrays import Float64

# These are compared exactly, or say where a basis lies.
_NO_WEIGHTS = ("knots", "bounds", "covered", "origins")


def fold_affine(network: Network) -> Network:
    """Drop nodes that do nothing, and fold each scaling into a node that only it reads."""
    nodes: list[Node] = []
    renamed, readers = [0], [len(network.readers(0))]
    for value, old in enumerate(network.nodes, 1):
        node = replace(old, sources=tuple(renamed[source] for source in old.sources))
        source, is_absorbed = node.sources[0], _is_identity(old, network.widths[old.sources[0]])
        if not is_absorbed and source and readers[source] == 1:
            merged = _merged(nodes[source - 1], node)
            nodes[source - 1], is_absorbed = merged or nodes[source - 1], bool(merged)
        if not is_absorbed:
            nodes.append(node)
            readers.append(1)
        renamed.append(source if is_absorbed else len(nodes))
        readers[renamed[-1]] += len(network.readers(value)) - 1
    return replace(network, nodes=tuple(nodes[: renamed[-1]]))


def _merged(first: Node, second: Node) -> Node | None:
    match first, second:
        case Edges() as edges, Map(scale, offset) as last if last.is_affine:
            return replace(edges.scaled(scale), bias=edges.bias * scale + offset)
        case Map() as inner, Map(scale, offset) as last if last.is_affine:
            return replace(inner, scale=inner.scale * scale, offset=inner.offset * scale + offset)
        case Normalise() as norm, Map(scale, offset) as last if last.is_affine:
            return replace(norm, gain=norm.gain * scale, bias=norm.bias * scale + offset)
        case Sweep(patches, body) as sweep, Map(scale, offset) as last if last.is_affine:
            both = np.reshape([scale, offset], (2, len(patches), -1))
            merged = _merged(body, Map(*both[:, 0])) if (both == both[:, :1]).all() else None
            return replace(sweep, body=merged) if isinstance(merged, Body) else None
    return None


def _is_identity(node: Node, width: int) -> bool:
    if isinstance(node, Gather):
        return node.only_selects and np.array_equal(node.columns, np.arange(width))
    if isinstance(node, Map):
        return node.is_affine and not node.is_scaled
    return isinstance(node, Reduce) and node.outputs == width


def map_weights(network: Network, change: Callable[[Float64], Float64]) -> Network:
    """Apply `change` to every array of weights."""

    def visit(part: Any) -> Any:
        if isinstance(part, np.ndarray) and part.dtype.kind == "f":
            return change(part)
        if isinstance(part, tuple):
            return tuple(map(visit, part))
        if is_dataclass(part) and not isinstance(part, Function | type):
            names = [field.name for field in fields(part) if field.name not in _NO_WEIGHTS]
            return replace(part, **{name: visit(getattr(part, name)) for name in names})
        return part

    return replace(network, nodes=visit(network.nodes))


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
        if isinstance(term, OnBasis) and not (isinstance(term, Features) and term.is_by_edge):
            return replace(term, coefficients=centred(term.coefficients))
        return term

    return replace(layer, terms=tuple(map(visit, layer.terms)))
