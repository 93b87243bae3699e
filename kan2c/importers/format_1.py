"""Turns the chain of layers in a model file of format 1 into a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kan2c.errors import require
from kan2c.importers.reading import Reading
from kan2c.ir.expression_trees import function_from_plain
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Node, Normalise, Reduce
from kan2c.ir.staged import Stage, staged
from kan2c.ir.terms import Features, Formulas, Splines, Term
from kan2c.support import limits


def networks(reading: Reading, layers: dict[str, Any]) -> dict[str, Network]:
    main = "decoder" if "encoder" in layers else "network"
    return {
        main if name == "network" else name: _network(reading, name, layers[name])
        for name in layers
    }


def _network(reading: Reading, name: str, layers: list[Any]) -> Network:
    limits.LAYERS.check(len(layers) // 4)  # edges come with scales and product nodes
    if layers[0]["kind"] == "staged":
        return _staged(reading, f"{name}.0.", layers[0]["sources"])
    nodes: list[Node] = []
    for number, facts in enumerate(layers):

        def tensor(key: str, optional: bool = False, at: str = f"{name}.{number}.") -> Any:
            return None if optional and not reading.has(at + key) else reading.as_saved(at + key)

        nodes += _nodes(facts, tensor)
    return Network(layers[0]["inputs"], tuple(nodes))


def _nodes(facts: dict[str, Any], tensor: Callable[..., Any]) -> list[Node]:
    match facts["kind"]:
        case "affine":
            return [Map(tensor("scale"), tensor("offset"))]
        case "with_normalised":
            return Normalise(tensor("gain"), tensor("bias"), facts["epsilon"]).beside_its_inputs()
        case "products":
            return [Reduce(tensor("arities"))]
        case "columns":
            return [Gather.of(tensor("kept"))]
        case "edges":
            terms = tuple(_terms(facts, tensor))
            return [Edges(facts["inputs"], tensor("bias"), terms, tensor("covered", True))]
    raise KeyError(facts["kind"])


def _terms(facts: dict[str, Any], tensor: Callable[..., Any]) -> list[Term]:
    terms: list[Term] = []
    if (knots := tensor("knots", True)) is not None:
        terms.append(Splines(knots, tensor("spline_coefficients")))
    if "width" in facts:
        weights = tensor("gaussian_coefficients")
        terms.append(Features.gaussians(tensor("centres"), float(facts["width"]), weights))
    if "base" in facts:
        terms.append(Features.base(function_from_plain(facts["base"]), tensor("base_weights")))
    if "functions" in facts:
        functions = tuple(map(function_from_plain, facts["functions"]))
        arrays = tensor("choice"), tensor("parameters"), tensor("bounds", True)
        terms.append(Formulas(functions, *arrays))
    return terms


def _staged(reading: Reading, at: str, sources: list[list[int]]) -> Network:
    limits.LAYERS.check(len(sources))
    stages = []
    for n, read in enumerate(sources):
        require(np.isin(read, range(n + 1)).all(), f"stage {n} reads no earlier one.")
        curve = reading.take(f"{at}{n}.curve", 8) if n + 1 < len(sources) else None
        stages.append(Stage({s: reading.take(f"{at}{n}.taps.{s}", None) for s in read}, curve))
    return staged(stages)
