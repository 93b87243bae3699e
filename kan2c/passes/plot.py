"""Draws a model's edges, each with its formula and its Q."""

import math
from typing import Any

import numpy as np

from kan2c.ir.formula_text import edge_text
from kan2c.passes.score import LayerScore
from kan2c.support.figures import new_figure

_MOST_EDGES = 48
_COLUMNS = 6


def edge_figure(scores: list[LayerScore]) -> Any:
    """Of each layer, the edges that vary most."""
    panels = []
    for score in scores:
        layer, bounds = score.layer, score.bounds
        x = (
            np.linspace(0, 1, 2)[:, None].repeat(layer.inputs, 1)
            if bounds is None
            else np.linspace(bounds[:, 0], bounds[:, 1], 65)
        )
        with np.errstate(all="ignore"):
            values = np.concatenate([layer.edge_values(row[None]).astype(np.float32) for row in x])
        sizes = np.where(score.edges > 0, np.nan_to_num(np.ptp(values, axis=0), nan=np.inf), -1)
        largest = np.argsort(-sizes, axis=None, kind="stable")[: max(1, _MOST_EDGES // len(scores))]
        for source, target in sorted(zip(*np.unravel_index(largest, sizes.shape), strict=True)):
            if score.edges[source, target]:
                where = f"{score.part} layer {score.number}".removeprefix("network ")
                title = f"{where}: {source} to {target}, Q = {score.edges[source, target]}"
                formula = edge_text(layer, source, target, digits=3)
                panels.append((f"{title}\n{formula[:44]}", x[:, source], values[:, source, target]))
    rows = max(1, math.ceil(len(panels) / _COLUMNS))
    figure = new_figure(2.3 * _COLUMNS, 1.7 * rows + 0.4)
    for number, (title, x, y) in enumerate(panels):
        axes = figure.add_subplot(rows, _COLUMNS, number + 1)
        axes.plot(x, y, "-" if len(x) > 2 else "o:")
        axes.set_title(title, fontsize=7.5, parse_math=False)
        axes.tick_params(labelsize=6.5)
    edges = sum(int((score.edges > 0).sum()) for score in scores)
    figure.suptitle(
        f"{len(panels)} of {edges:,} edges; non-linearity score {sum(s.total for s in scores):,}"
    )
    return figure
