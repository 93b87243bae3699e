"""A finished model as plain torch operations, which is how the papers run theirs."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kan2c.budget.inputs import any_inputs
from kan2c.errors import Kan2cError
from kan2c.ir.expression_trees import to_tree
from kan2c.ir.functions import ACTIVATIONS
from kan2c.ir.layers import Edges, Network
from kan2c.ir.model import Autoencoder, Classifier, Model
from kan2c.ir.terms import Base, Formulas, Splines, Term
from kan2c.radio import golay
from kan2c.radio.blocks import BlockLink
from kan2c.radio.seeds import Purpose
from kan2c.training.layers import spline_basis

Forward = Callable[[Tensor], Tensor]


def apply_tree(tree: Any, x: Tensor) -> Any:
    if not isinstance(tree, list):
        return x if tree == "x" else tree
    head, *arguments = tree[0], *(apply_tree(part, x) for part in tree[1:])
    if head == "if_less":
        return torch.where(arguments[0] < arguments[1], *arguments[2:])
    if head in ("add", "mul", "pow"):
        return functools.reduce(getattr(operator, head), arguments)
    return getattr(torch, head)(*arguments)


def golay_model() -> Model:
    def matrix(weights: np.ndarray) -> Network:
        edges = Base(ACTIVATIONS["identity"], weights.astype(float))
        return Network((Edges(len(weights), np.zeros(weights.shape[1]), (edges,)),))

    task = Autoencoder(matrix(golay.codebook()))
    decoder = matrix(golay.codebook().T)
    return Model(decoder, "Golay", task=task, link=BlockLink(), operating_point_db=4.0)


def inference(model: Model, rows: int, device: torch.device) -> Callable[[], Tensor]:
    """One batch. A codec looks its messages up, adds white noise, and decodes."""
    network = forward(model.network, device)
    link = model.link
    if isinstance(model.task, Autoencoder) and isinstance(link, BlockLink) and not link.csi:
        codebook = _on(device, model.task.codebook)
        sent = torch.arange(rows, device=device) % len(codebook)
        sigma = (link.noise_variance(model.operating_point_db or 0) / 2) ** 0.5
        return lambda: network(torch.normal(codebook[sent], sigma)).argmax(dim=1)
    x = _on(device, any_inputs(model).draw(rows, Purpose.MEASUREMENT))
    return lambda: network(x).argmax(dim=1) if isinstance(model.task, Classifier) else network(x)


def forward(network: Network, device: torch.device) -> Forward:
    layers = []
    for layer in network.layers:
        if not isinstance(layer, Edges):
            raise _refusal(layer.describe())
        terms = [_term(term, device) for term in layer.terms if term.present().any()]
        layers.append((_on(device, layer.bias), terms))

    def run(x: Tensor) -> Tensor:
        for bias, terms in layers:
            first, *rest = [term(x) for term in terms] or [x.new_zeros(len(x), len(bias))]
            x = functools.reduce(Tensor.add_, rest, first)
            x = x.add_(bias)
        return x

    return run


def _refusal(part: str) -> Kan2cError:
    return Kan2cError(
        f"torch runs only splines, formulas and dense layers, not {part}.",
        "Compile the model, and name its folder.",
    )


def _on(device: torch.device, values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)


def _term(term: Term, device: torch.device) -> Forward:
    if isinstance(term, Base):
        weights, tree = _on(device, term.weights), to_tree(term.function.expression)
        if term.function.expression == ACTIVATIONS["relu"].expression:
            return lambda x: x.relu() @ weights
        return lambda x: apply_tree(tree, x) @ weights
    if isinstance(term, Splines):
        knots, weights = _on(device, term.knots), _on(device, term.coefficients).flatten(0, 1)
        return lambda x: spline_basis(x, knots, term.degree).flatten(1) @ weights
    if isinstance(term, Formulas):
        return _formulas(term, device)
    raise _refusal(term.describe())


def _formulas(term: Formulas, device: torch.device) -> Forward:
    slopes, intercepts = _on(device, term.lines[0]), _on(device, term.lines[1].sum(axis=0))
    bounds = None if term.bounds is None else _on(device, term.bounds.T)
    families = [
        (to_tree(f.expression), *(torch.tensor(n, device=device) for n in ends), _on(device, p))
        for f, *ends, p in term.families
    ]

    def run(x: Tensor) -> Tensor:
        y, held = torch.addmm(intercepts, x, slopes), x if bounds is None else x.clamp(*bounds)
        for tree, sources, targets, (a, b, c, d) in families:
            y.index_add_(1, targets, c * apply_tree(tree, a * held[:, sources] + b) + d)
        return y

    return run
