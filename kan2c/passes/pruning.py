"""Removes small edges and the neurons that they leave idle (equation 18). Lossy, and measured."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kan2c.budget import samples
from kan2c.budget.inputs import Inputs
from kan2c.budget.judges import Behaviour, Outcome, make_judge
from kan2c.errors import require
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges
from kan2c.ir.rewrites import remove_common_term
from kan2c.support.arrays import Float64

PAPER_THRESHOLDS = {"encoder": 1e-4, "decoder": 3e-5, "network": 1e-4}
_VALUES = 1 << 27  # edge values to measure, at most


@dataclass(frozen=True)
class Pruned:
    model: Model
    thresholds: dict[str, float]  # those used in the end
    edges_before: int
    edges: int
    neurons_removed: int
    outcome: Outcome
    judged_on: str

    def __str__(self) -> str:
        removed = self.edges_before - self.edges
        used = ", ".join(f"{value:.3g} ({part})" for part, value in self.thresholds.items())
        share = removed / max(1, self.edges_before)
        return (
            f"Removed {removed:,} of {self.edges_before:,} edges ({share:.1%}); "
            f"neurons removed: {self.neurons_removed:,}\n"
            f"  Threshold  {used}\n  Measured   {self.outcome.text}"
            f"\n  Judged on  {self.judged_on}"
        )


# For each layer's number: its edges' means and sizes, (inputs, outputs).
_Measures = dict[int, tuple[Float64, Float64]]


def without_common_term(model: Model) -> Model:
    *others, last = model.network.nodes
    if not (model.task.decision == "argmax" and isinstance(last, Edges)):
        return model
    return replace(model, network=model.network.with_nodes({len(others): remove_common_term(last)}))


def prune_model(
    inputs: Inputs,
    threshold: float | None,
    budget: float | None,
    force: bool,
) -> Pruned:
    require(threshold is None or 0 <= threshold < np.inf, "the threshold must not be negative.")
    judge = make_judge(inputs, budget)
    model = inputs.model
    centred = without_common_term(model)
    fed = samples.parts(centred, samples.fitting_rows(inputs))
    measures = {part: _measure(*fed[part]) for part in fed}
    start = {part: PAPER_THRESHOLDS[part] if threshold is None else threshold for part in fed}
    before = _count(model)

    def attempt(factor: float) -> Pruned:
        used = {part: factor * value for part, value in start.items()}
        networks = {part: _cut(fed[part][0], measures[part], used[part]) for part in fed}
        pruned = centred.with_networks(networks)
        edges, neurons = _count(pruned)
        encoder = networks.get("encoder")
        silent = encoder and not encoder.evaluate_one_hot().std(axis=0).any()
        outcome = (
            Outcome(np.inf, "no codeword is left") if silent else judge(Behaviour.of_model(pruned))
        )
        return Pruned(
            pruned, used, before[0], edges, before[1] - neurons, outcome, inputs.describe()
        )

    factor = 1.0
    while not (best := attempt(factor)).outcome.holds and not force and factor:
        factor = factor / 4 if factor > 1e-9 else 0
    # Between the last that failed and the first that held.
    for step in (2, 2**0.5, 2**0.25) if factor < 1 else ():
        if (bolder := attempt(factor * step)).outcome.holds:
            best, factor = bolder, factor * step
    return best


def _count(model: Model) -> tuple[int, int]:
    """Edges and neurons."""
    networks = model.networks.values()
    layers = [layer for n in networks for layer in n.layers.values()]
    return sum(int(layer.varying().sum()) for layer in layers), sum(sum(n.shape) for n in networks)


def _measure(network: Network, x: Float64 | None) -> _Measures:
    """A size is the mean distance from the edge's own mean, which the bias can take over."""
    measures = {}
    for number, layer, rows in samples.edge_layers(network, x):
        if rows is None:
            # The mean distance would be 2^k times smaller, though one message depends on the step.
            idle, steps = layer.one_hot_values()
            measures[number] = idle + steps / layer.inputs, np.abs(steps)
            continue
        edges = layer.inputs * layer.outputs
        rows, step = rows[: max(256, _VALUES // edges)], max(1, 2**20 // edges)
        chunks = np.split(rows, range(step, len(rows), step))
        with np.errstate(all="ignore"):
            means = sum(np.nansum(layer.edge_values(c), axis=0) for c in chunks) / len(rows)
            sizes = sum(np.abs(layer.edge_values(c) - means).sum(axis=0) for c in chunks) / len(
                rows
            )
        measures[number] = np.asarray(means), np.nan_to_num(sizes, nan=np.inf)
    return measures


def _cut(network: Network, measures: _Measures, threshold: float) -> Network:
    layers = network.layers
    kept = {number: measures[number][1] > threshold for number in layers}
    # A hidden neuron stays if it has an edge in and an edge out; losing one can idle others.
    plain = [n for n in layers if layers[n] is network.nodes[n]]
    joints = [n for n in plain if network.readers(n + 1) == [layers.get(n + 1)]]
    alive: dict[int, Any] = {}
    for number in joints + joints[::-1]:
        alive[number] = kept[number].any(axis=0) & kept[number + 1].any(axis=1)
        kept[number], kept[number + 1] = (
            kept[number] & alive[number],
            kept[number + 1] & alive[number][:, None],
        )

    def survivors(joint: int, count: int) -> np.ndarray:
        if joint not in alive:
            return np.arange(count)
        return np.flatnonzero(alive[joint]) if alive[joint].any() else np.arange(1)

    for number, layer in layers.items():
        bias = layer.bias + np.where(kept[number], 0, measures[number][0]).sum(axis=0)
        thinned = replace(layer.scaled(kept[number].astype(float)), bias=bias)
        layers[number] = thinned.subset(
            survivors(number - 1, layer.inputs), survivors(number, layer.outputs)
        )
    return network.with_nodes(layers)
