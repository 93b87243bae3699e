"""Replaces each edge by exactly its Q uniform linear pieces. Lossy."""

from dataclasses import dataclass

import numpy as np

from kan2c.budget.inputs import Inputs
from kan2c.budget.judges import Behaviour, Outcome, default_budget, make_judge
from kan2c.budget.samples import fitting_rows
from kan2c.errors import Kan2cError
from kan2c.ir.model import Model
from kan2c.ir.nodes import Edges
from kan2c.ir.pieces import Pieces
from kan2c.passes.score import EPSILON, MOST_PIECES, LayerScore, Scoring, fit_edges, score_layers

_MOST_TRIES = 40


@dataclass(frozen=True, eq=False)
class Pieced:
    model: Model
    scores: list[LayerScore]
    epsilon: float
    budget: float | None  # none holds where the user fixed epsilon alone
    outcome: Outcome


def piece_model(inputs: Inputs, epsilon: float | None, budget: float | None) -> Pieced:
    """Without an epsilon, the usual one is lowered until the budget holds."""
    model, judge = inputs.model, make_judge(inputs, budget)
    limit = budget or (None if epsilon else default_budget(inputs))
    rows = None if inputs.origin == "channel" else fitting_rows(inputs)
    tried, reached = EPSILON if epsilon is None else epsilon, ""
    for _ in range(_MOST_TRIES):
        scores = score_layers(model, Scoring(tried, rows))
        if reached and any((score.edges >= MOST_PIECES).any() for score in scores):
            reached += f" A smaller one needs {MOST_PIECES} pieces or more for an edge."
            break
        pieces = to_pieces(model, scores)
        if (outcome := judge(Behaviour.of_model(pieces))).holds or limit is None:
            return Pieced(pieces, scores, tried, limit, outcome)
        reached = f"At epsilon {tried:g} they reached: {outcome.text}."
        if epsilon:
            break
        tried = float(f"{tried / np.clip(outcome.cost, 2, 100):.1e}")
    raise Kan2cError(
        f"linear pieces cannot meet the budget of {limit:g}. {reached}",
        f"Raise --budget, or {'drop --epsilon' if epsilon else 'use --lowering auto'}.",
    )


def to_pieces(model: Model, scores: list[LayerScore]) -> Model:
    """Dense and one-hot layers are linear pieces already, and stay."""
    return model.with_networks(
        {
            part: network.with_nodes({s.number: _layer(s) for s in scores if s.part == part})
            for part, network in model.networks.items()
        }
    )


def _layer(score: LayerScore) -> Edges:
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
    return Edges(layer.inputs, layer.bias + constants.sum(axis=0), tuple(groups), bounds)
